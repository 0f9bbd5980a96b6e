"""Everything that goes into the page, as plain data. What is not here cannot leak from it."""

from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.report import grouping, layout, linking, topics
from ppl_topics.result import Fit
from ppl_topics.result.colours import colour, ink

_WORDS = 15
_TOP_DOCUMENTS = 10
_LINKED_TOPICS = 5
_MOST_LINKS = 400_000
_MOST_TOPICS_IN_MATRIX = 100
_MOST_HISTORY = 400
_LONGEST_TEXT = 200


def shortened(text: str, longest: int = _LONGEST_TEXT) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def content(fit: Fit, by: Any, table: pd.DataFrame, text: np.ndarray) -> dict[str, Any]:
    """Documents are referred to by their place on the map.

    `table` is `health.topic_table`, and `text` is `linking.text_topics`.
    """
    net, groups = fit.net, grouping.groupings(fit.net, by)
    best = topics.typical_documents(fit, _TOP_DOCUMENTS)
    odd = linking.disagreements(fit, text=text)
    odd_rows = net.ids.get_indexer(odd.index)
    chart = layout.network_map(fit, np.union1d(best, odd_rows))
    flows = linking.flows(fit.net, fit.theta)
    odd.insert(0, "document", np.searchsorted(chart.rows, odd_rows))
    return {
        "total": len(net),
        "untitled": net.titles is None,
        "topics": _topics(fit, table, flows, chart, np.searchsorted(chart.rows, best)),
        "documents": _documents(fit, chart),
        "links": _packed(chart.links[:_MOST_LINKS], "<u4"),
        "lines": min(len(chart.links), layout.MOST_LINES),
        "all_lines": len(chart.links) <= layout.MOST_LINES and len(chart.rows) == len(net),
        "groupings": [_grouping(fit, group, chart.rows) for group in groups],
        "matrix": _matrix(flows, table) if flows.any() else None,
        "disagreements": odd.round(3).to_dict("records"),
        "history": _history(fit),
    }


def _topics(
    fit: Fit, table: pd.DataFrame, flows: np.ndarray, chart: layout.Map, best: np.ndarray
) -> list[dict[str, Any]]:
    def pairs(found: topics.Words, topic: int) -> list[tuple[str, float | None]]:
        words = [shortened(word, 60) for word in found.words[topic]]
        return list(zip(words, _rounded(found.values[topic], 5), strict=True))

    def linked(topic: int) -> list[tuple[int, float]]:
        others = [int(k) for k in np.argsort(-shares[topic], kind="stable")[: _LINKED_TOPICS + 1]]
        kept = [k for k in others if k != topic and shares[topic, k] > 0][:_LINKED_TOPICS]
        return [(k, round(shares[topic, k], 4)) for k in kept]

    probable, own = topics.probable_words(fit, _WORDS), topics.distinctive_words(fit, _WORDS)
    shares, centres = linking.row_shares(flows), chart.centres()
    short_names = topics.names(fit, 2)
    measures = {str(name): _rounded(column.to_numpy(float)) for name, column in table.items()}
    return [
        {
            "number": topic,
            "name": shortened(name, 80),
            "short_name": shortened(short_names[topic], 40),
            "colour": colour(topic),
            "ink": ink(topic),
            "centre": _rounded(centres[topic]) if topic in centres else None,
            "probable": pairs(probable, topic),
            "distinctive": pairs(own, topic),
            "best": best[topic].tolist(),
            "best_shares": _rounded(fit.theta[chart.rows[best[topic]], topic]),
            "linked": linked(topic),
            **{measure: values[topic] for measure, values in measures.items()},
        }
        for topic, name in enumerate(topics.names(fit))
    ]


def _documents(fit: Fit, chart: layout.Map) -> dict[str, Any]:
    net, rows = fit.net, chart.rows
    titles, untitled = topics.titles(fit, rows)
    return {
        "ids": [shortened(id) for id in net.ids[rows].tolist()],
        "titles": [shortened(title) for title in titles],
        "untitled": _packed(untitled, "u1"),
        "places": _packed(np.rint(chart.places * 65535), "<u2"),
        "topics": _packed(chart.topics, "<u2"),
        "shares": _packed(np.rint(chart.shares * 100), "u1"),
        "degrees": _packed(np.diff(linking.both_ways(net).indptr)[rows], "<u4"),
    }


def _grouping(fit: Fit, group: grouping.Grouping, rows: np.ndarray) -> dict[str, Any]:
    return {
        "column": shortened(group.column, 60),
        "labels": [shortened(label, 80) for label in group.labels],
        "ordered": group.ordered,
        "sizes": group.sizes.tolist(),
        "shares": [_rounded(row) for row in group.prevalence(fit).to_numpy().T],
        "codes": _packed(group.codes[rows], "i1"),
    }


def _matrix(flows: np.ndarray, table: pd.DataFrame) -> dict[str, Any]:
    shown = np.sort(table["documents"].nlargest(_MOST_TOPICS_IN_MATRIX).index)
    shares = linking.row_shares(flows)[np.ix_(shown, shown)]
    return {"topics": shown.tolist(), "shares": [_rounded(row) for row in shares]}


def _history(fit: Fit) -> list[tuple[int, float]]:
    history = fit.history[np.isfinite(fit.history)]
    steps = np.linspace(0, len(history) - 1, min(len(history), _MOST_HISTORY))
    history = history.iloc[steps.round().astype(int)]
    return list(zip(history.index.tolist(), history.round(3).tolist(), strict=True))


def _rounded(values: np.ndarray, digits: int = 4) -> list[float | None]:
    """JSON has no NaN."""
    return [value if value == value else None for value in values.round(digits).tolist()]


def _packed(values: np.ndarray, dtype: str) -> str:
    return b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()
