"""Potentials: log scores for links, and for single rows of theta or beta.

A link potential takes two [links, topics] tensors and returns one score for each link. Any
callable will do. Those here can also be added and scaled: `hellinger + 0.5 * affinity`.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial, reduce, update_wrapper
from numbers import Real
from typing import Any

import pyro
import torch
from pyro.distributions import constraints
from pyro.nn import PyroModule
from pyro.poutine.messenger import Messenger
from torch import Tensor

from ppl_topics import _compat
from ppl_topics.errors import InputError, name_of, require_share
from ppl_topics.kernels.layout import by_rows
from ppl_topics.models import distributions
from ppl_topics.models.links import Potential, check_shape, link_arguments
from ppl_topics.models.node_potentials import KnownTopics, SeedWords


class Summable:
    """Gives a link potential `+`, `-`, `*` and `/`."""

    __array_ufunc__ = None  # so that a NumPy number leaves the product to `__rmul__`

    def __add__(self, other: Any) -> "Sum":
        return Sum([self, other])

    def __radd__(self, other: Any) -> Any:
        return self if other == 0 else Sum([other, self])  # `sum` starts from 0

    def __sub__(self, other: Any) -> "Sum":
        return Sum([self, other], [1, -1])

    def __rsub__(self, other: Any) -> "Sum":
        return Sum([other, self], [1, -1])

    def __mul__(self, weight: float | Tensor) -> "Sum":
        return Sum([self], [weight])

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Sum":
        return self * (1 / divisor)

    def __neg__(self) -> "Sum":
        return self * -1

    def __repr__(self) -> str:
        return name_of(self)

    def link_arguments(self) -> dict[str, bool]:
        return {}


class Formula(Summable):
    """A module-level function of two ends, made summable."""

    __name__: str

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.function = function
        update_wrapper(self, function)

    def __call__(self, source: Tensor, target: Tensor) -> Tensor:
        return self.function(source, target)

    def __reduce__(self) -> str:
        return self.__name__


class Sum(Summable):
    """A weighted sum of link potentials. Adding or scaling a built-in potential makes one.

    Each part gets the columns that it asks for. Where two parts give one name to something learned,
    the later gets its place in the sum as a prefix: "affinity", then "2.affinity".

    Parameters
    ----------
    parts : sequence of callable
        Any link potentials.
    weights : sequence of float or Tensor, optional
        A factor for each; by default 1. In `blocks.link_choice`, a factor may be a latent site.

    Examples
    --------
    >>> def overlap(source, target):
    ...     return source.minimum(target).sum(-1)
    >>> pt.potentials.Sum([overlap, pt.potentials.robust], [1, 0.5])
    overlap + 0.5 * robust
    >>> overlap + 0.5 * pt.potentials.robust
    overlap + 0.5 * robust
    """

    def __init__(self, parts: Sequence[Any], weights: Sequence[Any] | None = None) -> None:
        weights = [1.0] * len(parts) if weights is None else weights
        if not len(parts) or len(weights) != len(parts) or not all(map(callable, parts)):
            raise InputError("A sum needs one or more potentials, and a weight for each.")
        self.summands: list[Potential] = []
        self.weights: list[Any] = []
        for part, weight in zip(parts, weights, strict=True):
            if isinstance(weight, Real) and math.isfinite(weight):
                weight = float(weight)
            elif not isinstance(weight, Tensor) or weight.shape[-1:].numel() > 1:
                raise InputError(f"A potential can be scaled by a finite number, not {weight!r}.")
            nested = isinstance(part, Sum)
            self.summands += part.summands if nested else [part]
            self.weights += [weight * w for w in (part.weights if nested else [1])]
        self._columns = [link_arguments(part) for part in self.summands]
        # Parts seen to have no parameters. They may run on any thread, and so without a handler.
        self._fixed: set[int] = set()
        factors = ["weight * " if isinstance(w, Tensor) else f"{w:g} * " for w in self.weights]
        terms = zip(factors, map(name_of, self.summands), strict=True)
        self.__name__ = " + ".join(f"{factor}{name}".removeprefix("1 * ") for factor, name in terms)

    def arguments(self) -> list[Any]:
        return [self.summands, self.weights]

    def link_arguments(self) -> dict[str, bool]:
        names = dict.fromkeys(name for wanted in self._columns for name in wanted)
        return {name: any(wanted.get(name) for wanted in self._columns) for name in names}

    def __call__(self, source: Tensor, target: Tensor, **columns: Tensor) -> Tensor:
        owners: dict[str, Potential] = {}
        values = []
        for number, part in enumerate(self.summands):
            scope: Any = nullcontext()
            if isinstance(part, PyroModule):
                scope = _renamed(part, f"{number + 1}.", owners)
            elif number not in self._fixed:
                scope = _Prefix(part, f"{number + 1}.", owners)
            with scope:
                values.append(part(source, target, **self._own(number, columns)))
            if isinstance(scope, _Prefix) and not scope.used:
                self._fixed.add(number)
            check_shape(part, values[-1], source)
        return self._weighted(values)

    @property
    def expected(self) -> Potential:
        """The closed-form mean. A sum has this attribute only if all its parts do."""
        means = [part.expected for part in self.summands]  # type: ignore[attr-defined]
        return lambda source, target, **columns: self._weighted(
            [mean(source, target, **self._own(n, columns)) for n, mean in enumerate(means)]
        )

    def _own(self, number: int, columns: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: x for name, x in columns.items() if name in self._columns[number]}

    def _weighted(self, values: list[Tensor]) -> Tensor:
        return reduce(torch.add, map(torch.mul, values, self.weights))


class _Prefix(Messenger):
    """Prefixes each `pyro.param` name that an earlier part has used."""

    def __init__(self, part: Potential, prefix: str, owners: dict[str, Potential]) -> None:
        super().__init__()
        self.part, self.prefix, self.owners = part, prefix, owners
        self.used = False

    def _pyro_param(self, msg: Any) -> None:
        self.used = True
        if self.owners.setdefault(msg["name"], self.part) is not self.part:
            msg["name"] = self.prefix + msg["name"]
            msg["args"] = (msg["name"], *msg["args"][1:])


def _renamed(part: PyroModule, prefix: str, owners: dict[str, Potential]) -> Any:
    """As `_Prefix`. A PyroModule writes to the parameter store itself, out of a handler's reach."""
    claims = [owners.setdefault(name, part) for name in _compat.registered_names(part)]
    return nullcontext() if all(x is part for x in claims) else _compat.prefixed(part, prefix)


# Against the learned shares, which add up to 1: no kind of link ever becomes impossible.
_AFFINITY_FLOOR = 0.01
_SINGLE_DRAWS = 0.05
_LEAST_SHARE = 1e-3  # high powers of smaller ones are denormal in float32, and slow


@Formula
def dirichlet(source: Tensor, target: Tensor) -> Tensor:
    """The paper's potential (Eq 6), Σ t log s: the target gives the source pseudo-counts.

    It is `itopic`'s default if you set a `link_weight` and no `balance`.

    Parameters
    ----------
    source, target : Tensor
        The proportions s and t at the two ends of many links, each [links, topics].

    Returns
    -------
    Tensor
        A log score for each link.

    Examples
    --------
    >>> pt.potentials.dirichlet(torch.tensor([[0.9, 0.1]]), torch.tensor([[0.6, 0.4]]))
    tensor([-0.9843])
    """
    return (target * source.log()).sum(-1)


@Formula
def quadratic(source: Tensor, target: Tensor) -> Tensor:
    """NetPLSA's potential (Eq 12), -Σ (s - t)² / 2: a gentle smoothing over the links.

    Parameters
    ----------
    source, target : Tensor
        The proportions s and t at the two ends of many links, each [links, topics].

    Returns
    -------
    Tensor
        A log score for each link.

    Examples
    --------
    >>> pt.potentials.quadratic(torch.tensor([[0.9, 0.1]]), torch.tensor([[0.6, 0.4]]))
    tensor([-0.0900])
    """
    difference = source - target
    return (difference * difference).sum(-1) * -0.5


vars(dirichlet)["expected"] = distributions.dirichlet
vars(quadratic)["expected"] = distributions.quadratic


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


@distributions.bilinear
@Formula
def inner_product(source: Tensor, target: Tensor) -> Tensor:
    """s · t: the chance that a topic drawn from each end is the same one.

    Its strength is easy to read, so `link_choice` and `fit.link_strength` use it by default.

    Parameters
    ----------
    source, target : Tensor
        The proportions s and t at the two ends of many links, each [links, topics].

    Returns
    -------
    Tensor
        A log score for each link.

    Examples
    --------
    >>> pt.potentials.inner_product(torch.tensor([[0.9, 0.1]]), torch.tensor([[0.6, 0.4]]))
    tensor([0.5800])
    """
    return (source * target).sum(-1)


@Formula
def same_topic(source: Tensor, target: Tensor) -> Tensor:
    """The chance that the two ends have the same leading topic. It is `itopic`'s default.

    It is f(s) · f(t), with f(s) = 0.95 s⁸ / Σ s⁸ + 0.05 s. So it asks little of the documents'
    other topics, and a link that it cannot satisfy stops pulling.

    Parameters
    ----------
    source, target : Tensor
        The proportions s and t at the two ends of many links, each [links, topics].

    Returns
    -------
    Tensor
        A log score for each link.

    Examples
    --------
    >>> pt.potentials.same_topic(torch.tensor([[0.9, 0.1]]), torch.tensor([[0.6, 0.4]]))
    tensor([0.9399])
    """
    return inner_product(leading_topic(source), leading_topic(target))


vars(inner_product)["symmetric"] = True
vars(same_topic).update(features=partial(by_rows, leading_topic), of_features=inner_product)


@Formula
def hellinger(source: Tensor, target: Tensor) -> Tensor:
    """Σ √(s t), or 1 less the squared Hellinger distance. A small shared topic counts for much.

    Parameters
    ----------
    source, target : Tensor
        The proportions s and t at the two ends of many links, each [links, topics].

    Returns
    -------
    Tensor
        A log score for each link.

    Examples
    --------
    >>> pt.potentials.hellinger(torch.tensor([[0.9, 0.1]]), torch.tensor([[0.6, 0.4]]))
    tensor([0.9348])
    """
    return (source * target).sqrt().sum(-1)


@Formula
def log_inner_product(source: Tensor, target: Tensor) -> Tensor:
    """log(s · t): one shared topic is enough to explain a link, and sharing none costs dearly.

    Parameters
    ----------
    source, target : Tensor
        The proportions s and t at the two ends of many links, each [links, topics].

    Returns
    -------
    Tensor
        A log score for each link.

    Examples
    --------
    >>> pt.potentials.log_inner_product(torch.tensor([[0.9, 0.1]]), torch.tensor([[0.6, 0.4]]))
    tensor([-0.5447])
    """
    return (source * target).sum(-1).log()


class Robust(Summable):
    """The log inner product, if some of the links join documents at random.

    Up to a constant it is log((1 - outliers) s · t + outliers / topics), so a link between plainly
    different documents stops pulling. `pt.potentials.robust` is `Robust(0.3)`.

    Parameters
    ----------
    outliers : float
        The share of the links that are noise.

    Examples
    --------
    >>> pt.potentials.Robust(0.5)(torch.tensor([[1.0, 0.0]]), torch.tensor([[0.0, 1.0]]))
    tensor([-0.6931])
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
    """log(s A t), for links that may join unlike documents. `pt.potentials.affinity` is one.

    A[k, l] is the learned share of topic k's links that lead to topic l. A mode fits it first, at
    the proportions that the words alone give, by the likelihood::

        P(i links to j) = Σ_kl θ_ik A_kl θ_jl / Σ_j θ_jl

    Parameters
    ----------
    name : str
        The name of A in `fit.values`. Two factors that each need their own A need two names.

    Examples
    --------
    >>> found = pt.fit(pt.models.itopic, net, topics=3, potential=pt.potentials.Affinity("cites"))
    >>> found.values["cites"].argmax(1).tolist()  # here, each topic links mostly to itself
    [0, 1, 2]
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


# A saved fit may name any of these. The lower-case ones are ready-made link potentials.
__all__ = [
    "Affinity",
    "KnownTopics",
    "Robust",
    "SeedWords",
    "Sum",
    "affinity",
    "dirichlet",
    "hellinger",
    "inner_product",
    "log_inner_product",
    "quadratic",
    "robust",
    "same_topic",
]
