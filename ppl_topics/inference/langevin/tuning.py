"""The warm-up: annealing, and giving each coordinate its step size.

A real corpus has many shallow modes, as where a few documents and their words could join either of
two topics. Heat frees a chain from those, and slow cooling leaves all chains in the deep ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ppl_topics.inference.draws.target import Target
from ppl_topics.inference.langevin.dynamics import FRICTION, REFRESH_EVERY, State, advance

_FIRST_SHARE = 0.25  # of the step size that the coordinates' own guesses suggest
_FIRST_FRICTION = 0.5
_LONGEST_WINDOW = 100  # steps
_MOST_GROWTH = 1.5  # of a step size in one window; a flat spot says little about the rest
_HEAT = 1.8  # the first temperature
_COOLING, _COOL = 700, 100  # steps: the temperature falls to 1, and then stays there
_SPREAD = 0.5  # of the start, in standard deviations: a wild one would freeze into a poor mode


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
    state, leg = advance(target, state, window.steps, friction, heat, measuring=True)
    if leg.stiffness is None:
        return replace(state, steps=state.steps / 2)
    stiffness = np.maximum(_pooled(target, leg.stiffness / heat), (step_size / _MOST_GROWTH) ** 4)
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
