"""What an inference method is: settings, and a way from a starting point to an estimate."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from typing import Any, ClassVar

from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.inference.guides import DrawGuide, point_guide
from ppl_topics.inference.problem import Point, Problem

# Numbers, text and tensors, in dicts, lists and tuples. Under "point" are the current values.
Saved = dict[str, Any]
# Start number -> a starting point. Number 0 is the one that `init` asked for.
Starts = Callable[[int], Point]


class Checkpoint:
    """This one keeps nothing. `results/storage/checkpoints.py` has the one that writes a file."""

    saved: Saved | None = None

    def is_due(self) -> bool:
        return False

    def write(self, state: Saved) -> None:
        """Replace the saved state, all or nothing."""

    def offer(self, state: Callable[[], Saved], *, last: bool = False) -> None:
        """Call it between steps. `state()` is asked for only when it is time to write."""
        if self.is_due() or (last and self is not NOWHERE):
            self.write(state())


NOWHERE = Checkpoint()


class Stop(Enum):
    """Why a method stopped. Each value is the reason that users read, unless it gives its own.

    Examples
    --------
    >>> fit.estimate.stop.name
    'CONVERGED'
    """

    CONVERGED = ""
    UNFINISHED = "the method stopped early"
    LINE_SEARCH_FAILED = "no step gains, though the gradient is not zero"
    NO_MAXIMUM = "the objective seems to have no maximum"
    UNMIXED = "the chains have not mixed"
    SEVERAL_MODES = "the chains have settled in different modes"
    INACCURATE = "the steps do not follow the density"
    INTERRUPTED = "it was interrupted"

    @classmethod
    def _missing_(cls, value: object) -> "Stop | None":
        return {True: cls.CONVERGED, False: cls.UNFINISHED}.get(value)  # type: ignore[call-overload]


@dataclass
class Estimate:
    """What a method found, which is saved with the fit.

    Parameters
    ----------
    point : Point
        The mode, or the posterior means.
    history : list of float
        The objective at first and after each step.
    stop : Stop or bool
        Why it stopped. True stands for converged, and False for unfinished.
    detail : str
        The same in the method's own words.
    tables : tuple of Tensor, optional
        theta and beta, if not those of `point`.
    draws : dict
        A sampler's draws by site, each [chains, draws, ...].
    sample_stats : dict
        Its statistics by ArviZ's names, each [chains, draws].
    arrays : dict
        A guide's parameters, or anything else to save.
    restarts : list of dict
        The `arrays` of each of several runs.

    Attributes
    ----------
    converged, interrupted : bool
        Whether that is why it stopped.
    reason : str
        Why it has not converged, or "".

    Examples
    --------
    >>> pt.inference.Estimate(fit.estimate.point, stop=True).converged
    True
    """

    point: Point
    history: list[float] = field(default_factory=list)
    stop: Stop = Stop.UNFINISHED
    detail: str = ""
    tables: tuple[Tensor, Tensor] | None = None
    draws: dict[str, Tensor] = field(default_factory=dict)
    sample_stats: dict[str, Tensor] = field(default_factory=dict)
    arrays: dict[str, Tensor] = field(default_factory=dict)
    restarts: list[dict[str, Tensor]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.stop = Stop(self.stop)

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED

    @property
    def interrupted(self) -> bool:
        return self.stop is Stop.INTERRUPTED

    @property
    def reason(self) -> str:
        """Why it has not converged, or ""."""
        if self.converged or self.interrupted:
            return self.stop.value
        return self.detail or self.stop.value


class Method(ABC):
    """Settings, with a `name` and a `run`. Every problem that it gets is opened.

    Examples
    --------
    >>> class Start(pt.inference.Method):
    ...     name = "start"
    ...
    ...     def run(self, problem, starts):
    ...         return pt.inference.Estimate(starts(0), stop=True)
    >>> pt.fit(pt.models.lda, net, topics=3, method=Start()).topics
    3
    """

    name: ClassVar[str]
    is_posterior: ClassVar[bool] = False  # whether it gives draws, or a `guide` that is no point
    integrates_rows: ClassVar[bool] = False  # whether it finds a mode with them integrated out
    in_batches: ClassVar[bool] = False  # whether it never needs the whole network at once
    resumable: ClassVar[bool] = False  # whether `run` also takes a `checkpoint`
    copies: ClassVar[int] = 12  # of theta and beta that it holds at its peak, the start included
    shardable: ClassVar[bool] = False  # whether `run` works on one process's shard

    def chosen(self, problem: Problem) -> "Method":
        """The method that is to run, if this one only stands for a choice."""
        return self

    def check(self, problem: Problem) -> None:  # noqa: B027
        """Refuse a problem that this method cannot solve, before any work is done."""

    @abstractmethod
    def run(self, problem: Problem, starts: Starts) -> Estimate: ...

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        """Fit the rows that the mask `new` marks in per-document sites; hold all else fixed."""
        raise ModelError(
            f"The method {self.name!r} has no fold_in, so it cannot fit new documents."
        )

    def guide(self, problem: Problem, estimate: Estimate) -> Callable[..., Any]:
        """One of the stored draws at random; without any, the point."""
        if estimate.draws:
            return DrawGuide(problem.structure.latents, estimate.draws)
        return point_guide(problem.structure.latents, estimate.point.latents)


def settings_of(method: Any) -> dict[str, Any]:
    if not is_dataclass(method):
        return {}
    return {each.name: getattr(method, each.name) for each in fields(method)}
