"""Supervised LDA (Blei and McAuliffe, 2007)."""

import math
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_topics._util.checks import require_amount
from ppl_topics.models import blocks, priors, responses, tensors
from ppl_topics.models.blocks import Concentration
from ppl_topics.network import DocumentNetwork

# Topics can fit a response's noise through rare words, so full supervision takes this many tokens
# for each word of the vocabulary.
_TOKENS_PER_WORD = 350
_RIDGE = 3.0  # on the steering weights, in documents


def slda(
    net: DocumentNetwork,
    topics: int,
    *,
    response: str,
    family: str | None = None,
    alpha: Concentration = None,
    eta: Concentration = None,
    supervision: float | None = None,
    coefficient_scale: float | None = None,
    noise: float | None = None,
    least_noise: float | None = None,
) -> None:
    """LDA with a regression of the metadata column `response` on each document's `zbar`.

    family: "gaussian", "binary", "categorical" or "count". Unless given, numbers are Gaussian and
        anything else is labels. A missing response is masked.
    supervision: how hard the response steers the topics; at 1 it weighs as much as the document's
        words. 0 is the paper's model, in which the response also shapes its own document's `zbar`.
    coefficient_scale: of their normal prior, in standard deviations, log odds or log counts.
    noise: a Gaussian response's standard deviation about its mean, in its units; else learned.
    least_noise: a floor for a learned noise, as a share of the response's standard deviation.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta)

    y = responses.read(net, response, family)
    if supervision is None:
        supervision = priors.default("supervision", _usual_supervision, net)
    require_amount("supervision", supervision)
    zbar = blocks.inferred_zbar(net, beta) if supervision else blocks.zbar(net, theta, beta)
    if supervision:
        _steer(net, zbar, y, supervision * priors.default("length", _mean_length, net))

    shape = (topics, len(y.labels)) if y.family == "categorical" else (topics,)
    scale = responses.positive("coefficient_scale", coefficient_scale) or (5.0 if y.labels else 2.0)
    score = _linear("coefficients", zbar, shape, scale)
    blocks.response("response", net, _distribution(y, score.double(), noise, least_noise), y)


def _usual_supervision(net: DocumentNetwork) -> float:
    return float(f"{min(1, net.counts.sum() / len(net.vocabulary) / _TOKENS_PER_WORD):.3g}")


def _mean_length(net: DocumentNetwork) -> float:
    return float(net.counts.sum()) / len(net)


def _linear(name: str, zbar: Tensor, shape: tuple[int, ...], scale: float) -> Tensor:
    infer: Any = {"axes": ("topic", "label")[: len(shape)]}
    prior = dist.Normal(0.0, scale).expand(shape).to_event()
    weights = tensors.shared(pyro.sample(name, prior, infer=infer), len(shape))
    return zbar @ weights if len(shape) == 2 else tensors.weighted_sum(zbar, weights)


def _steer(net: DocumentNetwork, zbar: Tensor, y: responses.Response, weight: float) -> None:
    """A weighted ridge regression. With free weights, slight shifts of the topics would fit it."""
    target = _standardised(y).to(zbar)
    shape = zbar.shape[-1], *target.shape[1:]
    errors = (target - _linear("steering_weights", zbar, shape, (_RIDGE * weight) ** -0.5)).square()
    errors = errors.sum(-1) if target.dim() == 2 else errors
    with blocks.documents(net, "steering"):
        pyro.factor("steering", -0.5 * weight * y.known * errors)


def _standardised(y: responses.Response) -> Tensor:
    if y.family == "categorical":
        count = len(y.labels)
        return (torch.nn.functional.one_hot(y.values.long(), count) - 1 / count) * math.sqrt(2)
    if y.family == "count":
        return y.values.log1p() - math.log1p(y.centre)
    return 2 * y.values - 1 if y.family == "binary" else (y.values - y.centre) / y.scale


def _distribution(y: responses.Response, score: Tensor, noise: Any, least: Any) -> Any:
    if y.family == "binary":
        return dist.Bernoulli(logits=score)
    if y.family == "categorical":
        return dist.Categorical(logits=score)
    if y.family == "count":
        shape = 1 / pyro.sample("dispersion", dist.LogNormal(-1.0, 1.0)).double()
        return dist.NegativeBinomial(shape, logits=score + math.log(y.centre) - shape.log())
    if responses.positive("noise", noise) is None:
        noise = pyro.sample("noise", _noise_prior(y.scale, least)).double()
    return dist.Normal(y.centre + y.scale * score, noise)


def _noise_prior(scale: float, least: Any) -> Any:
    if responses.positive("least_noise", least):
        return dist.Pareto(least * scale, 1.0)
    # It vanishes at 0 faster than any likelihood grows, so there is always a maximum.
    return dist.InverseGamma(1.0, scale)
