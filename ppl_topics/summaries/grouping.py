"""Documents in groups, by year or by another metadata column."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.network import DocumentNetwork
from ppl_topics.tables.columns import column_named, plain_name
from ppl_topics.tables.ids import as_text

MOST_CATEGORIES = 20
_MOST_PERIODS = 80
_QUANTILES = 10
_DOCUMENTS_A_CATEGORY = 3

# The page is shared, so a column goes into it unasked only if its name says when a document
# appeared or what kind it is.
_TIME = re.compile(
    r"(pub|publication|published|issue|cover)?(year|date)|py|published|jahr|ann[ée]e|año"
)
_KIND = re.compile(
    r"venue|journal|conference|sourcetitle|(document|publication)?type|label|class|category"
    r"|group|newsgroup|section|package|field|discipline|genre|language|country|region|party|rating"
)
ADDRESS = re.compile(r"@|://|\\|^[/~]")


@dataclass(frozen=True)
class Grouping:
    column: str
    labels: list[str]
    codes: np.ndarray  # each document's group, or -1
    ordered: bool  # equal steps of time, some of which may be empty, or rising numbers
    is_time: bool = False

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.labels))


def groupings(net: DocumentNetwork, by: Any = None) -> list[Grouping]:
    """By the named column or columns; or by the year, and by columns such as venue or label."""
    if by is not None:
        names = by if isinstance(by, list | tuple) else [by]
        if names and net.metadata.columns.empty:
            raise InputError(f"There is no column {names[0]!r}: the documents have no metadata.")
        return [_named(net, column_named(net.metadata.columns, name)) for name in names]
    times = (_by_time(net.metadata[name]) for name in _columns(net, "year", _TIME))
    found = [grouping for grouping in times if grouping and len(grouping.labels) > 1][:1]
    for name in _columns(net, "venue", _KIND):
        kinds = _by_value(net.metadata[name])
        repeated = len(kinds.labels) > 1 and kinds.sizes.max() >= _DOCUMENTS_A_CATEGORY
        if repeated and not any(map(ADDRESS.search, kinds.labels)):
            found.append(kinds)
    return found


def _columns(net: DocumentNetwork, role: str, pattern: re.Pattern[str]) -> list[Any]:
    named = [name for name in net.metadata if pattern.fullmatch(plain_name(name))]
    return [name for name in dict.fromkeys([net.columns.get(role), *named]) if name in net.metadata]


def _named(net: DocumentNetwork, name: Any) -> Grouping:
    column = net.metadata[name]
    is_time = column.dtype.kind == "M" or name in _columns(net, "year", _TIME)
    is_time = is_time or re.search("year|date|time", plain_name(name)) is not None
    grouping = (_by_time(column) if is_time else None) or _by_value(column)
    if not grouping.labels:
        raise InputError(f"The column {name!r} is empty.")
    return grouping


def years_of(net: DocumentNetwork) -> np.ndarray | None:
    """Each document's year, or NaN; None without a column of years or dates."""
    dates = (_dates(net.metadata[name]) for name in _columns(net, "year", _TIME))
    return next((found[0] for found in dates if found is not None), None)


def _dates(column: pd.Series) -> np.ndarray | None:
    """Years and months, NaN where missing; None unless most of the filled cells have a year."""
    codes, distinct = pd.factorize(as_text(column))
    pattern = r"(?:^|[\s/.,-])(1[0-9]{3}|20[0-9]{2})(?:-(0[1-9]|1[0-2]))?(?:$|[\s/.,T-])"
    dates = pd.Series(distinct).str.extract(pattern).astype(float).to_numpy()[codes].T
    return dates if np.isfinite(dates[0]).sum() > (distinct != "")[codes].sum() / 2 else None


def _by_time(column: pd.Series) -> Grouping | None:
    """By year, by month if the dates span under three years, or by runs of years if many."""
    if (dates := _dates(column)) is None:
        return None
    years, months = dates
    known = ~np.isnan(years)
    first, last = int(years[known].min()), int(years[known].max())
    if last - first < 3 and not np.isnan(months[known]).any():
        steps = years * 12 + months - 1
        span = range(int(steps[known].min()), int(steps[known].max()) + 1)
        labels = [f"{step // 12}-{step % 12 + 1:02}" for step in span]
    else:
        width = next(w for w in (1, 2, 5, 10, 20) if (last - first) // w < _MOST_PERIODS)
        steps, span = years // width, range(first // width, last // width + 1)
        ends = [(step * width, step * width + width - 1) for step in span]
        labels = [f"{low}–{high}" if width > 1 else str(low) for low, high in ends]
    groups = np.where(known, steps - span.start, -1).astype(int)
    return Grouping(str(column.name), labels, groups, ordered=True, is_time=True)


def _by_value(column: pd.Series) -> Grouping:
    """By tenths of a number with many values, or else by the commonest values."""
    numeric = column.dtype.kind in "iuf"
    if numeric:
        column = column.astype(float).replace([np.inf, -np.inf], np.nan)
    if numeric and column.nunique() > MOST_CATEGORIES:
        edges = np.unique(column.quantile(np.linspace(0, 1, _QUANTILES + 1)))
        codes = pd.cut(column, edges, labels=False, include_lowest=True).fillna(-1)
        labels = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)]
        return Grouping(str(column.name), labels, codes.to_numpy(int), ordered=True)
    values = as_text(column)
    kept = values[values != ""].value_counts().index[:MOST_CATEGORIES]
    kept = kept[np.argsort(kept.astype(float))] if numeric else kept
    return Grouping(str(column.name), kept.tolist(), kept.get_indexer(values), ordered=False)
