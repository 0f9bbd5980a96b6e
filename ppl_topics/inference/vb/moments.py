"""Expectations under Dirichlet distributions, and link potentials that are averaged with them."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ppl_topics.models.link_term import LinkTerm, link_arguments, name_of

_KINDS = ("mean", "log", "square")


class DirichletMoments:
    """In float64, each worked out when it is first needed."""

    def __init__(self, concentration: Tensor) -> None:
        self.concentration = concentration

    @cached_property
    def total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @cached_property
    def mean(self) -> Tensor:
        return self.concentration / self.total

    @cached_property
    def log(self) -> Tensor:
        return self.concentration.digamma() - self.total.digamma()

    @cached_property
    def square(self) -> Tensor:
        return self.mean * (self.concentration + 1) / (self.total + 1)


def natural(concentration: Tensor, gradient: Tensor) -> Tensor:
    """The inverse of a Dirichlet's Fisher information, diagonal less rank one, times a gradient."""
    inverse = 1 / concentration.polygamma(1)
    rest = 1 / concentration.sum(-1, keepdim=True).polygamma(1) - inverse.sum(-1, keepdim=True)
    shared = (gradient * inverse).sum(-1, keepdim=True) / rest.clamp(min=1e-300)
    return (gradient + shared) * inverse


class _End:
    """One end's moments, laid side by side in `rows`. It notes which of them are read."""

    def __init__(self, rows: Tensor, kinds: tuple[str, ...], read: set[str]) -> None:
        parts = rows.chunk(len(kinds), -1) if len(kinds) > 1 else (rows,)
        self.parts, self.read = dict(zip(kinds, parts, strict=True)), read

    def __getattr__(self, kind: str) -> Tensor:
        if kind not in self.parts:
            raise AttributeError(f"Moments has {', '.join(_KINDS)}, and no {kind!r}.")
        self.read.add(kind)
        return self.parts[kind]


class Averaged:
    """Rewrites a link term to sum its potential's `expected`.

    After the first time, only the moments that were read are fetched for each link.
    """

    def __init__(self) -> None:
        self.read: tuple[set[str], set[str]] = set(), set()

    def rewrite(self, term: LinkTerm) -> None:
        potential: Any = term.potential
        kinds = [tuple(sorted(read)) or _KINDS for read in self.read]

        def expected(source: Tensor, target: Tensor, **columns: Tensor) -> Tensor:
            return potential.expected(*map(_End, (source, target), kinds, self.read), **columns)

        def packed(end: Any, wanted: tuple[str, ...]) -> Tensor:
            parts = [getattr(end.moments, kind).to(end.dtype) for kind in wanted]
            return parts[0] if len(parts) == 1 else torch.cat(parts, -1)

        expected.__name__ = f"{name_of(potential)}.expected"
        vars(expected)["link_arguments"] = lambda: link_arguments(potential)
        vars(expected)["bilinear"] = getattr(potential, "bilinear", False)
        alike = term.target is term.source and kinds[0] == kinds[1]
        term.potential, term.source = expected, packed(term.source, kinds[0])
        term.target = term.source if alike else packed(term.target, kinds[1])
