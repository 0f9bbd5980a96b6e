"""Keeping a sampler's draws, by chain and draw, and averaging them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.errors import InputError
from ppl_topics.inference.problem import Point, Problem


def numbers_a_draw(problem: Problem) -> int:
    return sum(site.shape.numel() for site in problem.structure.latents.values())


def room_for_draws(
    problem: Problem, chains: int, draws: int, max_megabytes: float, least: int, cure: str
) -> int:
    """How many of each chain's draws fit. Room for fewer than `least` is refused."""
    megabytes = chains * numbers_a_draw(problem) * problem.dtype.itemsize / 1e6
    room = int(min(max_megabytes / megabytes, draws))
    if room < (least := min(least, draws)):
        raise InputError(
            f"{least} draws of {chains} chains take {least * megabytes:,.4g} MB, past "
            f"max_megabytes={max_megabytes:g}: {cure}."
        )
    return room


class Record:
    """Every `thinning`-th draw. A flag, such as a divergence, is carried to the next draw kept."""

    def __init__(self, problem: Problem, chains: int, draws: int, thinning: int) -> None:
        self.sites = {
            name: site.initial.new_empty(chains, draws // thinning, *site.shape)
            for name, site in problem.structure.latents.items()
        }
        self.statistics: list[Sequence[Any]] = []  # named tuples, for every draw of every chain
        self.thinning = thinning

    def add(self, statistics: Sequence[Any], values: Iterable[Mapping[str, Tensor]]) -> None:
        """One draw of each chain. It counts only once it is whole."""
        place, since = divmod(len(self.statistics), self.thinning)
        if since + 1 == self.thinning:
            for chain, draw in enumerate(values):
                for name, value in draw.items():
                    self.sites[name][chain, place] = value
        self.statistics.append(statistics)

    def draws(self) -> dict[str, Tensor]:
        kept = len(self.statistics) // self.thinning
        return {name: x[:, :kept] for name, x in self.sites.items() if kept}

    def sample_stats(self) -> dict[str, Tensor]:
        whole = self.statistics[: len(self.statistics) // self.thinning * self.thinning]
        found = {}
        for name in whole[0][0]._fields if whole else ():
            values = np.array([[getattr(each, name) for each in draw] for draw in whole]).T
            runs = values.reshape(len(values), -1, self.thinning)
            found[name] = torch.tensor(runs.any(-1) if values.dtype == bool else runs[..., -1])
        return found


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
