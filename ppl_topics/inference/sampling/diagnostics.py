"""Whether a sampler's draws can be trusted, by the R-hat of Vehtari and others (2021).

Langevin chains are judged by theta, beta and the prevalences. Other sites may have directions that
no word bears on, such as the mean of a row of logits, which need never mix. Those are judged when
their intervals are asked for.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from pyro.ops.stats import effective_sample_size, gelman_rubin
from scipy.special import ndtri
from torch import Tensor

from ppl_topics.inference.method import Stop
from ppl_topics.inference.sampling.langevin_chains import Chains, unexplained

MOST_RHAT = 1.05
MOST_ENTRY_RHAT = 1.1  # for one entry among thousands
LEAST_DRAWS = 4
_CHANCE_SHARE = 0.05
_AT_ONCE = 2**20  # numbers

_HOTTEST = 1.03  # temperature; more can shift a prevalence by half its standard deviation
_APART = 1.2  # an R-hat that steady chains in one mode do not reach by chance
_LEAST_STEADY_DRAWS = 25  # a chain


def rhat(draws: Tensor) -> np.ndarray:
    """For each entry of [chains, draws, ...], the worse of the bulk's and the tails' R-hat."""

    def worse(split: np.ndarray) -> np.ndarray:
        folded = np.abs(split - np.median(split, axis=(0, 1)))
        return np.maximum(*(gelman_rubin(_normal_scores(x)).numpy() for x in (split, folded)))

    return _of_split_chains(worse, draws)


def rhat_within(draws: Tensor) -> np.ndarray:
    """The mean of each chain's own R-hat: near 1 if they are steady, even in different modes."""
    return np.mean([rhat(chain[None]) for chain in draws], 0)


def effective_size(draws: Tensor) -> np.ndarray:
    """For each entry of [chains, draws, ...], how many independent draws its bulk is worth."""

    def bulk(split: np.ndarray) -> np.ndarray:
        sizes = effective_sample_size(_normal_scores(split)).numpy()
        return np.where(sizes < 0, np.inf, sizes)  # strongly anticorrelated draws

    return np.minimum(_of_split_chains(bulk, draws), draws.shape[:2].numel())


def _of_split_chains(measure: Callable[[np.ndarray], np.ndarray], draws: Tensor) -> np.ndarray:
    flat, half = draws.reshape(*draws.shape[:2], -1).cpu(), draws.shape[1] // 2
    parts = flat.split(max(1, _AT_ONCE // (len(flat) * flat.shape[1])), dim=2)
    with torch.device("cpu"):
        found = [measure(torch.cat([x[:, :half], x[:, -half:]]).numpy()) for x in parts]
    return np.concatenate(found).reshape(draws.shape[2:])


def _normal_scores(draws: np.ndarray) -> Tensor:
    from scipy.stats import rankdata

    ranks = rankdata(draws.reshape(-1, draws.shape[2]), axis=0)
    return torch.from_numpy(ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(draws.shape))


def unmixed_share(name: str, rhats: np.ndarray) -> str:
    """A complaint if more of a site's entries have a high R-hat than chance explains, or ""."""
    share = np.mean(rhats >= MOST_ENTRY_RHAT)
    text = f"R-hat is above {MOST_ENTRY_RHAT} in {share:.0%} of {name!r}"
    return text if share > _CHANCE_SHARE else ""


def complaint(draws: Mapping[str, Tensor], divergences: int) -> str:
    """Why these draws cannot be trusted, or "" if nothing says so."""
    if min(values.shape[1] for values in draws.values()) < LEAST_DRAWS:
        return f"R-hat needs at least {LEAST_DRAWS} draws a chain"
    # An entry that is the same in every draw, such as a Cholesky factor's zero, has no R-hat.
    worst = {name: np.fmax.reduce(rhat(x), axis=None, initial=0) for name, x in draws.items()}
    name = max(worst, key=lambda name: worst[name])
    found = [] if worst[name] else ["no chain has moved"]
    if worst[name] >= MOST_RHAT:
        found.append(f"R-hat reaches {worst[name]:.2f} in {name!r}, so ask for more draws")
    if divergences:
        found.append(f"{divergences:,} of the draws diverged, so raise target_accept")
    return "; ".join(found)


def diagnose(chains: Chains, effective_draws: float) -> tuple[Stop, str]:
    if complaint := _inaccuracy(chains):
        return Stop.INACCURATE, complaint
    if len(chains.draws) < LEAST_DRAWS:
        return Stop.UNMIXED, f"R-hat needs at least {LEAST_DRAWS} draws a chain"
    complaint = _disagreement(chains, effective_draws)
    return Stop.UNMIXED if complaint else Stop.CONVERGED, complaint


def separate_modes(chains: Chains) -> str:
    """A complaint if chains are steady and yet disagree, which more steps seldom mend; or ""."""
    prevalence = chains.stacked(lambda draw: draw.watched["prevalence"])
    if prevalence.shape[1] < _LEAST_STEADY_DRAWS:
        return ""
    is_steady = rhat_within(prevalence) < MOST_ENTRY_RHAT
    if not (is_steady & (rhat(prevalence) >= _APART)).any():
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
    if (worst := _largest(rhat(prevalence))) >= MOST_RHAT:
        return f"R-hat reaches {worst:.2f} in the prevalences, so raise max_steps"
    if (least := -_largest(-effective_size(prevalence))) < effective_draws:
        return f"a prevalence has only {least:.0f} effective draws, so raise max_steps"
    for name in ("theta", "beta"):
        if complaint := unmixed_share(name, rhat(watched(name))):
            return f"{complaint}, so raise max_steps"
    return ""


def is_smooth(chains: Chains) -> bool:
    """The dynamics feel only the gradient, so a jump or a detached term would go unheeded."""
    errors = [unexplained(chains.target, state) for state in chains.states]
    return not np.median(errors) > 0.5 + 0.02 * math.sqrt(chains.target.size)


def _largest(values: np.ndarray) -> float:
    """An entry that never varies, such as the prevalence of a lone topic, has no diagnostic."""
    return float(np.fmax.reduce(values, initial=-np.inf))
