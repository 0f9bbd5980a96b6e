"""Expectations under the variational factors: in closed form, or from a few fixed draws."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ppl_topics.errors import name_of
from ppl_topics.models.links import LinkTerm, link_arguments

_KINDS = ("mean", "log", "square")

_PATTERNS = 512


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


class Noise:
    """A few fixed, balanced draws that are smooth in a distribution's parameters.

    With them the ELBO is deterministic, so a step can be tested. Each method returns
    [count, *shape], the same every time it is asked.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.kept: dict[tuple[str, str], Tensor] = {}

    def _generator(self) -> torch.Generator:
        return torch.Generator(torch.get_default_device()).manual_seed(len(self.kept))

    def normal(self, site: str, shape: torch.Size) -> Tensor:
        """Mean 0 and variance 1 exactly, and uncorrelated within runs of `count - 1` entries."""
        if (site, "normal") not in self.kept:
            generator, run = self._generator(), self.count - 1
            raw = torch.randn(_PATTERNS, self.count, run, generator=generator, dtype=torch.float64)
            q, r = torch.linalg.qr(raw - raw.mean(1, keepdim=True))
            patterns = q * r.diagonal(dim1=1, dim2=2).sign()[:, None] * math.sqrt(self.count)
            *rows, width = shape or (1,)
            chosen = torch.randint(_PATTERNS, (*rows, -(-width // run)), generator=generator)
            values = patterns.transpose(0, 1)[:, chosen].flatten(-2)[..., :width]
            self.kept[site, "normal"] = values.reshape(self.count, *shape)
        return self.kept[site, "normal"]

    def exponential(self, site: str, shape: torch.Size) -> Tensor:
        """Each entry gets the mean of every one of `count` strata once, less the mean of 1."""
        if (site, "exponential") not in self.kept:
            generator = self._generator()
            edges = torch.linspace(0, 1, self.count + 1, dtype=torch.float64)
            strata = (edges - edges.xlogy(edges)).diff() * self.count - 1
            orders = torch.rand(self.count, _PATTERNS, generator=generator).argsort(0)
            chosen = torch.randint(_PATTERNS, shape, generator=generator)
            self.kept[site, "exponential"] = strata[orders][:, chosen]
        return self.kept[site, "exponential"]

    def dirichlet(
        self, site: str, concentration: Tensor, mean_logs: Tensor, dtype: torch.dtype
    ) -> Tensor:
        """Normalised Gamma variables, drawn without rejection and with their mean logs exact.

        log Gamma(a) is log Gamma(a + 1), which is close to a skewed normal, less Exponential / a.
        Where `a` is large, the normal takes over the exponential's variance.
        """
        a, shape = concentration.to(dtype), concentration.shape
        size = (a.clamp(max=1e6) / 1.5).square()
        tail = 1 / (1 + size.square())
        trigamma = 1 / (a + 0.5 + 1 / (9 * a + 9))  # of a + 1, to 1%
        variance = trigamma + (1 + tail) * tail * size / 1.5**2
        spread, skew = (variance / (1 + variance / 18)).sqrt(), variance / 6
        normal = self.normal(site, shape).to(dtype)
        logs = torch.addcmul(mean_logs.to(dtype) + skew, normal, spread - skew * normal)
        return torch.addcmul(logs, self.exponential(site, shape).to(dtype), -tail / a).softmax(-1)
