"""A posterior as ArviZ's own object: `InferenceData` up to 0.23, a `DataTree` from 1.0."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from pyro.distributions import Unit
from scipy import sparse
from torch import Tensor

from ppl_topics.fitted.state import FittedState
from ppl_topics.inference import tracing
from ppl_topics.inference.observed_words import ObservedWords
from ppl_topics.models.likelihoods import WordLikelihood
from ppl_topics.posterior.chains import Draw, Posterior, require_posterior

Key = tuple[str, str]  # a group and a variable

_WORD_AXES = {
    "words": ("document", "word"),
    "word_totals": ("word",),
    "distinct_words": ("document",),
}
_BYTES_A_DRAW = 100  # the sampler's statistics, and the draw's number in each group
_BYTES_A_LABEL = 48  # a document's or word's label in each group, and its observed summary
_DENSE_SHARE = 0.25  # of the memory bound, that whole count matrices may take


def to_arviz(fit: FittedState, draws: int | None, sites: Any, max_megabytes: float) -> Any:
    require_posterior(fit, "to_arviz")
    with fit.opened() as problem, torch.no_grad():
        posterior = Posterior(fit, problem)
        export = _Export(posterior, sites)
        size = sum(value.nbytes for value in export.measure(fit.estimate.point.latents).values())
        size, fixed = size + _BYTES_A_DRAW, _BYTES_A_LABEL * sum(fit.net.counts.shape)
        numbers = posterior.numbers(draws, max_megabytes, size, fixed)
        count, bound = len(posterior.chains) * len(numbers), max_megabytes * 1e6 - fixed
        dense = np.prod(fit.net.counts.shape, dtype=float) * export.integers.itemsize
        room = min(_DENSE_SHARE * bound, bound - count * size)
        export.dense = (count + 2) * dense <= room
        arrays = posterior.collect(export.measure, numbers)
        for name, statistic in fit.estimate.sample_stats.items():
            arrays["sample_stats", name] = _thinned(name, statistic.cpu().numpy(), numbers)
        groups: dict[str, dict[str, xr.DataArray]] = defaultdict(dict)
        leading = {"chain": np.arange(len(posterior.chains)), "draw": np.arange(len(numbers))}
        for (group, name), values in arrays.items():
            groups[group][name] = export.labelled((group, name), values, leading)
        for name, values in export.observed(whole=2 * dense <= room).items():
            groups["observed_data"][name] = export.labelled(("observed_data", name), values, {})
    about = {"inference_library": "ppl_topics", "model": fit.model_name, "method": fit.method.name}
    return _as_arviz({name: xr.Dataset(group, attrs=about) for name, group in groups.items()})


def _as_arviz(groups: dict[str, xr.Dataset]) -> Any:
    import arviz

    tree = xr.DataTree.from_dict(groups)
    return arviz.from_datatree(tree) if hasattr(arviz, "from_datatree") else tree


def _thinned(name: str, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Thinning must not hide a divergence."""
    return np.maximum.reduceat(values, numbers, 1) if name == "diverging" else values[:, numbers]


class _Export:
    def __init__(self, posterior: Posterior, sites: Any) -> None:
        self.posterior, self.problem, self.net = posterior, posterior.problem, posterior.fit.net
        self.words = ObservedWords(self.problem, posterior.fit.estimate.point)
        self.run, taken = self.words.run, {site.name for site in self.words.sites}
        self.sites = posterior.pick(posterior.quantities(self.run), sites)
        self.others = [
            name
            for name, site in self.run.sites.items()
            if site["is_observed"] and tracing.is_scored(site) and name not in taken
            if not isinstance(site["fn"], Unit)
        ]
        lengths = self.net.counts.sum(axis=1)
        # A document without words is no observation, and its constant would break `loo`.
        self.worded = np.flatnonzero(lengths)
        self.integers = np.dtype(np.int16 if lengths.max() < 2**15 - 1 else np.int32)
        self.are_whole, self.dense = (self.words.observed().data % 1 == 0).all(), False

    def measure(self, draw: Draw) -> dict[Key, Tensor]:
        run = tracing.replay(self.problem, draw)
        quantities = self.posterior.quantities(run)
        found = {("posterior", name): quantities[name] for name in self.sites}
        found["log_likelihood", "words"] = torch.from_numpy(self.words.density(run)[self.worded])
        for name, values in _counted(self._narrow(self.words.draw(run)), self.dense).items():
            found["posterior_predictive", name] = torch.from_numpy(values)
        for name in self.others:
            site = run.sites[name]
            found["log_likelihood", name] = tracing.pointwise_log_density(site | {"scale": 1.0})
            if not isinstance(site["fn"], WordLikelihood):
                found["posterior_predictive", name] = site["fn"].sample()
        if not self.posterior.samples:
            terms = [tracing.log_density(site) for site in run.sites.values()]
            found["sample_stats", "lp"] = torch.stack(terms).sum()
        return found

    def _narrow(self, counts: sparse.csr_array) -> sparse.csr_array:
        return counts.astype(self.integers if self.are_whole else np.float32)

    def observed(self, whole: bool) -> dict[str, np.ndarray]:
        found = _counted(self._narrow(self.words.observed()), whole)
        for name in self.others:
            if isinstance(self.run.sites[name]["fn"], WordLikelihood):
                continue
            site = self.run.sites[name]
            value, mask = site["value"], site["mask"]
            if isinstance(mask, Tensor):  # a masked value is only a placeholder
                mask = mask.reshape(mask.shape + (1,) * site["fn"].event_dim)
                value = value.where(mask, torch.nan)
            found[name] = value.cpu().numpy()
        return found

    def labelled(self, key: Key, values: np.ndarray, leading: dict[str, Any]) -> xr.DataArray:
        group, name = key
        labels: dict[str, pd.Index] = {"document": self.net.ids, "word": self.net.vocabulary}
        if key == ("log_likelihood", "words"):
            axes = {"document": self.net.ids[self.worded]}
        elif group != "posterior" and name in _WORD_AXES:
            axes = {axis: labels[axis] for axis in _WORD_AXES[name]}
        else:
            axes = self.posterior.axes(name, values.shape[len(leading) :])
        coords = leading | {axis: index.to_numpy() for axis, index in axes.items()}
        return xr.DataArray(values, coords, list(coords))


def _counted(counts: sparse.csr_array, whole: bool) -> dict[str, np.ndarray]:
    """Two summaries that are small at any size, and perhaps the matrix itself."""
    found = {"word_totals": counts.sum(axis=0), "distinct_words": np.diff(counts.indptr)}
    return {"words": counts.toarray()} | found if whole else found
