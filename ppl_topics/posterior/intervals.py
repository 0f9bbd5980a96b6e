"""Credible intervals as tables."""

import numpy as np
import pandas as pd
import torch

from ppl_topics._util.checks import require_choice, require_share
from ppl_topics.errors import InputError
from ppl_topics.fitted.state import FittedState
from ppl_topics.inference import Estimate, Langevin, Stop, tracing
from ppl_topics.inference.draws.convergence import (
    LEAST_DRAWS,
    MOST_ENTRY_RHAT,
    rhat,
    rhat_within,
    unmixed_share,
)
from ppl_topics.posterior import sampling
from ppl_topics.posterior.chains import Draw, Posterior, has_guide, require_request

_AT_ONCE = 2**22  # numbers
_GUIDE_DRAWS = 1000
_FLOOR = 1e-29  # a float32 draw of a probability stops just under this, and stands for any less


def intervals(
    fit: FittedState, site: str, level: float, using: str, draws: int | None, max_megabytes: float
) -> pd.DataFrame:
    require_share("level", level)
    if not isinstance(site, str):
        raise InputError(f'site must be one name, such as "theta", not {site!r:.60}.')
    require_choice("using", using, "sampler", "guide")
    if using == "guide":
        if not has_guide(fit):
            raise InputError('using="guide" needs a finished fit by "vb" or "svi".')
        return _table(fit, site, level, _GUIDE_DRAWS if draws is None else draws, max_megabytes)[0]
    require_request(fit, site, draws, max_megabytes)
    sampled = sampling.posterior(fit, max_megabytes=max(max_megabytes, Langevin.max_megabytes))
    table, used = _table(sampled, site, level, draws, max_megabytes)
    rhats = np.asarray(table.get("r_hat", np.full(len(table), np.inf)))
    rhats = np.fmin(rhats, np.asarray(table.get("r_hat_within", np.nan)))
    kept = next(iter(sampled.estimate.draws.values())).shape[1]
    cure = "so raise min_steps"
    if used < kept:  # R-hat is high by chance in a few draws
        cure = f"from only {used} of {kept} draws a chain, so raise draws or max_megabytes"
    complaint = (share := unmixed_share(site, rhats)) and f"{share}, {cure}"
    hidden = sampling.withheld(fit, sampled, rhats >= MOST_ENTRY_RHAT, complaint)
    table.loc[hidden, ["lower", "upper"]] = np.nan
    return table


def _table(
    fit: FittedState, site: str, level: float, draws: int | None, max_megabytes: float
) -> tuple[pd.DataFrame, int]:
    """The table, and how many draws of each chain it rests on."""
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
    table = pd.concat([_summary(part.astype(float), level, fit.estimate) for part in parts])
    index = pd.MultiIndex.from_product(labels) if len(labels) > 1 else labels[0]
    return table.set_axis(index), len(numbers)


def _summary(draws: np.ndarray, level: float, estimate: Estimate) -> pd.DataFrame:
    """Chains in different modes cannot be weighed against each other, so the bounds span them."""
    pooled, apart = draws.reshape(-1, draws.shape[2]), estimate.stop is Stop.SEVERAL_MODES
    tails = [(1 - level) / 2, (1 + level) / 2]
    lowers, uppers = np.quantile(draws if apart else pooled[None], tails, axis=1)
    lower, upper = lowers.min(0), uppers.max(0)
    lower[(lower > 0) & (lower < _FLOOR)] = 0
    columns = {"mean": pooled.mean(0), "sd": pooled.std(0), "lower": lower, "upper": upper}
    if estimate.draws and draws.shape[1] >= LEAST_DRAWS:
        columns["r_hat"] = rhat(torch.from_numpy(draws))
        if apart:
            columns["r_hat_within"] = rhat_within(torch.from_numpy(draws))
    return pd.DataFrame(columns)
