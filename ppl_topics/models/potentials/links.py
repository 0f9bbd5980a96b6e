"""The built-in link potentials. They run on every link at every step, so each is kept short."""

from functools import partial
from typing import Any

import pyro
import torch
from pyro.distributions import constraints
from torch import Tensor

from ppl_topics._util.checks import require_share
from ppl_topics.kernels.by_rows import by_rows
from ppl_topics.models import expectations
from ppl_topics.models.potentials.algebra import Formula, Summable

# Against the learned shares, which add up to 1: no kind of link ever becomes impossible.
_AFFINITY_FLOOR = 0.01
_SINGLE_DRAWS = 0.05
_LEAST_SHARE = 1e-3  # high powers of smaller ones are denormal in float32, and slow


@Formula
def dirichlet(source: Tensor, target: Tensor) -> Tensor:
    """The paper's potential (Eq 6): the target's proportions are pseudo-counts for the source."""
    return (target * source.log()).sum(-1)


@Formula
def quadratic(source: Tensor, target: Tensor) -> Tensor:
    """NetPLSA's potential (Eq 12): minus half the squared distance."""
    difference = source - target
    return (difference * difference).sum(-1) * -0.5


vars(dirichlet)["expected"] = expectations.dirichlet
vars(quadratic)["expected"] = expectations.quadratic


def leading_topic(rows: Tensor) -> Tensor:
    """The chance that each topic is the one, if eight draws from a row all give the same topic.

    One time in twenty it is a single draw, so that a row's lesser topics are balanced too.
    """
    # These have gradients twice as quick as those of `clamp` and `square`.
    powers = torch.threshold(rows, _LEAST_SHARE, _LEAST_SHARE)
    for _ in range(3):
        powers = powers * powers
    scale = (1 - _SINGLE_DRAWS) / powers.sum(-1, keepdim=True)
    return torch.add(powers * scale, rows, alpha=_SINGLE_DRAWS)


@expectations.bilinear
def _inner_product(source: Tensor, target: Tensor) -> Tensor:
    return (source * target).sum(-1)


@Formula
def same_topic(source: Tensor, target: Tensor) -> Tensor:
    """The chance that the two ends have the same leading topic.

    It asks little of their other topics, and a link that it cannot satisfy stops pulling.
    """
    return _inner_product(leading_topic(source), leading_topic(target))


vars(_inner_product)["symmetric"] = True
vars(same_topic).update(features=partial(by_rows, leading_topic), of_features=_inner_product)


@Formula
def hellinger(source: Tensor, target: Tensor) -> Tensor:
    """1 less the squared Hellinger distance. A link can cost at most 1."""
    return (source * target).sqrt().sum(-1)


@Formula
def log_inner_product(source: Tensor, target: Tensor) -> Tensor:
    """The log probability that a topic drawn from each end is the same one."""
    return (source * target).sum(-1).log()


class Robust(Summable):
    """The log inner product, if a share `outliers` of the links join documents at random.

    Up to a constant it is log((1 - outliers) source·target + outliers / topics), so a link
    between plainly different documents stops pulling.
    """

    def __init__(self, outliers: float = 0.3) -> None:
        require_share("outliers", outliers)
        self.outliers, self.__name__ = outliers, "robust"

    def arguments(self) -> list[Any]:
        return [self.outliers]

    def __call__(self, source: Tensor, target: Tensor) -> Tensor:
        chance = self.outliers / (1 - self.outliers) / source.shape[-1]
        return ((source * target).sum(-1) + chance).log()


class Affinity(Summable):
    """log(source @ A @ target), where A[k, l] is the learned share of k's links that go to l.

    A is `fit.values[name]`. Its rows sum to 1, and that is the pseudo-likelihood's normaliser:
    under a symmetric prior, source @ A @ target integrates over the target to 1 / topics for
    every A and source. The strength stays with the link weight, since a learned one runs away.
    """

    def __init__(self, name: str = "affinity") -> None:
        self.name, self.__name__ = name, "affinity"

    def arguments(self) -> list[Any]:
        return [self.name]

    def __call__(self, source: Tensor, target: Tensor) -> Tensor:
        topics = source.shape[-1]

        def even() -> Tensor:
            return torch.full((topics, topics), 1 / topics).to(source)

        shares = pyro.param(self.name, even, constraints.simplex) + _AFFINITY_FLOOR / topics
        if source.stride(-1) == 1:
            return ((source @ shares) * target).sum(-1).log()
        return ((shares.T @ source.mT) * target.mT).sum(-2).log()  # keeps a topic-major layout


robust, affinity = Robust(), Affinity()
