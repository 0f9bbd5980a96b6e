"""Whether chains agree: topics renumbered alike, and the R-hat of Vehtari and others (2021)."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, combinations, islice, product

import numpy as np
import torch
from pyro.ops.stats import effective_sample_size, gelman_rubin
from scipy.special import ndtri
from torch import Tensor

from ppl_topics.inference import probes
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.metrics import align_topics

# Which topics a model cannot tell apart, and renumbering draws so that they agree.
#
# A renumbering is allowed only if it leaves the model's density as it was. That is tested at a
# random point, which also finds the axes of a user's own sites that run over the topics.

Axes = dict[str, tuple[int, ...]]  # site -> its topic axes

_MOST_GUESSES = 256


def renumbered(values: Mapping[str, Tensor], axes: Axes, order: Sequence[int]) -> dict[str, Tensor]:
    """Topic `order[k]` becomes topic k."""
    moved = dict(values)
    for name in moved.keys() & axes.keys():
        for axis in axes[name]:
            moved[name] = moved[name][(slice(None),) * axis + (list(order),)]
    return moved


class Symmetry:
    """The symmetry of an opened problem, with its `pyro.param`s fixed at `params`.

    With `moving_params`, they are renumbered too, as they are between separate fits.
    """

    def __init__(
        self, problem: Problem, params: dict[str, Tensor], moving_params: bool = False
    ) -> None:
        self.problem, self.topics = problem, problem.structure.topics
        self.params, self.moving = params, params if moving_params else {}

    @cached_property
    def axes(self) -> Axes:
        """The topic axes of each site. Empty if no two topics can change places."""
        # Seeded topics tend to come first, so the last neighbours are tried first.
        pairs = sorted(combinations(range(self.topics), 2), key=lambda p: (p[1] - p[0], -p[0]))
        tries = product(pairs[: 2 * self.topics], islice(self._guesses(), _MOST_GUESSES))
        return next((axes for pair, axes in tries if self._can_swap(pair, axes)), {})

    @cached_property
    def groups(self) -> list[list[int]]:
        """Sets of topics that can be renumbered among themselves."""
        groups: list[list[int]] = []
        for topic in range(self.topics):
            alike = (g for g in groups if self.axes and self._can_swap((g[0], topic), self.axes))
            if (group := next(alike, None)) is None:
                groups.append(group := [])
            group.append(topic)
        return groups

    def aligned(self, draw: dict[str, Tensor], reference: Tensor) -> dict[str, Tensor]:
        """The draw, renumbered as far as is allowed so that its beta matches `reference`."""
        beta = self.problem.tables(Point(draw, self.params))[1].cpu().numpy()
        wanted, order = reference.cpu().numpy(), np.arange(self.topics)
        if (align_topics(beta, wanted) == order).all():  # the usual draw needs no test at all
            return draw
        for group in self.groups:
            order[group] = order[group][align_topics(beta[group], wanted[group])]
        return renumbered(draw, self.axes, order.tolist())

    def align(self, draws: Mapping[str, Tensor], reference: Tensor) -> None:
        """Renumber each draw of sites [chains, draws, ...] in place."""
        for at in np.ndindex(next(iter(draws.values())).shape[:2]):
            draw = {name: values[at] for name, values in draws.items()}
            if (moved := self.aligned(draw, reference)) is not draw:
                for name, value in moved.items():
                    draws[name][at] = value

    def _guesses(self) -> Iterator[Axes]:
        """Each way to read the axes that are as long as the topics are many, most axes first."""
        structure, choices = self.problem.structure, {}
        named = {name: site.axes for name, site in structure.latents.items() if site.axes}
        for name, value in chain(self._point.latents.items(), self.moving.items()):
            long = [axis for axis, size in enumerate(value.shape) if size == self.topics]
            if name in named:
                choices[name] = [tuple(i for i, kind in enumerate(named[name]) if kind == "topic")]
            else:
                sizes = range(len(long), -1, -1)
                choices[name] = [part for size in sizes for part in combinations(long, size)]
        return (dict(zip(choices, guess, strict=True)) for guess in product(*choices.values()))

    @cached_property
    def _point(self) -> Point:
        with probes.random_point(self.problem, np.arange(len(self.problem.net))) as latents:
            moved = self.problem.params()
        return Point(latents, self.params | {name: moved[name] for name in self.moving})

    @cached_property
    def _shares(self) -> dict[str, float]:
        return self._shares_at(self._point)

    def _shares_at(self, point: Point) -> dict[str, float]:
        try:
            return self.problem.shares(point)
        finally:
            self.problem.set_params(self.params)

    def _can_swap(self, pair: tuple[int, int], axes: Axes) -> bool:
        order = list(range(self.topics))
        order[pair[0]], order[pair[1]] = pair[1], pair[0]
        moved = Point(*(renumbered(values, axes, order) for values in self._point))
        try:
            shares = self._shares_at(moved)
        except torch.linalg.LinAlgError:  # the wrong axes of a covariance matrix
            return False
        slack = 10 * torch.finfo(self.problem.dtype).eps
        return all(
            math.isclose(share, self._shares[name], rel_tol=slack, abs_tol=100 * slack)
            for name, share in shares.items()
        )


MOST_RHAT = 1.05
MOST_ENTRY_RHAT = 1.1  # for one entry among thousands
LEAST_DRAWS = 4
_CHANCE_SHARE = 0.05
_AT_ONCE = 2**20  # numbers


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
