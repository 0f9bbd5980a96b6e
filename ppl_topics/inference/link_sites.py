"""What a model learns about its links, such as a strength: finding those sites, and fitting them.

They have no useful joint mode with theta, which would bend to each link and so inflate them. They
are fitted first, at theta's posterior mean given the words alone. A mode then holds them still. A
posterior holds the parameters among them, which have no prior, and infers the sites.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from scipy import sparse
from scipy.special import digamma
from torch import Tensor

from ppl_topics.data import pieces
from ppl_topics.data.matrices import entry_rows
from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference import probes, tracing
from ppl_topics.inference.em import EM
from ppl_topics.inference.init.initialiser import match_tables
from ppl_topics.inference.method import Estimate, Starts
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import find_tables
from ppl_topics.kernels import layout
from ppl_topics.kernels.assignments import gibbs_sweep
from ppl_topics.models import potentials
from ppl_topics.models.choices import ChoiceTerm, require_mostly_possible
from ppl_topics.models.links import LinkTerm

_MOST_TOKENS = 1_000_000  # longer texts are thinned, which adds noise and no bias
_SWEEPS_A_DRAW = 3
_BURN_IN, _DRAWS = 6, 7  # in draws
_LEAST_PRIOR = 0.05  # below it, samplers mix too slowly


def link_sites(problem: Problem, posterior: bool) -> frozenset[str]:
    """The shared sites and parameters that only the links' scores depend on.

    What could not be learned rightly, for a mode or for a `posterior`, is refused.
    """
    found = problem.structure
    is_plain = found.latents.keys() <= {found.theta, found.beta} and not found.params
    if not (found.links or found.other_links) or (is_plain and not has_possible(problem)):
        return frozenset()
    part, rows = probes.on_sample(problem, pieces.sample_size(problem.net))
    names: set[str] = set()
    with probes.random_point(problem, rows) as latents, torch.enable_grad():
        leaves = {name: value.requires_grad_() for name, value in latents.items()}
        with tracing.Replay(leaves) as run:  # a potential may sample sites of its own
            tracing.SkipLinks()(part)()
            tables = find_tables(run, *part.net.counts.shape)
            in_tables = {name for table in tables for name in run.sources(table)}
            for term in (x for x in run.terms.values() if len(x.edges)):
                if isinstance(term, ChoiceTerm):
                    require_mostly_possible(term.net, term.network, term.possible)
                if not term.likelihood:
                    on_theta = term.name in found.links
                    shape = _shape(term, run, in_tables, on_theta and not posterior)
                    names |= shape if on_theta else set()
                elif not term.is_sum:
                    names |= _identified(term, run)
    return frozenset(names - in_tables - found.per_document.sites)


def has_possible(problem: Problem) -> bool:
    """Whether the model limits which pairs could be linked. It need not be run to tell."""
    return any(key.startswith("possible:") for key in problem.encodings)


def _shape(term: LinkTerm, run: tracing.Replay, in_tables: set[str], may_learn: bool) -> set[str]:
    """What a link factor's potential learns. The factor has no normaliser, so it would only raise
    every link's score. A mode's first stage can learn a shape from choices, but never a weight.

    A weight may also hide in the site's scale, or in the rows. So the rows must come from the sites
    behind theta and beta, which are `in_tables`, or else from one site alone.

    The shares of `Affinity` sum to 1 and cannot run away, so any method may learn them.
    """
    rows, may_learn = term.source.detach(), may_learn or _is_built_in(term.potential)
    alone = replace(term, source=rows, target=rows, weight=None, balance=None)
    shape = list(run.sources(alone.total()))
    weights = term.weight, term.balance, run.sites[term.name]["scale"]
    refused = [name for weight in weights for name in run.sources(weight)]
    if len(in_rows := run.sources(term.source)) > 1:
        refused += [name for name in in_rows if name not in in_tables]
    if refused := refused + shape * (not may_learn):
        raise ModelError(
            f"The link factor {term.name!r} depends on {' and '.join(map(repr, refused))}, which "
            "cannot be learned there, as a link factor has no normaliser. Observe the links with "
            "blocks.link_choice instead, or fit pt.models.link_choice."
        )
    return set(shape)


def _is_built_in(potential: Any) -> bool:
    """Whether it is one of the library's, or a sum of them with fixed weights."""
    parts = getattr(potential, "summands", [potential])
    return all(isinstance(x, potentials.Summable) for x in parts) and not any(
        isinstance(x, Tensor) for x in getattr(potential, "weights", ())
    )


def _identified(term: LinkTerm, run: tracing.Replay) -> set[str]:
    """What a choice depends on. The weight of a column that cancels would only show its prior."""
    names = run.sources(total := term.total())
    if term.columns() and (sites := [name for name in names if name in run.latents]):
        leaves = [run.latents[name] for name in sites]
        both = (torch.autograd.grad(x, leaves, None, True) for x in (total, LinkTerm.total(term)))
        for name, in_choice, in_scores in zip(sites, *both, strict=True):
            if in_choice.abs().max() < 1e-5 * in_scores.abs().max():
                raise ModelError(
                    f"The links {term.name!r} say nothing about {name!r}: a term that depends on "
                    "one end alone, or is a sum of two such, cannot be told from how active and "
                    "popular the documents are. Multiply it by the topics' score, or pass "
                    "popularity=False."
                )
    return set(names)


class _FirstStage(Messenger):
    """Scores each link factor as a likelihood, and gives `blocks.zbar` these rows, its mean."""

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        self.rows = rows

    def _pyro_zbar(self, msg: Any) -> None:
        msg["value"] = self.rows

    def _pyro_links(self, msg: Any) -> None:
        if (x := msg["args"][0]).likelihood:
            return
        if _is_built_in(x.potential):
            # Under `Affinity`, a link picks a topic l, and then a target j with a chance in
            # proportion to θ_jl / Σ_j θ_jl. Without that sum, a large topic would draw them all.
            ends = torch.tensor(x.net.link_sets[x.network].matrix.sum(axis=0)).to(x.target)
            relative = x.target / (ends @ x.target / ends.sum().clamp(min=1e-30) + 1e-6)
            term = replace(x, target=relative, weight=None, balance=None)
        else:
            term = ChoiceTerm(x.name, x.net, x.network, x.source, x.target, x.potential, None)
        msg["value"] = term.total()


class FittedStarts:
    """The starts, with the sites that `problem.structure.held` names fitted in each."""

    def __init__(self, problem: Problem, starts: Starts, seed: int) -> None:
        self.problem, self.starts, self.seed = problem, starts, seed
        self.unfinished: Estimate | None = None

    def __call__(self, number: int) -> Point:
        start, found = self.starts(number), self.problem.structure
        with poutine.block(), torch.enable_grad():
            part, rows = probes.on_sample(self.problem, pieces.sample_size(self.problem.net))
            local = found.per_document.sites
            point = Point(
                {n: x[rows] if n in local else x for n, x in start.latents.items()}, start.params
            )
            theta, beta = part.tables(point)
            rng = np.random.default_rng([self.seed, number])
            chain = word_posterior(part.net.counts, theta.cpu().numpy(), beta.cpu().numpy(), rng)
            draws = [x.concentration for x in islice(chain, _BURN_IN, _BURN_IN + _DRAWS)]
            theta = torch.tensor(np.mean([x / x.sum(1, keepdims=True) for x in draws], 0)).to(theta)
            blind = Point(
                point.latents | ({found.theta: theta} if found.theta else {}), point.params
            )
            others = frozenset(found.latents.keys() | found.params.keys()) - found.held
            rest = part.with_structure(replace(part.structure, held=others))
            blind = match_tables(rest, blind, theta, beta)
            with _FirstStage(theta):
                estimate = EM().run(rest, lambda _: blind)
        if estimate.interrupted:
            raise KeyboardInterrupt
        self.unfinished = self.unfinished if estimate.converged else estimate
        pairs = zip(start, estimate.point, strict=True)
        return Point(
            *({n: new[n] if n in found.held else x for n, x in old.items()} for old, new in pairs)
        )


def with_measured_priors(problem: Problem, theta: Any, beta: Any, seed: int) -> Problem:
    """For a posterior of link sites: a wrong alpha or eta would stretch theta, and so bias them."""
    if link_sites(problem, True).isdisjoint(problem.structure.latents):
        return problem
    rng = np.random.default_rng(seed)
    rows = pieces.sample(problem.net, pieces.sample_size(problem.net), rng)
    chain = word_posterior(problem.net.counts[rows], np.asarray(theta)[rows], np.asarray(beta), rng)
    draws = [(x.alpha.mean(), x.eta) for x in islice(chain, 2 * _BURN_IN, 4 * _BURN_IN)]
    measured = dict(zip(("alpha", "eta"), np.mean(draws, 0).clip(min=_LEAST_PRIOR), strict=True))
    priors = {
        n: float(f"{measured[n]:.3g}") if n in measured else x
        for n, x in problem.settings.priors.items()
    }
    return problem.with_settings(replace(problem.settings, priors=priors))


class WordDraw(NamedTuple):
    concentration: np.ndarray  # [documents, topics]: of theta's Dirichlet, given the assignments
    alpha: np.ndarray
    eta: float


def word_posterior(
    counts: sparse.csr_array, theta: np.ndarray, beta: np.ndarray, rng: np.random.Generator
) -> Iterator[WordDraw]:
    """Draws given the words alone, from LDA's collapsed Gibbs chain with both priors learned.

    It starts from these tables, so it keeps the topics' numbers, and it forgets what links had said
    of each document.
    """
    if (counts.data < 1).sum() > counts.nnz / 2:
        raise InputError(
            "Most of the word counts are under 1, so they are weights, such as tf-idf or "
            "frequencies. To measure links against topics, give the counts themselves."
        )
    whole = np.ceil(counts.data)
    kept = min(1.0, _MOST_TOKENS / max(counts.sum(), 1))
    repeats = rng.binomial(whole.astype(int), kept * counts.data / whole)
    documents = np.repeat(entry_rows(counts), repeats).astype(np.int32)
    used, words = np.unique(np.repeat(counts.indices, repeats), return_inverse=True)
    turns = np.argsort(np.arange(len(words)) % (len(words) // 8 + 1), kind="stable")
    documents, words = documents[turns], words[turns]  # eight documents at a time are faster
    topics, width = np.zeros(len(words), np.int32), len(beta)
    for part in np.array_split(np.arange(len(words)), len(words) * width // 2**22 + 1):
        chances = (theta[documents[part]] * beta.T[used[words[part]]]).cumsum(1)
        topics[part] = (chances < rng.random((len(part), 1)) * chances[:, -1:]).sum(1)
    tables = [layout.zeros(size, width, torch.float32) for size in (len(theta), len(used))]
    np.add.at(tables[0], (documents, topics), np.float32(1))
    np.add.at(tables[1], (words, topics), np.float32(1))
    by_document, by_word = (table[:, :width] for table in tables)
    alpha, eta = np.full(width, 0.3), np.full(1, 0.1)
    while True:
        for _ in range(_SWEEPS_A_DRAW):
            noise = rng.random(len(words), np.float32)
            gibbs_sweep(documents, words, topics, tables[0], tables[1], alpha, eta.item(), noise)
        alpha, eta = _concentration(by_document, alpha), _concentration(by_word.T, eta)
        yield WordDraw(by_document + alpha, alpha, eta.item())


def _concentration(counts: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Minka's (2000) fixed point for these rows' Dirichlet prior: one value, or one a column."""
    rows, columns = np.nonzero(counts)
    columns, share = columns * (len(start) > 1), counts.shape[1] / len(start)
    cells = sparse.coo_array(
        sparse.csr_array((np.ones(len(rows)), (columns, counts[counts > 0].astype(int))))
    )
    totals, repeats = np.unique(counts.sum(1), return_counts=True)
    value = start
    for _ in range(5):
        gains = cells.data * (digamma(cells.col + value[cells.row]) - digamma(value[cells.row]))
        whole = share * value.sum()
        spread = share * repeats @ (digamma(totals + whole) - digamma(whole))
        value = (value * np.bincount(cells.row, gains, len(value)) / spread).clip(1e-3, 1e3)
    return value
