"""Running a model at given values, apart from the user's global state, and scoring what it did."""

import os
import random
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Self, TypeVar

import numpy as np
import pyro
import torch
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from ppl_topics import _compat
from ppl_topics.errors import InputError
from ppl_topics.kernels import threads
from ppl_topics.models.links import LinkTerm

Site = Any  # a Pyro message
Result = TypeVar("Result")


@dataclass(frozen=True)
class Failure:
    """What a user's code raised on input that a probe made up. Its text goes in a refusal."""

    error: Exception

    def __str__(self) -> str:
        cause = str(self.error).strip().partition("\n")[0].rstrip(".")
        return f"{type(self.error).__name__}: {cause}"


def attempt(work: Callable[..., Result], *arguments: Any) -> Result | Failure:
    try:
        return work(*arguments)
    except Exception as error:  # a model can fail in any way on data that it did not expect
        return Failure(error)


class _Turn:
    """A lock. Pyro's handlers and parameter store, and torch's settings, are shared by threads."""

    def __init__(self) -> None:
        self.renew()
        if hasattr(os, "register_at_fork"):  # a child must not wait for its parent's other threads
            os.register_at_fork(after_in_child=self.renew)

    def renew(self) -> None:
        self.lock = threading.RLock()


_TURN = _Turn()


def in_turn() -> AbstractContextManager[object]:
    """Hold it around anything that runs a model, a handler or an effect."""
    return _TURN.lock


@cache
def _native_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # the controller sees only libraries that are loaded

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    return _native_pools().limit(limits=1, user_api="blas")


@contextmanager
def isolated(seed: int, dtype: torch.dtype, device: torch.device) -> Iterator[None]:
    """An empty parameter store, seeded generators, and a precision and device; all put back.

    Torch and BLAS run on one thread inside, while the kernels use the threads they had.
    """
    with ExitStack() as stack:
        stack.enter_context(in_turn())
        stack.enter_context(pyro.get_param_store().scope())
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        stack.callback(pyro.util.set_rng_state, pyro.util.get_rng_state())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        stack.enter_context(threads.borrowed_from_torch())
        stack.enter_context(one_blas_thread())
        stack.enter_context(pyro.validation_enabled(False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if device != torch.get_default_device():
            stack.enter_context(device)
        torch.set_default_dtype(dtype)
        reseed(seed, device)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise InputError(
                f"The device {str(device)!r} has too little memory for this: use fewer topics, "
                'or device="cpu".'
            ) from error


def reseed(seed: int, device: torch.device) -> None:
    """Seed only the generators that `isolated` puts back; `torch.manual_seed` seeds every GPU."""
    seed = int(seed)  # torch refuses NumPy's integers
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002  # a user's model may draw from it
    torch.default_generator.manual_seed(seed % 2**32)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed % 2**32)


class _FixedNeighbours(Messenger):
    def _pyro_links(self, msg: Any) -> None:
        term = msg["args"][0]
        if not term.likelihood:
            term.target = term.target.detach()


def fixed_neighbours(model: Callable[..., Any] | None = None) -> Any:
    """Stop gradients at each link's target, as the paper's Eq 10 does.

    Parameters
    ----------
    model : callable, optional
        The model to wrap.

    Returns
    -------
    callable or context manager
        The wrapped model; without one, a handler for a `with` statement.

    Examples
    --------
    >>> model = pt.inference.fixed_neighbours(fit.model)
    >>> "links" in pyro.poutine.trace(model).get_trace()
    True
    """
    return _FixedNeighbours() if model is None else _FixedNeighbours()(model)


class DefaultsFrom(Messenger):
    """While a model runs on a stand-in network, works its defaults out from the real one."""

    def __init__(self, real: Any, stand_in: Any) -> None:
        super().__init__()
        self.real, self.stand_in = real, stand_in

    def _pyro_default(self, msg: Any) -> None:
        msg["args"] = tuple(self.real if x is self.stand_in else x for x in msg["args"])

    _pyro_setting = _pyro_default


class SkipEmptyLinks(Messenger):
    """Scores an empty network as 0 without calling its potential, which speeds up small fits."""

    def _pyro_links(self, msg: Any) -> None:
        term = msg["args"][0]
        if not len(term.edges):
            msg["value"] = term.source.new_zeros(())


class ScaleLinks(Messenger):
    """Multiplies each balanced link factor's weight."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def _pyro_links(self, msg: Any) -> None:
        term = msg["args"][0]
        if term.balance is not None:
            term.weight = self.scale * (1 if term.weight is None else term.weight)


class LinksAsSums(Messenger):
    """Scores a choice of links by its own links alone, to see which rows it reads."""

    def _pyro_links(self, msg: Any) -> None:
        msg["args"][0].is_sum = True


class SkipLinks(Messenger):
    """Scores every link factor as 0, for a run that is made only to read the other sites."""

    def _pyro_links(self, msg: Any) -> None:
        msg["value"] = msg["args"][0].source.new_zeros(())


class Choices(Messenger):
    """Answers blocks that ask for an unset setting, and keeps what `priors.default` works out."""

    def __init__(self, encodings: dict[str, Any], settings: Mapping[str, Any] = {}) -> None:
        super().__init__()
        self.encodings, self.settings = encodings, settings

    def _pyro_setting(self, msg: Any) -> None:
        msg["value"] = self.settings.get(msg["args"][0])

    def _pyro_default(self, msg: Any) -> None:
        msg["value"] = self.encodings.get(msg["args"][0])

    def _pyro_post_default(self, msg: Any) -> None:
        self.encodings[msg["args"][0]] = msg["value"]


class AtParams(Messenger):
    """Runs a model in a fit's precision, with its parameters held at these values."""

    def __init__(self, values: Mapping[str, Tensor], dtype: torch.dtype) -> None:
        super().__init__()
        self.values = {name: torch.nn.Parameter(x, False) for name, x in values.items()}
        self.dtype = dtype

    def __enter__(self) -> Self:
        self.users_dtype = torch.get_default_dtype()
        torch.set_default_dtype(self.dtype)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        torch.set_default_dtype(self.users_dtype)
        super().__exit__(*error)

    def _pyro_param(self, msg: Any) -> None:
        msg["value"], msg["stop"] = self.values.get(msg["name"]), True


class Volumes(Messenger):
    """Gives balanced link factors their whole network's topic volumes.

    `answer` takes a factor's name, its summed rows and its summed weights on the links at hand.
    """

    def __init__(self, answer: Callable[[str, Tensor, Tensor], Tensor | None]) -> None:
        super().__init__()
        self.answer = answer

    def _pyro_volume(self, msg: Any) -> None:
        msg["value"] = self.answer(*msg["args"])


class Replay(Messenger):
    """Sets latent sites and records the run: `poutine.trace` over `condition`, but lighter."""

    def __init__(self, latents: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.latents = latents
        self.sites: dict[str, Site] = {}
        self.terms: dict[str, LinkTerm] = {}

    @property
    def scored(self) -> dict[str, Site]:
        """The sites that add to the log joint: all but the deterministic ones."""
        return {name: site for name, site in self.sites.items() if is_scored(site)}

    def sources(self, value: Any) -> tuple[str, ...]:
        """The latent sites and parameters that a value of this run is computed from."""
        leaves = {n: site["value"] for n, site in self.sites.items() if not site["is_observed"]}
        return sources(value, leaves | dict(pyro.get_param_store().named_parameters()))

    def _pyro_sample(self, msg: Site) -> None:
        if msg["value"] is None and msg["name"] in self.latents:
            msg["value"], msg["done"] = self.latents[msg["name"]], True

    def _pyro_post_sample(self, msg: Site) -> None:
        if not site_is_subsample(msg):
            self.sites[msg["name"]] = msg

    def _pyro_post_links(self, msg: Site) -> None:
        term = msg["args"][0]
        self.terms[term.name] = term


def replay(model: Callable[[], Any], latents: Mapping[str, Tensor]) -> Replay:
    run = Replay(latents)
    with run:
        model()
    return run


def sources(value: Any, leaves: Mapping[str, Tensor]) -> tuple[str, ...]:
    """The names of the leaves that autograd would reach from `value`."""
    if not getattr(value, "requires_grad", False):
        return ()
    seen, waiting = set(), [get_gradient_edge(value).node]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += [parent for parent, _ in node.next_functions if parent is not None]
    tracked = {name: leaf for name, leaf in leaves.items() if leaf.requires_grad}
    return tuple(name for name, x in tracked.items() if get_gradient_edge(x).node in seen)


def is_scored(site: Site) -> bool:
    return not _compat.is_deterministic(site)


def is_plain(site: Site) -> bool:
    """Whether it is neither masked nor scaled."""
    return site["mask"] is None and not isinstance(site["scale"], Tensor) and site["scale"] == 1


def pointwise_log_density(site: Site) -> Tensor:
    """The log density of each member of a site's batch, scaled and masked."""
    log_prob = getattr(site["fn"], "precise_log_prob", site["fn"].log_prob)
    return scale_and_mask(log_prob(site["value"]), site["scale"], site["mask"])


def log_density(site: Site) -> Tensor:
    """A site's share of the log joint, summed in float64."""
    return pointwise_log_density(site).sum(dtype=torch.float64)


def total_log_density(sites: Iterable[Site]) -> Tensor:
    return torch.stack([log_density(site) for site in sites]).sum()
