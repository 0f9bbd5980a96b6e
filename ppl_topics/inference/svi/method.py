"""The `svi` method: its settings, and when it stops."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from pyro.infer.autoguide import AutoGuide
from pyro.optim import PyroOptim
from pyro.optim.lr_scheduler import PyroLRScheduler
from torch import Tensor

from ppl_topics import _terminal
from ppl_topics.data import pieces
from ppl_topics.errors import InputError, ModelError, require_amount, require_count
from ppl_topics.inference import parts, tracing
from ppl_topics.inference.em import EM, warmed_up
from ppl_topics.inference.lbfgs import UnconstrainedVector
from ppl_topics.inference.method import (
    NOWHERE,
    Checkpoint,
    Estimate,
    Guide,
    Method,
    Saved,
    Starts,
    Stop,
)
from ppl_topics.inference.parts import Part
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.svi import families
from ppl_topics.inference.svi.batches import Batches, OwnGuide, Trained
from ppl_topics.inference.svi.training import PREFIX, Training

# Where the guide of an unbounded shared site, such as a regression's weights, begins.
#
# Adam moves a value by about its learning rate a step, so it would never reach one in the hundreds,
# and the level ELBO would pass for convergence.

_STEPS = 20
_ENOUGH = 0.1  # nats


def centred(problem: Problem, start: Point, part: Part | None) -> Point:
    """`start`, with those sites at their mode given all else; judged on `part`, if there is one."""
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
    end, _ = vector.optimiser().minimise(evaluate, evaluate(vector.origin), _STEPS, _ENOUGH, True)
    return vector.write(start, end.x)


_BATCH = 1024
_PLATEAUS = 3
_SLOWING = 3.0
_CLEAR_FALL = 6.0  # standard deviations
# A window holds at least this many epochs; and more steps as the ELBO is noisier.
_WINDOW_EPOCHS = 5
_WINDOW_STEPS = 10, 50


@dataclass(frozen=True)
class _Settings(Method):
    batch_size: int | None = None
    max_iter: int = 3000
    tol: float = 1e-4
    learning_rate: float = 0.1
    warm_up: int = 40
    optimiser: Any = None
    own_guide: OwnGuide | None = None  # `guide` is the name of a method


class SVI(_Settings):
    """Settings for `pt.fit(..., method=SVI(...))`.

    batch_size: documents a step. By default 1,024, or more if the vocabulary is large, or all of
        them for a model whose log joint cannot be split. If it is given, such a model is refused.
    max_iter: the most epochs, that is, passes over the documents. `history` has their ELBOs.
    tol: a plateau is a window of epochs that gains under `tol` nats a word an epoch. Each
        divides the learning rate by three, and the third means convergence.
    guide: a Pyro guide `guide(net, topics)`, written for the whole network. Sites that it leaves
        out get the default: a Dirichlet on a simplex, a transformed normal elsewhere.
    optimiser: any of `pyro.optim`; by default Adam at `learning_rate`, and natural-gradient steps
        at five times that for the default guide's Dirichlets.
    warm_up: EM steps taken first, unless the network is so large that its start is a sample's.
    """

    name: ClassVar[str] = "svi"
    copies: ClassVar[int] = 28
    is_posterior: ClassVar[bool] = True
    in_batches: ClassVar[bool] = True
    resumable: ClassVar[bool] = True

    def __init__(self, *, guide: OwnGuide | None = None, **settings: Any) -> None:
        super().__init__(**{"own_guide": guide, **settings})
        require_count("max_iter", self.max_iter, 0)
        require_count("warm_up", self.warm_up, 0)
        require_count("batch_size", _BATCH if self.batch_size is None else self.batch_size, 1)
        require_amount("tol", self.tol)
        require_amount("learning_rate", self.learning_rate, finite=True)
        if self.own_guide is not None and not callable(self.own_guide):
            raise InputError(f"guide must be a function of (net, topics), not {self.own_guide!r}.")

    def check(self, problem: Problem) -> None:
        if not isinstance(self.optimiser, PyroOptim | None):
            raise InputError(
                f"optimiser must be one of pyro.optim, such as Adam({{'lr': 0.1}}), "
                f"not {self.optimiser!r}."
            )

    def run(self, problem: Problem, starts: Starts, checkpoint: Checkpoint = NOWHERE) -> Estimate:
        batches, optimiser = self._batches(problem), self.optimiser or self.learning_rate
        is_small = pieces.sample_size(problem.net) == len(problem.net)
        warmed = warmed_up(problem, starts(0), self.warm_up * (is_small and not checkpoint.saved))
        start = centred(problem, warmed.point, batches[0] if batches else None)
        training = Training(problem, start, batches, self.own_guide, optimiser)
        course = _Course([], [], [])
        if checkpoint.saved:
            training.resume(checkpoint.saved["training"])
            course = _Course(**checkpoint.saved["course"])
            checkpoint.saved = None  # it is as large as the fit

        def state() -> Saved:
            with torch.random.fork_rng([]):
                point = Point(training.means(draws=1), problem.params())
            return {"point": point._asdict(), "training": training.state(), "course": vars(course)}

        detail = f"it reached max_iter={self.max_iter}"
        try:
            if warmed.interrupted:
                course.history = [training.elbo()]
                raise KeyboardInterrupt
            self._train(training, course, lambda: checkpoint.offer(state))
            checkpoint.offer(state, last=True)
            stop = Stop(len(course.plateaus) == _PLATEAUS)
            if stop is Stop.CONVERGED and course.has_fallen():
                stop, detail = Stop.UNFINISHED, "its ELBO fell; try a lower learning rate"
        except KeyboardInterrupt:
            stop = Stop.INTERRUPTED
        point = Point(training.means(), problem.params())
        return Estimate(point, course.history, stop, detail, arrays=training.guide_params())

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

    def _train(self, training: Training, course: "_Course", between: Callable[[], None]) -> None:
        length, problem = training.epoch_length, training.problem
        shortest, longest = (max(_WINDOW_EPOCHS, -(-steps // length)) for steps in _WINDOW_STEPS)
        scheduled = isinstance(self.optimiser, PyroLRScheduler)
        with _terminal.bar("SVI", None, problem.progress) as bar:
            course.history = course.history or [training.elbo()]
            while len(course.history) <= self.max_iter and len(course.plateaus) < _PLATEAUS:
                between()
                course.epoch.append(training.step())
                if not math.isfinite(course.epoch[-1]):
                    raise ModelError(
                        f"The ELBO became {course.epoch[-1]} at step {training.steps} of SVI; "
                        "try a lower learning rate, or look for a factor with no upper bound."
                    )
                bar.update()
                if len(course.epoch) < length:
                    continue
                course.history.append(sum(course.epoch) / length)
                course.epoch = []
                bar.set_postfix_str(f"ELBO {course.history[-1]:,.1f}", refresh=False)
                if scheduled:
                    training.advance_schedule(-course.history[-1])
                if course.is_level(shortest, longest, self.tol * problem.tokens):
                    course.plateaus.append(len(course.history))
                    training.slow_down(1.0 if scheduled else _SLOWING)

    def guide(self, problem: Problem, estimate: Estimate) -> Callable[..., Any]:
        latents, default = problem.structure.latents, {}
        for name, site in latents.items():
            keys = {each: f"{PREFIX}{name}.{each}" for each in families.argument_names(site)}
            if all(key in estimate.arrays for key in keys.values()):
                arguments = {each: estimate.arrays[key] for each, key in keys.items()}
                default[name] = families.family(site, arguments)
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


@dataclass
class _Course:
    history: list[float]  # the ELBO at the start, then each finished epoch's mean
    epoch: list[float]  # the steps of the one under way
    plateaus: list[int]  # the epochs at which they were reached

    def has_fallen(self) -> bool:
        """Whether the last stretch lies below the start, by more than noise explains."""
        latest = np.array(self.history[self.plateaus[-2] :])
        return bool(latest.mean() + _CLEAR_FALL * latest.std() < self.history[0])

    def is_level(self, shortest: int, longest: int, slight: float) -> bool:
        """Whether a window since the last plateau gained under `slight` an epoch on the one before.

        For the last plateau, a short one must do so with a standard error to spare.
        """
        since = len(self.history) - max(self.plateaus, default=0)
        if since % shortest:
            return False
        for window in range(shortest, min(since, len(self.history) // 2, longest) + 1):
            earlier, latest = np.reshape(self.history[-2 * window :], (2, window))
            error = np.diff(latest).std() / math.sqrt(window) * (window < longest)
            gain, allowed = latest.mean() - earlier.mean(), slight * window
            if error < allowed or window == longest:
                return bool(gain + error * (len(self.plateaus) == _PLATEAUS - 1) < allowed)
        return False
