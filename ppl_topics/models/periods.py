"""A column of times as a few periods, cut once so that new documents agree."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_topics._util.checks import require_count
from ppl_topics.errors import InputError
from ppl_topics.models import priors, tensors
from ppl_topics.models.covariates import covariate, dates_in, in_years
from ppl_topics.models.groups import Groups
from ppl_topics.network import DocumentNetwork
from ppl_topics.tables.ids import as_text


def periods(net: DocumentNetwork, column: str, most: int = 6) -> Groups:
    """Runs of a column's numbers or dates, with about as many documents in each.

    With `most` distinct times or fewer, each is a period. A new document joins the last period
    that began before it, or else the first.
    """
    require_count("periods", most, 1)
    cut = priors.default(f"periods:{column}:{most}", _cut, net, column, most)

    def make() -> Groups:
        codes = np.searchsorted(cut["starts"][1:], _times(net, column)[0], side="right")
        return Groups(column, cut["labels"], codes, np.array(cut["middles"]))

    return tensors.cached(net, ("periods", column, *cut["starts"], *cut["middles"]), make)


def _times(net: DocumentNetwork, column: str) -> tuple[np.ndarray, pd.Index]:
    """As numbers, and as text to show."""
    values = covariate(net, column).infer_objects()
    if pd.api.types.is_numeric_dtype(values):
        times, text = values.to_numpy(float), as_text(values)
    elif (numbers := pd.to_numeric(text := as_text(values), errors="coerce")).notna().mean() > 0.5:
        times = numbers.to_numpy(float)
    else:
        times = in_years(dates := dates_in(text))
        text = dates.strftime("%Y-%m-%d").where(dates.notna(), text)
    if not (known := np.isfinite(times)).all():
        raise InputError(
            f"{column!r} must hold numbers, or dates such as 2021-03-31, but it is "
            f"{text[known.argmin()]!r:.40} for {net.ids[known.argmin()]!r}."
        )
    return times, text


def _cut(net: DocumentNetwork, column: str, most: int) -> dict[str, Any]:
    times, text = _times(net, column)
    distinct, first, sizes = np.unique(times, return_index=True, return_counts=True)
    codes = np.arange(len(distinct))
    if len(distinct) > most:
        codes = ((sizes.cumsum() - sizes / 2) * most / len(times)).astype(int)
    runs = np.split(np.arange(len(distinct)), np.flatnonzero(np.diff(codes)) + 1)
    return {
        "labels": ["–".join(dict.fromkeys(text[first[run[[0, -1]]]])) for run in runs],
        "starts": [float(distinct[run[0]]) for run in runs],
        "middles": [float(np.average(distinct[run], weights=sizes[run])) for run in runs],
    }
