"""Rows for things other than documents, such as authors or words, and graphs over them."""

from collections.abc import Hashable
from typing import Any

import pandas as pd
import pyro
from scipy import sparse
from torch import Tensor

from ppl_topics.models import priors, tensors
from ppl_topics.models.priors import Concentration
from ppl_topics.network import DocumentNetwork


def row_topics(axis: str, labels: Any, topics: int, alpha: Concentration = 1.1) -> Tensor:
    """Topic proportions for each label, as the site "AXIS_topics", with a Dirichlet(alpha) prior.

    `fit.table` and ArviZ show the labels, on an axis of that name.
    """
    labels, name = pd.Index(labels), f"{axis}_topics"
    infer = priors.declared((axis, "topic"), {axis: labels}, alpha, "alpha")
    alpha = priors.by_label("alpha", alpha, labels, axis=0)
    prior = priors.dirichlet("alpha", alpha, (len(labels), topics))
    with pyro.plate(f"{name}_rows", len(labels), dim=-1):
        return pyro.sample(name, prior, infer=infer)


def word_graph(net: DocumentNetwork, links: Any, *, name: Hashable = "words") -> DocumentNetwork:
    """A `graph` over the vocabulary, built once. `links` may be a function of the vocabulary."""

    def make() -> DocumentNetwork:
        return graph(net.vocabulary, {name: links(net.vocabulary) if callable(links) else links})

    return tensors.cached_for(net, ("word_graph", name), links, make)


def graph(labels: Any, links: Any) -> DocumentNetwork:
    """A network of things that have no words, for `link_factor`. Links are as in `from_counts`."""
    return DocumentNetwork.from_counts(sparse.csr_array((len(labels), 1)), links, ids=labels)
