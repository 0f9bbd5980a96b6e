"""Sums and multiples of link potentials."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import reduce, update_wrapper
from numbers import Real
from typing import Any

from pyro.nn import PyroModule
from pyro.poutine.messenger import Messenger
from torch import Tensor

from ppl_topics import _compat
from ppl_topics.errors import InputError
from ppl_topics.models.link_term import Potential, check_shape, link_arguments, name_of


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

    def __mul__(self, weight: float) -> "Sum":
        return Sum([self], [weight])

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Sum":
        return self * (1 / divisor)

    def __neg__(self) -> "Sum":
        return self * -1

    def __repr__(self) -> str:
        return name_of(self)


class Formula(Summable):
    """A module-level function of two ends, made summable."""

    __name__: str

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        self.function = function
        update_wrapper(self, function)

    def __call__(self, source: Tensor, target: Tensor) -> Tensor:
        return self.function(source, target)

    def link_arguments(self) -> dict[str, bool]:
        return {}

    def __reduce__(self) -> str:
        return self.__name__


class Sum(Summable):
    """Σ weights[n] * parts[n], for any link potentials. Each part gets the columns it asks for.

    Where different parts give one name to something learned, the later gets its place in the sum
    as a prefix: "affinity", then "2.affinity".
    """

    def __init__(self, parts: Sequence[Any], weights: Sequence[float] | None = None) -> None:
        weights = [1.0] * len(parts) if weights is None else weights
        if not len(parts) or len(weights) != len(parts) or not all(map(callable, parts)):
            raise InputError("A sum needs one or more potentials, and a weight for each.")
        self.summands: list[Potential] = []
        self.weights: list[float] = []
        for part, weight in zip(parts, weights, strict=True):
            if not isinstance(weight, Real) or not math.isfinite(weight):
                raise InputError(f"A potential can be scaled by a finite number, not {weight!r}.")
            nested = isinstance(part, Sum)
            self.summands += part.summands if nested else [part]
            self.weights += [float(weight) * w for w in (part.weights if nested else [1])]
        self._columns = [link_arguments(part) for part in self.summands]
        # Parts seen to have no parameters. They may run on any thread, and so without a handler.
        self._fixed: set[int] = set()
        terms = zip(self.weights, map(name_of, self.summands), strict=True)
        self.__name__ = " + ".join(name if w == 1 else f"{w:g} * {name}" for w, name in terms)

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
        first = values[0] if self.weights[0] == 1 else values[0] * self.weights[0]
        rest = zip(values[1:], self.weights[1:], strict=True)
        return reduce(lambda total, term: total.add(term[0], alpha=term[1]), rest, first)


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
