"""A fit as ArviZ's own object: `InferenceData` up to 0.23, a `DataTree` from 1.0."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from pyro.distributions import Unit
from scipy import sparse
from torch import Tensor

from ppl_topics.errors import ModelError, require_count
from ppl_topics.inference import Langevin, tracing
from ppl_topics.inference.observed_words import ObservedWords
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.models.distributions import Dirichlet
from ppl_topics.models.likelihoods import WordLikelihood
from ppl_topics.models.links import LinkTerm
from ppl_topics.results.posterior import (
    Draw,
    Posterior,
    collect,
    has_guide,
    posterior_of,
    require_request,
    warn_unconverged,
)
from ppl_topics.results.state import FittedState

# Draws from a model's own prior, link and node factors included.
#
# Running a model forwards, as `Predictive` does, ignores its factors. Here the prior is the log
# joint less its observed data, and a Langevin chain samples the sites that factors tie together.


def prior_points(problem: Problem, count: int, warmup: int, spacing: int) -> Iterator[Point]:
    """Of an opened problem, at its parameters' values. `warmup` and `spacing` count steps."""
    sites, params = problem.structure.latents, problem.params()
    start = Point(_forward(problem, {}), params)
    data, factors, read = _parts(problem, start)
    exact = {
        name: Dirichlet(site.scale * site.concentration + (1 - site.scale), validate_args=False)
        for name, site in sites.items()
        if site.concentration is not None and name not in read
    }
    tied: Iterator[Mapping[str, Tensor]] = repeat({}, count)
    if factors:
        tied = Langevin().chain(problem, start, warmup, count, spacing, without={*data, *exact})
    for values in tied:
        latents = {**values, **{name: prior.sample() for name, prior in exact.items()}}
        yield Point(latents if len(latents) == len(sites) else _forward(problem, latents), params)


@torch.no_grad()
def _forward(problem: Problem, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    try:
        run = tracing.replay(problem, given)
    except NotImplementedError:
        raise ModelError("The model has an improper prior, which cannot be drawn from.") from None
    return {name: run.sites[name]["value"] for name in problem.structure.latents}


@torch.enable_grad()
def _parts(problem: Problem, point: Point) -> tuple[set[str], set[str], set[str]]:
    """The sites that observe data, the factors that act, and the latent sites that are read.

    A site is read if a factor or another site's prior depends on it.
    """
    leaves = {name: value.clone().requires_grad_() for name, value in point.latents.items()}
    run, structure = tracing.replay(problem, leaves), problem.structure
    data = {site.name for site in ObservedWords(problem, point).sites}
    data |= {name for name, factor in structure.links.items() if factor.likelihood}
    data |= {n for n, s in run.sites.items() if s["is_observed"] and not isinstance(s["fn"], Unit)}
    factors, read = set(), set()
    for name in run.sites.keys() - data:
        if (term := tracing.log_density(run.sites[name])).requires_grad:
            pulls = torch.autograd.grad(term, [*leaves.values()], None, True, allow_unused=True)
            found = {n for n, g in zip(leaves, pulls, strict=True) if g is not None and g.any()}
            read |= found - {name}
            factors |= {name} if found and name not in leaves else set()
    return data, factors, read


WORD_AXES = {
    "words": ("document", "word"),
    "word_totals": ("word",),
    "distinct_words": ("document",),
}


class Observations:
    """The words, the observed links, and every other observed site of an opened problem."""

    def __init__(self, problem: Problem, point: Point) -> None:
        self.net, self.words = problem.net, ObservedWords(problem, point)
        self.run, taken = self.words.run, {site.name for site in self.words.sites}
        self.others = [
            name
            for name in problem.structure.others
            if name not in taken and not isinstance(self.run.sites[name]["fn"], Unit)
        ]
        self.links = {
            n: _Links(t) for n, t in self.run.terms.items() if t.likelihood and len(t.edges)
        }
        lengths = self.net.counts.sum(axis=1)
        # An empty document or a missing response is no observation; its constant would break `loo`.
        self.rows = {"words": np.flatnonzero(lengths)}
        for name in self.others:
            mask = self.run.sites[name]["mask"]
            shape = tracing.pointwise_log_density(self.run.sites[name]).shape
            if isinstance(mask, Tensor) and mask.shape == shape == lengths.shape:
                self.rows[name] = np.flatnonzero(mask.cpu().numpy())
        are_whole = (self.words.observed().data % 1 == 0).all()
        integers = np.int16 if lengths.max() < 2**15 - 1 else np.int32
        self.count_type = np.dtype(integers if are_whole else np.float32)

    def log_likelihoods(self, run: tracing.Replay) -> dict[str, Tensor]:
        found = {"words": torch.from_numpy(self.words.density(run))}
        for name in self.others:
            found[name] = tracing.pointwise_log_density(run.sites[name] | {"scale": 1.0}).cpu()
        found |= {name: found[name][rows.tolist()] for name, rows in self.rows.items()}
        return found | {name: each.density(run.terms[name]) for name, each in self.links.items()}

    def labels(self, name: str) -> dict[str, pd.Index] | None:
        """The axis of a log likelihood that runs over links, or over only some documents."""
        if name in self.links:
            return {"link" if len(self.links) == 1 else f"{name}_link": self.links[name].labels}
        if name not in self.rows:
            return None
        alike = len(self.rows[name]) == len(self.net) or not self.others
        return {"document" if alike else f"{name}_document": self.net.ids[self.rows[name]]}

    def replicas(self, run: tracing.Replay, whole: bool) -> dict[str, Tensor]:
        counted = self._counted(self.words.draw(run), whole)
        found = {name: torch.from_numpy(values) for name, values in counted.items()}
        return found | {name: run.sites[name]["fn"].sample() for name in self._plain()}

    def observed(self, whole: bool) -> dict[str, np.ndarray]:
        found = self._counted(self.words.observed(), whole)
        for name in self._plain():
            site = self.run.sites[name]
            value, mask = site["value"], site["mask"]
            if isinstance(mask, Tensor):  # a masked value is only a placeholder
                mask = mask.reshape(mask.shape + (1,) * site["fn"].event_dim)
                value = value.where(mask, torch.nan)
            found[name] = value.cpu().numpy()
        return found

    def _plain(self) -> list[str]:
        return [n for n in self.others if not isinstance(self.run.sites[n]["fn"], WordLikelihood)]

    def _counted(self, counts: sparse.csr_array, whole: bool) -> dict[str, np.ndarray]:
        """Two summaries that are small at any size, and perhaps the matrix itself."""
        arrays = counts.data.astype(self.count_type), counts.indices, counts.indptr
        counts = sparse.csr_array(arrays, counts.shape)
        found = {"word_totals": counts.sum(axis=0), "distinct_words": np.diff(counts.indptr)}
        return {"words": counts.toarray()} | found if whole else found


class _Links:
    """Observed links. An undirected one is stored both ways, and is one observation."""

    def __init__(self, term: LinkTerm) -> None:
        ends: Any = np.stack([term.edges.sources, term.edges.targets])
        directed = term.net.link_sets[term.network].directed
        pairs, place = np.unique(
            ends if directed else np.sort(ends, 0), axis=1, return_inverse=True
        )
        self.place, ids = torch.from_numpy(place.ravel()), term.net.ids
        self.labels = ids[pairs[0]] + (" -> " if directed else " -- ") + ids[pairs[1]]

    def density(self, term: LinkTerm) -> Tensor:
        each = term.by_entry()
        return each.new_zeros(len(self.labels)).index_add_(0, self.place, each)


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
        own, fit = fit, posterior_of(fit)
        if fit is not own and not fit.converged:  # a fit warns of its own draws when it is made
            warn_unconverged(fit.estimate.reason)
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
