"""Starting points: a value for every site, from a kind of start or from earlier tables."""

from collections.abc import Iterator, Mapping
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

from ppl_topics.errors import InputError
from ppl_topics.inference import probes
from ppl_topics.inference.em.gradient_sites import match_tables
from ppl_topics.inference.init import preferences
from ppl_topics.inference.init.link_weights import Gains, choose_settings, link_gains
from ppl_topics.inference.init.spectral import Start, spectral_start
from ppl_topics.inference.problem import LinkSetting, LinkSettings, Point, Problem
from ppl_topics.inference.structure import Latent
from ppl_topics.kernels import cuda
from ppl_topics.kernels.mixture import fused_pass
from ppl_topics.kernels.simplex import FLOOR
from ppl_topics.models import defaults, embedded, priors, tensors
from ppl_topics.network import pieces
from ppl_topics.network.links import link_ends

KINDS = ("spectral", "random")
_WORD_SMOOTHING = 0.05

# A kind of start, or values by site name; "theta" and "beta" always name the two tables.
# A parameter's value is as in `fit.values`, or is its raw one under "NAME_unconstrained".
Init = str | Mapping[str, Any]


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
        if embedded.SITE in self.problem.unweighted:
            return {**settings, embedded.SITE: LinkSetting(self.spectral.embedding_weight)}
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
        given, weight = self.problem.net.embeddings, self.problem.defaults.get("embedding_weight")
        vectors = None if given is None or weight == 0 else given.vectors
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
            giants = defaults.is_giant(pieces.word_totals(net))
            theta[torch.tensor(giants)] = 1 / topics
            beta = self._words_of(theta, torch.tensor(~giants, device="cpu"))
        theta[torch.tensor(self._silent(), device=theta.device)] = 1 / topics
        theta, beta = self._distribution(theta), self._distribution(beta)
        asked = preferences.pseudo_counts(self.problem)
        if order := preferences.order_asked_for(asked, theta, beta):
            theta, beta = theta[:, order], beta[order]
            if "beta" in asked and self.init != "random":
                seeded = preferences.room_for_seeds(asked["beta"], net.counts, theta)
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
        theta = theta if cuda.holds(theta) else theta.cpu()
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
