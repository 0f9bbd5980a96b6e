"""Chains of underdamped Langevin dynamics, in the BAOAB splitting of Leimkuhler and Matthews.

There is no accept step, so the step need not shrink as the corpus grows. Positions are exact for a
Gaussian at any stable step. What error remains heats the chain, and so can be measured: the
velocities' mean square, its temperature, should be 1.

The warm-up gives each coordinate its step size, and anneals. A real corpus has many shallow modes,
as where a few documents and their words could join either of two topics. Heat frees a chain from
those, and slow cooling leaves all chains in the deep ones.
"""

import math
import multiprocessing
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ppl_topics.inference.probes import Symmetry
from ppl_topics.inference.problem import Point
from ppl_topics.inference.sampling.target import Target
from ppl_topics.kernels import threads

FRICTION = 0.06  # the share of its velocity that a coordinate loses in a step
REFRESH_EVERY = 4  # steps, because normal numbers are dear
_FASTEST = 6.0  # standard deviations, so that a steep wall cannot throw a coordinate far

_FIRST_SHARE = 0.25  # of the step size that the coordinates' rough deviations give
_FIRST_FRICTION = 0.5
_LONGEST_WINDOW = 100  # steps
_MOST_GROWTH = 1.5  # of a step size in one window; a flat spot says little about the rest
_HEAT = 1.8  # the first temperature
_COOLING, _COOL = 700, 100  # steps: the temperature falls to 1, and then stays there
_SPREAD = 0.5  # of the start, in standard deviations: a wild one would freeze into a poor mode

# (a function of the shared object and more, each call's further arguments) -> the results, in order
Runner = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], Iterator[Any]]

_shared: list[Any] = []  # in a worker

MOST_HEATING = 0.015  # the temperature above 1 at which steps are shortened
_LEAST_SHORTENING = 0.7  # a step size keeps at least this share when it is cut
_WATCHED = 500  # entries of theta and of beta whose R-hat is followed
_TRIAL_DRAWS, _TRIAL_SPACING = 12, 8
_CALL = 200  # steps between reports from a worker


@dataclass(frozen=True)
class State:
    position: np.ndarray
    velocity: np.ndarray
    steps: np.ndarray  # each coordinate's step size
    rng: np.random.Generator


class Trajectory(NamedTuple):
    """What a run of steps showed."""

    log_density: float  # at the last gradient
    temperatures: np.ndarray  # by site
    stiffness: np.ndarray | None  # by coordinate: the mean square change from kick to kick
    energy_error: float  # the largest of any step; infinite if the density was not finite


def advance(
    target: Target,
    state: State,
    count: int,
    friction: float = FRICTION,
    heat: np.ndarray | float = 1.0,
    measuring: bool = False,
) -> tuple[State, Trajectory]:
    """Take `count` steps, a multiple of `REFRESH_EVERY`, at each coordinate's temperature `heat`.

    If the density stops being finite, the chain stays where it was, with new velocities.
    """
    z, v, steps, rng = state.position.copy(), state.velocity.copy(), state.steps, state.rng
    kept = math.exp(-friction * REFRESH_EVERY)
    spread = np.sqrt((1 - kept**2) * np.asarray(heat, z.dtype))
    temperatures, error = np.zeros(len(target.slices)), 0.0
    stiffness = np.zeros_like(z) if measuring else None
    before = drift = None
    for step in range(1, count + 1):
        log_density, kick = target.log_density(z)
        if not math.isfinite(log_density + kick.sum()):
            fresh = replace(state, velocity=rng.standard_normal(len(z), z.dtype))
            return fresh, Trajectory(math.nan, np.ones_like(temperatures), None, math.inf)
        kick *= steps
        if before is not None:
            work = 0.5 * float(drift @ kick + drift @ before[1])
            error = max(error, abs(log_density - before[0] - work))
            if stiffness is not None:
                stiffness += np.square(kick - before[1]) / (count - 1)
        before = log_density, kick
        v += kick
        drift = np.clip(v, -_FASTEST, _FASTEST, out=v)
        if step % REFRESH_EVERY == 0:
            temperatures += [v[part] @ v[part] / len(v[part]) for part in target.slices.values()]
            v = kept * v + spread * rng.standard_normal(len(z), z.dtype)
            drift = 0.5 * (drift + v)
        z += steps * drift
    trajectory = Trajectory(log_density, temperatures * REFRESH_EVERY / count, stiffness, error)
    return State(z, v, steps, rng), trajectory


def unexplained(target: Target, state: State) -> float:
    """How much of the log density's change over one step its gradient does not account for."""
    z, move = state.position, state.steps * state.velocity
    nodes, weights = np.polynomial.legendre.leggauss(12)
    slopes = [move @ target.log_density(z + float(at + 1) / 2 * move)[1] for at in nodes]
    change = target.log_density(z + move)[0] - target.log_density(z)[0]
    return abs(change - weights @ slopes / 2)


def started(target: Target, step_size: float, rng: np.random.Generator) -> State:
    position = target.start(rng, _SPREAD)
    steps = (_FIRST_SHARE * step_size * target.deviations()).astype(position.dtype)
    return State(position, np.zeros_like(position), steps, rng)


class Window(NamedTuple):
    steps: int
    heat: float


def windows(steps: int) -> list[Window]:
    """Short at first, while step sizes are far out. They add up to at least `steps`."""
    found: list[Window] = []
    while steps > 0:
        size = min(_LONGEST_WINDOW, REFRESH_EVERY * 2 ** (len(found) // 3))
        steps -= size
        found.append(Window(size, 1 + (_HEAT - 1) * min(max(steps - _COOL, 0) / _COOLING, 1)))
    return found


def tuned(target: Target, state: State, window: Window, step_size: float) -> State:
    """Take a window's steps, and rescale the step sizes.

    A kick changes from step to step by a row of the scaled Hessian times white noise. Making every
    row as long as `step_size`² is Ruiz's equilibration, and the chain need not have settled for it.
    """
    friction = max(FRICTION, _FIRST_FRICTION * REFRESH_EVERY / window.steps)
    heat = _heat(target, window.heat)
    state, trajectory = advance(target, state, window.steps, friction, heat, measuring=True)
    if trajectory.stiffness is None:
        return replace(state, steps=state.steps / 2)
    stiffness = np.maximum(
        _pooled(target, trajectory.stiffness / heat), (step_size / _MOST_GROWTH) ** 4
    )
    return replace(state, steps=state.steps * (step_size / stiffness**0.25))


def _heat(target: Target, temperature: float) -> np.ndarray:
    """Only sites with a constant Dirichlet prior are heated: a learned spread would run away."""
    heat = np.ones(target.size, target.dtype)
    for name, part in target.slices.items():
        if target.problem.structure.latents[name].concentration is not None:
            heat[part] = temperature
    return heat


def _pooled(target: Target, stiffness: np.ndarray) -> np.ndarray:
    """A document or word may yet take up another topic, so a row's entries go by their mean."""
    for name, part in target.slices.items():
        site, shape = target.problem.structure.latents[name], target.sites[name].shape
        if site.is_simplex or (site.per_document and len(shape) > 1):
            rows = stiffness[part].reshape(-1, shape[-1])
            rows[:] = rows.mean(-1, keepdims=True)
    return stiffness


def _can_fork(device: torch.device) -> bool:
    """macOS's own libraries do not survive a fork, and nor does autograd beside a GPU."""
    on_cpu = device.type == "cpu" and not torch.cuda.is_available()
    return sys.platform == "linux" and on_cpu and not multiprocessing.current_process().daemon


def _begin(shared: Any) -> None:
    _shared.append(shared)
    threads.work_alone()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGKILL)


def _call(work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return work(_shared[-1], *arguments)


@contextmanager
def runner(shared: Any, jobs: int, device: torch.device) -> Iterator[Runner]:
    """Runs chains or refits in forked processes; or else in turn, with the same results.

    Pyro's handlers serve a whole process, so threads cannot share the work. A fork also carries
    over models that could not be pickled, such as a notebook's.
    """
    count = min(jobs, threads.available())
    if count < 2 or not _can_fork(device):
        yield lambda work, calls: (work(shared, *arguments) for arguments in calls)
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (shared,))
    try:
        # Python warns of any fork beside other threads; the workers use none of their locks.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pool.submit(int).result()
        yield lambda work, calls: pool.map(_call, [work] * len(calls), calls)
    except BrokenProcessPool as error:
        raise ChildProcessError(
            "One of the worker processes was killed, as happens when memory runs out; "
            "set OMP_NUM_THREADS=1 so that they take turns in one process"
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


class Draw(NamedTuple):
    values: dict[str, np.ndarray]
    watched: dict[str, np.ndarray]  # the prevalences, and some entries of theta and beta
    lp: float
    temperatures: np.ndarray  # by site, over the steps since the draw before
    steps: int
    diverging: bool


@dataclass
class Sampled:
    """What every chain needs: the density, and the topics that draws are numbered by."""

    target: Target
    symmetry: Symmetry
    reference: Tensor

    def tune(self, state: State, window: Window, step_size: float) -> State:
        return tuned(self.target, state, window, step_size)

    def draw(self, state: State, count: int, spacing: int) -> tuple[State, list[Draw]]:
        target, draws = self.target, []
        for _ in range(count):
            state, trajectory = advance(target, state, spacing)
            latents = self.symmetry.aligned(dict(target.values(state.position)), self.reference)
            tables = target.problem.tables(Point(latents, target.centre.params))
            values = {name: x.detach().cpu().numpy() for name, x in latents.items()}
            diverging = trajectory.energy_error > _tolerance(target.size)
            shown = trajectory.log_density, trajectory.temperatures, spacing, diverging
            draws.append(Draw(values, _watched(*(x.cpu().numpy() for x in tables)), *shown))
        return state, draws


def _watched(theta: np.ndarray, beta: np.ndarray) -> dict[str, np.ndarray]:
    def some(table: np.ndarray) -> np.ndarray:
        places = np.random.default_rng(0).choice(table.size, min(table.size, _WATCHED), False)
        return table.flat[places]

    return {"prevalence": theta.mean(0), "theta": some(theta), "beta": some(beta)}


def _tolerance(size: int) -> float:
    """An energy error that no smooth step makes."""
    return 100 + 0.02 * size


class Chains:
    """`draws` holds at most `keep` rows, each with a draw from every chain."""

    def __init__(
        self, target: Target, states: list[State], run: Runner, keep: int, tick: Callable[..., None]
    ) -> None:
        self.target, self.states, self.run, self.tick = target, states, run, tick
        self.draws: deque[tuple[Draw, ...]] = deque(maxlen=keep)
        self.history: list[float] = []
        self.steps = 0
        self.unchanged = 0  # draws since the step sizes last changed

    def warm_up(self, steps: int, step_size: float) -> None:
        """The last quarter is trial draws, which show whether any steps must be shortened."""
        trials = steps // (4 * _TRIAL_DRAWS * _TRIAL_SPACING)
        for window in windows(steps - trials * _TRIAL_DRAWS * _TRIAL_SPACING):
            self.states = list(
                self.run(Sampled.tune, [(s, window, step_size) for s in self.states])
            )
            self._count(window.steps)
        for _ in range(trials):
            self.extend(_TRIAL_DRAWS, _TRIAL_SPACING)
            self.draws.clear()

    def extend(self, count: int, spacing: int) -> None:
        """Add draws, and then shorten any steps that they showed to be too long."""
        added: list[tuple[Draw, ...]] = []
        while len(added) < count:
            now = min(count - len(added), max(1, _CALL // spacing))
            found = list(self.run(Sampled.draw, [(state, now, spacing) for state in self.states]))
            self.states = [state for state, _ in found]
            rows = list(zip(*(draws for _, draws in found), strict=True))
            self.draws.extend(rows)
            self.history += [float(np.mean([draw.lp for draw in row])) for row in rows]
            added += rows
            self._count(now * spacing)
        diverged = any(draw.diverging for row in added for draw in row)
        factors = np.full(self.target.size, _LEAST_SHORTENING if diverged else 1, self.target.dtype)
        # One round may be too short to show a heat that the whole run would be refused for.
        self.unchanged += count
        for name, temperature in self.overheated([*self.draws][-self.unchanged :]).items():
            # Heating goes with about the sixth power of the step.
            wanted = (MOST_HEATING / 2 / (temperature - 1)) ** (1 / 6)
            factors[self.target.slices[name]] = max(_LEAST_SHORTENING, wanted)
        self.states = [replace(state, steps=state.steps * factors) for state in self.states]
        self.unchanged *= bool((factors == 1).all())

    def _count(self, steps: int) -> None:
        self.steps += steps
        self.tick(steps)

    def overheated(self, rows: "list[tuple[Draw, ...]] | None" = None) -> dict[str, float]:
        """The sites whose temperature was too high, beyond chance, in these or all the draws."""
        draws = [draw for row in rows or self.draws for draw in row]
        steps = [draw.steps for draw in draws]
        means = np.average([draw.temperatures for draw in draws], axis=0, weights=steps)
        found = {}
        for (name, part), mean in zip(self.target.slices.items(), means, strict=True):
            noise = math.sqrt(2 / (FRICTION * sum(steps) * (part.stop - part.start)))
            if mean > 1 + MOST_HEATING + 4 * noise:
                found[name] = float(mean)
        return found

    def stacked(self, pick: Callable[[Draw], np.ndarray | float]) -> Tensor:
        """Something of each draw, as [chains, draws, ...] on the CPU."""
        chains = zip(*self.draws, strict=True)
        return torch.from_numpy(np.array([[pick(draw) for draw in chain] for chain in chains]))
