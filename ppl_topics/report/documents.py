"""The documents that stand for each topic, and documents in groups by year or another column."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.dates import date_parts, far
from ppl_topics.data.ids import as_text
from ppl_topics.data.matrices import entry_rows, idf
from ppl_topics.data.metadata import metadata_column, one_spelling, time_column, times_in
from ppl_topics.errors import InputError
from ppl_topics.io.columns import plain_name
from ppl_topics.report.summary import Summary

# A rarer word could be somebody's name or address, and says little about a document's subject.
_LEAST_DOCUMENTS_OF_A_KEYWORD = 3
MOST_CATEGORIES = 20
_MOST_PERIODS = 80
_QUANTILES = 10
_DOCUMENTS_A_CATEGORY = 3
# The page is shared, so a column goes into it unasked only if it says when a document appeared,
# or is named for what kind of document it is.
_KIND = re.compile(
    r"venue|journal|conference|sourcetitle|(document|publication)?type|label|class|category"
    r"|group|newsgroup|section|package|field|discipline|genre|language|country|region|party|rating"
)
ADDRESS = re.compile(r"@|://|\\|^[/~]")


def typical(fit: Summary, n: int) -> list[np.ndarray]:
    """Of the rows that each topic leads, those with the most of it times likeness to its words.

    Shares alone would put first any odd little group that links only to itself.
    """
    roots, found = fit.net.counts.sqrt(), []
    lengths = np.sqrt(fit.net.counts.sum(axis=1) + 1)
    overall = np.maximum(fit.shares @ fit.beta, 1e-300)
    for topic, rows in enumerate(fit.members):
        likeness = roots[rows] @ (fit.beta[topic] ** 1.5 / overall) / lengths[rows]
        scores = fit.theta[rows, topic] * likeness
        found.append(rows[np.argsort(-scores, kind="stable")[: min(n, np.count_nonzero(scores))]])
    return found


def cited_here(fit: Summary) -> np.ndarray | None:
    """How many documents of the collection cite each one."""
    return None if fit.citations is None else fit.citations.sum(axis=0).astype(np.int64)


def cited_anywhere(net: DocumentNetwork) -> np.ndarray | None:
    """The database's own counts, with NaN where it has none."""
    counts = net.column("citation_count")
    if counts is None:
        return None
    values = counts.to_numpy(float, na_value=np.nan)
    values = np.where((values >= 0) & (values < 2**31), values.round(), np.nan)
    return None if np.isnan(values).all() else values


def citation_counts(fit: Summary) -> np.ndarray | None:
    """The database's counts, and the collection's for a document that it has none for."""
    anywhere, here = cited_anywhere(fit.net), cited_here(fit)
    if anywhere is None:
        return here
    return np.where(np.isnan(anywhere), 0 if here is None else here, anywhere).astype(np.int64)


def most_cited(fit: Summary, n: int) -> list[np.ndarray]:
    """Of the rows that each topic leads, the most cited. One that nobody cites is not listed."""
    counts, here = citation_counts(fit), cited_here(fit)
    if counts is None:
        return [rows[:0] for rows in fit.members]
    ties = counts if here is None else here
    cited = (rows[counts[rows] > 0] for rows in fit.members)
    return [rows[np.lexsort((-ties[rows], -counts[rows]))[:n]] for rows in cited]


def dois(net: DocumentNetwork) -> pd.Series | None:
    """Blank where there is none, and in the id's own case where that is the DOI."""
    found = net.column("doi")
    return None if found is None else found.fillna("").mask(found == net.ids.str.lower(), net.ids)


def sources(net: DocumentNetwork) -> tuple[np.ndarray, pd.Index] | None:
    """Each document's journal or conference, or -1, and their names."""
    venues = net.column("venue")
    if venues is None:
        return None
    codes, names = pd.factorize(pd.Series(one_spelling(venues), dtype=object).replace("", None))
    return (codes, pd.Index(names, dtype=str)) if len(names) else None


def leading(theta: np.ndarray, n: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Each document's `n` largest topics, largest first, and their shares."""
    rest, rows = theta.copy(), np.arange(len(theta))
    topics = np.empty((len(theta), min(n, theta.shape[1])), int)
    for column in topics.T:
        column[:] = rest.argmax(axis=1)
        rest[rows, column] = -1
    return topics, np.take_along_axis(theta, topics, axis=1)


def titles(fit: Summary, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These documents' titles, and a mask of those for which key words stand in."""
    known = fit.net.titles
    found = np.array([""] * len(rows) if known is None else known.iloc[rows], object)
    missing = found == ""
    found[missing] = _keywords(fit, rows[missing])
    return found, missing


def _keywords(fit: Summary, rows: np.ndarray, n: int = 5) -> list[str]:
    """Each document's highest words by tf-idf."""
    if not len(rows):
        return []
    net = fit.net
    frequency = np.bincount(net.counts.indices, minlength=len(net.vocabulary))
    rarity = np.logaddexp(0, idf(np.maximum(frequency, 1), len(net), (0, 0)))  # log(1 + N / n)
    rarity[frequency < _LEAST_DOCUMENTS_OF_A_KEYWORD] = 0
    counts = sparse.csr_array(net.counts[rows])
    scores, owners = counts.data * rarity[counts.indices], entry_rows(counts)
    starts = counts.indptr[:-1][np.diff(counts.indptr) > 0]
    chosen, best = np.full((len(rows), n), -1), np.zeros(len(rows))
    for column in chosen.T:
        best[owners[starts]] = np.maximum.reduceat(scores, starts)
        entries = np.flatnonzero((scores == best[owners]) & (scores > 0))
        entries = entries[np.diff(owners[entries], prepend=-1) > 0]
        column[owners[entries]], scores[entries] = counts.indices[entries], 0
    words = net.vocabulary.tolist()
    return [", ".join([words[word] for word in row if word >= 0]) for row in chosen.tolist()]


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
        return [_named(net, metadata_column(net, name)) for name in names]
    by_time = _by_time(net, time_column(net))
    found = [by_time] if by_time and len(by_time.labels) > 1 else []
    named = [name for name in net.metadata if _KIND.fullmatch(plain_name(name))]
    for name in dict.fromkeys([net.columns.get("venue"), *named]):
        if name in net.metadata:
            kinds = _by_value(net.metadata[name])
            repeated = len(kinds.labels) > 1 and kinds.sizes.max() >= _DOCUMENTS_A_CATEGORY
            if repeated and not any(map(ADDRESS.search, kinds.labels)):
                found.append(kinds)
    return found


def _named(net: DocumentNetwork, name: Any) -> Grouping:
    grouping = _by_time(net, name) or _by_value(net.metadata[name])
    if not grouping.labels:
        raise InputError(f"The column {name!r} is empty.")
    return grouping


def times_of(net: DocumentNetwork, column: Any = None) -> np.ndarray | None:
    """Each document's year, with its fraction if it has a date; None without either.

    It is NaN where it is missing, or far from all the others.
    """
    if (years := times_in(net, time_column(net) if column is None else column)) is None:
        return None
    return np.where(far(years) | (years < 1000), np.nan, years)


def years_of(net: DocumentNetwork) -> np.ndarray | None:
    """As `times_of`, in whole years."""
    return None if (years := times_of(net)) is None else np.floor(years)


def _by_time(net: DocumentNetwork, column: Any) -> Grouping | None:
    """By year, by month if the dates span under three years, or by runs of years if many."""
    if column is None or (years := times_of(net, column)) is None or np.isnan(years).all():
        return None
    years, months, known = np.floor(years), date_parts(net.metadata[column])[1], np.isfinite(years)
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
    return Grouping(str(column), labels, groups, ordered=True, is_time=True)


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
