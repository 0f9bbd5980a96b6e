"""A fit's posterior as chains of draws, whether they were stored or come from a guide."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ppl_topics._util.checks import require_amount, require_count
from ppl_topics.errors import InputError
from ppl_topics.fitted.state import FittedState
from ppl_topics.inference import tracing
from ppl_topics.inference.draws.symmetry import Symmetry
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import find_tables

GUIDE_DRAWS = 100  # for each chain
_LEAST_DRAWS = 10
_TABLE_AXES = ("document", "topic"), ("topic", "word")

Draw = Mapping[str, Tensor]
Measure = Callable[[Draw], Mapping[Any, Tensor]]


def require_request(fit: FittedState, sites: Any, draws: int | None, megabytes: float) -> None:
    """A wrong argument should not cost a run of the sampler."""
    with fit.opened() as problem:
        own = Posterior(fit, problem)
        own.pick(own.quantities(problem.replay(fit.estimate.point)), sites)
        own.numbers(draws, megabytes, 1)


def has_guide(fit: FittedState) -> bool:
    """Whether the fit is a variational posterior."""
    ready = not fit.interrupted or bool(fit.estimate.arrays)
    return fit.method.is_posterior and not fit.estimate.draws and ready


@torch.no_grad()
def collect(
    measure: Callable[[Any], Mapping[Any, Tensor]],
    chains: Sequence[Callable[[int], Any]],
    numbers: np.ndarray,
) -> dict[Any, np.ndarray]:
    """What `measure` finds at each draw, as [chains, draws, ...]."""
    arrays: dict[Any, np.ndarray] = {}
    for chain, draw in enumerate(chains):
        for place, number in enumerate(numbers):
            for key, tensor in measure(draw(number)).items():
                value = tensor.detach().cpu().numpy()
                if key not in arrays:
                    arrays[key] = np.empty((len(chains), len(numbers), *value.shape), value.dtype)
                arrays[key][chain, place] = value
    return arrays


@dataclass
class Posterior:
    """`problem` is the fit's own, opened. With `restarts`, each variational restart is a chain."""

    fit: FittedState
    problem: Problem
    restarts: bool = True
    samples: dict[str, Tensor] = field(init=False)  # empty unless the method stored draws

    def __post_init__(self) -> None:
        self.samples = self.fit.estimate.draws

    @cached_property
    def chains(self) -> list[Callable[[int], Draw]]:
        """For each chain, a function from a draw's number to its latent sites."""
        if self.samples:
            count = len(next(iter(self.samples.values())))
            return [partial(self._sample, chain) for chain in range(count)]
        estimates = [estimate := self.fit.estimate]
        if self.restarts and estimate.restarts:
            estimates = [replace(estimate, arrays=arrays) for arrays in estimate.restarts]
        guides = [self.fit.method.guide(self.problem, each) for each in estimates]
        return [partial(self._guide_draw, guide) for guide in guides]

    def _sample(self, chain: int, number: int) -> Draw:
        return {name: x[chain, number].to(self.problem.device) for name, x in self.samples.items()}

    def _guide_draw(self, guide: Callable[..., Any], _: int) -> Draw:
        sites = tracing.replay(partial(guide, self.problem.net, self.problem.topics), {}).sites
        draw = {name: sites[name]["value"] for name in self.problem.structure.latents}
        if len(self.chains) == 1:
            return draw
        return self._symmetry.aligned(draw, torch.from_numpy(self.fit.beta))

    @cached_property
    def _symmetry(self) -> Symmetry:
        return Symmetry(self.problem, self.fit.estimate.point.params, moving_params=True)

    def numbers(
        self, draws: int | None, megabytes: float, bytes_each: int, bytes_fixed: int = 0
    ) -> np.ndarray:
        """Which draws of each chain to take: evenly spaced, and no more than fit in memory."""
        require_amount("max_megabytes", megabytes)
        if draws is not None:
            require_count("draws", draws, 1)
        have = next(iter(self.samples.values())).shape[1] if self.samples else None
        wanted = draws or have or GUIDE_DRAWS
        wanted = min(wanted, have or wanted)
        each = len(self.chains) * bytes_each / 1e6
        count = int(min(wanted, (megabytes - bytes_fixed / 1e6) / each))
        if count < (least := min(wanted, _LEAST_DRAWS)):
            raise InputError(
                f"{least} draws a chain take {least * each + bytes_fixed / 1e6:,.4g} MB, past "
                f"max_megabytes={megabytes:g}: raise that, or ask for smaller sites."
            )
        return np.arange(count) * (have or count) // count

    def collect(self, measure: Measure, numbers: np.ndarray) -> dict[Any, np.ndarray]:
        return collect(measure, self.chains, numbers)

    @cached_property
    def table_names(self) -> tuple[str, str]:
        """What theta and beta are called, also where the model computes them from other sites."""
        structure = self.problem.structure
        return (
            structure.theta or ("doc_topics" if "theta" in structure.latents else "theta"),
            structure.beta or ("topic_words" if "beta" in structure.latents else "beta"),
        )

    def quantities(self, run: tracing.Replay) -> dict[str, Tensor]:
        """Latent and deterministic sites, theta and beta, and each topic's prevalence."""
        tables = find_tables(run, *self.problem.net.counts.shape)
        derived = {n: s["value"] for n, s in run.sites.items() if not tracing.is_scored(s)}
        named = dict(zip(self.table_names, tables, strict=True))
        return {**named, "prevalence": tables[0].mean(0), **derived, **run.latents}

    def pick(self, found: Mapping[str, Tensor], names: Any) -> list[str]:
        names = list(found) if names is None else [names] if isinstance(names, str) else list(names)
        if unknown := [name for name in names if name not in found]:
            raise InputError(f"There is no site {unknown[0]!r}; the sites are: {', '.join(found)}.")
        return names

    @cached_property
    def _declared(self) -> dict[str, Any]:
        """What the blocks say of the sites that they derive."""
        sites = self.problem.replay(self.fit.estimate.point).sites
        return {name: site["infer"] for name, site in sites.items() if not tracing.is_scored(site)}

    def axes(self, name: str, shape: tuple[int, ...]) -> dict[str, pd.Index]:
        """A name and labels for each axis of a quantity."""
        net, site = self.problem.net, self.problem.structure.latents.get(name)
        known = dict(zip(self.table_names, _TABLE_AXES, strict=True)) | {"prevalence": ("topic",)}
        declared = self._declared.get(name, {})
        names = list(site.axes if site and site.axes else known.get(name, declared.get("axes", ())))
        if len(names) != len(shape):
            topics = self._symmetry.axes.get(name, ()) if site and self.fit.topics in shape else ()
            sizes = {"word": len(net.vocabulary), "document": len(net), "": self.fit.topics}
            by_size = {n: kind for kind, n in sizes.items() if [*sizes.values()].count(n) == 1}
            names = ["topic" if i in topics else by_size.get(n, "") for i, n in enumerate(shape)]
            names[:1] = ["document"] if site and site.per_document else names[:1]
        axes: dict[str, pd.Index] = {}
        labelled = {"document": net.ids, "word": net.vocabulary} | (
            site.labels if site else declared.get("labels", {})
        )
        for axis, (kind, size) in enumerate(zip(names, shape, strict=True)):
            labels = labelled.get(kind, pd.RangeIndex(size))
            own = f"{kind}_{axis + 1}" if kind in axes else kind or f"{name}_dim_{axis}"
            axes[own] = labels.rename(own)
        return axes
