"""Supervised LDA (Blei and McAuliffe, 2007)."""

import math
from typing import Any

import pyro
import pyro.distributions as dist
from torch import Tensor

from ppl_topics.models import blocks, responses, tensors
from ppl_topics.models.blocks import Concentration
from ppl_topics.network import DocumentNetwork

# As a share of the response's spread. With no floor, theta bends until it explains every error.
LEAST_NOISE = 0.2


def slda(
    net: DocumentNetwork,
    topics: int,
    *,
    response: str,
    family: str | None = None,
    alpha: Concentration = None,
    eta: Concentration = None,
    coefficient_scale: float | None = None,
    noise: float | None = None,
) -> None:
    """LDA with a regression of the metadata column `response` on each document's `zbar`.

    family: "gaussian", "binary", "categorical" or "count". Unless given, numbers are Gaussian and
        anything else is labels. A missing response is masked.
    coefficient_scale: of their normal prior, in standard deviations, log odds or log counts.
    noise: a Gaussian response's standard deviation about its mean, in its units; else learned.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta)

    y = responses.read(net, response, family)
    shape = (topics, len(y.labels)) if y.family == "categorical" else (topics,)
    scale = responses.positive("coefficient_scale", coefficient_scale) or (5.0 if y.labels else 2.0)
    infer: Any = {"axes": ("topic", "label")[: len(shape)]}
    prior = dist.Normal(0.0, scale).expand(shape).to_event()
    coefficients = tensors.shared(pyro.sample("coefficients", prior, infer=infer), len(shape))
    zbar = blocks.zbar(net, theta, beta)
    score = zbar @ coefficients if len(shape) == 2 else tensors.weighted_sum(zbar, coefficients)
    blocks.response("response", net, _distribution(y, score.double(), noise), y)


def _distribution(y: responses.Response, score: Tensor, noise: Any) -> Any:
    if y.family == "binary":
        return dist.Bernoulli(logits=score)
    if y.family == "categorical":
        return dist.Categorical(logits=score)
    if y.family == "count":
        shape = 1 / pyro.sample("dispersion", dist.LogNormal(-1.0, 1.0)).double()
        return dist.NegativeBinomial(shape, logits=score + math.log(y.centre) - shape.log())
    if responses.positive("noise", noise) is None:
        noise = pyro.sample("noise", dist.Pareto(LEAST_NOISE * y.scale, 1.0)).double()
    return dist.Normal(y.centre + y.scale * score, noise)
