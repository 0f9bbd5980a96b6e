"""Blocks for a response: its regression on the topics, and its pull on them."""

import math
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_topics._util.checks import require_amount
from ppl_topics.models import priors, tensors
from ppl_topics.models.plates import documents
from ppl_topics.models.responses import Response, positive
from ppl_topics.network import DocumentNetwork

# Topics can fit a response's noise through rare words, so full supervision takes this many tokens
# for each word of the vocabulary.
_TOKENS_PER_WORD = 350
_RIDGE = 3.0  # on the steering weights, in documents


def glm(
    zbar: Tensor,
    y: Response,
    *,
    scale: float | None = None,
    noise: float | None = None,
    least_noise: float | None = None,
) -> Any:
    """The distribution of `y` under a generalised linear model, whose site is "coefficients".

    The options are `slda`'s, and `scale` is its `coefficient_scale`.
    """
    shape = zbar.shape[-1], *([len(y.labels)] if y.family == "categorical" else [])
    scale = positive("coefficient_scale", scale) or (5.0 if y.labels else 2.0)
    score = _linear("coefficients", zbar, shape, scale).double()
    if y.family == "binary":
        return dist.Bernoulli(logits=score)
    if y.family == "categorical":
        return dist.Categorical(logits=score)
    if y.family == "count":
        size = 1 / pyro.sample("dispersion", dist.LogNormal(-1.0, 1.0)).double()
        return dist.NegativeBinomial(size, logits=score + math.log(y.centre) - size.log())
    spread: Any = positive("noise", noise)
    if spread is None:
        spread = pyro.sample("noise", _noise_prior(y.scale, least_noise)).double()
    return dist.Normal(y.centre + y.scale * score, spread)


def steer(
    net: DocumentNetwork, zbar: Tensor, y: Response, supervision: float | None = None
) -> None:
    """Add the factor "steering", which at a supervision of 1 weighs as much as a document's words.

    It is a weighted ridge regression. With free weights, slight shifts of the topics would fit it.
    """
    if supervision is None:
        supervision = priors.default("supervision", _usual_supervision, net)
    require_amount("supervision", supervision, finite=True)
    if not (weight := supervision * priors.default("length", _mean_length, net)):
        return
    target = _standardised(y).to(zbar)
    shape = zbar.shape[-1], *target.shape[1:]
    errors = (target - _linear("steering_weights", zbar, shape, (_RIDGE * weight) ** -0.5)).square()
    errors = errors.sum(-1) if target.dim() == 2 else errors
    with documents(net, "steering"):
        pyro.factor("steering", -0.5 * weight * y.known * errors)


def _standardised(y: Response) -> Tensor:
    if y.family == "categorical":
        count = len(y.labels)
        return (torch.nn.functional.one_hot(y.values.long(), count) - 1 / count) * math.sqrt(2)
    if y.family == "count":
        return y.values.log1p() - math.log1p(y.centre)
    return 2 * y.values - 1 if y.family == "binary" else (y.values - y.centre) / y.scale


def _usual_supervision(net: DocumentNetwork) -> float:
    return float(f"{min(1, net.counts.sum() / len(net.vocabulary) / _TOKENS_PER_WORD):.3g}")


def _mean_length(net: DocumentNetwork) -> float:
    return float(net.counts.sum()) / len(net)


def _linear(name: str, zbar: Tensor, shape: tuple[int, ...], scale: float) -> Tensor:
    infer: Any = {"axes": ("topic", "label")[: len(shape)]}
    prior = dist.Normal(0.0, scale).expand(shape).to_event()
    weights = tensors.shared(pyro.sample(name, prior, infer=infer), len(shape))
    return zbar @ weights if len(shape) == 2 else tensors.weighted_sum(zbar, weights)


def _noise_prior(scale: float, least: Any) -> Any:
    if positive("least_noise", least):
        return dist.Pareto(least * scale, 1.0)
    # It vanishes at 0 faster than any likelihood grows, so there is always a maximum.
    return dist.InverseGamma(1.0, scale)
