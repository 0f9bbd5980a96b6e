"""Noticing that the objective has no maximum, and naming the site that runs away.

No test here looks at a value's size, since that depends on the units of the data.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ppl_topics.errors import ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.lbfgs import LBFGS, Evaluate, Position
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import dirichlet_concentration, unwrapped
from ppl_topics.inference.unconstrained import UnconstrainedVector, gradient_of

_LEAST_SLOPE = 0.01  # nats for each factor of e
_FAR = 5.0  # factors of e
_MOST_DRIFT = 1000.0
_SETTLED_BY = 100  # steps
_LEAST_CREEP = 50  # M-steps
_CURE = "so fix it, bound it or give it a prior that vanishes there"


class RunawayMonitor:
    def __init__(self, problem: Problem, vector: UnconstrainedVector, search: LBFGS) -> None:
        self.problem, self.vector, self.search = problem, vector, search
        self.real, self.scales, self.slack = np.zeros((3, len(vector.origin)), bool)
        for name, block in vector.blocks.items():
            self.real[block] = vector.is_real(name)
            few = block.stop - block.start <= problem.structure.topics**2
            self.scales[block] = few and hasattr(vector.supports[name], "lower_bound")
        # The log scales after each M-step, from the first that has found the data's units.
        self.path: list[np.ndarray] = []
        centre = {name: site.initial for name, site in problem.structure.latents.items()}
        self.centre = vector.read(Point(centre, dict(vector.like)))  # of the priors

    def require_finite(self, base: Point, here: Position) -> None:
        if here.loss == np.inf:
            point, leaves = self.vector.tracked(base, here.x)
            gradient = gradient_of(self.problem.log_joint(point), leaves)
            name = self.vector.name_at(int(np.isfinite(gradient).argmin()))
            raise ModelError(
                f"The gradient for {name!r} is not finite; a square root, log or division may "
                "meet a zero at its value."
            )

    def after_step(
        self,
        base: Point,
        evaluate: Evaluate,
        here: Position,
        settled: bool,
        sites: Mapping[str, tracing.Site],
    ) -> None:
        """Raise if the objective is unbounded along the way that the M-steps are going."""
        self._check_slope(evaluate, here, settled)
        if self.vector.new is not None:
            return
        if self.path or settled or self.search.steps > _SETTLED_BY:
            self.path.append(here.x[self.scales])
            self._check_drift(evaluate, here)
            if any(_peaks_at_edge(name, site) for name, site in sites.items()):
                self._check_sites(base, here)

    def _check_slope(self, evaluate: Evaluate, here: Position, settled: bool) -> None:
        """A value that can go no further, and whose pull has not faded on the way."""
        travel = here.x - self.vector.origin
        pull = -here.gradient * np.where(self.real, travel, np.sign(travel))
        overflowed = settled & (np.abs(here.gradient) * self.search.scale > 100)
        blocked = self.search.blocked(here)
        stuck = (blocked | overflowed) & (pull > _LEAST_SLOPE)
        # A stale `scale` can make an ordinary slope look overflowed; but that one has a far side.
        if (doubted := stuck & (self.real | ~blocked)).any():
            onward = np.where(self.real, 100 * travel, _FAR * np.sign(travel))
            if here.loss + 1 < evaluate(here.x + onward * doubted).loss < np.inf:
                stuck &= ~doubted
        if stuck.any():
            before = evaluate(here.x - 0.2 * travel * stuck)
            unfaded = stuck & (np.abs(here.gradient) > 0.5 * np.abs(before.gradient))
            if unfaded.any() and here.loss < before.loss < np.inf:
                index = np.where(unfaded, np.abs(travel), 0).argmax()
                raise self._error(index, travel[index])

    def _drift(self, since: int) -> np.ndarray:
        """How far the other sites have led each scale, though every M-step finds its optimum."""
        drift = np.zeros(len(self.scales))
        drift[self.scales] = self.path[-1] - self.path[since]
        return drift * ~self.slack

    def _escape(self) -> np.ndarray:
        """The whole drift, less any part that led towards the centre of the value's own prior."""
        drift, outward = self._drift(0), np.zeros(len(self.scales))
        outward[self.scales] = self.path[-1] - self.centre[self.scales]
        return (outward * np.sign(drift)).clip(0, np.abs(drift))

    def _first_firm(self, evaluate: Evaluate, here: Position, suspects: np.ndarray) -> int | None:
        """The objective is flat around a value that is sliding onto its bound, or off it."""
        drift = self._drift(0)
        for index in np.flatnonzero(suspects):
            further, back = here.x.copy(), here.x.copy()
            back[index] -= drift[index]
            further[index] += np.sign(drift[index])
            beyond = evaluate(further)
            # Far out, rounding can swamp the objective, but it leaves no level gradient.
            steep = here.loss + 2 < beyond.loss or abs(beyond.gradient[index]) > 2
            if steep and abs(evaluate(back).gradient[index]) > 2:
                return int(index)
            self.slack[index] = True
        return None

    def _check_drift(self, evaluate: Evaluate, here: Position) -> None:
        drift = self._drift(0)
        index = self._first_firm(evaluate, here, self._escape() > np.log(_MOST_DRIFT))
        if index is not None:
            raise self._error(index, drift[index])

    def _check_sites(self, base: Point, here: Position) -> None:
        """A density that fitted values have turned into a spike. Traced afresh, to name them."""
        point, leaves = self.vector.tracked(base, here.x)
        for name, site in self.problem.replay(point).sites.items():
            if (found := _peaks_at_edge(name, site)) is not None:
                setting, effect = found
                cause = self.vector.name_at(np.abs(gradient_of(setting.min(), leaves)).argmax())
                raise ModelError(f"The objective has no maximum: {cause!r} has taken {effect}.")

    def _error(self, index: Any, travel: float) -> ModelError:
        name = self.vector.name_at(index)
        support = self.vector.supports[name]
        edge = getattr(support, "upper_bound" if travel > 0 else "lower_bound", None)
        if edge is None or torch.as_tensor(edge).numel() > 1:
            goal = "to infinity" if self.real[index] or travel > 0 else "to its support's edge"
        else:
            goal = f"to {float(edge):g}"
        return ModelError(
            f"The objective has no maximum: it keeps rising as {name!r} runs {goal}, {_CURE}."
        )

    def creep(self, evaluate: Evaluate, here: Position) -> str:
        """Whether a scale has moved tenfold, and was still on its way in the run's last half."""
        whole, lately = self._drift(0), self._drift(len(self.path) // 2)
        creeping = (self._escape() > np.log(10)) & (lately * np.sign(whole) > 0.1)
        index = self._first_firm(evaluate, here, creeping & (len(self.path) > _LEAST_CREEP))
        if index is None:
            return ""
        change = whole[index]
        return (
            f"the objective seems to have no maximum, as {self.vector.name_at(index)!r}"
            f" has {'grown' if change > 0 else 'shrunk'} {np.exp(abs(change)):.0f}-fold and has "
            f"not stopped, {_CURE}"
        )

    def plateau(self, evaluate: Evaluate, here: Position) -> str:
        """Whether real values do as well a thousand times larger, as separating weights do."""
        shortest = min(self.problem.net.counts.shape)
        blocks = [b for name, b in self.vector.blocks.items() if self.vector.is_real(name)]
        indices = np.arange(len(here.x))
        groups = [indices[block] for block in blocks if here.x[block].any()]
        # One logit of a table may well run off: that is a probability of 0, which is a maximum.
        largest = [g[[np.abs(here.x[g]).argmax()]] for g in groups if 1 < len(g) < shortest]
        together = [indices[self.real]] if len(groups) > 1 else []
        for group in groups + largest + together:
            stretch = np.isin(indices, group) * here.x
            if (
                evaluate(here.x + 1000 * stretch).loss <= here.loss + 1e-6
                and evaluate(here.x - stretch).loss > here.loss + 0.5
            ):
                name = self.vector.name_at(np.abs(stretch).argmax())
                return (
                    f"the objective has no maximum, as it never falls while {name!r} runs to "
                    f"infinity, so give {name!r} a prior"
                )
        return ""


def _peaks_at_edge(name: str, site: tracing.Site) -> tuple[torch.Tensor, str] | None:
    """A learned setting at which a site's density is unbounded, and what has become of it."""
    concentration = None if site["is_observed"] else dirichlet_concentration(site)
    if concentration is not None and concentration.requires_grad and concentration.min() < 1:
        return concentration, (
            f"the concentration of {name!r} below 1, where its density is infinite at the edge "
            'of the simplex, so keep it above 1 or use method="vb"'
        )
    fn, value = unwrapped(site["fn"]), site["value"]
    scale = vars(fn).get("scale") if "loc" in vars(fn) else None
    if scale is not None and scale.requires_grad:
        rounding = torch.finfo(scale.dtype).eps * value.detach().abs().median()
        if scale.min() < rounding:
            return scale, f"the scale of {name!r} to 0 by fitting it exactly, {_CURE}"
    return None
