"""Whether chains agree: the rank-normalised split R-hat of Vehtari and others (2021)."""

from collections.abc import Mapping

import numpy as np
import torch
from pyro.ops.stats import gelman_rubin
from scipy.special import ndtri
from torch import Tensor

MOST_RHAT = 1.05
LEAST_DRAWS = 4
_AT_ONCE = 2**20  # numbers


def rhat(draws: Tensor) -> np.ndarray:
    """For each entry of [chains, draws, ...], the worse of the bulk's and the tails' R-hat."""
    flat, half = draws.reshape(*draws.shape[:2], -1), draws.shape[1] // 2
    found = []
    for part in flat.split(max(1, _AT_ONCE // (len(flat) * flat.shape[1])), dim=2):
        split = torch.cat([part[:, :half], part[:, -half:]]).cpu().numpy()
        folded = np.abs(split - np.median(split, axis=(0, 1)))
        found.append(np.maximum(_rhat_of_ranks(split), _rhat_of_ranks(folded)))
    return np.concatenate(found).reshape(draws.shape[2:])


def _rhat_of_ranks(draws: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata

    ranks = rankdata(draws.reshape(-1, draws.shape[2]), axis=0)
    scores = ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(draws.shape)
    return gelman_rubin(torch.from_numpy(scores)).numpy()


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
