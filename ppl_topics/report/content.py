"""Everything that goes into the page, as plain data. The page holds nothing else of a fit."""

import hashlib
from base64 import b64encode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics import metrics
from ppl_topics.data.authors import Authorship, parsed_label
from ppl_topics.data.matrices import kept_entries
from ppl_topics.report import documents, layout, linking, summary, tables, trends
from ppl_topics.report.cautions import Record
from ppl_topics.report.documents import ADDRESS, Grouping, groupings, years_of
from ppl_topics.report.summary import NO_TOPIC, Summary, ink

MOST_PAIRS = 1_000_000
_LONGEST_TITLE = 1000  # anything longer is a text
_WORDS = 15
_MOST_TOPICS_IN_MATRIX = 100
_MOST_PAIRS_OF_TOPICS = 5000
# The low bits of a pair's entry say what joins the two documents, as in data.js. The bits above
# `_LINKED` are for the single networks.
_CITES, _CITED_BY, _LINKED, _KIND_BITS = 1, 2, 4, 12
_MOST_NETWORKS = _KIND_BITS - 3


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


def of_pairs(fit: Summary, rows: np.ndarray, single: list[linking.Network]) -> dict[str, Any]:
    """Each two documents that a link or a citation joins, under the earlier one."""
    kinds = (fit.links > 0) * _LINKED
    for place, network in enumerate(single, 1):
        matrix = network.links.matrix
        kinds = kinds + (matrix.maximum(matrix.T) > 0) * (_LINKED << place)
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


def of_authors(people: Authorship, rows: np.ndarray) -> dict[str, Any]:
    """Each has a key for the search: the surname as one word, and then the given names."""
    found = of_lists(*people.bylines, people.names, rows)
    parsed = map(parsed_label, found["names"])
    return found | {"keys": [" ".join([name.surname, *name.given]) for name in parsed]}


class Figure(NamedTuple):
    name: str
    value: str
    meaning: str


def figures(fit: Summary, record: Record, by_words: np.ndarray) -> list[Figure]:
    perplexity = record.perplexity
    found = [
        Figure(
            "Coherence",
            _number(fit.coherence.mean()),
            "How often two of a topic's ten top words occur in the same document, on average: -1 "
            "is never, 0 is chance and 1 is always. It is known as NPMI, for normalised "
            "pointwise mutual information. Short texts and small collections score lower.",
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
    kinds = " All kinds of link count." * (len(fit.net.link_sets) > 1)
    return [
        *found,
        Figure(
            "Modularity",
            _number(metrics.modularity(fit.net, fit.main)),
            "How far links stay inside topics: 0 is chance, and above 0.3 is a clear division."
            + kinds,
        ),
        Figure(
            "Links that match the text",
            f"{share:.0%}",
            "These join documents that have the same topic by their words alone. Chance would "
            f"give {chance:.0%}.{kinds}",
        ),
        Figure(
            "Without links",
            f"{alone.mean():.0%}",
            f"{alone.sum():,} of the documents have no link, so their topics rest on their words."
            + kinds,
        ),
    ]


def _number(value: float) -> str:
    return f"{value:z.2f}" if np.isfinite(value) else "–"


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
    rows, networks = chart.rows, linking.networks(net)
    single = networks[:_MOST_NETWORKS] if len(networks) > 1 else []
    by_size = np.argsort(-fit.sizes, kind="stable")
    in_matrix = np.sort(by_size[np.isin(by_size, fit.shown)][:_MOST_TOPICS_IN_MATRIX])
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
        "trend": [None] * fit.topics if years is None else _trends(fit),
        **_about_topics(fit),
    }
    return {
        "total": len(net),
        # The browser keeps unsaved names under this, so it must not change with the names.
        "key": hashlib.sha256(fit.beta.tobytes()).hexdigest()[:16],
        "untitled": net.titles is None,
        "cites": linking.is_bibliography(net),
        "no_topic": NO_TOPIC,
        "few_documents": tables.FEW_DOCUMENTS,
        "topics": [
            dict(zip(by_topic, row, strict=True)) for row in zip(*by_topic.values(), strict=True)
        ],
        "documents": of_documents(fit, chart, years),
        "authors": people and of_authors(people, rows),
        "sources": sources and of_lists(*_one_each(sources[0]), sources[1], rows),
        "pairs": of_pairs(fit, rows, single),
        "lines": packed(chart.lines, "<u4"),
        "drawn": len(chart.lines),
        "all_drawn": 2 * len(chart.lines) == fit.links.nnz,
        "groupings": [_grouping(fit, group, rows, venue) for group in groups],
        "in_matrix": in_matrix.tolist(),
        "networks": [_network(fit, each, in_matrix) for each in [None, *single] if networks],
        "disagreements": odd.round({"text_share": 3, "link_share": 6}).to_dict("records"),
        "history": record.history,
    }


def _about_topics(fit: Summary) -> dict[str, Any]:
    def pairs(found: summary.Words) -> list[list[tuple[str, float | None]]]:
        return [
            list(zip([shortened(word, 60) for word in row], _rounded(values, 5), strict=True))
            for row, values in zip(*found, strict=True)
        ]

    numbers = range(fit.topics)
    return {
        "number": numbers,
        "name": fit.names,
        "automatic": fit.automatic_names,
        "is_aside": np.isin(numbers, fit.shown, invert=True).tolist(),
        "colour": map(fit.colour, numbers),
        "ink": map(ink, map(fit.colour, numbers)),
        "words": pairs(summary.top_word_list(fit, _WORDS)),
        "distinctive": pairs(summary.distinctive_word_list(fit, _WORDS)),
        "share": _rounded(fit.shares, 5),
        "documents": fit.sizes.tolist(),
        "coherence": _rounded(fit.coherence),
        "reproducibility": _rounded(fit.reproducibility),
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


def _trends(fit: Summary) -> list[Any]:
    slopes = tables.slopes_of(fit)
    return [None] * fit.topics if slopes is None else slopes.round(9).to_dict("records")


def _grouping(
    fit: Summary, group: Grouping, rows: np.ndarray, venue: pd.Series | None
) -> dict[str, Any]:
    """The shares are of `runs`, each a first and a last group: small periods are pooled."""
    links = fit.links if group.ordered else None  # only ordered groups are shown with intervals
    codes, runs = group.codes, np.arange(len(group.labels))[:, None].repeat(2, axis=1)
    if group.is_time:
        codes, runs = tables.pooled(codes)
    found = trends.shares(fit.theta, codes, len(runs), links=links)
    figures = found._asdict() if group.ordered else {"mean": found.mean}
    return {
        "column": shortened(group.column, 60),
        "labels": [shortened(label, 300) for label in group.labels],
        "ordered": group.ordered,
        "is_time": group.is_time,
        "is_source": venue is not None and group.column == str(venue.name),
        "sizes": group.sizes.tolist(),
        "runs": runs.tolist(),
        "codes": packed(group.codes[rows], "i1"),
        **{name: [_rounded(row, 5) for row in each.T] for name, each in figures.items()},
    }


def _network(fit: Summary, network: linking.Network | None, shown: np.ndarray) -> dict[str, Any]:
    """How one network's links, or all of them, run between the topics."""
    counts = linking.link_counts(fit, network.name if network else None)
    is_shown = np.isin(range(fit.topics), fit.shown)
    one, other = np.nonzero(np.triu(counts, 1) * np.outer(is_shown, is_shown))
    order = np.argsort(-counts[one, other], kind="stable")[:_MOST_PAIRS_OF_TOPICS]
    at, totals = (one[order], other[order]), counts.sum(axis=1)
    pairs = {"topic": at[0], "other_topic": at[1], "links": counts[at]}
    pairs["expected"] = linking.expected_counts(counts)[at].round(2)
    if fit.citations is not None:
        cites = linking.between(fit.citations, fit.main, fit.topics)
        pairs |= {"forward": cites[at], "backward": cites.T[at]}
    return {
        "label": network and shortened(network.label, 60),
        "meaning": network and network.meaning,
        "pairs": pd.DataFrame(pairs).to_dict("records"),
        "linked_pairs": len(one),
        "matrix": counts[np.ix_(shown, shown)].tolist(),
        "inside": _rounded(counts.diagonal() / np.where(totals > 0, totals, np.nan)),
    }


def _rounded(values: np.ndarray, digits: int = 4) -> list[float | None]:
    """JSON has no NaN."""
    return [value if value == value else None for value in values.round(digits).tolist()]
