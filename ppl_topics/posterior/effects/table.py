"""Effects with intervals: a regression at each draw, pooled by Rubin's rules."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats

from ppl_topics._util.checks import require_share
from ppl_topics.fitted.state import FittedState
from ppl_topics.inference import Stop, tracing
from ppl_topics.inference.draws.convergence import MOST_ENTRY_RHAT
from ppl_topics.posterior import sampling
from ppl_topics.posterior.chains import Draw, Posterior
from ppl_topics.posterior.effects.clusters import clusters
from ppl_topics.posterior.effects.questions import question
from ppl_topics.posterior.effects.regression import Regression, Sandwich
from ppl_topics.posterior.effects.shares import shares

_DRAWS = 120  # over all chains


def effects(
    fit: FittedState,
    formula: str,
    level: float,
    contrast: Any,
    over: Any,
    cluster: str | None,
    sampler: Any = None,
) -> pd.DataFrame:
    """The sampler runs only once the question has been found sound."""
    require_share("level", level)
    asked = question(fit.net, formula, contrast, over, cluster)
    regression = Regression(asked.matrix, asked.terms, asked.contrasts)
    # Few clusters can agree by chance, so the interval is never narrower than without them.
    groupings = [np.arange(len(asked.rows))]
    codes, distinct = pd.factorize(clusters(fit, cluster, asked.rows))
    groupings += [codes] * (1 < len(distinct) < len(codes))
    sandwiches = [Sandwich(regression, each) for each in groupings]

    sampled = sampling.posterior(fit, sampler)
    with sampled.opened() as problem:

        def measure(draw: Draw) -> dict[str, torch.Tensor]:
            outcomes = shares(tracing.replay(problem, draw), problem.net)[asked.rows]
            estimates, residuals = regression.fit(outcomes)
            within = np.stack([each.variance(residuals) for each in sandwiches])
            unseen = regression.unseen_variance(residuals)
            found = {"estimates": estimates, "within": within, "unseen": unseen}
            return {name: torch.from_numpy(values) for name, values in found.items()}

        posterior = Posterior(sampled, problem)
        numbers = posterior.numbers(-(-_DRAWS // len(posterior.chains)), np.inf, 1)
        found = posterior.collect(measure, numbers)

    estimates, within = found["estimates"], found["within"].mean((0, 1)) + 1e-30
    # Each chain may have a mode of its own, so their means count as that many imputations.
    chains = len(estimates)
    between = estimates.mean(1).var(0) * (chains + 1) / max(chains - 1, 1)
    unseen = found["unseen"].mean((0, 1))
    total = within + unseen + estimates.var(1).mean(0) + between
    sampling_freedom = np.stack([each.freedom for each in sandwiches])[..., None]
    parts = (within, sampling_freedom), (unseen, regression.freedom), (between, max(chains - 1, 1))
    freedom = total**2 / sum(variance**2 / degrees for variance, degrees in parts)
    reach = (stats.t.ppf((1 + level) / 2, freedom) * np.sqrt(total)).max(0)
    mean = estimates.mean((0, 1))
    values = np.stack([mean, mean - reach, mean + reach])
    if over is not None:
        values = values.clip(0, 1)
    if sampled.estimate.stop is Stop.SEVERAL_MODES:
        estimates = estimates - estimates.mean(1, keepdims=True)
    unmixed = _unmixed(estimates, total.max(0))
    # Prevalences that disagree are no concern, where the sampling error is much larger.
    if unmixed.any() or sampled.estimate.stop is Stop.INACCURATE:
        values[1:, sampling.withheld(fit, sampled, unmixed)] = np.nan
    columns = dict(zip(("estimate", "lower", "upper"), values.mT.reshape(3, -1), strict=True))
    labels = asked.labels
    if labels.name in ("topic", "name", *columns):  # the command adds each topic's name
        labels = labels.rename(f"{labels.name}_value")
    index = pd.MultiIndex.from_product([pd.RangeIndex(fit.topics, name="topic"), labels])
    return pd.DataFrame(columns, index).reset_index()


def effect_names(fit: Any) -> pd.Series:
    """A `Fit`'s names for its topics, or the posterior's where a topic has become another."""
    sampled = fit.posterior()
    has_moved = fit.topic_names.index.isin(sampling.moved_topics(fit, sampled))
    return fit.topic_names.mask(has_moved, sampled.topic_names)


def _unmixed(estimates: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Split R-hat, with the sampling error counted as spread within each chain."""
    if estimates.shape[1] < 2:
        return np.ones(variance.shape, bool)
    halves = np.concatenate([half.mean(1) for half in np.array_split(estimates, 2, axis=1)])
    return variance >= MOST_ENTRY_RHAT**2 * (variance - halves.var(0, ddof=1))
