"""A metadata column as numbers to regress on, coded once so that new documents agree."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.poutine.runtime import effectful
from torch import Tensor

from ppl_topics.errors import InputError
from ppl_topics.models import priors
from ppl_topics.network import DocumentNetwork
from ppl_topics.tables.columns import column_named, listed, typed
from ppl_topics.tables.ids import as_text

FAMILIES = ("gaussian", "binary", "categorical", "count")
MOST_LABELS = 1000


@dataclass(frozen=True)
class Response:
    name: str
    family: str
    labels: list[Any]  # of a binary or categorical response, sorted
    centre: float  # the mean and standard deviation of a Gaussian one; the mean of a count
    scale: float
    values: Tensor  # [documents] in float64: numbers, or positions in `labels`
    known: Tensor  # [documents]; elsewhere `values` holds a placeholder


def read(net: DocumentNetwork, response: Any, family: str | None = None) -> Response:
    """The column `response`. Unless `family` says otherwise, numbers are Gaussian."""
    if not pd.api.types.is_scalar(response) or response is None:
        raise InputError(
            f"response must name a metadata column; there are {listed(net.metadata) or 'none'}."
        )
    coding = priors.default(f"response:{response}", _coding, net, response, family)
    values = _numbers(net, response, coding["labels"])
    known = ~np.isnan(values)
    placeholder = coding["centre"] if coding["family"] == "gaussian" else 0.0
    filled = torch.tensor(np.where(known, values, placeholder))
    return Response(values=filled, known=torch.tensor(known), **coding)


def positive(option: str, value: Any) -> float | None:
    """An option that may be unset."""
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise InputError(f"{option} must be a positive number, not {value!r}.")
    return None if value is None else float(value)


def _column(net: DocumentNetwork, name: Any) -> pd.Series:
    return net.metadata[column_named(net.metadata.columns, name)]


@effectful(type="response")
def _numbers(net: DocumentNetwork, name: Any, labels: list[Any]) -> np.ndarray:
    """NaN where missing. For new documents a handler answers instead, and nothing is read."""
    column = _column(net, name)
    if not labels:
        numeric = column if pd.api.types.is_numeric_dtype(column) else _cleaned(column)
        return numeric.to_numpy(float, na_value=np.nan)
    codes, distinct = pd.factorize(column)
    found = as_text(labels).get_indexer(as_text(distinct))
    return np.append(np.where(found < 0, np.nan, found), np.nan)[codes]  # missing has code -1


def _cleaned(column: pd.Series) -> pd.Series:
    return typed(column.astype(object))


def _coding(net: DocumentNetwork, name: Any, family: Any) -> dict[str, Any]:
    if family is not None and str(family).lower() not in FAMILIES:
        raise InputError(f"family must be one of {', '.join(FAMILIES)}, not {family!r}.")
    column = _column(net, name)
    present = _cleaned(column).dropna().infer_objects()
    if present.empty:
        raise InputError(f"The response {name!r} is missing for every document.")
    if present.nunique() < 2:
        raise InputError(f"The response {name!r} has one value only, so there is nothing to learn.")
    family = _usual_family(name, present) if family is None else family.lower()
    coding = {"name": str(column.name), "family": family, "labels": [], "centre": 0.0, "scale": 1.0}
    if family in ("binary", "categorical"):
        return coding | {"labels": _labels(name, column, family)}
    if not pd.api.types.is_numeric_dtype(present):
        raise InputError(
            f"A {family} response must be numbers, but {name!r} holds {_a_word(present)!r}."
        )
    values = present.to_numpy(float)
    if not np.isfinite(values).all():
        raise InputError(f"The response {name!r} holds an infinite value.")
    if family == "count" and (odd := (values < 0) | (values != values.round())).any():
        raise InputError(
            f"Counts are whole numbers of 0 or more, but {name!r} holds {values[odd][0]:g}."
        )
    return coding | {"centre": float(values.mean()), "scale": float(values.std())}


def _a_word(values: pd.Series) -> str:
    words = values[pd.to_numeric(values.astype(str), errors="coerce").isna()]
    return str((values if words.empty else words).iloc[0])[:60]


def _usual_family(name: Any, present: pd.Series) -> str:
    if pd.api.types.is_numeric_dtype(present) and not pd.api.types.is_bool_dtype(present):
        return "gaussian"
    if pd.to_numeric(present.astype(str), errors="coerce").notna().mean() > 0.5:
        raise InputError(
            f"The response {name!r} is mostly numbers but holds {_a_word(present)!r}: "
            'leave such cells empty, or pass family="categorical".'
        )
    return "binary" if present.nunique() == 2 else "categorical"


def _labels(name: Any, column: pd.Series, family: str) -> list[Any]:
    present = column[_cleaned(column).notna().to_numpy()].astype(object).infer_objects()
    distinct = present.unique()
    labels = sorted(
        distinct.tolist() if pd.api.types.is_numeric_dtype(present) else set(as_text(distinct))
    )
    if family == "binary" and len(labels) != 2:
        raise InputError(f"A binary response has two values, but {name!r} has {listed(labels, 5)}.")
    if len(labels) > MOST_LABELS:
        raise InputError(
            f"The response {name!r} has {len(labels):,} labels, past the limit of {MOST_LABELS:,}."
        )
    return labels
