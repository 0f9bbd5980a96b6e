"""Everything that goes into the page, as plain data. What is not here cannot leak from it."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.report import layout, packing, wording
from ppl_topics.report.packing import packed, shortened
from ppl_topics.summaries import documents, grouping, linking, tables, trends, words
from ppl_topics.summaries.colours import NO_TOPIC, colour, ink
from ppl_topics.summaries.record import Record
from ppl_topics.summaries.summary import Summary

_WORDS = 15
_MOST_TOPICS_IN_MATRIX = 100
_MOST_PAIRS_OF_TOPICS = 5000


def content(
    fit: Summary, record: Record, marks: list[str], by_words: np.ndarray, by: Any, authors: bool
) -> dict[str, Any]:
    """Documents are referred to by their place on the map. `by_words` is `topics_by_words`."""
    net, groups = fit.net, grouping.groupings(fit.net, by)
    # With `by`, the years and the sources too are in the page only if they are asked for.
    asked = {group.column for group in groups}
    years = grouping.years_of(net)
    years = years if by is None or any(group.is_time for group in groups) else None
    venue = net.column("venue")
    sources = (
        documents.sources(net) if by is None or str(getattr(venue, "name", "")) in asked else None
    )
    people = net.authors if authors and net.authors and net.authors.members.nnz else None

    typical, cited = documents.typical(fit, tables.TOP), documents.most_cited(fit, tables.TOP)
    citations = documents.citation_counts(fit)
    odd = linking.disagreements(fit, by_words=by_words)
    odd_rows = net.ids.get_indexer(odd.index)
    chart = layout.network_map(fit, np.concatenate([*typical, *cited, odd_rows]))
    rows, counts = chart.rows, linking.link_counts(fit)
    odd.insert(0, "document", np.searchsorted(rows, odd_rows))
    by_topic = {
        "mark": marks,
        "centre": [
            _rounded(chart.centres[k]) if k in chart.centres else None for k in range(fit.topics)
        ],
        "typical": [np.searchsorted(rows, each).tolist() for each in typical],
        "cited": [np.searchsorted(rows, each).tolist() for each in cited],
        "citations": [[] if citations is None else citations[each].tolist() for each in cited],
        "authors": _lists(tables.top_authors(fit, tables.TOP) if people else None, fit.topics),
        "sources": _lists(tables.top_sources(fit, tables.TOP) if sources else None, fit.topics),
        "trend": _trends(fit, years),
        **_about_topics(fit, counts),
    }
    return {
        "total": len(net),
        "links": int(np.triu(counts).sum()),
        "key": hashlib.sha256(fit.beta.tobytes() + ascii(fit.names).encode()).hexdigest()[:16],
        "untitled": net.titles is None,
        "cites": wording.is_bibliography(net),
        "no_topic": NO_TOPIC,
        "topics": [
            dict(zip(by_topic, row, strict=True)) for row in zip(*by_topic.values(), strict=True)
        ],
        "documents": packing.of_documents(fit, chart, years),
        "authors": people and packing.of_lists(*people.bylines, people.names, rows),
        "sources": sources and packing.of_lists(*_one_each(sources[0]), sources[1], rows),
        "pairs": packing.of_pairs(fit, rows),
        "lines": packed(chart.lines, "<u4"),
        "drawn": len(chart.lines),
        "all_drawn": 2 * len(chart.lines) == fit.links.nnz,
        "groupings": [_grouping(fit, group, rows, venue) for group in groups],
        "matrix": _matrix(fit, counts) if counts.any() else None,
        "topic_pairs": _topic_pairs(fit),
        "disagreements": odd.round(3).to_dict("records"),
        "history": record.history,
    }


def _about_topics(fit: Summary, counts: np.ndarray) -> dict[str, Any]:
    def pairs(found: words.Words) -> list[list[tuple[str, float | None]]]:
        return [
            list(zip([shortened(word, 60) for word in row], _rounded(values, 5), strict=True))
            for row, values in zip(*found, strict=True)
        ]

    numbers, links = range(fit.topics), counts.sum(axis=1)
    return {
        "number": numbers,
        "name": fit.names,
        "automatic": fit.automatic_names,
        "colour": map(colour, numbers),
        "ink": map(ink, numbers),
        "words": pairs(words.top(fit, _WORDS)),
        "distinctive": pairs(words.distinctive(fit, _WORDS)),
        "share": _rounded(fit.shares, 5),
        "documents": fit.sizes.tolist(),
        "coherence": _rounded(fit.coherence),
        "inside": _rounded(counts.diagonal() / np.where(links > 0, links, np.nan)),
    }


def _lists(table: pd.DataFrame | None, topics: int) -> list[list[tuple[str, int]]]:
    """Each topic's authors or sources, with their numbers of documents."""
    found: list[list[tuple[str, int]]] = [[] for _ in range(topics)]
    for topic, _, _, name, count, *_ in () if table is None else table.to_numpy().tolist():
        if not grouping.ADDRESS.search(name):
            found[topic].append((shortened(name, 300), count))
    return found


def _one_each(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.r_[0, np.cumsum(codes >= 0)], codes[codes >= 0]


def _trends(fit: Summary, years: np.ndarray | None) -> list[Any]:
    slopes = trends.slopes(fit.theta, years, links=fit.links)
    return [None] * fit.topics if slopes is None else slopes.round(7).to_dict("records")


def _grouping(
    fit: Summary, group: grouping.Grouping, rows: np.ndarray, venue: pd.Series | None
) -> dict[str, Any]:
    links = fit.links if group.ordered else None  # only ordered groups are shown with intervals
    found = trends.shares(fit.theta, group.codes, len(group.labels), links=links)
    figures = found._asdict() if group.ordered else {"mean": found.mean}
    return {
        "column": shortened(group.column, 60),
        "labels": [shortened(label, 300) for label in group.labels],
        "ordered": group.ordered,
        "is_time": group.is_time,
        "is_source": venue is not None and group.column == str(venue.name),
        "sizes": group.sizes.tolist(),
        "codes": packed(group.codes[rows], "i1"),
        **{name: [_rounded(row, 5) for row in each.T] for name, each in figures.items()},
    }


def _matrix(fit: Summary, counts: np.ndarray) -> dict[str, Any]:
    shown = np.sort(np.argsort(-fit.sizes, kind="stable")[:_MOST_TOPICS_IN_MATRIX])
    return {"topics": shown.tolist(), "counts": counts[np.ix_(shown, shown)].tolist()}


def _topic_pairs(fit: Summary) -> list[dict[str, Any]]:
    if (table := tables.topic_links(fit)) is None:
        return []
    table = table[table["topic"] != table["other_topic"]].drop(columns=["name", "other_name"])
    return table.head(_MOST_PAIRS_OF_TOPICS).round(2).to_dict("records")


def _rounded(values: np.ndarray, digits: int = 4) -> list[float | None]:
    """JSON has no NaN."""
    return [value if value == value else None for value in values.round(digits).tolist()]
