"""Credible intervals as tables."""

from numbers import Real

import numpy as np
import pandas as pd
import torch

from ppl_topics.errors import InputError
from ppl_topics.fitted.state import FittedState
from ppl_topics.inference import tracing
from ppl_topics.inference.draws.convergence import LEAST_DRAWS, rhat
from ppl_topics.posterior.chains import Draw, Posterior, require_posterior

_AT_ONCE = 2**22  # numbers


def intervals(
    fit: FittedState, site: str, level: float, draws: int | None, max_megabytes: float
) -> pd.DataFrame:
    require_posterior(fit, "An interval")
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
    with fit.opened() as problem:
        posterior = Posterior(fit, problem, restarts=False)

        def measure(draw: Draw) -> Draw:
            found = draw if site in draw else posterior.quantities(tracing.replay(problem, draw))
            return {name: found[name] for name in posterior.pick(found, site)}

        example = measure(fit.estimate.point.latents)[site]
        numbers = posterior.numbers(draws, max_megabytes, example.nbytes)
        values = posterior.collect(measure, numbers)[site]
        labels = list(posterior.axes(site, example.shape).values()) or [
            pd.Index([site], name="site")
        ]
    flat = values.reshape(*values.shape[:2], -1)
    parts = np.array_split(flat, min(flat.shape[2], flat.size // _AT_ONCE + 1), axis=2)
    table = pd.concat([_summary(part.astype(float), level) for part in parts])
    return table.set_axis(pd.MultiIndex.from_product(labels) if len(labels) > 1 else labels[0])


def _summary(draws: np.ndarray, level: float) -> pd.DataFrame:
    pooled = draws.reshape(-1, draws.shape[2])
    lower, upper = np.quantile(pooled, [(1 - level) / 2, (1 + level) / 2], axis=0)
    columns = {"mean": pooled.mean(0), "sd": pooled.std(0), "lower": lower, "upper": upper}
    if len(draws) > 1 and draws.shape[1] >= LEAST_DRAWS:
        columns["r_hat"] = rhat(torch.from_numpy(draws))
    return pd.DataFrame(columns)
