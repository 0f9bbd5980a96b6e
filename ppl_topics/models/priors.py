"""Turning a user's `alpha` or `eta` into a Dirichlet prior."""

from collections.abc import Callable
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


def dirichlet(name: str, value: Concentration, shape: tuple[int, int]) -> Dirichlet:
    """A Dirichlet for each of `shape[0]` rows; `value` broadcasts to `shape`."""
    try:
        if not isinstance(value, Tensor):
            value = torch.tensor(np.asarray(value, float), dtype=torch.get_default_dtype())
        concentration = value.to(torch.get_default_device(), torch.get_default_dtype())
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


def by_label(name: str, value: Concentration, labels: pd.Index, axis: int) -> Concentration:
    """Put a table's rows (`axis` 0) or columns (1) in the order of `labels`."""
    if not isinstance(value, pd.DataFrame) and not (axis and isinstance(value, pd.Series)):
        return value
    own = value.axes[-axis].astype(str)
    order = own.get_indexer(labels) if own.is_unique else np.full(len(labels), -1)
    if (order < 0).any():
        raise InputError(f"{name} must have exactly one entry for {labels[order.argmin()]!r}.")
    return value.to_numpy().take(order, axis=-axis)
