"""Metadata as groups and periods, coded once so that new documents and minibatches agree."""

import shlex
import warnings
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.dates import far, in_years
from ppl_topics.data.ids import as_text
from ppl_topics.data.metadata import metadata_column, role_values, times_in
from ppl_topics.errors import DataWarning, InputError, require_count
from ppl_topics.io.columns import column_named, listed, plain_name
from ppl_topics.kernels.counts import Counts
from ppl_topics.models import priors, tensors


def covariate(net: DocumentNetwork, name: str, *, complete: bool = True) -> pd.Series:
    """The column of that name, or the one with that role: "venue" finds "Source title".

    A blank cell is refused, unless `complete` is false. Then a year far from all others is blank.
    """
    column = _column(net, name)
    values: Any = net.metadata[column]
    if plain_name(column) != plain_name(name):
        values = role_values(net.metadata, {name: column}, name)
    if not complete:
        return values if (years := times_in(net, column)) is None else values.mask(far(years))
    if (missing := blank(values)).any():
        raise InputError(
            f"{name!r} is missing for {missing.sum():,} of the documents, such as "
            f"{net.ids[missing.argmax()]!r}: fill it in, or leave those documents out, with "
            f"--skip-blank {shlex.quote(str(name))} or net.subset(net.column({name!r}).notna())."
        )
    return values


def require_one_name(name: Any) -> None:
    if pd.api.types.is_list_like(name):
        raise InputError(f"Give the name of one metadata column, not a {type(name).__name__}.")


def _column(net: DocumentNetwork, name: str) -> Any:
    require_one_name(name)
    return column_named(net.metadata, priors.default(f"column:{name}", metadata_column, net, name))


def times(net: DocumentNetwork, name: str) -> np.ndarray | None:
    """Years, or dates in years; None for any other column.

    A model needs a time for each document, so one far from all the others counts as the nearest.
    """
    values = covariate(net, name).infer_objects()
    if times_in(net, _column(net, name)) is None:
        return None
    years = values.to_numpy(float, copy=True) if values.dtype.kind in "iuf" else in_years(values)
    if (unread := np.isnan(years)).any():
        raise InputError(
            f"{name!r} is mostly dates but holds {values[unread].iloc[0]!r:.40} for "
            f"{net.ids[unread.argmax()]!r}: write it as 2021-03-31, or leave such documents out."
        )
    for year, nearest in priors.default(f"far:{name}", _nearest_years, name, years):
        years[years == year] = nearest
    return years


def _nearest_years(name: str, years: np.ndarray) -> list[list[float]]:
    """Each far year, and the one that stands in for it."""
    apart = far(years)
    distinct = np.unique(years[apart])
    if apart.any():
        warnings.warn(
            f"In {name!r}, the model takes {listed(distinct.astype(int))} as the nearest of the "
            "other years, from which they are far.",
            DataWarning,
            stacklevel=2,
        )
    return np.c_[distinct, distinct.clip(years[~apart].min(), years[~apart].max())].tolist()


def blank(values: pd.Series) -> pd.Series:
    is_numeric = pd.api.types.is_numeric_dtype(values)
    return values.isna() if is_numeric else values.isna() | (as_text(values) == "")


@dataclass(frozen=True, eq=False)
class Groups:
    column: str
    labels: list[Any]  # sorted
    codes: np.ndarray  # [documents]: positions in `labels`
    times: np.ndarray | None = None  # of each group, if they are periods
    _spread: WeakKeyDictionary[Counts, dict[Any, Counts]] = field(default_factory=WeakKeyDictionary)

    def spread(self, counts: Counts, varying: np.ndarray | None = None) -> Counts:
        """[documents, groups * words]: each document's counts, in its own group's columns.

        If only the `varying` words have a column for each group, those come after all the words.
        """
        known, key = self._spread.setdefault(counts, {}), varying is None or varying.tobytes()
        if key not in known:
            matrix, (documents, words) = counts.matrix, counts.shape
            first, copied = (0, np.arange(words)) if varying is None else (words, varying)
            if (width := first + len(self.labels) * len(copied)) >= 2**31:
                raise InputError(f"{self.column!r} has too many groups for {words:,} words.")
            places = pd.Index(copied).get_indexer(matrix.indices)
            own = first + places + np.repeat(self.codes * len(copied), np.diff(matrix.indptr))
            columns = np.where(places < 0, matrix.indices, own)
            wide = sparse.csr_array((matrix.data, columns, matrix.indptr), (documents, width))
            known[key] = Counts(wide.sorted_indices(), counts.dtype, counts.device)
        return known[key]


def groups(net: DocumentNetwork, column: str) -> Groups:
    """Number the documents by the values of a metadata column.

    New documents are numbered as the fitted ones were. A blank or unknown value is refused.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    column : str
        Its name in any case, or its role: "venue" finds "Source title".

    Returns
    -------
    Groups
        With the distinct values as sorted `labels`, and each document's place in them as `codes`.

    Examples
    --------
    >>> venues = blocks.groups(net, "venue")
    >>> venues.labels, venues.codes[:4].tolist()
    (['Astronomy', 'Botany', 'Cookery'], [0, 1, 2, 0])
    """
    labels = priors.default(f"groups:{column}", _labels, net, column)
    key = "groups", column, tuple(labels)
    return tensors.cached(net, key, lambda: Groups(column, labels, _codes(net, column, labels)))


def _labels(net: DocumentNetwork, column: str) -> list[Any]:
    distinct = covariate(net, column).drop_duplicates().infer_objects()
    if distinct.dtype == object:  # text mixed with other things
        return sorted(set(as_text(distinct)))
    distinct = distinct.sort_values().astype(object).infer_objects()
    return (distinct if pd.api.types.is_numeric_dtype(distinct) else as_text(distinct)).tolist()


def _codes(net: DocumentNetwork, column: str, labels: list[Any]) -> np.ndarray:
    own, distinct = pd.factorize(covariate(net, column))
    found = as_text(labels).get_indexer(as_text(distinct))
    if (found < 0).any():
        raise InputError(
            f"{column!r} is {as_text(distinct)[found.argmin()]!r} in a new document, but the fit "
            f"knows only {listed(labels)}."
        )
    return found[own]


def periods(net: DocumentNetwork, column: str, most: int = 6) -> Groups:
    """Cut a column of numbers or dates into periods, with about as many documents in each.

    A new document joins the last period that began before it, or else the first.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    column : str
        The column, as in `groups`.
    most : int
        The most periods. With this many distinct times or fewer, each is a period.

    Returns
    -------
    Groups
        As from `groups`, with each period's mean time in `times`.

    Examples
    --------
    >>> blocks.periods(net, "year", 2).labels
    ['2015–2019', '2020–2024']
    """
    require_count("periods", most, 1)
    cut = priors.default(f"periods:{column}:{most}", _cut, net, column, most)

    def make() -> Groups:
        codes = np.searchsorted(cut["starts"][1:], _times(net, column)[0], side="right")
        return Groups(column, cut["labels"], codes, np.array(cut["middles"]))

    return tensors.cached(net, ("periods", column, *cut["starts"], *cut["middles"]), make)


def _times(net: DocumentNetwork, column: str) -> tuple[np.ndarray, pd.Index]:
    """As numbers, and as text to show."""
    text = as_text(covariate(net, column))
    if (numbers := times(net, column)) is None:
        numbers = pd.to_numeric(text, errors="coerce").to_numpy(float)
    if not (known := np.isfinite(numbers)).all():
        raise InputError(
            f"{column!r} must hold numbers, or dates such as 2021-03-31, but it is "
            f"{text[known.argmin()]!r:.40} for {net.ids[known.argmin()]!r}."
        )
    return numbers, text.str.replace(r"^(\d{4}-\d\d-\d\d).+", r"\1", regex=True)


def _cut(net: DocumentNetwork, column: str, most: int) -> dict[str, Any]:
    numbers, text = _times(net, column)
    own = np.argsort(blank(covariate(net, column, complete=False)).to_numpy(), kind="stable")
    distinct, first, sizes = np.unique(numbers[own], return_index=True, return_counts=True)
    shown, codes = text[own[first]], np.arange(len(distinct))  # a far year names no period
    if len(distinct) > most:
        codes = ((sizes.cumsum() - sizes / 2) * most / len(numbers)).astype(int)
    runs = np.split(np.arange(len(distinct)), np.flatnonzero(np.diff(codes)) + 1)
    return {
        "labels": ["–".join(dict.fromkeys(shown[run[[0, -1]]])) for run in runs],
        "starts": [float(distinct[run[0]]) for run in runs],
        "middles": [float(np.average(distinct[run], weights=sizes[run])) for run in runs],
    }
