"""The warm-up: cooling a scattered start, and giving each coordinate its step size."""

from dataclasses import replace

import numpy as np

from ppl_topics.inference.draws.target import Target
from ppl_topics.inference.langevin.dynamics import FRICTION, REFRESH_EVERY, State, advance

_FIRST_SHARE = 0.25  # of the step size that the coordinates' own guesses suggest
_FIRST_FRICTION = 0.5
_LONGEST_WINDOW = 100  # steps
_MOST_GROWTH = 1.5  # of a step size in one window; a flat spot says little about the rest


def started(target: Target, step_size: float, rng: np.random.Generator) -> State:
    position = target.start(rng)
    steps = (_FIRST_SHARE * step_size * target.deviations()).astype(position.dtype)
    return State(position, np.zeros_like(position), steps, rng)


def windows(steps: int) -> list[int]:
    """Short at first, while step sizes are far out. They add up to at least `steps`."""
    sizes: list[int] = []
    while sum(sizes) < steps:
        sizes.append(min(_LONGEST_WINDOW, REFRESH_EVERY * 2 ** (len(sizes) // 3)))
    return sizes


def tuned(target: Target, state: State, window: int, step_size: float) -> State:
    """Take `window` steps, and rescale the step sizes.

    A kick changes from step to step by a row of the scaled Hessian times white noise. Making every
    row as long as `step_size`² is Ruiz's equilibration, and the chain need not have settled for it.
    """
    friction = max(FRICTION, _FIRST_FRICTION * REFRESH_EVERY / window)
    state, leg = advance(target, state, window, friction, measuring=True)
    if leg.stiffness is None:
        return replace(state, steps=state.steps / 2)
    stiffness = np.maximum(_pooled(target, leg.stiffness), (step_size / _MOST_GROWTH) ** 4)
    return replace(state, steps=state.steps * (step_size / stiffness**0.25))


def _pooled(target: Target, stiffness: np.ndarray) -> np.ndarray:
    """A document or word may yet take up another topic, so a row's entries go by their mean."""
    for name, part in target.slices.items():
        site, shape = target.problem.structure.latents[name], target.sites[name].shape
        if site.is_simplex or (site.per_document and len(shape) > 1):
            rows = stiffness[part].reshape(-1, shape[-1])
            rows[:] = rows.mean(-1, keepdims=True)
    return stiffness
