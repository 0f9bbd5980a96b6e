"""Every private name of Pyro, torch and numba that the package relies on.

tests/test_compat.py checks what each is assumed to do, and that no other file uses one.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from pyro.infer import NUTS
from pyro.nn import PyroModule
from pyro.optim import PyroOptim
from pyro.optim.optim import _load_state_dict
from torch import Tensor
from torch.utils._pytree import tree_map_only

load_optimiser_state: Callable[[Any, Any], None] = _load_state_dict


def map_instances(kind: type, change: Callable[[Any], Any], tree: Any) -> Any:
    """Nested dicts, lists and tuples, with each instance of `kind` changed."""
    return tree_map_only(kind, change, tree)


class StoragelessTensor(Tensor):
    """A tensor with a shape but no memory. A subclass defines `__torch_dispatch__`."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def shaped(cls, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Any:
        return Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=device)


DETERMINISTIC = {"_deterministic": True}  # as a site's `infer`


def is_deterministic(site: Any) -> bool:
    """Whether `pyro.deterministic` made this site."""
    return bool(site["infer"].get("_deterministic"))


def sampled_once(module: PyroModule) -> AbstractContextManager[Any]:
    """Inside, the module draws each of its sites once, however often it is called."""
    return module._pyro_context


def _pyro_modules(module: PyroModule) -> list[PyroModule]:
    return [each for each in module.modules() if isinstance(each, PyroModule)]


def registered_names(module: PyroModule) -> list[str]:
    """The names under which Pyro knows the module's parameters, sites and submodules."""
    return [
        f"{each._pyro_name}.{name}".lstrip(".")
        for each in _pyro_modules(module)
        for name in (*each._parameters, *each._pyro_params, *each._pyro_samples, *each._modules)
    ]


@contextmanager
def prefixed(module: PyroModule, prefix: str) -> Iterator[None]:
    """Inside, those names begin with `prefix`, which ends in a dot."""
    paths = {each: each._pyro_name for each in _pyro_modules(module)}
    try:
        for each, path in paths.items():
            each._pyro_name = (prefix + path).rstrip(".")
        yield
    finally:
        for each, path in paths.items():
            each._pyro_name = path


def unused_copy(optimiser: PyroOptim) -> PyroOptim:
    """The optimiser's settings, without anything that it has learned."""
    fresh = copy.copy(optimiser)
    fresh.optim_objs, fresh.grad_clip, fresh._state_waiting_to_be_consumed = {}, {}, {}
    return fresh


class ObservedNUTS(NUTS):
    """Pyro's kernel keeps no statistics for each draw, so they are read off its leapfrog steps."""

    leapfrogs: list[tuple[float, bool]]  # of the latest draw: acceptance probability, divergence
    energy: Tensor  # at the start of the latest draw

    @property
    def potential_energy(self) -> float:
        return self._fetch_from_cache()[1].item()

    def sample(self, params: Any) -> Any:
        self.leapfrogs = []
        return super().sample(params)

    def _build_basetree(self, *arguments: Any) -> Any:
        leaf, self.energy = super()._build_basetree(*arguments), arguments[-1]
        self.leapfrogs.append((leaf.sum_accept_probs.item(), bool(leaf.diverging)))
        return leaf
