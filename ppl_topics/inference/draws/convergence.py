"""Whether chains agree: the rank-normalised split R-hat of Vehtari and others (2021)."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from pyro.ops.stats import effective_sample_size, gelman_rubin
from scipy.special import ndtri
from torch import Tensor

MOST_RHAT = 1.05
MOST_ENTRY_RHAT = 1.1  # for one entry among thousands
LEAST_DRAWS = 4
_CHANCE_SHARE = 0.05
_AT_ONCE = 2**20  # numbers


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
