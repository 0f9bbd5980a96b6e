"""The rate of a link between any two documents under a potential, and links drawn at those rates.

The rate is out_i * in_j * exp(potential(i, j) + u_i + v_j) / links, where out and in are degrees.
The offsets u and v make each document's rates add up to its degree, so that a potential gets no
credit for a document's popularity. They are found by Sinkhorn's iteration on a sample of the links.
Where the model states the popularity, as `rtm` does, that is used and the degrees are not.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.special import logsumexp
from torch import Tensor

from ppl_topics.data import DocumentNetwork, Links
from ppl_topics.data.matrices import ones_off_diagonal
from ppl_topics.errors import ModelError, name_of, require_count, require_share
from ppl_topics.inference import tracing
from ppl_topics.models.choices import ChoiceTerm, Possible, observed_entries
from ppl_topics.models.links import Columns, LinkTerm, Potential, link_arguments
from ppl_topics.results.state import FittedState

REFERENCE_LINKS = 250
_NUMBERS_AT_ONCE = 2**20
_REDRAWS = 10  # of a link that repeats another
_CANDIDATES = 300, 20  # for a simulated link's target: at the least, and for each topic


@contextmanager
def as_fitted(fit: FittedState) -> Iterator[None]:
    """A potential that is called outside its model gets the fit's sites and codes for text."""
    with tracing.Replay(fit.estimate.point.latents), tracing.Choices(dict(fit.problem.encodings)):
        yield


@contextmanager
def fitted_terms(fit: FittedState) -> Iterator[list[LinkTerm]]:
    with fit.opened() as problem, torch.no_grad():
        terms = tracing.replay(tracing.SkipLinks()(problem), fit.estimate.point.latents).terms
        with as_fitted(fit):
            yield list(terms.values())


@dataclass(frozen=True)
class PairScores:
    """A potential on pairs of documents by number. A pair that is not possible scores -inf."""

    potential: Potential
    source: Tensor
    target: Tensor
    columns: Columns
    weight: float = 1.0
    possible: Possible | None = None
    limits: Columns | None = None  # the columns of `possible`
    is_square: bool = True  # whether source n and target n are one document

    @classmethod
    def of(cls, term: LinkTerm) -> "PairScores":
        source, target, potential = term.features()
        possible = getattr(term, "possible", None)
        limits = possible and Columns.of(possible, term.net, None, source.double(), skipped=0)
        weight = 1.0 if term.weight is None else float(term.weight)
        return cls(potential, source, target, term.columns(), weight, possible, limits)

    def with_sources(self, other: "PairScores", count: int) -> "PairScores":
        """From the first documents of another network to those of this one."""
        columns = replace(self.columns, source=other.columns.source)
        limits = self.limits and other.limits and replace(self.limits, source=other.limits.source)
        return replace(
            self, source=other.source[:count], columns=columns, limits=limits, is_square=False
        )

    @torch.no_grad()
    def __call__(self, entries: Any, sources: Any, targets: Any) -> np.ndarray:
        """The arrays broadcast. `entries` are the stored links whose own columns the pairs take."""
        arrays = np.broadcast_arrays(entries, sources, targets)
        flat, scores = [x.ravel() for x in arrays], np.empty(arrays[0].size, np.float32)
        step = max(1, _NUMBERS_AT_ONCE // self.source.shape[-1])
        for first in range(0, len(scores), step):
            some = [x[first : first + step].astype(np.int64) for x in flat]
            ends = self.source[some[1]], self.target[some[2]]
            values = self.weight * self.potential(*ends, **self.columns.at(*some))
            if self.possible and self.limits:
                values = values.where(self.possible(**self.limits.at(*some)), -np.inf)
            scores[first : first + step] = values.cpu().numpy()
        scores[(flat[1] == flat[2]) & self.is_square] = -np.inf
        return scores.reshape(arrays[0].shape)


def log_mean_exp(logs: np.ndarray, axis: int) -> np.ndarray:
    return logsumexp(logs, axis) - np.log(logs.shape[axis])


def sinkhorn(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """u and v, so that exp(scores + u[:, None] + v) has a mean of 1 in each row and column."""
    top = scores.max(1)
    rates, columns = np.exp(scores - top[:, None], dtype=float), np.ones(len(scores))
    for _ in range(30):
        rows = len(scores) / (rates @ columns + 1e-300)
        columns = len(scores) / (rows @ rates + 1e-300)
    return np.log(rows) - top, np.log(columns)


class Pairs(NamedTuple):
    """Some stored links."""

    entries: np.ndarray
    sources: np.ndarray
    targets: np.ndarray

    @classmethod
    def of(cls, links: Links, entries: np.ndarray, most: int | None = None) -> "Pairs":
        if most is not None and len(entries) > most:
            entries = np.random.default_rng(0).choice(entries, most, replace=False)
        return cls(entries, links.sources[entries], links.matrix.indices[entries])

    def crossed(self, scores: PairScores, other: "Pairs") -> np.ndarray:
        """From each of these links' sources to each of the other links' targets."""
        return scores(self.entries[:, None], self.sources[:, None], other.targets)


def _degrees(links: Links, end: int) -> tuple[np.ndarray, float]:
    """Gamma shapes and a rate: the posterior of each document's expected links out (0) or in (1).

    The prior has the degrees' own mean and excess variance, so an unlinked document has a chance.
    """
    ends = (links.sources, links.matrix.indices)[end]
    counts = np.bincount(ends, minlength=links.matrix.shape[0])
    mean = max(counts.mean(), 1e-9)
    prior = mean**2 / max(counts.var() - mean, 0.01 * mean)
    return counts + prior, 1 + prior / mean


class LinkRates:
    """Of one network that the model observes with `blocks.link_choice`."""

    def __init__(self, term: ChoiceTerm, scores: PairScores) -> None:
        self.term, self.scores, self.links = term, scores, term.net.link_sets[term.network]
        self.observed = observed_entries(term.net, term.network, term.possible)
        self.reference = Pairs.of(self.links, self.observed, REFERENCE_LINKS)
        among = self.reference.crossed(scores, self.reference)
        np.fill_diagonal(among, np.nan_to_num(among.diagonal(), neginf=0))
        self.u, self.v = sinkhorn(among)

    @cached_property
    def target_offsets(self) -> np.ndarray:
        entries, sources, _ = (x[None] for x in self.reference)
        return self._offsets(
            lambda x: self.scores(entries, sources, x) + self.u, self.scores.target
        )

    def source_offsets(self, scores: PairScores) -> np.ndarray:
        return self._offsets(lambda x: scores(0, x, self.reference.targets) + self.v, scores.source)

    def _offsets(self, against_reference: Any, rows: Tensor) -> np.ndarray:
        parts = np.array_split(np.arange(len(rows))[:, None], len(rows) // 4096 + 1)
        found = -np.concatenate([log_mean_exp(against_reference(part), 1) for part in parts])
        known = np.isfinite(found)  # or else no link of the sample was possible for it
        return np.where(known, found, np.median(found[known]) if known.any() else 0)

    def log_rates(self, new: PairScores | None = None) -> Any:
        """A function of sources and targets. The sources are fitted ones, or those of `new`."""
        scores, popularity = new or self.scores, self.term.known_popularity()
        is_symmetric = new is None and not self.links.directed and scores.possible is None
        if popularity is None:
            out, into = (np.divide(*_degrees(self.links, end)) for end in (0, 1))
            of_source = self.source_offsets(scores) + np.log(out if new is None else out.mean())
            of_target = self.target_offsets + np.log(into / max(self.links.matrix.nnz, 1))
            if is_symmetric:
                of_source = of_target = (of_source + of_target) / 2  # halves of the same sample
        else:
            of_target = np.log(popularity / popularity.mean() + 1e-300)
            of_source = np.full(len(scores.source), self._intercept(popularity))
            of_source += of_target if is_symmetric else 0
        return lambda sources, targets: (
            scores(0, sources, targets) + of_source[sources] + of_target[targets]
        )

    def _intercept(self, popularity: np.ndarray) -> float:
        """What makes the rates add up to the number of links."""
        rng, size, count = np.random.default_rng(0), len(popularity), REFERENCE_LINKS**2
        targets = rng.choice(size, count, p=popularity.astype(float) / popularity.sum(dtype=float))
        by_chance = log_mean_exp(self.scores(0, rng.integers(size, size=count), targets), 0)
        return float(np.log(self.links.matrix.nnz / size**2) - by_chance)

    def drawn(self, rng: np.random.Generator) -> Links:
        """Each link keeps its source and its columns, and draws its target again."""
        links, popularity = self.links, self.term.known_popularity()
        offsets = self.target_offsets if popularity is None else np.zeros(len(popularity))
        popularity = rng.gamma(_degrees(links, 1)[0]) if popularity is None else popularity
        count = max(_CANDIDATES[0], _CANDIDATES[1] * self.scores.source.shape[-1])
        entries, sources, targets = Pairs.of(links, self.observed)
        bounds, left = popularity.cumsum(dtype=float), np.arange(len(entries))
        for _ in range(_REDRAWS):
            for part in np.array_split(left, len(left) // 64 + 1):
                some = bounds.searchsorted(rng.random(count) * bounds[-1], "right")
                logs = self.scores(entries[part, None], sources[part, None], some) + offsets[some]
                picks = (logs + rng.gumbel(size=logs.shape)).argmax(1)
                targets[part] = np.where(np.isfinite(logs).any(1), some[picks], targets[part])
            pairs = np.c_[sources, targets]
            left = np.flatnonzero(
                pd.DataFrame(pairs if links.directed else np.sort(pairs)).duplicated()
            )
        weights = None if (links.matrix.data == 1).all() else links.matrix.data[entries]
        columns = {name: values[entries] for name, values in links.attributes.items()}
        ends = len(popularity), sources, targets, weights
        return Links.from_pairs(*ends, directed=links.directed, attributes=columns)


def without_own_columns(term: LinkTerm) -> PairScores:
    """For pairs that need not be linked. Such a pair's weight is taken to be 1."""
    scores = PairScores.of(term)
    required = [name for name in scores.columns.own if link_arguments(term.potential)[name]]
    if needed := [name for name in required if name != "weight"]:
        raise ModelError(
            f"{name_of(term.potential)} needs the link column {needed[0]!r}, which a pair without "
            'a link does not have; leave out using="topics".'
        )
    ones = scores.source.new_ones(1).expand(max(len(term.edges), 1))
    own = {"weight": ones} if "weight" in scores.columns.own else {}
    return replace(scores, columns=replace(scores.columns, own=own))


def _replicas(fit: FittedState, count: int, seed: int) -> list[dict[str, Links]]:
    """Each at a draw of the posterior, if the fit is one, and otherwise at the fitted values."""
    require_count("seed", seed, 0)
    rng, found = np.random.default_rng(seed), []
    with fit.opened() as problem, torch.no_grad():
        tracing.reseed(seed, problem.device)
        guide = fit.method.guide(problem, fit.estimate) if fit.method.is_posterior else None
        rates: list[LinkRates] = []
        for _ in range(count):
            latents = (
                fit.estimate.point.latents if guide is None else guide(problem.net, problem.topics)
            )
            with tracing.Replay(latents) as run:  # a potential may sample sites of its own
                if guide or not rates:
                    tracing.SkipLinks()(problem)()
                    terms = [
                        x for x in run.terms.values() if isinstance(x, ChoiceTerm) and len(x.edges)
                    ]
                    rates = [LinkRates(x, PairScores.of(x)) for x in terms if x.net is fit.net]
                if not rates:
                    raise ModelError(
                        f"{fit.model_name} gives no probability to a choice of links: fit "
                        "pt.models.link_choice, or a model with blocks.link_choice."
                    )
                found.append({each.term.network: each.drawn(rng) for each in rates})
    return found


def simulate_links(fit: FittedState, seed: int) -> DocumentNetwork:
    return fit.net.with_links(fit.net.link_sets | _replicas(fit, 1, seed)[0])


def check_links(fit: FittedState, draws: int, level: float, seed: int) -> pd.DataFrame:
    require_count("draws", draws, 2)
    require_share("level", level)
    replicas, tables = _replicas(fit, draws, seed), {}
    for name in replicas[0]:
        drawn = pd.DataFrame([_statistics(each[name], fit.theta) for each in replicas])
        tables[name] = pd.DataFrame(
            {
                "observed": _statistics(fit.net.link_sets[name], fit.theta),
                "mean": drawn.mean(),
                "lower": drawn.quantile((1 - level) / 2),
                "upper": drawn.quantile((1 + level) / 2),
            }
        )
    return pd.concat(tables, names=["network", "statistic"])


def _statistics(links: Links, theta: np.ndarray) -> dict[str, float]:
    graph = ones_off_diagonal(sparse.csr_array(links.matrix + links.matrix.T))
    degrees, leading = np.diff(graph.indptr), theta.argmax(1)
    # With each link pointing to its end of higher degree, a hub adds no pairs of its neighbours.
    order = degrees.argsort(kind="stable")
    upward = sparse.triu(graph[order][:, order], format="csr").astype(float)
    return {
        "degree_sd": degrees.std(),
        "largest_degree": degrees.max(),
        "unlinked": (degrees == 0).mean(),
        "homophily": (leading[links.sources] == leading[links.matrix.indices]).mean(),
        "triangles": (upward @ upward).multiply(upward).sum(),
    }
