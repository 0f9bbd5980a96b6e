"""Turning a user's `alpha` or `eta` into a Dirichlet prior."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from pyro.poutine.runtime import effectful
from torch import Tensor

from ppl_topics.errors import InputError
from ppl_topics.models.distributions import Dirichlet

Concentration: TypeAlias = float | np.ndarray | Tensor | pd.Series | pd.DataFrame | list[Any] | None


@effectful(type="default")
def default(key: str, rule: Callable[..., Any], *args: Any) -> Any:
    """`rule(*args)`. A fit records it under `key`, and reuses it for new documents and batches."""
    return rule(*args)


def declared(
    axes: tuple[str, ...], labels: dict[str, Any], concentration: Concentration, argument: str
) -> Any:
    """What `inference.structure` reads: a site's axes, and the value that its block was given."""
    return {"axes": axes, "labels": labels, "concentration": concentration, "argument": argument}


def dirichlet(name: str, value: Concentration, shape: tuple[int, int]) -> Dirichlet:
    """A Dirichlet for each of `shape[0]` rows; `value` broadcasts to `shape`."""
    build: Callable[..., Dirichlet] = _built_once if isinstance(value, int | float) else _built
    return build(name, value, shape, torch.get_default_dtype(), torch.get_default_device())


def _built(
    name: str, value: Any, shape: tuple[int, int], dtype: torch.dtype, device: torch.device
) -> Dirichlet:
    try:
        if not isinstance(value, Tensor):
            value = torch.tensor(np.asarray(value, float), dtype=dtype)
        concentration = value.to(device, dtype)
        expanded = concentration.expand(*np.broadcast_shapes(value.shape, shape))
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a number, {shape[1]} numbers, or an array of shape {list(shape)}."
        ) from None
    if (
        not concentration.requires_grad
        and not 0 < concentration.min() <= concentration.max() < np.inf
    ):
        raise InputError(f"{name} must be positive and finite.")
    return Dirichlet(expanded, validate_args=False)


# A model is run at every step, and a number's prior is one shared scalar.
_built_once = lru_cache(64)(torch.inference_mode(False)(_built))


def by_label(name: str, value: Concentration, labels: pd.Index, axis: int) -> Concentration:
    """Put a table's rows (`axis` 0) or columns (1) in the order of `labels`."""
    if not isinstance(value, pd.DataFrame) and not (axis and isinstance(value, pd.Series)):
        return value
    own = value.axes[-axis].astype(str)
    order = own.get_indexer(labels) if own.is_unique else np.full(len(labels), -1)
    if (order < 0).any():
        raise InputError(f"{name} must have exactly one entry for {labels[order.argmin()]!r}.")
    return value.to_numpy().take(order, axis=-axis)
