"""Whether Langevin chains can be trusted yet.

The tables decide. Other sites may hold directions that no word bears on, such as the mean of a row
of logits, which need never mix; they are judged when their intervals are asked for.
"""

import math

import numpy as np
from torch import Tensor

from ppl_topics.inference.draws import convergence
from ppl_topics.inference.langevin import dynamics
from ppl_topics.inference.langevin.chains import Chains
from ppl_topics.inference.method import Stop

_HOTTEST = 1.05  # it widens an interval by under 3%


def judged(chains: Chains, effective_draws: float) -> tuple[Stop, str]:
    if complaint := _inaccuracy(chains):
        return Stop.INACCURATE, complaint
    complaint = _disagreement(chains, effective_draws)
    return Stop.UNMIXED if complaint else Stop.CONVERGED, complaint


def _inaccuracy(chains: Chains) -> str:
    if diverged := sum(draw.diverging for row in chains.draws for draw in row):
        return (
            f"{diverged:,} of the draws diverged, as where the density jumps or is not finite, "
            'so lower step_size or use method="nuts"'
        )
    for name, temperature in chains.overheated().items():
        if temperature > _HOTTEST:
            return f"steps in {name!r} err by {temperature - 1:.0%}, so lower step_size"
    return ""


def _disagreement(chains: Chains, effective_draws: float) -> str:
    if len(chains.draws) < convergence.LEAST_DRAWS:
        return f"R-hat needs at least {convergence.LEAST_DRAWS} draws a chain"

    def watched(name: str) -> Tensor:
        return chains.stacked(lambda draw: draw.watched[name])

    prevalence = watched("prevalence")
    if (worst := _largest(convergence.rhat(prevalence))) >= convergence.MOST_RHAT:
        return f"R-hat reaches {worst:.2f} in the prevalences, so raise max_steps"
    if (least := -_largest(-convergence.effective_size(prevalence))) < effective_draws:
        return f"a prevalence has only {least:.0f} effective draws, so raise max_steps"
    for name in ("theta", "beta"):
        if complaint := convergence.unmixed_share(name, convergence.rhat(watched(name))):
            return f"{complaint}, so raise max_steps"
    return ""


def is_hopeless(chains: Chains, effective_draws: float, max_steps: int) -> bool:
    """Whether a third of the steps have given under a twentieth of the effective draws."""
    if 3 * chains.steps < max_steps or len(chains.draws) < convergence.LEAST_DRAWS:
        return False
    sizes = convergence.effective_size(chains.stacked(lambda draw: draw.watched["prevalence"]))
    return bool((sizes < effective_draws / 20).any())


def is_smooth(chains: Chains) -> bool:
    """The dynamics feel only the gradient, so a jump or a detached term would go unheeded."""
    errors = [dynamics.unexplained(chains.target, state) for state in chains.states]
    return not np.median(errors) > 0.5 + 0.02 * math.sqrt(chains.target.size)


def _largest(values: np.ndarray) -> float:
    """An entry that never varies, such as the prevalence of a lone topic, has no diagnostic."""
    return float(np.fmax.reduce(values, initial=-np.inf))
