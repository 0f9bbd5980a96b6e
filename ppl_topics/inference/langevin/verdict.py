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

_HOTTEST = 1.03  # more can shift a prevalence by half its standard deviation
_APART = 1.2  # an R-hat that steady chains in one mode do not reach by chance
_LEAST_STEADY_DRAWS = 25  # a chain


def judged(chains: Chains, effective_draws: float) -> tuple[Stop, str]:
    if complaint := _inaccuracy(chains):
        return Stop.INACCURATE, complaint
    if len(chains.draws) < convergence.LEAST_DRAWS:
        return Stop.UNMIXED, f"R-hat needs at least {convergence.LEAST_DRAWS} draws a chain"
    complaint = _disagreement(chains, effective_draws)
    return Stop.UNMIXED if complaint else Stop.CONVERGED, complaint


def separate_modes(chains: Chains) -> str:
    """A complaint if chains are steady and yet disagree, which more steps seldom mend; or ""."""
    prevalence = chains.stacked(lambda draw: draw.watched["prevalence"])
    if prevalence.shape[1] < _LEAST_STEADY_DRAWS:
        return ""
    is_steady = convergence.rhat_within(prevalence) < convergence.MOST_ENTRY_RHAT
    if not (is_steady & (convergence.rhat(prevalence) >= _APART)).any():
        return ""
    gap = np.ptp(prevalence.mean(1).numpy(), axis=0).max()
    return f"{Stop.SEVERAL_MODES.value}, whose prevalences differ by up to {gap:.2g}"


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


def is_smooth(chains: Chains) -> bool:
    """The dynamics feel only the gradient, so a jump or a detached term would go unheeded."""
    errors = [dynamics.unexplained(chains.target, state) for state in chains.states]
    return not np.median(errors) > 0.5 + 0.02 * math.sqrt(chains.target.size)


def _largest(values: np.ndarray) -> float:
    """An entry that never varies, such as the prevalence of a lone topic, has no diagnostic."""
    return float(np.fmax.reduce(values, initial=-np.inf))
