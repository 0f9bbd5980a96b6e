"""The tables of a review paper."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.metadata import time_column
from ppl_topics.data.network import Screening
from ppl_topics.errors import InputError, require_count, require_share
from ppl_topics.report import cautions, documents, linking, trends
from ppl_topics.report.documents import times_of, years_of
from ppl_topics.report.summary import Summary
from ppl_topics.report.trends import membership

TOP = 10
FEW_DOCUMENTS = 10  # a year with fewer is pooled with its neighbours
_LEAST_WORDS_KEPT = 0.7  # of the top words
_LEAST_DOCUMENTS_KEPT = 0.7
_MOST_GROWTH, _LEAST_SHIFT = 1.5, 0.01  # of the share, as a factor and in itself
_SAME_TEXT = "same or nearly the same words"
# Each table that a folder may have -> the columns that tell its rows apart.
KEYS = {
    "topics": ["topic"],
    "top_documents": ["topic", "list", "id"],
    "top_authors": ["topic", "author"],
    "top_sources": ["topic", "source"],
    "trends": ["topic", "year"],
    "trends_pooled": ["topic", "first_year"],
    "topic_links": ["topic", "other_topic"],
    "leading_topics": ["id"],
    "topic_changes": ["topic"],
    "duplicates": ["file", "row", "id"],
    "excluded": ["file", "row"],
    "flow": ["step"],
    "doc_topics": ["id"],
    "topic_words": ["word"],
}
# Among notes or web pages, a link's direction is no citation.
WITHOUT_CITATIONS = {
    "cited_in_collection": "linked_from",
    "cites_other": "links_to_other",
    "cited_by_other": "linked_from_other",
}


def tables(
    fit: Summary, found: Sequence[cautions.Caution], top: int = TOP, level: float = trends.LEVEL
) -> dict[str, pd.DataFrame]:
    """By name; one that needs a column or links is left out without them."""
    require_count("top", top, 1)
    require_share("level", level)
    years, slopes = years_of(fit.net), slopes_of(fit, level)
    about = _about_documents(fit)
    made = {
        "topics": _topics(fit, found, slopes),
        "top_documents": _top_documents(fit, about, top),
        "top_authors": top_authors(fit, top),
        "top_sources": top_sources(fit, top),
        "trends": _trends(fit, years, slopes, level),
        "trends_pooled": _pooled_trends(fit, years, level),
        "topic_links": topic_links(fit),
        "leading_topics": _leading_topics(fit, about),
    }
    return {
        name: _worded(fit, _without_set_aside(fit, name, table))
        for name, table in made.items()
        if table is not None
    }


def _without_set_aside(fit: Summary, name: str, table: pd.DataFrame) -> pd.DataFrame:
    """The tables of all topics and of all documents keep their rows, and say which they are."""
    if not fit.set_aside:
        return table
    is_aside = table.filter(["topic", "other_topic"]).isin(fit.set_aside).any(axis=1)
    if name in ("topics", "leading_topics"):
        return table.assign(set_aside=is_aside.astype(bool))
    return table[~is_aside].reset_index(drop=True)


def _worded(fit: Summary, table: pd.DataFrame) -> pd.DataFrame:
    """For documents that are not papers: without a word of citations, or blank years and DOIs."""
    if linking.is_bibliography(fit.net):
        return table
    table = table.rename(columns=WITHOUT_CITATIONS)
    if documents.cited_anywhere(fit.net) is None:  # so `citations` counts links too
        table = table.drop(columns="linked_from", errors="ignore")
        table = table.rename(columns={"citations": "linked_from"})
        table = table.replace({"list": {"most cited": "most linked to"}})
    blank = ["year"] * (_own_years(fit.net) is None) + ["doi"] * (fit.net.column("doi") is None)
    return table.drop(columns=blank, errors="ignore") if "id" in table else table


def screening_tables(fit: Summary) -> dict[str, pd.DataFrame]:
    """The records that were merged or nearly so, the copies of texts, and what was left out."""
    net, copies = fit.net, np.delete(np.arange(len(fit.net)), fit.distinct)
    if net.screening is None and not len(copies):
        return {}
    table = (net.screening or Screening([])).table()
    listed = {frozenset(pair) for pair in zip(table["id"], table["document"], strict=True)}
    pairs = zip(copies, net.ids[copies], net.ids[fit.first_copy[copies]], strict=True)
    copies = np.array([row for row, *pair in pairs if frozenset(pair) not in listed], int)
    alike = _about_documents(fit).iloc[copies, :3].astype(object)
    alike = alike.assign(outcome="kept apart", document=net.ids[fit.first_copy[copies]])
    table = pd.concat([table.astype(object), alike.assign(reason=_SAME_TEXT)], ignore_index=True)
    if not linking.is_bibliography(net) and _own_years(net) is None:
        table = table.drop(columns="year")
    is_duplicate = table["outcome"].isin(["merged", "kept apart"])
    made = {"duplicates": table[is_duplicate]}
    if not is_duplicate.all():
        made["excluded"] = table[~is_duplicate].drop(columns="document")
    return made


def _topics(
    fit: Summary, found: Sequence[cautions.Caution], slopes: pd.DataFrame | None
) -> pd.DataFrame:
    columns: dict[str, Any] = {
        "topic": np.arange(fit.topics),
        "share": fit.shares,
        "documents": fit.sizes,
        "top_words": [", ".join(row) for row in fit.words],
        "coherence": fit.coherence,
        "reproducibility": fit.reproducibility,
    }
    if (counts := documents.citation_counts(fit)) is not None:
        columns["citations"] = [int(counts[rows].sum()) for rows in fit.members]
    if slopes is not None:
        columns |= dict(slopes.items())
    return fit.named(columns | {"caution": cautions.marks(found, fit.topics)})


def slopes_of(fit: Summary, level: float = trends.LEVEL) -> pd.DataFrame | None:
    """As `effects` gives them. A fit that can have no refits is taken at its own proportions.

    A topic that does not recur is only "perhaps" rising or falling, whatever its interval: another
    fit would share out its documents among other topics.
    """
    if (years := times_of(fit.net, time_column(fit.net, finest=True))) is None:
        return None
    none = np.zeros(0, int)
    refits = fit.refits or trends.Refits(fit.theta, none, none, none)
    years = np.where(np.diff(fit.net.counts.indptr) > 0, years, np.nan)
    if (slopes := trends.slopes(refits, years, fit.link_clusters, level)) is not None:
        hedged = slopes["trend"].str.replace(r"(^|; )(?!perhaps|no )", r"\1perhaps ", regex=True)
        slopes["trend"] = slopes["trend"].mask(fit.does_not_recur, hedged)
    return slopes


def _about_documents(fit: Summary) -> pd.DataFrame:
    """The first four columns are blank if they are not known."""
    net, sources = fit.net, documents.sources(fit.net)
    titles, dois, years = net.titles, documents.dois(net), _own_years(net)
    columns = {
        "id": net.ids,
        "title": "" if titles is None else titles.array,
        "year": _whole(np.full(len(net), np.nan) if years is None else years),
        "doi": "" if dois is None else dois.array,
        "source": sources and np.append(sources[1].to_numpy(object), "")[sources[0]],
        "citations": documents.citation_counts(fit),
        "cited_in_collection": documents.cited_here(fit),
    }
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


def _own_years(net: DocumentNetwork) -> np.ndarray | None:
    """With those that trends leave out for being far from the others."""
    years = net.column("year")
    return years_of(net) if years is None else np.floor(years.to_numpy(float, na_value=np.nan))


def _top_documents(fit: Summary, about: pd.DataFrame, top: int) -> pd.DataFrame:
    lists = {"typical": documents.typical(fit, top), "most cited": documents.most_cited(fit, top)}
    entries = [
        (topic, kind, rank, row)
        for topic in range(fit.topics)
        for kind, rows in lists.items()
        for rank, row in enumerate(rows[topic].tolist(), 1)
    ]
    table = pd.DataFrame(entries, columns=["topic", "list", "rank", "row"])
    rows, topics = table.pop("row").to_numpy(int), table["topic"].to_numpy(int)
    shown = about.iloc[rows].reset_index(drop=True)
    shown.insert(4, "share", fit.theta[rows, topics])
    return fit.named(dict(table.join(shown).items()))


def _leading_topics(fit: Summary, about: pd.DataFrame) -> pd.DataFrame:
    known = fit.main < fit.topics
    leading = {
        "topic": _whole(np.where(known, fit.main, np.nan)),
        "name": np.array([*fit.names, ""], object)[fit.main],
        "share": np.where(known, fit.theta.max(axis=1), np.nan),
    }
    return about.iloc[:, :4].assign(**leading).join(about.iloc[:, 4:])


def top_authors(fit: Summary, top: int) -> pd.DataFrame | None:
    authors = fit.net.authors
    return _ranked(fit, "author", *authors, top) if authors and authors.members.nnz else None


def top_sources(fit: Summary, top: int) -> pd.DataFrame | None:
    if (sources := documents.sources(fit.net)) is None:
        return None
    codes, names = sources
    return _ranked(fit, "source", membership(codes, len(names)).T.tocsr(), names, top)


def _ranked(
    fit: Summary, kind: str, members: sparse.csr_array, names: pd.Index, top: int
) -> pd.DataFrame:
    """Each topic's authors or sources by their documents in it. Ties go to the more cited."""
    cited, totals = documents.citation_counts(fit), members.sum(axis=0).astype(int)
    parts = []
    for topic, rows in enumerate(fit.members):
        own = members[rows]
        counts = own.sum(axis=0).astype(int)
        merit = (fit.theta[rows, topic] if cited is None else cited[rows]) @ own
        present = np.flatnonzero(counts)
        best = present[np.lexsort((-merit[present], -counts[present]))[:top]]
        part = {"topic": topic, "rank": np.arange(len(best)) + 1, kind: names[best]}
        part |= {"documents": counts[best], "documents_in_all_topics": totals[best]}
        parts.append(
            pd.DataFrame(part if cited is None else part | {"citations": merit[best].astype(int)})
        )
    return fit.named(dict(pd.concat(parts, ignore_index=True).items()))


def pooled(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join neighbouring steps of time until each run has `FEW_DOCUMENTS`. A code of -1 is no step.

    Returns each document's run, and each run's first and last step that has documents.
    """
    steps, sizes = np.unique(codes[codes >= 0], return_counts=True)
    runs = [[index] for index in range(len(steps))]
    while len(runs) > 1 and min(totals := [sizes[run].sum() for run in runs]) < FEW_DOCUMENTS:
        smallest = int(np.argmin(totals))
        neighbours = [at for at in (smallest - 1, smallest + 1) if 0 <= at < len(runs)]
        first = min(smallest, min(neighbours, key=totals.__getitem__))
        runs[first] += runs.pop(first + 1)
    ends = steps[[[run[0], run[-1]] for run in runs]]
    return np.searchsorted(ends[:, 0], codes, "right") - 1, ends


def _trends(
    fit: Summary, years: np.ndarray | None, slopes: pd.DataFrame | None, level: float
) -> pd.DataFrame | None:
    if years is None:
        return None
    codes, distinct = pd.factorize(years, sort=True)
    table = _shares_over_time(fit, codes, {"year": distinct}, "documents_in_year", level)
    if slopes is not None:
        table["trend"] = slopes["trend"].to_numpy()[table["topic"]]
    return table


def _pooled_trends(fit: Summary, years: np.ndarray | None, level: float) -> pd.DataFrame | None:
    """None if every year has documents enough."""
    if years is None:
        return None
    codes, distinct = pd.factorize(years, sort=True)
    runs, ends = pooled(codes)
    if len(ends) == len(distinct):
        return None
    periods = {"first_year": distinct[ends[:, 0]], "last_year": distinct[ends[:, 1]]}
    return _shares_over_time(fit, runs, periods, "documents_in_period", level)


def _shares_over_time(
    fit: Summary, codes: np.ndarray, periods: dict[str, np.ndarray], total: str, level: float
) -> pd.DataFrame:
    count = codes.max() + 1
    found = trends.shares(fit.theta, codes, count, level, fit.links)
    led = np.zeros((fit.topics + 1, count), int)
    np.add.at(led, (fit.main[codes >= 0], codes[codes >= 0]), 1)
    columns = {
        "topic": np.repeat(np.arange(fit.topics), count),
        **{name: np.tile(years.astype(int), fit.topics) for name, years in periods.items()},
        "share": found.mean.T.ravel(),
        "lower": found.lower.T.ravel(),
        "upper": found.upper.T.ravel(),
        "documents": led[:-1].ravel(),
        total: np.tile(led.sum(axis=0), fit.topics),
    }
    return fit.named(columns)


def topic_links(fit: Summary) -> pd.DataFrame | None:
    """Each linked pair of topics once, the most linked first, and then each topic with itself.

    With several networks, `links` and `expected` add them up, and each has a column of its own.
    """
    if not fit.net.links.nnz:
        return None
    counts = linking.link_counts(fit)
    one, other = np.nonzero(np.triu(counts))
    order = np.lexsort((-counts[one, other], one == other))
    one, other = one[order], other[order]
    columns = {
        "topic": one,
        "other_topic": other,
        "other_name": np.array(fit.names, object)[other],
        "links": counts[one, other],
    }
    if len(networks := linking.networks(fit.net)) > 1:
        for each in networks:
            columns[f"{each.label}_links"] = linking.link_counts(fit, each.name)[one, other]
    columns["expected"] = linking.expected_counts(counts)[one, other]
    if fit.citations is not None:
        cites = linking.between(fit.citations, fit.main, fit.topics)
        columns |= {"cites_other": cites[one, other], "cited_by_other": cites[other, one]}
    return fit.named(columns)


def _whole(values: np.ndarray) -> Any:
    return pd.array(np.where(np.abs(values) < 2**53, values, np.nan), dtype="Int64")


def changes(fit: Summary, earlier: Summary) -> pd.DataFrame:
    """How each topic differs from the one with its number in an earlier fit.

    `change` says in words what moved, and is blank for a topic that is much as it was.
    """
    if earlier.topics != fit.topics:
        raise InputError(f"The earlier fit has {earlier.topics} topics, not {fit.topics}.")
    gained, lost = _words_only_in(fit, earlier), _words_only_in(earlier, fit)
    kept, known = _documents_kept(fit, earlier)
    said = []
    for topic, (now, before) in enumerate(zip(fit.shares, earlier.shares, strict=True)):
        parts = []
        if len(gained[topic]) > round((1 - _LEAST_WORDS_KEPT) * fit.words.shape[1]):
            parts.append(f"has new top words ({', '.join(gained[topic][:5])})")
        if abs(now - before) > _LEAST_SHIFT and max(now, before) > _MOST_GROWTH * min(now, before):
            parts.append(f"{'grew' if now > before else 'shrank'} from {before:.1%} to {now:.1%}")
        if kept[topic] < _LEAST_DOCUMENTS_KEPT:
            parts.append(f"kept {kept[topic]:.0%} of its documents")
        said.append(" and ".join(parts))
    new = np.bincount(fit.main[~known], minlength=fit.topics)[: fit.topics]
    return fit.named(
        {
            "topic": np.arange(fit.topics),
            "changed": [bool(each) for each in said],
            "change": said,
            "share_before": earlier.shares,
            "share": fit.shares,
            "documents_kept": kept,
            "new_documents": new,
            "words_gained": [", ".join(words) for words in gained],
            "words_lost": [", ".join(words) for words in lost],
        }
    )


def changes_in_words(table: pd.DataFrame) -> list[str]:
    changed = table[table["changed"]]
    count = (
        f"{len(changed) or 'None'} of the {len(table)} topics changed much since the earlier fit."
    )
    each = zip(changed["topic"], changed["change"], strict=True)
    return [count, *(f"Topic {topic} {change}." for topic, change in each)]


def _words_only_in(fit: Summary, other: Summary) -> list[list[str]]:
    """Of each topic's top words. One fit may show a word in the singular and one in the plural."""
    columns = other.net.word_positions(fit.words.ravel()).reshape(fit.words.shape)
    rows = zip(fit.words, columns, other.columns(other.words), strict=True)
    return [words[~np.isin(own, theirs)].tolist() for words, own, theirs in rows]


def _documents_kept(fit: Summary, earlier: Summary) -> tuple[np.ndarray, np.ndarray]:
    """The share of its documents in both fits that each topic still leads, and which those are."""
    rows = earlier.net.ids.get_indexer(fit.net.ids)
    known = rows >= 0
    # Ids such as 0, 1, 2 can name other documents now, and those have other lengths.
    lengths = [each.net.counts.sum(axis=1) for each in (fit, earlier)]
    alike = np.isclose(lengths[0], lengths[1][rows], rtol=0.05)
    if (
        fit.net.ids.equals(pd.RangeIndex(len(rows)).astype(str))
        and alike[known].sum() < known.sum() / 2
    ):
        known[:] = False
    before, now = earlier.main[rows[known]], fit.main[known]
    had, has = (np.bincount(x, minlength=fit.topics + 1)[:-1] for x in (before, now[now == before]))
    return has / np.where(had > 0, had, np.nan), known
