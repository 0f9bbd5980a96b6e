"""Trying a link potential on awkward rows, and saying in words what is wrong with it."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ppl_topics.errors import ModelError, name_of, require_count
from ppl_topics.inference import tracing
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import LinkFactor
from ppl_topics.inference.tracing import isolated
from ppl_topics.kernels.simplex import FLOOR
from ppl_topics.models import tensors
from ppl_topics.models.distributions import unexpanded
from ppl_topics.models.links import Potential, check_shape, link_arguments, registered

_STEPS = (1e-6, 1e-9, 1e-12)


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


def interior(topics: int) -> tuple[Tensor, Tensor]:
    """More links than topics, so that a sum over the wrong dimension shows."""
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
    rows = np.stack([_rows(edge, topics, small) for edge in EDGES for small in _STEPS], 1)
    values = score(*torch.tensor(rows, dtype=torch.get_default_dtype()))
    found = [(0.0, "")]
    for edge, (far, near, nearest) in zip(EDGES, values.view(-1, 3).tolist(), strict=True):
        rise = nearest - near
        shares = len(range(topics)[edge.source]) + len(range(topics)[edge.target])
        if nearest == math.inf and far > -math.inf:
            found.append((math.inf, edge.words))
        elif rise > 1e-3 * abs(nearest) and rise > 0.7 * (near - far):
            found.append((rise / math.log(_STEPS[1] / _STEPS[2]) / shares, edge.words))
    return max(found)


_SMALL = FLOOR[torch.float32]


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
        verdict = "no problems found" if self.ok else f"{count} problem{'s' * (count > 1)}"
        lines = [f"Problem: {x}" for x in self.problems] + [f"Note: {x}" for x in self.notes]
        return "\n  ".join([f"{self.name}: {verdict}.", *lines])


def check_potential(potential: Potential, topics: int = 4, **columns: Any) -> PotentialReport:
    """Look for a wrong shape, values or gradients that are not finite, no bound, and asymmetry.

    `columns` gives a value to try for each link column that it reads; the default is 1.
    """
    require_count("topics", topics, 2)
    report = PotentialReport(name_of(potential))
    with isolated(0, torch.get_default_dtype(), torch.device("cpu")), registered("it", potential):
        needed = {name: 1.0 for name, required in link_arguments(potential).items() if required}
        score = partial(_score, potential, needed | columns)
        try:
            report.problems += _not_finite(potential, score, topics)
            rate, where = growth(score, topics)
            report.problems += [_unbounded(potential, where)] * (rate > 0)
            _describe(report, score, topics)
        except ModelError as error:
            report.problems.append(str(error))
        except Exception as error:  # the user's code can fail in any way
            cause = f"{type(error).__name__}: {str(error).strip().rstrip('.')}"
            report.problems.append(f"On two [links, {topics}] tensors it raises {cause}.")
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


def _describe(report: PotentialReport, score: Potential, topics: int) -> None:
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


@contextmanager
def watching(problem: Problem, has_mode: bool) -> Iterator[Callable[[Estimate], Estimate]]:
    """The same checks around a fit, whose estimate goes through the function that this yields.

    A fault at the edge of the simplex counts only if the fit fails: many never go there.
    """

    def review(estimate: Estimate) -> Estimate:
        _require_bounded(problem, has_mode, estimate.point.latents)
        if estimate.stop is Stop.LINE_SEARCH_FAILED and (faults := _faults(problem)):
            raise ModelError(faults[0])
        return estimate

    _require_bounded(problem, has_mode, {})
    try:
        yield review
    except ModelError as error:
        if (faults := _faults(problem)) and faults[0] != str(error):
            raise ModelError(f"{error} {faults[0]}") from error
        raise


def _faults(problem: Problem) -> list[str]:
    faults = []
    for factor, width, scores in _factors(problem):
        with suppress(Exception):  # as below
            faults += _not_finite(factor.potential, scores[0], width)
    return faults


def _require_bounded(problem: Problem, has_mode: bool, fitted: Mapping[str, Tensor]) -> None:
    """Refuse a potential that rises towards the simplex's edge faster than the prior falls.

    Where only some links do, others may hold it back: that counts once `fitted` is at the edge.
    """
    for factor, width, scores in _factors(problem):
        site = problem.structure.latents[str(factor.site)]
        # A wrong sign would otherwise pass as links that hold no evidence.
        weight = factor.weight or (0 if factor.balance is None else math.inf)
        if site.concentration is None or not weight or width < 2:
            continue
        at_the_edge = site.name in fitted and fitted[site.name].min() < 100 * _SMALL
        if fitted and not (at_the_edge and len(scores) > 1):
            continue
        rate, where = 0.0, ""
        # A potential may work only on the real links, if it holds a tensor with a row for each.
        with torch.no_grad(), suppress(Exception):
            rate, where = (max if fitted else min)(growth(score, width) for score in scores)
        if rate > 0:
            links = problem.net.link_sets[factor.network].matrix
            pull = rate * weight * links.sum(axis=1).max()
            # A density can be integrated, and so sampled, a little after it loses its mode.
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
