"""The metadata column that a name stands for, found once so that new documents agree."""

import shlex
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.models import priors
from ppl_topics.network import DocumentNetwork
from ppl_topics.network.metadata import role_values
from ppl_topics.tables.columns import column_named, plain_name
from ppl_topics.tables.ids import as_text


def covariate(net: DocumentNetwork, name: str, *, complete: bool = True) -> pd.Series:
    """The column of that name, or the one with that role: "venue" finds "Source title".

    Unless `complete` is false, a blank cell is refused.
    """
    require_one_name(name)
    column = column_named(net.metadata.columns, priors.default(f"column:{name}", _find, net, name))
    values: Any = net.metadata[column]
    if plain_name(column) != plain_name(name):
        values = role_values(net.metadata, {name: column}, name)
    if complete and (missing := blank(values)).any():
        raise InputError(
            f"{name!r} is missing for {missing.sum():,} of the documents, such as "
            f"{net.ids[missing.argmax()]!r}: fill it in, or leave those documents out, with "
            f"--skip-blank {shlex.quote(str(name))} or net.subset(net.column({name!r}).notna())."
        )
    return values


def require_one_name(name: Any) -> None:
    if pd.api.types.is_list_like(name):
        raise InputError(f"Give the name of one metadata column, not a {type(name).__name__}.")


def _find(net: DocumentNetwork, name: str) -> Any:
    if not any(plain_name(column) == plain_name(name) for column in net.metadata):
        values = net.column(name)
        if values is not None and values.name in net.metadata:
            return values.name
    return column_named(net.metadata.columns, name)


def dates_in(values: pd.Series | pd.Index) -> pd.DatetimeIndex:
    """Dates, or text such as 2021-03-31 or 2021-03. Anything else is missing."""
    return pd.to_datetime(as_text(values), errors="coerce", format="ISO8601", utc=True)


def in_years(dates: pd.DatetimeIndex) -> np.ndarray:
    return (dates.year + (dates.day_of_year - 1) / 366).to_numpy(float)


def blank(values: pd.Series) -> pd.Series:
    is_numeric = pd.api.types.is_numeric_dtype(values)
    return values.isna() if is_numeric else values.isna() | (as_text(values) == "")
