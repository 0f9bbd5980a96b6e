"""What an inference method is: settings, and a way from a starting point to an estimate."""

import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
from pyro.params.param_store import module_from_param_with_module_name
from pyro.poutine.runtime import am_i_wrapped, effectful
from torch import Tensor
from torch.distributions import constraints, transform_to
from torch.nn import Parameter

from ppl_topics.errors import ModelError
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import Latent
from ppl_topics.inference.tracing import in_turn

# Numbers, text and tensors, in dicts, lists and tuples. Under "point" are the current values.
Saved = dict[str, Any]


class Checkpoint:
    """This one keeps nothing. `ppl_topics.storage.checkpoints` has the one that writes a file."""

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


# A distribution's constructor, and a value and constraint for each of its arguments.
Family = tuple[Callable[..., Any], Mapping[str, tuple[Tensor, constraints.Constraint]]]


@effectful(type="param")
def _own_param(key: str, leaf: Tensor, constraint: constraints.Constraint) -> Tensor:
    value = transform_to(constraint)(leaf)
    value.unconstrained = weakref.ref(leaf)
    return value


class Guide:
    """An independent distribution for each latent site. It ignores its arguments.

    `SVI` can train it further. It never touches the global parameter store, so guides from
    several fits can be used side by side, and training one leaves its `Fit` unchanged.
    """

    def __init__(self, latents: Mapping[str, Latent], families: Mapping[str, Family]) -> None:
        self.latents, self.families = latents, families
        self.leaves = {
            (site, argument): transform_to(constraint).inv(value).detach().clone().requires_grad_()
            for site, (_, arguments) in families.items()
            for argument, (value, constraint) in arguments.items()
        }

    def __call__(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        with in_turn():
            return self._sample()

    def _sample(self) -> dict[str, Tensor]:
        frames = {frame.name: frame for site in self.latents.values() for frame in site.plates}
        plates = {n: pyro.plate(n, f.size, dim=f.dim) for n, f in frames.items() if f.vectorized}
        drawn = {}
        for name, site in self.latents.items():
            fn = self._distribution(name)
            with ExitStack() as stack:
                for frame in site.plates:
                    if frame.vectorized:
                        stack.enter_context(plates[frame.name])
                drawn[name] = pyro.sample(name, fn.to_event(site.event_dim - fn.event_dim))
        return drawn

    def _distribution(self, site: str) -> Any:
        make, arguments = self.families[site]
        values = {}
        for argument, (_, constraint) in arguments.items():
            key = f"guide.{site}.{argument}"
            values[argument] = _own_param(key, self.leaves[site, argument], constraint, name=key)
        return make(**values)


class WithParams:
    """A guide that hands the model's fitted `pyro.param` values to the model that runs after it.

    Under `SVI` or `Predictive` the model would put its unfitted values in the parameter store, so
    these go there first. A value that the user has in the store is left alone.
    """

    def __init__(self, guide: Callable[..., Any], module_params: Collection[str]) -> None:
        state = pyro.get_param_store().get_state()
        self.guide, self.constraints = guide, state["constraints"]
        self.params = {name: Parameter(x.detach().clone()) for name, x in state["params"].items()}
        modules = {name: module_from_param_with_module_name(name) for name in self.params}
        self.unread = [m for name, m in modules.items() if m != name and name not in module_params]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with in_turn():
            if am_i_wrapped():
                self._store()
            return self.guide(*args, **kwargs)

    def _store(self) -> None:
        store = pyro.get_param_store()
        held = dict(store.named_parameters())
        for name, leaf in self.params.items():
            if name not in held or hasattr(held[name], "from_a_fit"):
                vars(leaf)["from_a_fit"] = True
                constraint = self.constraints[name]
                store.set_state({"params": {name: leaf}, "constraints": {name: constraint}})
        if self.unread:
            warnings.warn(
                f"pyro.module({self.unread[0]!r}, ...) runs on the module's own, unfitted weights, "
                "unless the model passes it update_module_params=True.",
                stacklevel=3,
            )


def point_guide(latents: Mapping[str, Latent], values: Mapping[str, Tensor]) -> Guide:
    """A point mass at each value."""
    families = {n: (dist.Delta, {"v": (values[n], site.support)}) for n, site in latents.items()}
    return Guide(latents, families)


class DrawGuide(Guide):
    """Picks one stored draw at random, so the sites keep their joint distribution."""

    def __init__(self, latents: Mapping[str, Latent], draws: Mapping[str, Tensor]) -> None:
        super().__init__(latents, {})
        self.draws = draws

    def _sample(self) -> dict[str, Tensor]:
        like = next(iter(self.draws.values()))
        pick = dist.Categorical(like.new_ones(like.shape[:2].numel()))
        index = pyro.sample("guide.draw", pick, infer={"is_auxiliary": True})
        self.picked = index // like.shape[1], index % like.shape[1]
        return super()._sample()

    def _distribution(self, site: str) -> Any:
        latent = self.latents[site]
        # Under a plate of particles the index is [particles, 1, ...]; the ones are the site's.
        leading = self.picked[0].dim() - (len(latent.shape) - latent.event_dim)
        shape = self.picked[0].shape[: max(leading, 0)] + latent.shape
        return dist.Delta(self.draws[site][self.picked].reshape(shape))


# Start number -> a starting point. Number 0 is the one that `init` asked for.
Starts = Callable[[int], Point]


class Stop(Enum):
    """Why a method stopped. Each value is the reason that users read, unless it gives its own."""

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
    """What a method found, which is saved with the fit. For `stop`, True means converged."""

    point: Point  # the mode, or the posterior means
    history: list[float]  # the objective at the start and after each step
    stop: Stop
    detail: str = ""  # why it has not converged, in the method's own words
    tables: tuple[Tensor, Tensor] | None = None  # theta and beta, if not those of `point`
    draws: dict[str, Tensor] = field(default_factory=dict)  # by site, [chains, draws, ...]
    sample_stats: dict[str, Tensor] = field(default_factory=dict)  # by ArviZ's names, likewise
    arrays: dict[str, Tensor] = field(default_factory=dict)  # a guide's parameters, or anything
    restarts: list[dict[str, Tensor]] = field(default_factory=list)  # `arrays` of each of several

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
        return (
            self.stop.value
            if self.converged or self.interrupted
            else self.detail or self.stop.value
        )


class Method(ABC):
    """Settings, with a `name` and a `run`. Every problem that it gets is opened."""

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
    return (
        {each.name: getattr(method, each.name) for each in fields(method)}
        if is_dataclass(method)
        else {}
    )
