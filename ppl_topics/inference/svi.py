"""Stochastic variational inference: Pyro's `SVI` on minibatches of documents and their links."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.infer.autoguide import AutoGuide
from pyro.optim import PyroOptim
from pyro.optim.lr_scheduler import PyroLRScheduler
from pyro.params.param_store import normalize_param_name
from torch import Tensor
from torch.distributions import constraints

from ppl_topics import _compat
from ppl_topics.data import pieces
from ppl_topics.errors import InputError, ModelError, require_amount, require_count
from ppl_topics.inference import guides, parts, tracing
from ppl_topics.inference.driver import LoopState, SteppedMethod, Stopping
from ppl_topics.inference.em import EM, warmed_up
from ppl_topics.inference.guides import Guide
from ppl_topics.inference.lbfgs import UnconstrainedVector
from ppl_topics.inference.method import Estimate, Saved, Stop
from ppl_topics.inference.minibatches import (
    Batches,
    OwnGuide,
    Rows,
    Trained,
    add_rows,
    call,
    sites_drawn,
)
from ppl_topics.inference.parts import Part
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.stochastic import (
    PLATEAUS,
    SLOWING,
    NaturalGradient,
    PyroStepper,
    negative_elbo,
)
from ppl_topics.inference.tracing import reseed

PREFIX = "guide."  # of the default guide's parameters
# A module's weights are often a neural network's, which needs shorter steps.
_MODULE_RATE = 0.1
_NATURAL_RATE = 5.0  # over Adam's
_DRAWS_FOR_A_MEAN = 30
_BATCH = 1024
_CLEAR_FALL = 6.0  # standard deviations
# A window holds at least this many epochs; and more steps as the ELBO is noisier.
_WINDOW_EPOCHS = 5
_WINDOW_STEPS = 10, 50
_CENTRING_STEPS, _CENTRING_GAIN = 20, 0.1  # of L-BFGS, and the nats that one must promise


class SVIStepper(PyroStepper):
    """The history holds the mean ELBO of each epoch. With no `batches`, that is one step."""

    labels = ("SVI", "ELBO")

    def __init__(
        self,
        problem: Problem,
        start: Point,
        batches: Batches | None,
        own_guide: OwnGuide | None,
        optimiser: PyroOptim | float,
    ) -> None:
        super().__init__(problem)
        self.batches, self.own_guide = batches, own_guide
        self.rows = Rows(batches) if batches else None
        self.part: Part | None = None
        self.seed, self.steps = torch.initial_seed(), 0
        self.epoch: list[float] = []  # the ELBO at each step of the epoch under way
        problem.set_params(start.params)
        latents, own = problem.structure.latents, set()
        if own_guide is not None:
            if self.rows is not None:
                add_rows(own_guide, self.rows)
            part = self._part(0)
            with self._serving(part):
                own = sites_drawn(own_guide, part.problem if part else problem, latents)
        self.sites = {name: site for name, site in latents.items() if name not in own}
        self._add_default_params(start)
        self.optimiser = self._fresh(optimiser)
        self.svi = pyro.infer.SVI(self._model, self._guide, self.optimiser, negative_elbo)
        self.latest = self.elbo()

    @property
    def epoch_length(self) -> int:
        return len(self.batches) if self.batches else 1

    def _add_default_params(self, start: Point) -> None:
        lengths = torch.as_tensor(pieces.word_totals(self.problem.net), dtype=self.problem.dtype)
        for site in self.sites.values():
            arguments = guides.first_arguments(self.problem, site, start.latents, lengths)
            for argument, value in arguments.items():
                name = f"{PREFIX}{site.name}.{argument}"
                if self.rows is not None and site.per_document:
                    order = torch.as_tensor(np.concatenate(self.rows.batches.groups))
                    self.rows.add(name, value[order], constraints.real)
                else:
                    pyro.param(name, value)

    def _fresh(self, optimiser: PyroOptim | float) -> PyroOptim:
        if isinstance(optimiser, PyroOptim):
            return _compat.unused_copy(optimiser)

        stored = self.leaves().items()
        weights = {normalize_param_name(n) for n, x in stored if isinstance(x, torch.nn.Parameter)}
        simplices = tuple(f"{PREFIX}{n}.log_" for n, site in self.sites.items() if site.is_simplex)
        found = self.problem.structure
        held = {normalize_param_name(name) for name in found.held & found.params.keys()}

        def settings(name: str) -> dict[str, Any]:
            # Global parameters take a step for each batch, and a document's one for each epoch.
            rate = 1.0 if name.endswith("]") else self.epoch_length**-0.5
            rate *= _MODULE_RATE if name in weights else 1.0
            rate *= name not in held
            if name.startswith(simplices):
                return {"kind": NaturalGradient, "lr": min(1, _NATURAL_RATE * optimiser * rate)}
            return {"kind": torch.optim.Adam, "lr": optimiser * rate, "betas": (0.8, 0.99)}

        return PyroOptim(lambda params, kind, **given: kind(params, **given), settings)

    def _part(self, number: int) -> Part | None:
        return self.batches[number] if self.batches else None

    def _serving(self, part: Part | None) -> Any:
        return self.rows.serving(part) if self.rows and part else nullcontext()

    def _model(self) -> None:
        (self.part or self.problem)()

    def _guide(self) -> None:
        part = self.part
        with self._serving(part), part.counting() if part else nullcontext():
            if self.own_guide is not None:
                call(self.own_guide, part.problem if part else self.problem)
            for name, site in self.sites.items():
                arguments = {
                    argument: pyro.param(f"{PREFIX}{name}.{argument}")
                    for argument in guides.argument_names(site)
                }
                fn = guides.distribution(site, arguments)
                # The plates are left out: their sizes change from batch to batch.
                pyro.sample(name, fn)

    def step(self) -> float:
        """Take the next batch. Returns its estimate of the whole network's ELBO."""
        number = self.steps % self.epoch_length
        # Seeding each step spares a checkpoint the generators' states.
        reseed(self.seed * 1_000_003 + self.steps, self.problem.device)
        self.part = self._part(number)
        loss = self.svi.step()
        if self.rows is not None:
            self.optimiser(leaves := self.rows.due(number))
            for leaf in leaves:
                leaf.grad = None
        self.steps += 1
        return -loss

    @torch.no_grad()
    def elbo(self) -> float:
        """The whole network's, from one draw for each batch."""
        total = 0.0
        for number in range(self.epoch_length):
            self.part = self._part(number)
            total -= negative_elbo(self._model, self._guide).item()
        return total / self.epoch_length

    def advance(self, loop: LoopState, stopping: Stopping) -> Stop | None:
        if len(self.plateaus) < PLATEAUS:  # a checkpoint of release 0.2 may have them all
            self.epoch.append(self.require_finite(self.step(), self.steps))
        if len(self.epoch) == self.epoch_length:
            self.latest, self.epoch = sum(self.epoch) / self.epoch_length, []
            loop.history.append(self.latest)
            if scheduled := isinstance(self.optimiser, PyroLRScheduler):
                for each in self.optimiser.optim_objs.values():
                    takes_loss = isinstance(each, torch.optim.lr_scheduler.ReduceLROnPlateau)
                    each.step(*[-self.latest] * takes_loss)
            if self._is_level(loop.history, stopping.tol * self.problem.tokens):
                self.reach_plateau(len(loop.history), 1.0 if scheduled else SLOWING)
        return Stop.CONVERGED if len(self.plateaus) == PLATEAUS else None

    def _is_level(self, history: list[float], slight: float) -> bool:
        """Whether the mean ELBO rose by under `slight` an epoch from one window to the next.

        The window is the shortest whose standard error is below that gain. For the last plateau,
        the gain plus its standard error must be below it.
        """
        shortest, longest = (max(_WINDOW_EPOCHS, -(-n // self.epoch_length)) for n in _WINDOW_STEPS)
        since = len(history) - max(self.plateaus, default=0)
        if since % shortest:
            return False
        for window in range(shortest, min(since, len(history) // 2, longest) + 1):
            earlier, latest = np.reshape(history[-2 * window :], (2, window))
            error = np.diff(latest).std() / math.sqrt(window) * (window < longest)
            gain, allowed = latest.mean() - earlier.mean(), slight * window
            if error < allowed or window == longest:
                return bool(gain + error * (len(self.plateaus) == PLATEAUS - 1) < allowed)
        return False

    def estimate(self, history: list[float], stop: Stop) -> Estimate:
        detail = ""
        if stop is Stop.CONVERGED:
            latest = np.array(history[self.plateaus[-2] :])
            if latest.mean() + _CLEAR_FALL * latest.std() < history[0]:
                stop, detail = Stop.UNFINISHED, "its ELBO fell; try a lower learning rate"
        point = Point(self.means(), self.problem.params())
        return Estimate(point, history, stop, detail, arrays=self.guide_params())

    @property
    def point(self) -> Point:
        with torch.random.fork_rng([]):
            return Point(self.means(draws=1), self.problem.params())

    def state_dict(self) -> Saved:
        waiting = self.rows.waiting if self.rows else {}
        return super().state_dict() | {"steps": self.steps, "epoch": self.epoch, "waiting": waiting}

    def load_state_dict(self, saved: Saved) -> None:
        super().load_state_dict(saved)
        self.steps, self.epoch = saved["steps"], saved["epoch"]
        for name, waiting in self.rows.waiting.items() if self.rows else ():
            waiting.copy_(saved["waiting"][name])

    def guide_params(self) -> dict[str, Tensor]:
        """Unconstrained values by name, with per-document ones in the network's order."""
        found = (
            {name: self.rows.by_document(name) for name in self.rows.tables} if self.rows else {}
        )
        for name, leaf in self.leaves().items():
            if name not in self.problem.structure.params and name.rpartition("[")[0] not in found:
                found[name] = leaf.detach().clone()
        return found

    @torch.no_grad()
    def means(self, draws: int = _DRAWS_FOR_A_MEAN) -> dict[str, Tensor]:
        """Each site's mean under the guide: exact where it is known, otherwise over some draws."""
        latents = self.problem.structure.latents
        means = {name: torch.zeros(site.shape) for name, site in latents.items()}
        exact = self.own_guide is None and all(site.is_simplex for site in latents.values())
        draws = 1 if exact else draws
        for number in range(self.epoch_length):
            self.part = part = self._part(number)
            for _ in range(draws):
                with poutine.block():
                    drawn = tracing.replay(self._guide, {}).sites
                for name, site in latents.items():
                    mean = _mean(drawn[name]) / draws
                    if part and site.per_document:
                        means[name][part.own] += mean[: len(part.own)]
                    elif number == 0:
                        means[name] += mean
        return means


def _mean(site: tracing.Site) -> Tensor:
    try:
        return site["fn"].mean
    except NotImplementedError:
        return site["value"]


@dataclass(frozen=True)
class _Settings(SteppedMethod):
    batch_size: int | None = None
    max_iter: int = 3000
    tol: float = 1e-4
    learning_rate: float = 0.1
    warm_up: int = 40
    optimiser: Any = None
    own_guide: OwnGuide | None = None  # `guide` is the name of a method


class SVI(_Settings):
    """An approximate posterior, by Pyro's stochastic variational inference on minibatches.

    Parameters
    ----------
    guide : callable, optional
        A Pyro guide `guide(net, topics)`, written for the whole network. Sites that it leaves out
        get the default: a Dirichlet on a simplex, a transformed normal elsewhere.
    **settings
        Any of those below.
    batch_size : int, optional
        Documents a step. By default 1,024, or more if the vocabulary is large, or all of them for
        a model whose log joint cannot be split. If it is given, such a model is refused.
    max_iter : int
        The most epochs, that is, passes over the documents. `history` has their ELBOs.
    tol : float
        A plateau is a window of epochs that gains under `tol` nats a word an epoch. Each divides
        the learning rate by three, and the third means convergence.
    optimiser, learning_rate
        Any of `pyro.optim`; by default Adam at `learning_rate`, and natural-gradient steps at five
        times that for the default guide's Dirichlets.
    warm_up : int
        EM steps taken first, unless the network is so large that its start is a sample's.

    Examples
    --------
    >>> method = pt.inference.SVI(batch_size=30, tol=0.01)
    >>> pt.fit(pt.models.lda, net, topics=3, method=method).converged
    True
    """

    name: ClassVar[str] = "svi"
    copies: ClassVar[int] = 28
    is_posterior: ClassVar[bool] = True
    in_batches: ClassVar[bool] = True

    def __init__(self, *, guide: OwnGuide | None = None, **settings: Any) -> None:
        super().__init__(**{"own_guide": guide, **settings})
        require_count("warm_up", self.warm_up, 0)
        require_count("batch_size", _BATCH if self.batch_size is None else self.batch_size, 1)
        require_amount("learning_rate", self.learning_rate, finite=True)
        if self.own_guide is not None and not callable(self.own_guide):
            raise InputError(f"guide must be a function of (net, topics), not {self.own_guide!r}.")

    def check(self, problem: Problem) -> None:
        if not isinstance(self.optimiser, PyroOptim | None):
            raise InputError(
                f"optimiser must be one of pyro.optim, such as Adam({{'lr': 0.1}}), "
                f"not {self.optimiser!r}."
            )

    def stepper(self, problem: Problem, start: Estimate, new: Tensor | None) -> SVIStepper:
        batches, optimiser = self._batches(problem), self.optimiser or self.learning_rate
        is_small = pieces.sample_size(problem.net) == len(problem.net)
        warmed = warmed_up(problem, start.point, self.warm_up * is_small)
        point = _centred(problem, warmed.point, batches[0] if batches else None)
        stepper = SVIStepper(problem, point, batches, self.own_guide, optimiser)
        stepper.interrupted = warmed.interrupted
        return stepper

    def _batches(self, problem: Problem) -> Batches | None:
        documents, words = problem.net.counts.shape
        # A step pays for all the topics' words anyway, so a batch may as well hold as many counts.
        usual = problem.structure.topics * words * documents // problem.net.counts.nnz
        size = self.batch_size or max(_BATCH, usual)
        if size >= documents:
            return None
        try:
            if isinstance(self.own_guide, AutoGuide):
                raise parts.CannotSplitError("An autoguide is tied to one set of documents")
            split = parts.split(problem)
        except parts.CannotSplitError as error:
            if self.batch_size is None:
                return None
            raise ModelError(
                f"{error}, so minibatches would be biased; use batch_size={documents}."
            ) from error.__cause__
        return Batches(split, size, np.random.default_rng(torch.initial_seed()))

    def guide(self, problem: Problem, estimate: Estimate) -> Callable[..., Any]:
        latents, default = problem.structure.latents, {}
        for name, site in latents.items():
            keys = {each: f"{PREFIX}{name}.{each}" for each in guides.argument_names(site)}
            if all(key in estimate.arrays for key in keys.values()):
                arguments = {each: estimate.arrays[key] for each, key in keys.items()}
                default[name] = guides.family(site, arguments)
        rest = Guide({name: latents[name] for name in default}, default)
        if self.own_guide is None:
            return rest
        return Trained(self.own_guide, problem, estimate.arrays, rest)

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        """A Dirichlet's mean is the mode of the one with each concentration raised by 1.

        So EM gives the new rows' means, with no sampling noise, for any concentration.
        """
        local = [name for name, site in problem.structure.latents.items() if site.per_document]
        return EM().fold_in(problem.raised(local), start, new)


def _centred(problem: Problem, start: Point, part: Part | None) -> Point:
    """`start`, with each unbounded shared site at its mode given all else, on `part` if given.

    Adam moves a value by about its learning rate a step, so it would never reach a regression's
    weight in the hundreds, and the level ELBO would pass for convergence.
    """
    shared = [name for name, site in problem.structure.latents.items() if not site.per_document]
    candidates = UnconstrainedVector(problem, start, only=shared)
    vector = UnconstrainedVector(
        problem, start, only=list(filter(candidates.is_real, candidates.like))
    )
    if not len(vector.origin):
        return start
    base = Point(part.taken(start.latents), start.params) if part else start
    problem.set_params(start.params)

    def log_joint(point: Point) -> Tensor:
        run = tracing.replay(part or problem, point.latents)
        return tracing.total_log_density(run.sites.values())

    evaluate = vector.evaluator(base, log_joint)
    end, _ = vector.optimiser().minimise(
        evaluate, evaluate(vector.origin), _CENTRING_STEPS, _CENTRING_GAIN, True
    )
    return vector.write(start, end.x)
