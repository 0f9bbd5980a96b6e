"""Tensors as the tables that users see."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from torch import Tensor


def as_table(rows: "Tensor") -> np.ndarray:
    """Probabilities in float64, each row summing to 1."""
    table = rows.detach().cpu().numpy().astype(float, order="C")
    table /= table.sum(axis=1, keepdims=True)
    return table


def by_document(theta: np.ndarray, ids: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(theta, ids, pd.RangeIndex(theta.shape[1], name="topic"), copy=True)
