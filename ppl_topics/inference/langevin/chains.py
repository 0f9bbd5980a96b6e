"""Several chains, and the latest of their draws."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ppl_topics.inference.draws.symmetry import Symmetry
from ppl_topics.inference.draws.target import Target
from ppl_topics.inference.langevin import dynamics, tuning
from ppl_topics.inference.langevin.dynamics import State
from ppl_topics.inference.langevin.workers import Runner
from ppl_topics.inference.problem import Point

MOST_HEATING = 0.015
_CAUTION = 0.7  # the most that a step size is cut at once
_WATCHED = 500  # entries of a table
_TRIAL_DRAWS, _TRIAL_SPACING = 12, 8
_CALL = 200  # steps between reports from a worker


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

    def tune(self, state: State, window: tuning.Window, step_size: float) -> State:
        return tuning.tuned(self.target, state, window, step_size)

    def draw(self, state: State, count: int, spacing: int) -> tuple[State, list[Draw]]:
        target, draws = self.target, []
        for _ in range(count):
            state, leg = dynamics.advance(target, state, spacing)
            latents = self.symmetry.aligned(dict(target.values(state.position)), self.reference)
            tables = target.problem.tables(Point(latents, target.centre.params))
            values = {name: x.detach().cpu().numpy() for name, x in latents.items()}
            diverging = leg.energy_error > _tolerance(target.size)
            shown = leg.log_density, leg.temperatures, spacing, diverging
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

    def warm_up(self, steps: int, step_size: float) -> None:
        """The last quarter is trial draws, which show whether any steps must be shortened."""
        trials = steps // (4 * _TRIAL_DRAWS * _TRIAL_SPACING)
        for window in tuning.windows(steps - trials * _TRIAL_DRAWS * _TRIAL_SPACING):
            self.states = self.run(Sampled.tune, [(s, window, step_size) for s in self.states])
            self._count(window.steps)
        for _ in range(trials):
            self.extend(_TRIAL_DRAWS, _TRIAL_SPACING)
            self.draws.clear()

    def extend(self, count: int, spacing: int) -> None:
        """Add draws, and then shorten any steps that they showed to be too long."""
        added: list[tuple[Draw, ...]] = []
        while len(added) < count:
            now = min(count - len(added), max(1, _CALL // spacing))
            found = self.run(Sampled.draw, [(state, now, spacing) for state in self.states])
            self.states = [state for state, _ in found]
            rows = list(zip(*(draws for _, draws in found), strict=True))
            self.draws.extend(rows)
            self.history += [float(np.mean([draw.lp for draw in row])) for row in rows]
            added += rows
            self._count(now * spacing)
        diverged = any(draw.diverging for row in added for draw in row)
        factors = np.full(self.target.size, _CAUTION if diverged else 1, self.target.dtype)
        for name, temperature in self.overheated(added).items():
            # Heating goes with about the sixth power of the step.
            wanted = (MOST_HEATING / 2 / (temperature - 1)) ** (1 / 6)
            factors[self.target.slices[name]] = max(_CAUTION, wanted)
        self.states = [replace(state, steps=state.steps * factors) for state in self.states]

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
            noise = math.sqrt(2 / (dynamics.FRICTION * sum(steps) * (part.stop - part.start)))
            if mean > 1 + MOST_HEATING + 4 * noise:
                found[name] = float(mean)
        return found

    def stacked(self, pick: Callable[[Draw], np.ndarray | float]) -> Tensor:
        """Something of each draw, as [chains, draws, ...] on the CPU."""
        chains = zip(*self.draws, strict=True)
        return torch.from_numpy(np.array([[pick(draw) for draw in chain] for chain in chains]))
