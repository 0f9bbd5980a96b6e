"""Learning what a model's own code does, by running it on changed data or values.

A probe runs only where the model's trace and the blocks' declarations leave a question open, and
only once for a problem. What the user's code raises meanwhile is kept as a `Failure`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, wraps
from itertools import chain, combinations, islice, product
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import pyro
import torch
from pyro import poutine
from scipy import sparse
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import Inspection, spread_of, unwrap
from ppl_topics.inference.tracing import Failure, attempt
from ppl_topics.metrics import align_topics
from ppl_topics.models.likelihoods import WordCounts

_SAMPLE_DOCUMENTS = 200
_FAR = 12.0  # in unconstrained space
_VANISHED = 1e-3  # of a scale's central value
_MOST_CANDIDATES = 256  # readings of which axes run over the topics

Probe = TypeVar("Probe", bound=Callable[..., Any])
Axes = dict[str, tuple[int, ...]]  # site -> its topic axes
# By site: its value, if that is a plain tensor, and its share of the log joint.
Outcome = dict[str, tuple[Tensor | None, float]]


def once(probe: Probe) -> Probe:
    """Keeps a probe's answer in the problem's structure, which copies of the problem share."""

    @wraps(probe)
    def remembered(problem: Problem, *arguments: Any) -> Any:
        findings, key = problem.structure.findings, (probe.__name__, *arguments)
        if key not in findings:
            findings[key] = probe(problem, *arguments)
        return findings[key]

    return cast(Probe, remembered)


@contextmanager
def random_point(
    problem: Problem, rows: np.ndarray, spread: float = 1.0
) -> Iterator[dict[str, Tensor]]:
    """Latent values for these rows at a fixed random point; the parameters are moved there too."""
    before, latents = problem.params(), {}
    with torch.no_grad(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)

        def noise(like: Tensor) -> Tensor:
            return spread * torch.randn(like.shape, device="cpu").to(like)

        for name, site in problem.structure.latents.items():
            centre = site.initial[rows] if site.per_document else site.initial
            if site.is_simplex:
                latents[name] = noise(centre).softmax(-1).clamp(min=1e-12)
            else:
                real = biject_to(site.support).inv(centre)
                latents[name] = biject_to(site.support)(real + 0.3 * noise(real))
        problem.set_params({name: x + 0.1 * noise(x) for name, x in before.items()})
        try:
            yield latents
        finally:
            problem.set_params(before)


def on_rows(problem: Problem, rows: np.ndarray, linked: bool = True) -> Problem:
    return problem.on(pieces.piece(problem.net, rows, len(rows), len(rows) * linked), rows)


def on_sample(problem: Problem, size: int) -> tuple[Problem, np.ndarray]:
    """The problem on about so many of its documents, or on all if it runs on no fewer."""
    rows = pieces.sample(problem.net, size, np.random.default_rng(0))
    if len(rows) < len(problem.net):
        with random_point(problem, rows) as latents:
            if not isinstance(attempt(_outcome, part := on_rows(problem, rows), latents), Failure):
                return part, rows
    return problem, np.arange(len(problem.net))


def _outcome(problem: Problem, latents: dict[str, Tensor]) -> Outcome:
    return {
        name: (_comparable(site["value"]), tracing.log_density(site).item())
        for name, site in tracing.replay(problem, latents).scored.items()
    }


def _comparable(value: Tensor) -> Tensor | None:
    if isinstance(value, WordCounts):  # compared by a hash of each document's counts
        return torch.from_numpy(value.counts.matrix @ np.sqrt(np.arange(value.shape[1]) + 2))
    return value if type(value) is Tensor else None


def _changes(one: Outcome | Failure, other: Outcome | Failure) -> tuple[list[str], list[str]]:
    """The sites whose value differs, and the others whose density does or is no longer there."""
    one, other = ({} if isinstance(each, Failure) else each for each in (one, other))
    observing, reading = [], [name for name in one if name not in other]
    for name in (name for name in one if name in other):
        (value, share), (other_value, other_share) = one[name], other[name]
        if value is not None and not np.array_equal(
            value.cpu(), torch.as_tensor(other_value).cpu(), equal_nan=True
        ):
            observing.append(name)
        elif share != other_share:
            reading.append(name)
    return observing, reading


@once
def link_readers(problem: Problem) -> tuple[list[str], list[str]]:
    """The hand-written sites that observe the links, and those that only depend on them."""
    others = problem.structure.others
    if not others or not problem.net.links.nnz:
        return [], []
    with random_point(problem, np.arange(len(problem.net))) as latents:
        unlinked = problem.on(problem.net.with_links(None))
        observing, reading = _changes(*(attempt(_outcome, x, latents) for x in (problem, unlinked)))
    return [name for name in observing if name in others], [n for n in reading if n in others]


def covariates(problem: Problem) -> list[str]:
    """The metadata columns that the model depends on, other than as observed responses."""
    part, rows = on_sample(problem, _SAMPLE_DOCUMENTS)
    net: DocumentNetwork = part.net

    with random_point(problem, rows) as latents:
        usual = attempt(_outcome, part, latents)

        def matters(metadata: pd.DataFrame, may_fail: bool = False) -> bool:
            changed = attempt(_outcome, part.on(net._replace(metadata=metadata)), latents)
            return not (may_fail and isinstance(changed, Failure)) and any(
                _changes(usual, changed)[1]
            )

        def is_covariate(column: str) -> bool:
            rolled, blank = net.metadata.copy(), net.metadata.drop(columns=column)
            rolled[column] = rolled[column].iloc[np.roll(range(len(net)), 1)].set_axis(net.ids)
            return matters(blank.reindex(columns=rolled.columns)) or matters(rolled, may_fail=True)

        return list(filter(is_covariate, net.metadata)) if matters(net.metadata[[]]) else []


def reading_other_rows(problem: Problem) -> str:
    """A site whose term for a document depends on which unlinked ones are beside it; or ""."""
    rows = pieces.sample(problem.net, _SAMPLE_DOCUMENTS, np.random.default_rng(0))
    local = [name for name, site in problem.structure.latents.items() if site.per_document]

    def last_terms(count: int) -> dict[str, Tensor]:
        """Of the last two documents, in a run on the last `count`."""
        values = latents | {name: latents[name][-count:] for name in local}
        terms = terms_of(on_rows(problem, rows[-count:], linked=False), values)
        return {name: x[-2:] for name, x in terms.items() if x.shape[:1] == (count,)}

    if len(rows) <= 2 or problem.structure.draws_noise:
        return ""
    with random_point(problem, rows) as latents:
        among, alone = attempt(last_terms, len(rows)), attempt(last_terms, 2)
    if isinstance(among, Failure) or isinstance(alone, Failure):
        return ""  # new documents will meet that failure themselves, if it applies to them
    alike = (n for n, x in among.items() if n in alone and alone[n].shape == x.shape)
    return next((n for n in alike if not among[n].allclose(alone[n], 1e-4, 1e-4, True)), "")


def terms_of(problem: Problem, latents: dict[str, Tensor]) -> dict[str, Tensor]:
    """Each site's log density, before it is summed over documents or anything else."""
    terms = {}
    for name, site in tracing.replay(problem, latents).scored.items():
        if not site["is_observed"] and name not in latents:
            raise ModelError(f"it has a new site {name!r}")
        unwrap(site)
        terms[name] = tracing.pointwise_log_density(site).double()
    return terms


@once
def rows_behind(problem: Problem, site: str) -> np.ndarray | Failure:
    """The documents whose counts a raw site observes. Each is given its own number as a count."""
    every, net = np.arange(len(problem.net)), problem.net
    marks = sparse.csr_array((every + 1.0, (every, 0 * every)), net.counts.shape)

    def rows() -> np.ndarray:
        run = tracing.replay(problem.on(net.with_counts(marks)), _central(problem).latents)
        return every[run.sites[site]["value"][:, 0].long().cpu().numpy() - 1]

    return attempt(rows)


@once
def shapes_with_fewer(problem: Problem, axis: str) -> dict[str, torch.Size]:
    """Each site's shape with one "document" or "word" less; none if the model then fails."""

    def shapes() -> dict[str, torch.Size]:
        if axis == "word":
            fewer = problem.on(problem.net.with_vocabulary(problem.net.vocabulary[:-1]))
        else:
            fewer = on_rows(problem, np.arange(len(problem.net) - 1))
        with pyro.get_param_store().scope(), torch.random.fork_rng([]):
            run = Inspection(replace(fewer, encodings=dict(problem.encodings)))
        return {name: site["value"].shape for name, site in run.sites.items()}

    return {} if isinstance(found := attempt(shapes), Failure) else found


def _central(problem: Problem) -> Point:
    return Point({name: site.initial for name, site in problem.structure.latents.items()}, {})


@once
def noisy_sites(problem: Problem) -> list[str]:
    """The sites whose density differs between two runs at the same values."""
    with torch.random.fork_rng([]):
        one, other = (problem.shares(_central(problem)) for _ in range(2))
    return [name for name in one if abs(one[name] - other[name]) > 0]


def can_spike(problem: Problem, site: str) -> bool:
    """Whether its learned scale can come near 0, or its learned concentration fall below 1."""
    spread = problem.structure.latents[site].spread
    assert spread is not None
    limit = 1.0 if spread.kind == "concentration" else _VANISHED * spread.least
    return any(not _far_spreads(problem, side).get(site, 0) >= limit for side in (-_FAR, _FAR))


@once
@torch.no_grad()
def _far_spreads(problem: Problem, shift: float) -> dict[str, float]:
    """The least of each learned spread, once `shift` is added to every unconstrained value."""
    sites, before, latents = problem.structure.latents, problem.params(), {}
    for name, site in sites.items():
        onto = biject_to(site.support)
        latents[name] = onto(onto.inv(site.initial) + shift)
    try:
        run = problem.replay(Point(latents, {name: x + shift for name, x in before.items()}))
        return {n: spread_of(run.sites[n]["fn"])[1].min().item() for n in sites if sites[n].spread}
    except (torch.linalg.LinAlgError, InputError):  # a covariance or concentration has reached 0
        return {}
    finally:
        problem.set_params(before)


def fingerprint(problem: Problem, latents: dict[str, Tensor]) -> dict[str, float]:
    """Each site's log density and Σ |x · gradient|. A checkpoint recognises its model by these."""
    with torch.enable_grad(), poutine.block():  # from the handlers of a method under way
        leaves = {name: value.detach().requires_grad_() for name, value in latents.items()}
        found = {}
        for name, site in tracing.replay(problem, leaves).scored.items():
            found[name] = (density := tracing.log_density(site)).item()
            if density.requires_grad and leaves:
                gradients = torch.autograd.grad(
                    density, [*leaves.values()], retain_graph=True, materialize_grads=True
                )
                counts = (x.detach() * g for x, g in zip(leaves.values(), gradients, strict=True))
                found[f"{name} gradient"] = sum(x.abs().double().sum().item() for x in counts)
    return found


def renumbered(values: Mapping[str, Tensor], axes: Axes, order: Sequence[int]) -> dict[str, Tensor]:
    """Topic `order[k]` becomes topic k."""
    moved = dict(values)
    for name in moved.keys() & axes.keys():
        for axis in axes[name]:
            moved[name] = moved[name][(slice(None),) * axis + (list(order),)]
    return moved


class Symmetry:
    """Which topics a model cannot tell apart, with its `pyro.param`s fixed at `params`.

    Topics may be renumbered only if that leaves the density as it was. This is tested at a random
    point, which also finds the axes of a user's own sites that run over the topics.

    With `moving_params`, the parameters are renumbered too, as they are between separate fits.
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
        tries = product(pairs[: 2 * self.topics], islice(self._candidates(), _MOST_CANDIDATES))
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

    def _candidates(self) -> Iterator[Axes]:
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
        return (dict(zip(choices, each, strict=True)) for each in product(*choices.values()))

    @cached_property
    def _point(self) -> Point:
        with random_point(self.problem, np.arange(len(self.problem.net))) as latents:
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
