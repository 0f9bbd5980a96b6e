"""Everything that goes into the page, as plain data. What is not here cannot leak from it."""

import hashlib
from base64 import b64encode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics import metrics
from ppl_topics.data import DocumentNetwork, Links
from ppl_topics.data.matrices import kept_entries
from ppl_topics.report import documents, layout, linking, summary, tables, trends
from ppl_topics.report.cautions import Record
from ppl_topics.report.documents import ADDRESS, Grouping, groupings, years_of
from ppl_topics.report.summary import NO_TOPIC, Summary, colour, ink

MOST_PAIRS = 1_000_000
_LONGEST_TITLE = 1000  # anything longer is a text
# What joins two documents. These are the low bits of a pair's entry, as in data.js.
_LINKED, _CITES, _CITED_BY, _KIND_BITS = 1, 2, 4, 3


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def packed(values: np.ndarray, dtype: str) -> str:
    return b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()


def of_documents(fit: Summary, chart: layout.Map, years: np.ndarray | None) -> dict[str, Any]:
    net, rows = fit.net, chart.rows
    titles, untitled = documents.titles(fit, rows)
    ids, dois = net.ids[rows], documents.dois(net)
    anywhere, here = documents.cited_anywhere(net), documents.cited_here(fit)
    leading = chart.topics.copy()
    leading[:, 0] = fit.main[rows]
    return {
        "ids": ids.tolist(),
        "titles": [shortened(title, _LONGEST_TITLE) for title in titles],
        "dois": None if dois is None else dois.mask(dois == net.ids, "").iloc[rows].tolist(),
        "untitled": packed(untitled, "u1"),
        "places": packed(np.rint(chart.places * 65535), "<u2"),
        "topics": packed(leading, "<u2"),
        "shares": packed(np.rint(chart.shares * 1000), "<u2"),
        "degrees": packed(np.diff(fit.links.indptr)[rows], "<u4"),
        "years": None if years is None else packed(np.nan_to_num(years[rows]), "<u2"),
        "cited_here": None if here is None else packed(here[rows], "<u4"),
        "cited": None if anywhere is None else packed(np.nan_to_num(anywhere[rows], nan=-1), "<i4"),
    }


def of_pairs(fit: Summary, rows: np.ndarray) -> dict[str, Any]:
    """Each two documents that a link or a citation joins, under the earlier one."""
    kinds = (fit.links > 0) * _LINKED
    if fit.citations is not None:
        kinds = kinds + _CITES * fit.citations + _CITED_BY * fit.citations.T
    kinds = sparse.csr_array(kinds)
    whole = len(rows) == len(fit.net)
    kinds = sparse.csr_array(sparse.triu(kinds if whole else kinds[rows][:, rows], 1))
    if kinds.nnz > MOST_PAIRS:
        kept = np.random.default_rng(0).permutation(kinds.nnz) < MOST_PAIRS
        kinds, whole = kept_entries(kinds, kept), False
    entries = kinds.indices.astype(np.int64) << _KIND_BITS | kinds.data.astype(np.int64)
    return {
        "starts": packed(kinds.indptr, "<u4"),
        "entries": packed(entries, "<u4"),
        "whole": whole,
    }


def of_lists(starts: np.ndarray, items: np.ndarray, names: Any, rows: np.ndarray) -> dict[str, Any]:
    """These rows' authors or sources, in order. A name that looks like an address is left out."""
    lists = sparse.csr_array((np.ones(len(items)), items, starts), (len(starts) - 1, len(names)))
    lists = lists if len(rows) == lists.shape[0] else sparse.csr_array(lists[rows])
    names = names.tolist()
    public = np.array([not ADDRESS.search(name) for name in names], bool)
    lists = kept_entries(lists, public[lists.indices])
    used, items = np.unique(lists.indices, return_inverse=True)
    return {
        "starts": packed(lists.indptr, "<u4"),
        "items": packed(items, "<u4"),
        "names": [shortened(names[each], 300) for each in used.tolist()],
    }


_BUILT = {
    "coupling": "they cite the same works",
    "co-citation": "another document cites both",
    "authors": "they share an author",
    "words": "they use many of the same words",
}
_LINKS_LOOKED_AT = 200


class Figure(NamedTuple):
    name: str
    value: str
    meaning: str


def link_meaning(net: DocumentNetwork) -> str:
    """What ends the sentence "A link joins two documents when"."""
    meanings = (_meaning(net, name, links) for name, links in net.link_sets.items() if links.count)
    return ", or when ".join(dict.fromkeys(meanings))


def _meaning(net: DocumentNetwork, name: str, links: Links) -> str:
    """A network that is only called "links" is known by what its ends have in common."""
    if name in _BUILT:
        return _BUILT[name]
    step = links.matrix.nnz // _LINKS_LOOKED_AT + 1
    one, other = links.sources[::step], links.matrix.indices[::step]
    if net.references is not None and (cites := net.citations) is not None:
        if (cites[one, other] + cites[other, one]).all():
            return "one cites the other" if is_bibliography(net) else "one refers to the other"
    elif links.as_listed() is None and (authors := net.authors):
        members = sparse.csr_array(authors.members)
        if (members[one] * members[other]).sum(axis=1).all():
            return _BUILT["authors"]
    given = "the list of links" if name == "links" else f"the list of links named {name!r}"
    return f"{given} that came with them pairs them"


def is_bibliography(net: DocumentNetwork) -> bool:
    """Whether the directions are known to be citations, and not hyperlinks or replies."""
    return net.references is not None and "references" in net.columns


def figures(fit: Summary, record: Record, by_words: np.ndarray) -> list[Figure]:
    perplexity = record.perplexity
    found = [
        Figure(
            "Coherence",
            _number(fit.coherence.mean()),
            "How often a topic's ten top words occur in the same documents (mean NPMI): 0 is "
            "chance and 1 is always. Short texts and small collections score lower.",
        ),
        Figure(
            "Leading share",
            f"{np.median(fit.theta.max(axis=1)):.0%}",
            "How much of the median document its leading topic takes. It is low where documents "
            "mix many topics, and the lists by leading topic then say less.",
        ),
        Figure("Perplexity", "–", perplexity)
        if isinstance(perplexity, str)
        else Figure(
            "Perplexity",
            f"{perplexity:,.0f}",
            "The fit is as unsure of each word as a choice among this many. More topics always "
            "lower it, so it cannot choose their number.",
        ),
    ]
    if not fit.links.nnz:
        return found
    alone = np.diff(fit.links.indptr) == 0
    share, chance = linking.agreement(fit, by_words)
    return [
        *found,
        Figure(
            "Modularity",
            _number(metrics.modularity(fit.net, fit.main)),
            "How far links stay inside topics: 0 is chance, and above 0.3 is a clear division.",
        ),
        Figure(
            "Links that match the text",
            f"{share:.0%}",
            "These join documents that have the same topic by their words alone. Chance would "
            f"give {chance:.0%}.",
        ),
        Figure(
            "Without links",
            f"{alone.mean():.0%}",
            f"{alone.sum():,} of the documents have no link, so their topics rest on their words.",
        ),
    ]


def _number(value: float) -> str:
    return f"{value:.2f}" if np.isfinite(value) else "–"


_WORDS = 15
_MOST_TOPICS_IN_MATRIX = 100
_MOST_PAIRS_OF_TOPICS = 5000


def content(
    fit: Summary, record: Record, marks: list[str], by_words: np.ndarray, by: Any, authors: bool
) -> dict[str, Any]:
    """Documents are referred to by their place on the map. `by_words` is `topics_by_words`."""
    net, groups = fit.net, groupings(fit.net, by)
    # With `by`, the years and the sources too are in the page only if they are asked for.
    asked = {group.column for group in groups}
    years = years_of(net)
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
        "cites": is_bibliography(net),
        "no_topic": NO_TOPIC,
        "topics": [
            dict(zip(by_topic, row, strict=True)) for row in zip(*by_topic.values(), strict=True)
        ],
        "documents": of_documents(fit, chart, years),
        "authors": people and of_lists(*people.bylines, people.names, rows),
        "sources": sources and of_lists(*_one_each(sources[0]), sources[1], rows),
        "pairs": of_pairs(fit, rows),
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
    def pairs(found: summary.Words) -> list[list[tuple[str, float | None]]]:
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
        "words": pairs(summary.top_word_list(fit, _WORDS)),
        "distinctive": pairs(summary.distinctive_word_list(fit, _WORDS)),
        "share": _rounded(fit.shares, 5),
        "documents": fit.sizes.tolist(),
        "coherence": _rounded(fit.coherence),
        "inside": _rounded(counts.diagonal() / np.where(links > 0, links, np.nan)),
    }


def _lists(table: pd.DataFrame | None, topics: int) -> list[list[tuple[str, int]]]:
    """Each topic's authors or sources, with their numbers of documents."""
    found: list[list[tuple[str, int]]] = [[] for _ in range(topics)]
    for topic, _, _, name, count, *_ in () if table is None else table.to_numpy().tolist():
        if not ADDRESS.search(name):
            found[topic].append((shortened(name, 300), count))
    return found


def _one_each(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.r_[0, np.cumsum(codes >= 0)], codes[codes >= 0]


def _trends(fit: Summary, years: np.ndarray | None) -> list[Any]:
    slopes = trends.slopes(fit.theta, years, links=fit.links)
    return [None] * fit.topics if slopes is None else slopes.round(7).to_dict("records")


def _grouping(
    fit: Summary, group: Grouping, rows: np.ndarray, venue: pd.Series | None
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
