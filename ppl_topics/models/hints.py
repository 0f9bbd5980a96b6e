"""`seed_words=`, `known_topics=` and embeddings, for any model that does not take them itself."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import pyro
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.metadata import metadata_column
from ppl_topics.errors import InputError
from ppl_topics.models import blocks, tensors
from ppl_topics.models.enumeration import SumOut
from ppl_topics.models.likelihoods import WordLikelihood
from ppl_topics.models.node_potentials import KnownTopics, SeedWords
from ppl_topics.models.potentials import leading_topic
from ppl_topics.models.settings import chosen, signature_of

SITE = "embeddings"


def observe_embeddings(net: DocumentNetwork, theta: Tensor) -> None:
    """Each document's vector is normal around the centre of its leading topic.

    The normal's precision is the setting `embedding_weight`, which is 1 outside a fit.
    """
    if net.embeddings is None:
        return
    precision = blocks.weight_for(chosen("embedding_weight"), SITE, SITE, "embedding_weight")
    vectors, known = tensors.embeddings(net, theta)
    shape = theta.shape[-1], vectors.shape[1]
    centres = pyro.param(f"{SITE}.centres", lambda: torch.zeros(shape).to(theta))
    scores = vectors @ centres.T - centres.square().sum(-1) / 2  # -|x - centre|² / 2, less |x|² / 2
    fit = (leading_topic(theta) * scores).sum(-1)
    with blocks.documents(net, SITE):
        pyro.factor(SITE, fit * known * (1.0 if precision is None else precision))


HELD = "held_topics"  # the documents that a merge or a split keeps in place; refits leave them free
KINDS: dict[str, Any] = {"seed_words": SeedWords, "known_topics": KnownTopics, HELD: KnownTopics}


def _added(model: Callable[..., Any], options: Mapping[str, Any]) -> list[str]:
    return [n for n in KINDS if n in options and n not in signature_of(model).parameters]


def own_options(model: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the model itself is given."""
    added = _added(model, options)
    return {name: value for name, value in options.items() if name not in added}


def as_potentials(
    model: Callable[..., Any], net: DocumentNetwork, options: Mapping[str, Any]
) -> dict[str, Any]:
    """The options, with each hint as a node potential. `known_topics` may name a column."""
    result = own_options(model, options)
    for name in _added(model, options):
        value, kind = options[name], KINDS[name]
        if kind is KnownTopics and isinstance(value, str):
            value = net.metadata[metadata_column(net, value)]
        if value is not None:
            result[name] = hint = value if isinstance(value, kind) else kind(value)
            if kind is KnownTopics and not hint.labels.isin(net.ids).any():
                raise InputError(
                    f"known_topics has ids such as {hint.labels[0]!r}, but the documents have "
                    f"ids such as {net.ids[0]!r}."
                )
    return result


def run(
    model: Callable[..., Any], net: DocumentNetwork, topics: int, options: Mapping[str, Any]
) -> Any:
    """Run the model, then add a node factor for each hint, and the network's embeddings."""
    added = _added(model, options)
    has_hints, tables = added or net.embeddings is not None, _Tables()
    with tables if has_hints else nullcontext(), SumOut() as discrete:
        result = model(net, topics, **(own_options(model, options) if added else options))
    discrete.record()
    for name in added:
        if options[name].table in tables.found:  # a model without one is refused when traced
            blocks.node_factor(name, net, tables.found[options[name].table], options[name])
    if "theta" in tables.found and SITE not in tables.found:
        observe_embeddings(net, tables.found["theta"])
    return result


class _Tables(Messenger):
    """The sites named theta and beta, or else what the words are drawn from."""

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[str, Tensor] = {}

    def _pyro_sample(self, msg: Any) -> None:
        if isinstance(msg["fn"], WordLikelihood) and not {"theta", "beta"} <= self.found.keys():
            self.found = dict(zip(("theta", "beta"), msg["fn"].tables(), strict=True)) | self.found

    def _pyro_post_sample(self, msg: Any) -> None:
        if msg["name"] in ("theta", "beta", SITE):
            self.found[msg["name"]] = msg["value"]
