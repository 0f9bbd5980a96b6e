"""Sentence embeddings as a further observation of each document."""

import pyro
import torch
from torch import Tensor

from ppl_topics.models import blocks, priors, tensors
from ppl_topics.models.potentials.links import leading_topic
from ppl_topics.network import DocumentNetwork

SITE = "embeddings"


def observe_embeddings(net: DocumentNetwork, theta: Tensor, *, weight: float | None = None) -> None:
    """Each document's vector is normal around the centre of its leading topic.

    weight: the normal's precision. If unset it is 1 under stock Pyro, and `pt.fit` chooses it.
    """
    if net.embeddings is None:
        return
    if weight is None:
        weight = priors.default("embedding_weight", lambda: None)
    precision = blocks.weight_for(weight, SITE, SITE, "embedding_weight")
    vectors, known = tensors.embeddings(net, theta)
    shape = theta.shape[-1], vectors.shape[1]
    centres = pyro.param(f"{SITE}.centres", lambda: torch.zeros(shape).to(theta))
    scores = vectors @ centres.T - centres.square().sum(-1) / 2  # -|x - centre|² / 2, less |x|² / 2
    fit = (leading_topic(theta) * scores).sum(-1)
    with blocks.documents(net, SITE):
        pyro.factor(SITE, fit * known * (1.0 if precision is None else precision))
