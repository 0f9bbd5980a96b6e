"""One chain of underdamped Langevin dynamics, in the BAOAB splitting of Leimkuhler and Matthews.

There is no accept step, so the step need not shrink as the corpus grows. Positions are exact for a
Gaussian at any stable step. What error remains heats the chain, and so can be measured: the
velocities' mean square, its temperature, should be 1.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ppl_topics.inference.draws.target import Target

FRICTION = 0.06  # the share of its velocity that a coordinate loses in a step
REFRESH_EVERY = 4  # steps, because normal numbers are dear
_FASTEST = 6.0  # standard deviations, so that a steep wall cannot throw a coordinate far


@dataclass(frozen=True)
class State:
    position: np.ndarray
    velocity: np.ndarray
    steps: np.ndarray  # each coordinate's step size
    rng: np.random.Generator


class Leg(NamedTuple):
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
) -> tuple[State, Leg]:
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
            return fresh, Leg(math.nan, np.ones_like(temperatures), None, math.inf)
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
    leg = Leg(log_density, temperatures * REFRESH_EVERY / count, stiffness, error)
    return State(z, v, steps, rng), leg


def unexplained(target: Target, state: State) -> float:
    """How much of the log density's change over one step its gradient does not account for."""
    z, move = state.position, state.steps * state.velocity
    nodes, weights = np.polynomial.legendre.leggauss(12)
    slopes = [move @ target.log_density(z + float(at + 1) / 2 * move)[1] for at in nodes]
    change = target.log_density(z + move)[0] - target.log_density(z)[0]
    return abs(change - weights @ slopes / 2)
