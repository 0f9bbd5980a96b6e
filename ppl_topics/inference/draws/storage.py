"""Stored draws: in `Estimate.arrays`, "SITE.draws" and "STATISTIC.sampler", by chain and draw."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.inference.guides import Guide
from ppl_topics.inference.method import Estimate
from ppl_topics.inference.nuts.chain import Statistics
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import Latent

_STATISTIC_TYPES = {float: torch.float64, int: torch.int64, bool: torch.bool}


def stored(estimate: Estimate, kind: str) -> dict[str, Tensor]:
    """The arrays named "NAME.kind", by name."""
    parts = ((key.rpartition("."), values) for key, values in estimate.arrays.items())
    return {name: values for (name, _, suffix), values in parts if suffix == kind}


class Record:
    """Every `thinning`-th draw. A divergence in between is marked on the next draw kept."""

    def __init__(self, problem: Problem, chains: int, draws: int, thinning: int) -> None:
        shape = chains, draws // thinning
        self.sites = {
            name: site.initial.new_empty(*shape, *site.shape)
            for name, site in problem.structure.latents.items()
        }
        self.statistics = {
            name: torch.zeros(shape, dtype=_STATISTIC_TYPES[kind])
            for name, kind in Statistics.__annotations__.items()
        }
        self.thinning, self.seen, self.divergences = thinning, 0, 0
        self.diverged = [False] * chains

    def add(self, statistics: Sequence[Statistics], values: Iterable[Mapping[str, Tensor]]) -> None:
        """One draw of each chain. It counts only once it is whole."""
        self.divergences += sum(each.diverging for each in statistics)
        self.diverged = [a or b.diverging for a, b in zip(self.diverged, statistics, strict=True)]
        if (self.seen + 1) % self.thinning == 0:
            for chain, (own, draw) in enumerate(zip(statistics, values, strict=True)):
                at = chain, self.seen // self.thinning
                for name, number in own._replace(diverging=self.diverged[chain])._asdict().items():
                    self.statistics[name][at] = number
                for name, value in draw.items():
                    self.sites[name][at] = value
            self.diverged = [False] * len(statistics)
        self.seen += 1

    def arrays(self) -> dict[str, Tensor]:
        kept = self.seen // self.thinning
        groups = {"draws": self.sites, "sampler": self.statistics} if kept else {}
        return {f"{n}.{kind}": x[:, :kept] for kind, g in groups.items() for n, x in g.items()}


def means(
    problem: Problem, draws: Iterable[Mapping[str, Tensor]], params: dict[str, Tensor]
) -> tuple[Point, tuple[Tensor, Tensor]]:
    """The mean of each site, and of theta and beta, which a model may compute from other sites."""
    sites = problem.structure.latents
    onto = {name: biject_to(site.support) for name, site in sites.items() if not site.is_simplex}
    sums: dict[Any, Tensor] = {}
    count = 0
    for draw in draws:
        terms: dict[Any, Tensor] = dict(draw)
        terms[0], terms[1] = problem.tables(Point(dict(draw), params))
        terms |= {(name, "real"): each.inv(draw[name]) for name, each in onto.items()}
        sums = {key: sums.get(key, 0) + term.double() for key, term in terms.items()}
        count += 1
    mean = {key: (total / count).to(problem.dtype) for key, total in sums.items()}
    for name, each in onto.items():
        if not sites[name].support.check(mean[name]).all():  # a support need not be convex
            mean[name] = each(mean[name, "real"])
    return Point({name: mean[name] for name in sites}, params), (mean[0], mean[1])


def each_draw(draws: Mapping[str, Tensor]) -> Iterable[dict[str, Tensor]]:
    """The draws of sites [chains, draws, ...], one at a time, chain after chain."""
    for chain in zip(*draws.values(), strict=True):
        for values in zip(*chain, strict=True):
            yield dict(zip(draws, values, strict=True))


class DrawGuide(Guide):
    """Picks one stored draw at random, so the sites keep their joint distribution."""

    def __init__(self, latents: Mapping[str, Latent], draws: Mapping[str, Tensor]) -> None:
        super().__init__(latents, {})
        self.draws = draws

    def __call__(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        like = next(iter(self.draws.values()))
        pick = dist.Categorical(like.new_ones(like.shape[:2].numel()))
        index = pyro.sample("guide.draw", pick, infer={"is_auxiliary": True})
        self.picked = index // like.shape[1], index % like.shape[1]
        return super().__call__()

    def _distribution(self, site: str) -> Any:
        latent = self.latents[site]
        # Under a plate of particles the index is [particles, 1, ...]; the ones are the site's.
        leading = self.picked[0].dim() - (len(latent.shape) - latent.event_dim)
        shape = self.picked[0].shape[: max(leading, 0)] + latent.shape
        return dist.Delta(self.draws[site][self.picked].reshape(shape))
