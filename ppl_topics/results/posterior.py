"""The posterior of any fit, as chains of draws and as credible intervals."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ppl_topics.errors import (
    ConvergenceWarning,
    InputError,
    require_amount,
    require_choice,
    require_count,
    require_share,
)
from ppl_topics.inference import METHODS, Estimate, Langevin, Stop, tracing
from ppl_topics.inference.link_sites import with_measured_priors
from ppl_topics.inference.probes import Symmetry, shapes_with_fewer
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.sampling.sampler import (
    LEAST_DRAWS,
    MOST_ENTRY_RHAT,
    Sampler,
    rhat,
    rhat_within,
    unmixed_share,
)
from ppl_topics.inference.structure import find_tables
from ppl_topics.inference.tracing import Failure, attempt
from ppl_topics.io.columns import listed
from ppl_topics.models.likelihoods import measured_burstiness
from ppl_topics.models.potentials import same_topic
from ppl_topics.models.settings import LinkSettings
from ppl_topics.results.describing import summary_of
from ppl_topics.results.link_strength import link_strength
from ppl_topics.results.state import FittedState

GUIDE_DRAWS = 100  # for each chain
_LEAST_DRAWS = 10
_TABLE_AXES = ("document", "topic"), ("topic", "word")
_LEAST_CORRELATION = 0.7  # over documents, between a topic's shares in the fit and the posterior
_AT_ONCE = 2**22  # numbers
_GUIDE_INTERVAL_DRAWS = 1000
_FLOOR = 1e-29  # a float32 draw of a probability stops just under this, and stands for any less

State = TypeVar("State", bound=FittedState)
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
            names = ["topic" if axis in topics else "" for axis in range(len(shape))]
            for kind, size in ("document", len(net)), ("word", len(net.vocabulary)):
                fewer = shapes_with_fewer(self.problem, kind).get(name, ()) if size in shape else ()
                for axis, sizes in enumerate(zip(shape, fewer, strict=False)):
                    names[axis] = kind if sizes == (size, size - 1) else names[axis]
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


def posterior_of(fit: State, method: Any = None, **defaults: Any) -> State:
    """A fit that holds draws. The latest that was sampled is kept, and serves until another is."""
    kept: dict[str, State] = fit.memo("posterior", dict)
    if method is not None or not (kept or fit.estimate.draws):
        sampler = Langevin(**defaults) if method is None else _sampler(method)
        if not kept or kept["latest"].method != sampler:
            kept["latest"] = _sampled(fit, sampler)
    if not kept:
        return fit
    summary, moved = summary_of(kept["latest"]), moved_topics(fit, kept["latest"])
    names = {k: name for k, name in summary_of(fit).own_names.items() if k not in moved}
    summary.rename(names | summary.own_names)
    summary.corrections, summary.set_aside = summary_of(fit).corrections, summary_of(fit).set_aside
    return kept["latest"]


def _sampler(method: Any) -> Sampler:
    sampler = METHODS[method]() if isinstance(method, str) and method in METHODS else method
    if not isinstance(sampler, Sampler):
        raise InputError(f'method must be "langevin", "nuts" or their settings, not {method!r}.')
    return sampler


def _sampled(fit: State, sampler: Sampler) -> State:
    with fit.opened() as problem:
        sampler.check(problem)
        if not fit.estimate.draws:  # a longer run is of the same posterior
            problem = problem.with_priors("posterior")
            problem = with_measured_priors(problem, fit.theta, fit.beta, fit.seed)
            problem = with_measured_settings(fit, problem)
        estimate = sampler.around(problem, fit.estimate.point)
        if estimate.interrupted:
            raise KeyboardInterrupt
        sampled = fit.of(problem, sampler, estimate, fit.seed)
    if moved := moved_topics(fit, sampled):
        words = sampled.top_words(3).loc[moved].astype(str)
        now = [f"{topic} ({', '.join(row)})" for topic, row in words.iterrows()]
        _warn(
            f"In the posterior, these topics are no longer about the same documents as in the fit: "
            f"{listed(now)}. Read them in fit.posterior(), or fit fewer topics."
        )
    return sampled


def with_measured_settings(fit: FittedState, problem: Problem) -> Problem:
    """For sampling from a fit: unset link weights and burstiness are what its data show."""
    settings, sites = problem.settings, problem.replay(fit.estimate.point).sites
    priors = dict(settings.priors)
    for name, site in sites.items():
        option = "burstiness" if name == "words" else f"{name}.burstiness"
        is_unset = option in problem.structure.asked and problem.options.get(option) is None
        if is_unset and (measured := _burstiness(site)):
            priors[option] = measured
    links = {**settings.links, **_link_settings(fit, problem)}
    return problem.with_settings(replace(settings, priors=priors, links=links))


@torch.no_grad()
def _burstiness(site: tracing.Site) -> float:
    return measured_burstiness(site["fn"], lambda fn: tracing.log_density(site | {"fn": fn}))


def _link_settings(fit: FittedState, problem: Problem) -> LinkSettings:
    """Weights under which a link counts for its measured strength, and never more than in the fit.

    A mode needs a pull that can overrule a document's words. As a prior that is far too sure of
    itself. Several networks share the evidence, as they shared that pull.
    """
    settings, factors = problem.settings, problem.structure.links
    unset = problem.with_settings(replace(settings, links={})).unweighted
    chosen = {name: x for name, x in settings.links.items() if name in unset and x.weight}
    measured, pulls = {}, {}
    for name, (weight, balance) in chosen.items():
        network, potential = factors[name].network, factors[name].potential
        found, gain = attempt(link_strength, fit, potential, 0.9, False, None), 1.0
        if isinstance(found, Failure):  # as for a potential that holds a number for each real link
            found, gain = link_strength(fit, same_topic, 0.9, False, None), balance or 1.0
        links = fit.net.link_sets[network]
        stored = (links.matrix if balance is None else links.normalised()).sum()
        measured[name] = np.fmax(found.loc[network, "estimate"], 0) * links.count / stored / gain
        pulls[name] = weight * stored * (balance or 1.0)
    weights = {n: float(f"{x * pulls[n] / sum(pulls.values()):.3g}") for n, x in measured.items()}
    return {n: x._replace(weight=min(x.weight or 0, weights[n])) for n, x in chosen.items()}


def moved_topics(fit: FittedState, sampled: FittedState) -> list[int]:
    """The topics that the posterior gives to other documents, so that their names may not hold."""
    one, other = fit.theta - fit.theta.mean(0), sampled.theta - sampled.theta.mean(0)
    scales = np.linalg.norm(one, axis=0) * np.linalg.norm(other, axis=0)
    return np.flatnonzero((one * other).sum(0) < _LEAST_CORRELATION * scales).tolist()


def withheld(
    fit: FittedState, sampled: FittedState, unmixed: np.ndarray, complaint: str = ""
) -> np.ndarray:
    """Which results not to give, of those whose chains disagree. It warns of any trouble.

    `complaint` is about the results themselves. A fit by another sampler is reported as it is.
    """
    hidden = np.zeros_like(unmixed)
    if not (reason := sampled.estimate.reason or complaint):
        return hidden
    if sampled is not fit or isinstance(fit.method, Langevin):
        hidden = unmixed | (sampled.estimate.stop is Stop.INACCURATE)
    left = f" {hidden.sum():,} of {hidden.size:,} intervals are left empty." if hidden.any() else ""
    if sampled.estimate.stop is Stop.SEVERAL_MODES:
        cure = " There a chain is still moving, so raise min_steps." if hidden.any() else ""
        left = f" Each interval is widened to span them; see fit.modes().{left}{cure}"
    warn_unconverged(reason, left)
    return hidden


def warn_unconverged(reason: str, more: str = "") -> None:
    _warn(f"The sampler has not converged: {reason}.{more}")


def _warn(text: str) -> None:
    """At the user's own line. The calls that sample reach this module at different depths."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("ppl_topics."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, ConvergenceWarning, stacklevel=level)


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
        draws = _GUIDE_INTERVAL_DRAWS if draws is None else draws
        return _table(fit, site, level, draws, max_megabytes)[0]
    require_request(fit, site, draws, max_megabytes)
    sampled = posterior_of(fit, max_megabytes=max(max_megabytes, Langevin.max_megabytes))
    table, used = _table(sampled, site, level, draws, max_megabytes)
    rhats = np.asarray(table.get("r_hat", np.full(len(table), np.inf)))
    rhats = np.fmin(rhats, np.asarray(table.get("r_hat_within", np.nan)))
    kept = next(iter(sampled.estimate.draws.values())).shape[1]
    cure = "so raise min_steps"
    if used < kept:  # R-hat is high by chance in a few draws
        cure = f"from only {used} of {kept} draws a chain, so raise draws or max_megabytes"
    complaint = (share := unmixed_share(site, rhats)) and f"{share}, {cure}"
    hidden = withheld(fit, sampled, rhats >= MOST_ENTRY_RHAT, complaint)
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
    table = pd.concat(
        [_summary(part.astype(float), level, fit.estimate, numbers) for part in parts]
    )
    index = pd.MultiIndex.from_product(labels) if len(labels) > 1 else labels[0]
    table = table.set_axis(index)
    if "topic" in index.names:
        names = np.array(summary_of(fit).names, object)
        table["name"] = names[index.get_level_values("topic")]
    return table, len(numbers)


def _summary(
    draws: np.ndarray, level: float, estimate: Estimate, numbers: np.ndarray
) -> pd.DataFrame:
    """Chains in different modes cannot be weighed against each other, so the bounds span them."""
    pooled, apart = draws.reshape(-1, draws.shape[2]), estimate.stop is Stop.SEVERAL_MODES
    tails = [(1 - level) / 2, (1 + level) / 2]
    lowers, uppers = np.quantile(draws if apart else pooled[None], tails, axis=1)
    lower, upper = lowers.min(0), uppers.max(0)
    lower[(lower > 0) & (lower < _FLOOR)] = 0
    columns = {"mean": pooled.mean(0), "sd": pooled.std(0), "lower": lower, "upper": upper}
    if "mode" in estimate.sample_stats:  # stacked: the modes differ, so each is judged by itself
        modes = estimate.sample_stats["mode"][0, numbers].cpu().numpy()
        each = [torch.from_numpy(draws[:, modes == mode]) for mode in np.unique(modes)]
        if each := [x for x in each if x.shape[1] >= LEAST_DRAWS]:
            columns["r_hat"] = np.average([*map(rhat, each)], 0, [x.shape[1] for x in each])
    elif estimate.draws and draws.shape[1] >= LEAST_DRAWS:
        columns["r_hat"] = rhat(torch.from_numpy(draws))
        if apart:
            columns["r_hat_within"] = rhat_within(torch.from_numpy(draws))
    return pd.DataFrame(columns)
