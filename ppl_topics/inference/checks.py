"""Refusals that name a cause and a cure: a model with no mode, or a potential that misbehaves."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyro
import torch
from torch import Tensor
from torch.distributions import constraints

from ppl_topics.errors import InputError, ModelError, name_of, require_count
from ppl_topics.inference import probes, tracing
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import Latent, LinkFactor, base_support
from ppl_topics.inference.tracing import Failure, attempt, isolated
from ppl_topics.kernels.simplex import FLOOR
from ppl_topics.models import tensors
from ppl_topics.models.distributions import unexpanded
from ppl_topics.models.links import Potential, check_shape, link_arguments, registered

_SHARES = (1e-6, 1e-9, 1e-12)  # ever nearer the edge of the simplex
_SMALL = FLOOR[torch.float32]


class Edge(NamedTuple):
    words: str
    source: slice  # the topics whose shares vanish
    target: slice


_NONE, _FIRST, _REST, _NOT_LAST = slice(0), slice(1), slice(1, None), slice(-1)
EDGES = (
    Edge("a topic's share of the source nears 0", _FIRST, _NONE),
    Edge("a topic's share of the target nears 0", _NONE, _FIRST),
    Edge("a topic's share of both ends nears 0", _FIRST, _FIRST),
    Edge("the ends near two different pure topics", _REST, _NOT_LAST),
    Edge("the ends near the same pure topic", _REST, _REST),
)


def below_one(problem: Problem) -> list[str]:
    """Dirichlet sites with a constant concentration below 1, whose density is unbounded."""
    return [
        name
        for name, site in problem.structure.latents.items()
        if site.concentration is not None and site.may_lack_mode
    ]


def collapsing(problem: Problem) -> dict[str, str]:
    """Site -> the fitted value that can make its prior a spike, and the log joint infinite.

    A real site of at most topics² values is left out: the spread's own prior outweighs so few.
    """
    structure = problem.structure
    return {
        name: site.spread.sources[0]
        for name, site in structure.latents.items()
        if site.per_document or site.is_simplex or site.shape.numel() > structure.topics**2
        if site.spread and probes.can_spike(problem, name)
    }


def hierarchy(problem: Problem) -> tuple[list[str], list[str]]:
    """The normal tables above the documents that `vem` integrates out, and their learned scales.

    They set the prior of the documents' rows. A scale may be in a table's prior, or multiply it.
    """
    latents, above = problem.structure.latents, set()
    for rows in latents.values():
        if rows.per_document and is_integrable(problem, rows):
            concentration = rows.spread if rows.family == "dirichlet" else None
            above |= {*(concentration.sources if concentration else rows.mean_sources)}
    shared = [site for site in latents.values() if not site.per_document]
    tables = [site for site in shared if site.name in above and site.family == "normal"]
    above |= {name for site in tables if site.spread for name in site.spread.sources}
    scales = [
        site.name
        for site in shared
        if site.name in above
        if torch.as_tensor(getattr(base_support(site.support), "lower_bound", -1)).min() >= 0
    ]
    is_large = any(site.shape.numel() > problem.structure.topics for site in tables)
    return ([site.name for site in tables], scales) if scales and is_large else ([], [])


def non_centred(problem: Problem) -> dict[str, str]:
    """Real table -> a fitted scale with which it reaches theta, and which `hierarchy` lacks.

    At the joint mode of `scale * normal` the table shrinks, and the scale grows as far as it may.
    """
    structure, latents = problem.structure, problem.structure.latents
    supports = pyro.get_param_store().get_state()["constraints"]
    supports |= {name: site.support for name, site in latents.items() if not site.per_document}
    scales = {n for n, x in supports.items() if vars(base_support(x)).keys() == {"lower_bound"}}
    scales -= {*hierarchy(problem)[1]}
    outputs = [
        structure.theta_sources,
        *(x.mean_sources for x in latents.values() if x.per_document),
    ]
    scaled = {
        name: scale
        for sources in outputs
        for scale in sources
        if scale in scales
        for name in sources
    }
    return {
        name: scaled[name]
        for name, site in latents.items()
        if name in scaled and site.spread is None and base_support(site.support) is constraints.real
        if site.per_document or site.shape.numel() > structure.topics
    }


def is_integrable(problem: Problem, site: Latent) -> bool:
    """Whether `vem` can integrate it out: normal rows, or Dirichlet ones with a shared prior."""
    if site.family != "dirichlet" or site.spread is None:
        return site.family == "normal" and site.per_document and len(site.shape) <= 2
    sources = [x for name, x in problem.structure.latents.items() if name in site.spread.sources]
    return not any(each.is_simplex or each.per_document for each in sources)


def out_of_reach(problem: Problem) -> list[str]:
    """The sites without a useful joint mode that `vem` cannot integrate out."""
    latents, (tables, scales) = problem.structure.latents, hierarchy(problem)
    spiking = [
        name
        for name, cause in collapsing(problem).items()
        if not is_integrable(problem, latents[name]) and not (name in tables and cause in scales)
    ]
    return spiking + [name for name in non_centred(problem) if latents[name].per_document]


def require_mode(problem: Problem) -> None:
    """Refuse a log joint that is unbounded."""
    for name in below_one(problem):
        site = problem.structure.latents[name]
        option, concentration = site.option or "concentration", site.concentration
        assert concentration is not None
        raise InputError(
            f"{option}={concentration.min().item():.4g} is below 1, so {name!r} has no mode to "
            f'find: pass {option} + 1 for the same smoothing, or use method="vem".'
        )
    for name, cause in collapsing(problem).items():
        raise ModelError(
            f"The objective has no maximum: {cause!r} can make the prior of {name!r} a spike. "
            f"Fix or bound it, or leave the method unnamed, which integrates {name!r} out."
        )


def require_deterministic(problem: Problem) -> None:
    """A step cannot be tested on a density that changes from one run of the model to the next."""
    structure = problem.structure
    if structure.subsampled:
        raise ModelError(
            f"The plate {structure.subsampled[0]!r} takes a subsample, but this method needs the "
            "whole density: remove subsample_size, and for minibatches use SVI(batch_size=...)."
        )
    if structure.draws_noise and (noisy := probes.noisy_sites(problem)):
        raise ModelError(
            f"The density of {noisy[0]!r} changes from run to run at the same values: make "
            'its noise a pyro.sample site, switch dropout off with eval(), or use method="svi".'
        )


def interior(topics: int) -> tuple[Tensor, Tensor]:
    """Random ends for more links than topics, so that a sum over the wrong dimension shows."""
    rows = np.random.default_rng(0).dirichlet(np.full(topics, 3.0), (2, topics + 13))
    source, target = torch.tensor(rows, dtype=torch.get_default_dtype())
    return source, target


def _rows(edge: Edge, topics: int, small: float) -> np.ndarray:
    rows = np.stack([np.linspace(1, 2, topics), np.linspace(3, 2, topics)])
    rows[0, edge.source], rows[1, edge.target] = small, 2 * small
    return rows / rows.sum(-1, keepdims=True)


def at_edge(edge: Edge, topics: int, small: float) -> tuple[Tensor, Tensor]:
    rows = torch.tensor(_rows(edge, topics, small), dtype=torch.get_default_dtype())
    return rows[:1].repeat(topics + 1, 1), rows[1:].repeat(topics + 1, 1)


def growth(score: Potential, topics: int) -> tuple[float, str]:
    """How fast the score rises without slowing, and where; 0 if it is bounded.

    The rate is in nats for each vanishing share and each factor of e, as a Dirichlet's alpha - 1.
    """
    rows = np.stack([_rows(edge, topics, small) for edge in EDGES for small in _SHARES], 1)
    values = score(*torch.tensor(rows, dtype=torch.get_default_dtype()))
    found = [(0.0, "")]
    for edge, (far, near, nearest) in zip(EDGES, values.view(-1, 3).tolist(), strict=True):
        rise = nearest - near
        shares = len(range(topics)[edge.source]) + len(range(topics)[edge.target])
        if nearest == math.inf and far > -math.inf:
            found.append((math.inf, edge.words))
        elif rise > 1e-3 * abs(nearest) and rise > 0.7 * (near - far):
            found.append((rise / math.log(_SHARES[1] / _SHARES[2]) / shares, edge.words))
    return max(found)


@dataclass
class PotentialReport:
    """`problems` would spoil a fit; `notes` are worth knowing. Each is one sentence."""

    name: str
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        count = len(self.problems)
        summary = "no problems found" if self.ok else f"{count} problem{'s' * (count > 1)}"
        lines = [f"Problem: {x}" for x in self.problems] + [f"Note: {x}" for x in self.notes]
        return "\n  ".join([f"{self.name}: {summary}.", *lines])


def check_potential(potential: Potential, topics: int = 4, **columns: Any) -> PotentialReport:
    """Look for a wrong shape, values or gradients that are not finite, no bound, and asymmetry.

    Parameters
    ----------
    potential : callable
        A function of two [links, topics] tensors.
    topics : int
        How many topics to try it with.
    **columns
        A value to try for each link column that it reads; the default is 1.

    Returns
    -------
    PotentialReport
        Its `problems` would spoil a fit, and its `notes` are worth knowing. It is true if `ok`.

    Examples
    --------
    >>> pt.check_potential(lambda source, target: (source * target).sum(-1)).ok
    True
    """
    require_count("topics", topics, 2)
    report = PotentialReport(name_of(potential))
    with isolated(0, torch.get_default_dtype(), torch.device("cpu")), registered("it", potential):
        needed = {name: 1.0 for name, required in link_arguments(potential).items() if required}
        score = partial(_score, potential, needed | columns)
        if isinstance(failure := attempt(_examine, report, potential, score, topics), Failure):
            raised = f"On two [links, {topics}] tensors it raises {failure}."
            own = isinstance(failure.error, ModelError)
            report.problems.append(str(failure.error) if own else raised)
    return report


def _score(
    potential: Potential, columns: Mapping[str, Any], source: Tensor, target: Tensor
) -> Tensor:
    full = {name: torch.as_tensor(x).expand(len(source)) for name, x in columns.items()}
    values = potential(source, target, **full)
    check_shape(potential, values, source)
    return values


def _gradients(score: Potential, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    ends = [end.clone().requires_grad_() for end in (source, target)]
    values = score(*ends)
    if not values.requires_grad:
        return values, torch.zeros(())
    return values, torch.stack(torch.autograd.grad(values.sum(), ends, materialize_grads=True))


def _not_finite(potential: Potential, score: Potential, topics: int) -> list[str]:
    """The first place found where the value is not finite, and the first for the gradient."""
    source, target = interior(topics)
    trials = {"for ordinary proportions": (source, target)}
    trials["when the two ends are equal"] = source, source
    for small in (1e-4, _SMALL):
        for edge in EDGES:
            where = f"near the edge of the simplex, as {edge.words} (at {small:g})"
            trials[where] = at_edge(edge, topics, small)
    name = name_of(potential)
    found: dict[str, str] = {}
    for where, ends in trials.items():
        values, gradients = _gradients(score, *ends)
        if len(bad := values[~values.isfinite()]):
            fault = f"The potential {name} is not finite ({bad[0].item()}) {where}"
            found.setdefault("value", f"{fault}; add a small constant inside its log or division.")
        elif not gradients.isfinite().all():
            fault = f"The gradient of the potential {name} is not finite {where}"
            found.setdefault("gradient", f"{fault}; a square root or division may meet a zero.")
    return list(found.values())


def _unbounded(potential: Potential, where: str) -> str:
    return (
        f"The potential {name_of(potential)} is unbounded: it rises without limit as {where}, so "
        "the objective has no maximum; check its sign, or bound it."
    )


def _examine(report: PotentialReport, potential: Potential, score: Potential, topics: int) -> None:
    report.problems += _not_finite(potential, score, topics)
    rate, where = growth(score, topics)
    report.problems += [_unbounded(potential, where)] * (rate > 0)
    source, target = interior(topics)
    values, gradients = _gradients(score, source, target)
    if not values.isfinite().all():
        return
    if not gradients.any():
        report.problems.append(
            "It has no gradient, so it cannot move a document; use torch operations throughout, "
            "with no detach, argmax or comparison."
        )

    def differ(one: Tensor, other: Tensor) -> bool:
        return bool((one - other).abs().max() > 1e-4 * values.abs().max())

    if differ(values[:2], score(source[:2], target[:2])):
        report.problems.append(
            "A link's score depends on the other links in the call, or on chance, but links "
            "arrive in chunks; reduce over the last dimension only."
        )
    elif differ(values, score(target, source)):
        report.notes.append(
            "It is asymmetric: swapping the two ends changes the score. An undirected link is "
            "scored both ways, so this matters only for directed links."
        )
    if score(source, source).mean() < values.mean() - 1e-4 * values.abs().max():
        report.notes.append("It scores unlike documents higher, so it pushes linked ones apart.")


def with_potentials_checked(
    problem: Problem, has_mode: bool, run: Callable[[Problem], Estimate]
) -> Estimate:
    """`run(problem)`, with the checks of `check_potential` where they bear on this fit.

    A fault at the edge of the simplex counts only if the fit fails: many never go there.
    """
    _require_bounded(problem, has_mode, {})
    try:
        estimate = run(problem)
    except ModelError as error:
        faults, untried = _faults(problem)
        if causes := faults + [text for name, text in untried.items() if repr(name) in str(error)]:
            raise ModelError(f"{error} {causes[0]}") from error
        raise
    _require_bounded(problem, has_mode, estimate.point.latents)
    if estimate.stop is Stop.LINE_SEARCH_FAILED and (faults := _faults(problem)[0]):
        raise ModelError(faults[0])
    return estimate


def _faults(problem: Problem) -> tuple[list[str], dict[str, str]]:
    """Where the potentials are not finite; and by factor, why one could not be tried."""
    faults, untried = [], {}
    for factor, width, scores in _factors(problem):
        if isinstance(found := attempt(_not_finite, factor.potential, scores[0], width), Failure):
            untried[factor.name] = f"Its potential could not be tried on test rows ({found})."
        else:
            faults += found
    return faults, untried


def _require_bounded(problem: Problem, has_mode: bool, fitted: Mapping[str, Tensor]) -> None:
    """Refuse a potential that rises towards the simplex's edge faster than the prior falls.

    The potential may rise only for some values of a link column, and other links may then hold the
    document back. That case is refused after the fit, if the `fitted` rows did reach the edge.
    """
    for factor, width, scores in _factors(problem):
        site = problem.structure.latents[str(factor.site)]
        # A wrong sign gets a chosen weight of 0, so a balanced factor is judged at any weight.
        weight = factor.weight or (0 if factor.balance is None else math.inf)
        if site.concentration is None or not weight or width < 2:
            continue
        at_the_edge = site.name in fitted and fitted[site.name].min() < 100 * _SMALL
        if fitted and not (at_the_edge and len(scores) > 1):
            continue
        with torch.no_grad():
            tried = [attempt(growth, score, width) for score in scores]
        # A potential that holds a tensor with a row for each link works only on the real ones.
        rates = [found for found in tried if not isinstance(found, Failure)]
        rate, where = (max if fitted else min)(rates, default=(0.0, ""))
        if rate > 0:
            links = problem.net.link_sets[factor.network].matrix
            pull = rate * weight * links.sum(axis=1).max()
            # Near the edge the density is x^(alpha - 1 - pull). A mode needs a power of at
            # least 0, and a posterior only one above -1.
            hold = site.scale * (unexpanded(site.concentration).min().item() - 1) + (not has_mode)
            if pull > hold:
                raise ModelError(_unbounded(factor.potential, where))


def _factors(problem: Problem) -> Iterator[tuple[LinkFactor, int, list[Potential]]]:
    """Each link prior on a simplex site, with its potential at the extremes of its columns."""
    latents = problem.structure.latents
    centre = {name: site.initial for name, site in latents.items()}
    for factor in problem.structure.links.values():
        site, links = latents.get(str(factor.site)), problem.net.link_sets[factor.network]
        if site is None or not site.is_simplex or factor.likelihood or not links.matrix.nnz:
            continue
        names = [n for n in link_arguments(factor.potential) if n in ("weight", *links.attributes)]
        if names and problem.outlined:
            continue
        like = site.initial
        columns = {n: tensors.link_column(problem.net, factor.network, n, like) for n in names}
        rows = np.unique([int(at) for x in columns.values() for at in (x.argmin(), x.argmax())])
        picked = [{name: x[row] for name, x in columns.items()} for row in rows] or [{}]
        scores: list[Potential] = [partial(_score, factor.potential, each) for each in picked]
        replayed = tracing.Replay(centre)  # a potential may sample sites of its own
        yield factor, site.shape[-1], [replayed(score) for score in scores]
