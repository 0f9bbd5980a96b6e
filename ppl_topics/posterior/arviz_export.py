"""A fit as ArviZ's own object: `InferenceData` up to 0.23, a `DataTree` from 1.0."""

import warnings
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from ppl_topics._util.checks import require_count
from ppl_topics.errors import ModelError
from ppl_topics.fitted.state import FittedState
from ppl_topics.inference import tracing
from ppl_topics.posterior import sampling
from ppl_topics.posterior.chains import Draw, Posterior, collect, has_guide, require_request
from ppl_topics.posterior.observations import WORD_AXES, Observations
from ppl_topics.posterior.prior import prior_points

Key = tuple[str, str]  # a group and a variable

_BYTES_A_DRAW = 100  # the sampler's statistics, and the draw's number in each group
_BYTES_A_LABEL = 64  # a document's or word's label in each group, and its observed summary
_DENSE_SHARE = 0.25  # of the memory bound, that whole count matrices may take
_PRIOR_SHARE = 0.2  # likewise, for the prior's draws
_PRIOR_WARMUP, _PRIOR_SPACING = 60, 4  # steps


def to_arviz(
    fit: FittedState, draws: int | None, sites: Any, prior_draws: int, max_megabytes: float
) -> Any:
    require_count("prior_draws", prior_draws, 0)
    if not has_guide(fit):
        require_request(fit, sites, draws, max_megabytes)
        own, fit = fit, sampling.posterior(fit)
        if fit is not own and not fit.converged:  # a fit warns of its own draws when it is made
            sampling.warn_unconverged(fit.estimate.reason)
    with fit.opened() as problem, torch.no_grad():
        posterior = Posterior(fit, problem)
        export = _Export(posterior, sites)
        numbers, prior_draws = export.plan(draws, prior_draws, max_megabytes)
        arrays = posterior.collect(export.of_posterior, numbers)
        for name, statistic in fit.estimate.sample_stats.items():
            arrays["sample_stats", name] = _thinned(name, statistic.cpu().numpy(), numbers)
        arrays |= export.prior(prior_draws)
        groups: dict[str, dict[str, xr.DataArray]] = defaultdict(dict)
        for (group, name), values in arrays.items():
            groups[group][name] = export.labelled((group, name), values, ("chain", "draw"))
        for name, values in export.data.observed(export.observed_whole).items():
            groups["observed_data"][name] = export.labelled(("observed_data", name), values, ())
    about = {"inference_library": "ppl_topics", "model": fit.model_name, "method": fit.method.name}
    return _as_arviz({name: xr.Dataset(group, attrs=about) for name, group in groups.items()})


def _as_arviz(groups: dict[str, Any]) -> Any:
    import arviz

    if hasattr(arviz, "from_datatree"):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


def _thinned(name: str, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Thinning must not hide a divergence."""
    return np.maximum.reduceat(values, numbers, 1) if name == "diverging" else values[:, numbers]


class _Export:
    def __init__(self, posterior: Posterior, sites: Any) -> None:
        self.posterior, self.problem, self.net = posterior, posterior.problem, posterior.fit.net
        self.data = Observations(self.problem, posterior.fit.estimate.point)
        self.sites = posterior.pick(posterior.quantities(self.data.run), sites)
        self.replicas_whole = self.observed_whole = False

    def plan(self, draws: int | None, prior_draws: int, megabytes: float) -> tuple[np.ndarray, int]:
        """The posterior's draws, and how many of the prior's, that the bound leaves room for."""
        example = self.of_posterior(self.posterior.fit.estimate.point.latents)
        size = sum(value.nbytes for value in example.values()) + _BYTES_A_DRAW
        fixed = _BYTES_A_LABEL * sum(self.net.counts.shape)
        self.posterior.numbers(draws, megabytes, size, fixed)
        prior_draws = int(min(prior_draws, _PRIOR_SHARE * megabytes * 1e6 / size))
        numbers = self.posterior.numbers(draws, megabytes, size, fixed + prior_draws * size)
        count, bound = (
            len(self.posterior.chains) * len(numbers) + prior_draws,
            megabytes * 1e6 - fixed,
        )
        dense = np.prod(self.net.counts.shape, dtype=float) * self.data.count_type.itemsize
        room = min(_DENSE_SHARE * bound, bound - count * size)
        self.replicas_whole, self.observed_whole = (count + 2) * dense <= room, 2 * dense <= room
        return numbers, prior_draws

    def _drawn(self, group: str, run: tracing.Replay) -> dict[Key, Tensor]:
        quantities, replicas = (
            self.posterior.quantities(run),
            self.data.replicas(run, self.replicas_whole),
        )
        found = {(group, name): quantities[name] for name in self.sites}
        return found | {(f"{group}_predictive", name): x for name, x in replicas.items()}

    def of_posterior(self, draw: Draw) -> dict[Key, Tensor]:
        run = tracing.replay(self.problem, draw)
        found = self._drawn("posterior", run)
        found |= {("log_likelihood", n): x for n, x in self.data.log_likelihoods(run).items()}
        if not self.posterior.samples:
            found["sample_stats", "lp"] = tracing.total_log_density(run.sites.values())
        return found

    def prior(self, count: int) -> dict[Key, np.ndarray]:
        points = prior_points(self.problem, count, _PRIOR_WARMUP, _PRIOR_SPACING)
        runs = [lambda _: self.problem.replay(next(points))]
        try:
            return collect(partial(self._drawn, "prior"), runs, np.arange(count))
        except (ModelError, ValueError, RuntimeError) as error:  # a vague prior can overflow
            cause = str(error).partition("\n")[0].rstrip(".")
            warnings.warn(f"The prior groups are left out: {cause}.", stacklevel=4)
            return {}

    def labelled(self, key: Key, values: np.ndarray, leading: tuple[str, ...]) -> xr.DataArray:
        group, name = key
        labels: dict[str, pd.Index] = {"document": self.net.ids, "word": self.net.vocabulary}
        axes = self.data.labels(name) if group == "log_likelihood" else None
        if axes is None and group not in ("posterior", "prior") and name in WORD_AXES:
            axes = {axis: labels[axis] for axis in WORD_AXES[name]}
        if axes is None:
            axes = self.posterior.axes(name, values.shape[len(leading) :])
        coords = {axis: np.arange(size) for axis, size in zip(leading, values.shape, strict=False)}
        coords |= {axis: index.to_numpy() for axis, index in axes.items()}
        return xr.DataArray(values, coords, list(coords))
