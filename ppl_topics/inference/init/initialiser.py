"""Starting points: a value for every site, from a kind of start or from earlier tables."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyro
import torch
from pyro import poutine
from scipy import sparse
from torch import Tensor
from torch.distributions import transform_to
from torch.distributions.constraints import real

from ppl_topics.data import pieces
from ppl_topics.data.links import link_ends
from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference import probes, tracing
from ppl_topics.inference.init.link_weights import Gains, choose_settings, link_gains
from ppl_topics.inference.init.spectral import Start, spectral_start
from ppl_topics.inference.lbfgs import UnconstrainedVector, gradient_of
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import Latent, base_support, find_tables
from ppl_topics.kernels import layout, mixture
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.mixture import fused_pass
from ppl_topics.kernels.simplex import FLOOR
from ppl_topics.models import hints, priors, tensors
from ppl_topics.models.distributions import unexpanded
from ppl_topics.models.priors import is_giant
from ppl_topics.models.settings import LinkSetting, LinkSettings

_MOST_SEEDED = 0.25  # of the vocabulary; a preference about more words is no list of seeds
_WORD_SMOOTHING = 0.05
_TABLE_STEPS = 25  # of L-BFGS, in `match_tables`
_LEAST_COUNT = 0.02  # added to each count: a logit that starts far out has no gradient
_FOLDING_STEPS, _PSEUDO_COUNT = 5, 0.1  # for the documents outside a sample

KINDS = ("spectral", "random")
# A kind of start, or values by site name; "theta" and "beta" always name the two tables.
# A parameter's value is as in `fit.values`, or is its raw one under "NAME_unconstrained".
Init = str | Mapping[str, Any]


def wanted_counts(problem: Problem) -> dict[str, Tensor]:
    """For "theta" and "beta": the counts by which the model tells a topic from the others.

    They are read at the centre of the priors. Priors and factors add x * dlogp/dx to a table x, and
    a table that the model builds from other sites has its own shape there.
    """
    structure, net = problem.structure, problem.net
    sampled = [name for name in (structure.theta, structure.beta) if name]
    priors = [structure.latents[name].concentration for name in sampled]
    is_even = all(prior is not None and unexpanded(prior).numel() == 1 for prior in priors)
    if len(sampled) == 2 and is_even and not structure.others:
        return {}

    def centre(site: Latent) -> Tensor:
        """A Dirichlet starts even, which would hide its prior from a table built on it."""
        if site.name in sampled or (prior := site.concentration) is None:
            return site.initial.clone()
        return (prior / prior.sum(-1, keepdim=True)).detach().expand(site.shape).clone()

    leaves = {name: centre(site).requires_grad_() for name, site in structure.latents.items()}
    run = problem.replay(Point(leaves, {}))
    total = sum(tracing.log_density(run.sites[name]) for name in (*sampled, *structure.others))
    theta, beta = find_tables(run, *net.counts.shape)
    lengths = torch.tensor(pieces.word_totals(net)).to(theta)[:, None]
    found, tables = {}, {"theta": (theta, lengths, 1), "beta": (beta, lengths.sum() / len(beta), 0)}
    for key, (table, words, axis) in tables.items():
        counts = table * words * (getattr(structure, key) is None)
        if table.requires_grad and isinstance(total, Tensor) and total.requires_grad:
            pulls = torch.autograd.grad(total, table, retain_graph=True, materialize_grads=True)
            counts = counts + (table * pulls[0]).nan_to_num(0, 0, 0)
        excess = counts - counts.min(axis, keepdim=True).values
        if (excess > 1e-4 * counts.abs()).any():  # beyond rounding
            found[key] = excess.detach()
    return found


def best_numbering(wanted: dict[str, Tensor], theta: Tensor, beta: Tensor) -> list[int]:
    """The order of the start's topics under which the wanted counts are most likely."""
    from scipy.optimize import linear_sum_assignment

    score = beta.new_zeros(len(beta), len(beta))
    if "theta" in wanted:
        score += wanted["theta"].T @ theta.log()
    if "beta" in wanted:
        score += wanted["beta"] @ beta.log().T
    return linear_sum_assignment(score.cpu().numpy(), maximize=True)[1].tolist()


def room_for_seeds(wanted: Tensor, counts: sparse.csr_array, theta: Tensor) -> Tensor | None:
    """Another theta, if some seeded topic is not the one that uses its seeds most.

    Such a topic starts afresh from the documents that have its seeds, and its former documents
    are shared among the topics without seeds.
    """
    seeds = (wanted > 1e-3 * wanted.max()).cpu().numpy()
    if not 0 < seeds.any(0).mean() <= _MOST_SEEDED:
        return None
    uses, shares = counts @ seeds.T.astype(counts.dtype), theta.cpu().numpy().copy()
    astray = uses.any(0) & ((uses.T @ shares).argmax(1) != np.arange(len(seeds)))
    if not astray.any():
        return None
    # Each seed is weighed by its rarity, so that a common one does not claim every document.
    claims = uses / uses.sum(0).clip(min=1)
    claimed = uses.any(1) & astray[claims.argmax(1)]
    shares[:, astray] = 0
    unseeded = ~uses.any(0)
    shares += (1 - shares.sum(1, keepdims=True)).clip(min=0) * unseeded / max(unseeded.sum(), 1)
    shares[claimed] = np.eye(len(seeds))[claims[claimed].argmax(1)]
    return torch.tensor(shares).to(theta)


def shares_by_words(
    counts: Counts, beta: Tensor, pseudo_counts: Tensor | float, steps: int
) -> Tensor:
    """[documents, topics], after some EM steps on a plain mixture. The model is not run."""
    theta = beta.new_full((counts.shape[0], len(beta)), 1 / len(beta))
    for _ in range(steps):
        shared_out = (theta * _gradient(counts, theta, beta)).add_(pseudo_counts)
        theta = shared_out.div_(shared_out.sum(-1, keepdim=True))
    return theta


def _gradient(counts: Counts, theta: Tensor, beta: Tensor) -> Any:
    if counts.fuses_with(theta, beta):
        return mixture.fused_pass(counts, theta, beta, (True, False))[1]
    leaf = theta.detach().requires_grad_()
    return torch.autograd.grad(mixture.log_likelihood(counts, leaf, beta).sum(), leaf)[0]


class Initialiser:
    """Call it with a start's number. Given values are start 0; later starts are spectral."""

    def __init__(self, problem: Problem, init: Init, seed: int) -> None:
        if isinstance(init, str) and init not in KINDS:
            raise InputError(f"init must be 'spectral', 'random' or an earlier fit, not {init!r}.")
        if not isinstance(init, str | Mapping):
            raise InputError("Give init's values by name, as in init={'theta': ...}.")
        self.problem, self.init, self.seed = problem, init, seed
        self.initial_params = problem.params()

    @contextmanager
    def _as_at_first(self) -> Iterator[None]:
        """A method that is under way may ask for a start, and must neither show nor feel it."""
        current = self.problem.params()
        with poutine.block(), torch.random.fork_rng([]), torch.enable_grad():
            torch.default_generator.manual_seed(0)
            self.problem.set_params(self.initial_params)
            try:
                yield
            finally:
                self.problem.set_params(current)

    @cached_property
    def gains(self) -> dict[str, Gains]:
        with self._as_at_first():
            return link_gains(self.problem)

    @cached_property
    def networks(self) -> dict[str, sparse.csr_array]:
        """The links that the model reads."""
        problem, sets = self.problem, self.problem.net.link_sets
        if not sets or problem.structure.links:
            return {name: gains.matrix for name, gains in self.gains.items()}
        with self._as_at_first():
            is_read = any(probes.link_readers(problem))
        return {name: links.matrix for name, links in sets.items() if is_read}

    def __call__(self, number: int) -> Point:
        return self.first if number == 0 else self._start(number)

    def link_settings(self) -> LinkSettings:
        """A weight and a balance for each link factor that the model leaves unset, and a weight
        for embeddings."""
        settings = choose_settings(self.problem, self.gains, self.spectral.evidence)
        if hints.SITE in self.problem.unweighted:
            return {**settings, hints.SITE: LinkSetting(self.spectral.embedding_weight)}
        return settings

    @cached_property
    def first(self) -> Point:
        return self._start(0) if isinstance(self.init, str) else self._given(self.init)

    @cached_property
    def spectral(self) -> Start:
        return self._spectral(0)

    def _spectral(self, number: int) -> Start:
        rng = np.random.default_rng([self.seed, number])
        counts, topics = self.problem.net.counts, self.problem.structure.topics
        given, options = self.problem.net.embeddings, self.problem.all_options
        vectors = None if given is None or options.get("embedding_weight") == 0 else given.vectors
        return spectral_start(counts, self.networks, topics, rng, vectors)

    def _start(self, number: int) -> Point:
        net, topics = self.problem.net, self.problem.structure.topics
        if self.init == "random":
            rng = np.random.default_rng([self.seed, number])
            theta = torch.tensor(rng.dirichlet(np.ones(topics), len(net)))
            noise = rng.standard_exponential((topics, len(net.vocabulary)))
            beta = torch.tensor(noise * (net.counts.sum(axis=0) + _WORD_SMOOTHING))
        else:
            theta = torch.tensor((self._spectral(number) if number else self.spectral).theta)
            # A giant would become its cluster's topic. It has words enough to find its own place.
            giants = is_giant(pieces.word_totals(net))
            theta[torch.tensor(giants)] = 1 / topics
            beta = self._words_of(theta, torch.tensor(~giants, device="cpu"))
        theta[torch.tensor(self._silent(), device=theta.device)] = 1 / topics
        theta, beta = self._distribution(theta), self._distribution(beta)
        if wanted := wanted_counts(self.problem):
            order = best_numbering(wanted, theta, beta)
            theta, beta = theta[:, order], beta[order]
            if "beta" in wanted and self.init != "random":
                seeded = room_for_seeds(wanted["beta"], net.counts, theta)
                if seeded is not None:
                    beta = self._distribution(self._words_of(seeded))
                    theta = self._distribution(seeded + 0.1 / topics)
        return self._point(theta, beta)

    def _given(self, values: Mapping[str, Any]) -> Point:
        structure, net = self.problem.structure, self.problem.net
        shapes = {
            "theta": (len(net), structure.topics),
            "beta": (structure.topics, len(net.vocabulary)),
        }
        labels = {"theta": (net.ids, 0), "beta": (net.vocabulary, 1)}
        tables = {}
        for name, shape in shapes.items():
            if name in values:
                tables[name] = table = _tensor(_in_order(values[name], *labels[name]))
                if table.shape != shape or not (table.min() >= 0 and table.max() < np.inf):
                    raise InputError(f"init's {name} must hold {list(shape)} probabilities.")
        if not tables and not values.keys() & structure.latents.keys():
            raise InputError("init must give 'theta', 'beta' or both.")
        theta = self._distribution(tables.get("theta", torch.ones(shapes["theta"])))
        beta = self._distribution(tables["beta"] if "beta" in tables else self._words_of(theta))
        point = self._point(theta, beta)
        constraints = pyro.get_param_store().get_state()["constraints"]
        for group in point:
            for name, default in group.items():
                key = name if name in values else f"{name}_unconstrained"
                if key not in values or name in (structure.theta, structure.beta):
                    continue
                onto = transform_to(constraints.get(key, real) if group is point.params else real)
                if np.shape(values[key]) == onto.forward_shape(default.shape):
                    value = onto.inv(_tensor(values[key]).to(default))
                    group[name] = value.where(value.isfinite(), default)
        return point

    def _point(self, theta: Tensor, beta: Tensor) -> Point:
        structure = self.problem.structure
        latents = {}
        for name, site in structure.latents.items():
            if name in (structure.theta, structure.beta):
                latents[name] = theta if name == structure.theta else beta
            elif site.is_simplex and site.shape[-2:] == beta.shape:
                latents[name] = beta.expand(site.shape)
            elif site.is_simplex and (columns := self._some_words(site)) is not None:
                latents[name] = self._distribution(beta[:, columns]).expand(site.shape)
            elif site.is_simplex and site.shape == theta.shape and structure.theta is None:
                latents[name] = theta
            elif site.is_simplex:  # equal rows would stay equal for ever
                noise = torch.rand(site.shape, device="cpu")  # the generator that checkpoints keep
                latents[name] = self._distribution(1 + 0.1 * noise)
            else:
                latents[name] = site.initial
        return match_tables(self.problem, Point(latents, dict(self.initial_params)), theta, beta)

    def _some_words(self, site: Latent) -> np.ndarray | None:
        """Where its columns lie in the vocabulary, if it is topics by some of the words."""
        if site.axes[-2:] != ("topic", axis := f"{site.name}_word"):
            return None
        columns = self.problem.net.vocabulary.get_indexer(site.labels[axis])
        return columns if columns.min() >= 0 else None

    def _distribution(self, rows: Tensor) -> Tensor:
        rows = rows.to(self.problem.device, self.problem.dtype).clamp(min=FLOOR[self.problem.dtype])
        return rows / rows.sum(-1, keepdim=True)

    def _words_of(self, theta: Tensor, counted: Tensor | None = None) -> Tensor:
        """Each topic's word counts when the documents (those counted) are shared out by theta."""
        net, theta = self.problem.net, theta.to(self.problem.device, self.problem.dtype)
        theta = theta if layout.on_gpu(theta) else theta.cpu()
        ones = theta.new_ones(len(net.vocabulary), theta.shape[1]).T
        shared_out = fused_pass(tensors.counts(net, theta), theta, ones, (False, True), counted)[2]
        assert shared_out is not None
        return shared_out + _WORD_SMOOTHING

    def _silent(self) -> np.ndarray:
        """The documents that nothing is known about."""
        silent = np.diff(self.problem.net.counts.indptr) == 0
        for matrix in self.networks.values():
            if silent.any():
                silent &= link_ends(abs(matrix)) == 0
        return silent


def _in_order(table: Any, labels: pd.Index, axis: int) -> Any:
    """A DataFrame that names the documents, or the words, is matched to them by name."""
    named = isinstance(table, pd.DataFrame) and labels.isin(table.axes[axis].astype(str)).all()
    return priors.by_label("init", table, labels, axis) if named else table


def _tensor(value: Any) -> Tensor:
    return value.detach() if isinstance(value, Tensor) else torch.tensor(np.array(value, float))


class SampleInitialiser:
    """Call it with a start's number. The sample sets the topics; the rest follow their words."""

    def __init__(self, problem: Problem, init: Init, seed: int) -> None:
        self.problem, self.init, self.seed = problem, init, seed
        size = max(pieces.sample_size(problem.net), 10 * problem.topics)
        self.rows = rows = pieces.sample(problem.net, size, np.random.default_rng(seed))
        self.sample = problem.on(pieces.piece(problem.net, rows, len(rows), len(rows)), rows)
        self.within = Initialiser(self.sample, init if isinstance(init, str) else "spectral", seed)

    def __call__(self, number: int) -> Point:
        if number == 0 and not isinstance(self.init, str):
            return Initialiser(self.problem, self.init, self.seed)(0)
        point, structure = self.within(number), self.problem.structure
        latents = dict(point.latents)
        for name, site in structure.latents.items():
            if site.per_document:
                is_theta = name == structure.theta
                whole = (
                    self._folded(self.sample.tables(point)[1]) if is_theta else site.initial.clone()
                )
                whole[self.rows] = latents[name]
                latents[name] = whole
        return Point(latents, point.params)

    def _folded(self, beta: Tensor) -> Tensor:
        net, blocks = self.problem.net, []
        for first in range(0, len(net), len(self.rows)):
            counts = Counts(net.counts[first : first + len(self.rows)], beta.dtype, beta.device)
            blocks.append(shares_by_words(counts, beta, _PSEUDO_COUNT, _FOLDING_STEPS))
        return torch.cat(blocks)

    def link_settings(self) -> LinkSettings:
        """The sample's. It knows the whole network's degrees, which the weights are scaled by."""
        return self.within.link_settings()


def match_tables(problem: Problem, point: Point, theta: Tensor, beta: Tensor) -> Point:
    """Where theta or beta is derived from gradient sites, set those sites to give these tables.

    Least squares on the logarithms, weighted by the expected counts, stands in for the words: it
    has their curvature, and is nearly quadratic in logits. The sites keep their own priors.
    """
    structure = problem.structure
    if structure.theta and structure.beta:
        return point
    lengths = torch.tensor(problem.net.counts.sum(axis=1)).to(theta)
    totals = lengths + 1, lengths @ theta + 1
    counts = [x * n[:, None] + _LEAST_COUNT for x, n in zip((theta, beta), totals, strict=True)]
    goals = [(n / n.sum(-1, keepdim=True)).log() for n in counts]
    point, settled = _with_logits(problem, point, goals[0])
    if settled and structure.beta:
        return point
    barred = [table == 0 for table in problem.tables(point)]  # by the model itself

    def match(at: Point, priors: Collection[str] = ()) -> Tensor:
        run = problem.replay(at)
        tables = find_tables(run, *problem.net.counts.shape)
        terms = [
            -0.5 * n * (x.masked_fill(zeros, 1).log() - goal).square()
            for x, goal, n, zeros in zip(tables, goals, counts, barred, strict=True)
        ]
        terms += [tracing.log_density(run.sites[name]) for name in priors]
        return torch.stack([term.sum(dtype=torch.float64) for term in terms]).sum()

    whole = UnconstrainedVector(problem, point)
    nearby, leaves = whole.tracked(point, whole.origin + 0.01 * np.sin(range(len(whole.origin))))
    gradient = gradient_of(match(nearby), leaves)
    sources = [name for name, block in whole.blocks.items() if gradient[block].any()]
    sources = [name for name in sources if name not in settled]
    if not sources:
        return point
    vector = UnconstrainedVector(problem, point, only=sources)

    def objective(at: Point) -> Tensor:
        try:
            return match(at, vector.onto)
        except ModelError:  # a trial step so long that the tables are not finite
            return torch.tensor(-np.inf)

    evaluate, enough = vector.evaluator(point, objective), 1e-4 * problem.tokens
    end, _ = vector.optimiser().minimise(
        evaluate, evaluate(vector.origin), _TABLE_STEPS, enough, True
    )
    return vector.write(point, end.x)


def _with_logits(problem: Problem, point: Point, logs: Tensor) -> tuple[Point, list[str]]:
    """If theta is simply the softmax of a site, that site set from theta's `logs`, and its name."""
    centred = logs - logs.mean(-1, keepdim=True)
    for name, site in problem.structure.latents.items():
        if site.shape == logs.shape and base_support(site.support) is real:
            trial = Point(point.latents | {name: centred}, point.params)
            if problem.tables(trial)[0].allclose(logs.exp(), 1e-3):
                return trial, [name]
    return point, []
