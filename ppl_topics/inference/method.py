"""What an inference method is: settings, and a way from a starting point to an estimate."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor

from ppl_topics.errors import InputError
from ppl_topics.inference.guides import point_guide
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.models.distributions import unexpanded

# Start number -> a starting point. Number 0 is the one that `init` asked for.
Starts = Callable[[int], Point]


@dataclass
class Estimate:
    point: Point  # the mode, or the posterior means
    history: list[float]  # the objective at the start and after each step
    converged: bool
    interrupted: bool = False
    reason: str = ""  # why it has not converged
    arrays: dict[str, Tensor] = field(default_factory=dict)  # more to keep; saved with the fit
    tables: tuple[Tensor, Tensor] | None = None  # theta and beta, if not those of `point`


class Method(ABC):
    """Subclasses are frozen dataclasses of settings. Every problem they get is opened."""

    name: ClassVar[str]
    is_posterior: ClassVar[bool] = False  # whether `guide` is a distribution, and not a point
    in_batches: ClassVar[bool] = False  # whether it never needs the whole network at once
    resumable: ClassVar[bool] = False  # whether `run` also takes a `checkpoint`
    shardable: ClassVar[bool] = False  # whether `run` works on one process's shard

    def check(self, problem: Problem) -> None:  # noqa: B027
        """Refuse a problem that this method cannot solve, before any work is done."""

    @abstractmethod
    def run(self, problem: Problem, starts: Starts) -> Estimate: ...

    @abstractmethod
    def fold_in(self, problem: Problem, start: Estimate, free: Tensor) -> Estimate:
        """Fit the rows that the mask `free` marks in per-document sites; hold all else fixed."""

    def guide(self, problem: Problem, estimate: Estimate) -> Callable[..., Any]:
        return point_guide(problem.structure.latents, estimate.point.latents)


def require_mode(problem: Problem) -> None:
    """A Dirichlet density with a concentration below 1 is unbounded, so it has no mode."""
    for site in problem.structure.latents.values():
        if (
            site.concentration is not None
            and (least := unexpanded(site.concentration).min().item()) < 1
        ):
            name = site.option or "concentration"
            raise InputError(
                f"{name}={least:.4g} is below 1, so {site.name!r} has no mode to find: "
                f'pass {name} + 1 for the same smoothing, or use method="vb".'
            )
