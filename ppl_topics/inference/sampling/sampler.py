"""What a sampler is: a method that starts around a mode, or from any fit, and keeps its draws.

Whether those can be trusted is judged by the R-hat of Vehtari and others (2021).
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from pyro.ops.stats import effective_sample_size, gelman_rubin
from pyro.poutine.messenger import Messenger
from scipy.special import ndtri
from torch import Tensor
from torch.distributions import biject_to, identity_transform

from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference import checks
from ppl_topics.inference.em import EM
from ppl_topics.inference.method import Estimate, Method, Starts, Stop
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import Latent, dirichlet_concentration
from ppl_topics.inference.tracing import Site
from ppl_topics.inference.vem import VEM
from ppl_topics.models.distributions import Dirichlet

MOST_RHAT = 1.05
MOST_ENTRY_RHAT = 1.1  # for one entry among thousands
LEAST_DRAWS = 4
_CHANCE_SHARE = 0.05
_AT_ONCE = 2**20  # numbers


class _Lifted(Messenger):
    """Adds 1 to these Dirichlet sites' concentrations, which gives the mode of their logarithms."""

    def __init__(self, names: set[str]) -> None:
        super().__init__()
        self.names = names

    def _pyro_sample(self, msg: Site) -> None:
        if msg["name"] in self.names and (old := dirichlet_concentration(msg)) is not None:
            lifted = Dirichlet(old + 1, validate_args=False)
            msg["fn"] = lifted.to_event(len(msg["fn"].event_shape) - 1)


def _is_bounded(site: Latent) -> bool:
    onto = biject_to(site.support)
    return not site.is_simplex and getattr(onto, "base_transform", onto) != identity_transform


def centre(problem: Problem, starts: Starts, new: Tensor | None = None) -> Estimate:
    """The fit of `em`, or of `vem` where a prior is learned; with `new`, of those rows alone."""
    if new is None and checks.collapsing(problem) and not checks.out_of_reach(problem):
        return VEM().run(problem, starts)

    def fit(latents: dict[str, Latent]) -> Estimate:
        seen = problem.with_latents(latents)
        if new is None:
            return EM().run(seen, starts)
        return EM().fold_in(seen, Estimate(starts(0)), new)

    lifted = {name for name, site in problem.structure.latents.items() if site.may_lack_mode}
    latents = problem.raised(lifted).structure.latents
    with _Lifted(lifted):
        try:
            return fit(latents)
        except ModelError:
            # A hierarchy's scale can have a proper posterior and yet no joint mode.
            unbounded = {name: site for name, site in latents.items() if not _is_bounded(site)}
            if len(unbounded) == len(latents):
                raise
            return fit(unbounded)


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


class Sampler(Method):
    is_posterior: ClassVar[bool] = True

    def check(self, problem: Problem) -> None:
        checks.require_deterministic(problem)
        if not problem.structure.latents:
            raise ModelError("The model has no latent site to sample, only parameters.")

    def run(self, problem: Problem, starts: Starts) -> Estimate:
        mode = centre(problem, starts)
        return mode if mode.interrupted else self.around(problem, mode.point)

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        """The new rows' means over one chain, given the posterior means of everything else."""
        mode = centre(problem, lambda _: start.point, new)
        if mode.interrupted or not any(s.per_document for s in problem.structure.latents.values()):
            return mode
        draws = self._draws_of_new(problem, mode.point, new)
        point, tables = means(problem, draws, start.point.params)
        return Estimate(point, [], Stop.CONVERGED, tables=tables)

    @abstractmethod
    def around(self, problem: Problem, point: Point) -> Estimate:
        """Sample the posterior from about a point, whose topic numbers are kept."""

    @abstractmethod
    def _draws_of_new(
        self, problem: Problem, point: Point, new: Tensor
    ) -> Iterable[Mapping[str, Tensor]]:
        """One chain from a point, in which only the rows that `new` marks vary."""


def chain_rng() -> np.random.Generator:
    """Seeded from torch's generator, and so by the fit's seed."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


def rhat(draws: Tensor) -> np.ndarray:
    """For each entry of [chains, draws, ...], the worse of the bulk's and the tails' R-hat."""

    def worse(split: np.ndarray) -> np.ndarray:
        folded = np.abs(split - np.median(split, axis=(0, 1)))
        return np.maximum(*(gelman_rubin(_normal_scores(x)).numpy() for x in (split, folded)))

    return _of_split_chains(worse, draws)


def rhat_within(draws: Tensor) -> np.ndarray:
    """The mean of each chain's own R-hat: near 1 if they are steady, even in different modes."""
    return np.mean([rhat(chain[None]) for chain in draws], 0)


def effective_size(draws: Tensor) -> np.ndarray:
    """For each entry of [chains, draws, ...], how many independent draws its bulk is worth."""

    def bulk(split: np.ndarray) -> np.ndarray:
        sizes = effective_sample_size(_normal_scores(split)).numpy()
        return np.where(sizes < 0, np.inf, sizes)  # strongly anticorrelated draws

    return np.minimum(_of_split_chains(bulk, draws), draws.shape[:2].numel())


def _of_split_chains(measure: Callable[[np.ndarray], np.ndarray], draws: Tensor) -> np.ndarray:
    flat, half = draws.reshape(*draws.shape[:2], -1).cpu(), draws.shape[1] // 2
    parts = flat.split(max(1, _AT_ONCE // (len(flat) * flat.shape[1])), dim=2)
    with torch.device("cpu"):
        found = [measure(torch.cat([x[:, :half], x[:, -half:]]).numpy()) for x in parts]
    return np.concatenate(found).reshape(draws.shape[2:])


def _normal_scores(draws: np.ndarray) -> Tensor:
    from scipy.stats import rankdata

    ranks = rankdata(draws.reshape(-1, draws.shape[2]), axis=0)
    return torch.from_numpy(ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(draws.shape))


def unmixed_share(name: str, rhats: np.ndarray) -> str:
    """A complaint if more of a site's entries have a high R-hat than chance explains, or ""."""
    share = np.mean(rhats >= MOST_ENTRY_RHAT)
    text = f"R-hat is above {MOST_ENTRY_RHAT} in {share:.0%} of {name!r}"
    return text if share > _CHANCE_SHARE else ""


def complaint(draws: Mapping[str, Tensor], divergences: int) -> str:
    """Why these draws cannot be trusted, or "" if nothing says so."""
    if min(values.shape[1] for values in draws.values()) < LEAST_DRAWS:
        return f"R-hat needs at least {LEAST_DRAWS} draws a chain"
    # An entry that is the same in every draw, such as a Cholesky factor's zero, has no R-hat.
    worst = {name: np.fmax.reduce(rhat(x), axis=None, initial=0) for name, x in draws.items()}
    name = max(worst, key=lambda name: worst[name])
    found = [] if worst[name] else ["no chain has moved"]
    if worst[name] >= MOST_RHAT:
        found.append(f"R-hat reaches {worst[name]:.2f} in {name!r}, so ask for more draws")
    if divergences:
        found.append(f"{divergences:,} of the draws diverged, so raise target_accept")
    return "; ".join(found)
