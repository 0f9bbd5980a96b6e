"""The report's plots in matplotlib. Each takes a fit, and returns its axes or its figure."""

from collections.abc import Iterable, Iterator
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ppl_topics._terminal import printable
from ppl_topics.errors import InputError
from ppl_topics.report import documents, layout, linking, trends
from ppl_topics.report.documents import groupings
from ppl_topics.report.summary import NO_TOPIC, colour, distinctive_word_list, top_word_list
from ppl_topics.results.describing import summary_of
from ppl_topics.results.fit import Fit

__all__ = [
    "disagreements",
    "history",
    "network_map",
    "prevalence",
    "shares",
    "topic_links",
    "words",
]

_PANELS_A_ROW = 4
_MOST_TOPICS_WITH_COUNTS = 30
_PANEL_LINE = 30  # characters


def shares(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Each topic's mean share of a document."""
    ax = _axes(ax, 7, 1 + 0.28 * fit.topics)
    _bars(ax, _names(fit), fit.prevalence, [colour(topic) for topic in range(fit.topics)])
    ax.set_xlabel("mean share of a document")
    return ax


def words(
    fit: Fit, n: int = 10, *, distinctive: bool = False, topics: Iterable[int] | None = None
) -> Figure:
    """A panel for each topic: p(word | topic), or p(topic | word) of its distinctive words."""
    found = (distinctive_word_list if distinctive else top_word_list)(summary_of(fit), n)
    names = _names(fit, _PANEL_LINE)
    figure, panels = _panels(fit, topics, 0.7 + 0.19 * found.words.shape[1])
    for topic, ax in panels:
        _bars(
            ax,
            [_plain(word, 24) for word in found.words[topic]],
            found.values[topic],
            colour(topic),
        )
        ax.set_title(names[topic], loc="right", fontsize="small")
    meaning = "share of the word's uses" if distinctive else "share of the topic's words"
    figure.supxlabel(meaning, fontsize="medium")
    return figure


def network_map(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The documents, placed by their links and coloured by their largest topic."""
    summary = summary_of(fit)
    chart, ax = layout.network_map(summary), _axes(ax, 11, 6.5)
    lines = chart.places[chart.lines]
    faint = min(0.4, 4.5 / max(len(lines), 1) ** 0.5)
    ax.add_collection(LineCollection(list(lines), colors="0.3", linewidths=0.4, alpha=faint))
    palette = np.array([*map(colour, range(fit.topics)), NO_TOPIC])
    size = np.clip(25_000 / len(chart.rows), 0.5, 60)
    across, down = chart.places.T
    ax.scatter(across, down, size, palette[summary.main[chart.rows]], linewidths=0, zorder=3)
    for topic, (x, y) in chart.centres.items():
        box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": colour(topic), "alpha": 0.85}
        ax.text(x, y, str(topic), ha="center", va="center", size=8, c="0.1", bbox=box, zorder=4)
    dots = [Line2D([], [], marker="o", linestyle="", color=each) for each in palette[:-1]]
    key = {"ncols": -(-fit.topics // 30), "fontsize": "small", "frameon": False}
    ax.legend(dots, _names(fit), loc="center left", bbox_to_anchor=(1, 0.5), **key)
    if len(chart.rows) < len(fit.net):
        ax.set_title(f"a sample of {len(chart.rows):,} documents", fontsize="medium")
    ax.set_aspect("equal")
    ax.invert_yaxis()  # as on the page
    ax.set_axis_off()
    return ax


def topic_links(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The number of links that join each two topics. Those within a topic are left pale."""
    _require_links(fit)
    side = min(3 + 0.25 * fit.topics, 16)
    ax = _axes(ax, side + 3, side)
    counts = linking.link_counts(summary_of(fit))
    across = np.where(np.eye(fit.topics), np.nan, counts)
    _heat(ax, across, _names(fit), list(map(str, range(fit.topics))), "links", None)
    dark = np.nan_to_num(across) > 0.6 * np.nan_to_num(across).max()
    for row, column in np.argwhere(counts) if fit.topics <= _MOST_TOPICS_WITH_COUNTS else ():
        ink = "0.5" if row == column else "white" if dark[row, column] else "0.1"
        ax.text(column, row, str(counts[row, column]), ha="center", va="center", size=6, c=ink)
    ax.set_xlabel("topic at the other end")
    return ax


def prevalence(fit: Fit, by: Any = None, *, topics: Iterable[int] | None = None) -> Figure:
    """The topics' mean shares by a metadata column; by default, the report's first.

    Over years or another ordered column, thin lines show the 95% intervals.
    """
    found = groupings(fit.net, by)
    if not found:
        raise InputError("The documents have no year or venue, so name a metadata column in by=.")
    group, labels = found[0], [_plain(label, 24) for label in found[0].labels]
    names = _names(fit, _PANEL_LINE) if group.ordered else _names(fit)
    links = summary_of(fit).links if group.ordered else None
    means, lower, upper = trends.shares(fit.theta, group.codes, len(labels), links=links)
    if group.ordered:
        figure, panels = _panels(fit, topics, 2)
        ticks = np.unique(np.linspace(0, len(labels) - 1, 3).astype(int))
        for topic, ax in panels:
            places = range(len(labels))
            ax.bar(places, np.nan_to_num(means[:, topic]), color=colour(topic))
            ax.vlines(places, lower[:, topic], upper[:, topic], color="0.2", lw=0.6)
            ax.set_xticks(ticks, [labels[tick] for tick in ticks], fontsize="small")
            ax.yaxis.set_major_formatter(_percent)
            ax.set_title(names[topic], loc="left", fontsize="small")
    else:
        chosen = _chosen(fit, topics)
        figure, ax = _figure(5 + 0.35 * len(labels), 2 + 0.28 * len(chosen))
        _heat(ax, means.T[chosen], [names[k] for k in chosen], labels, "mean share of a document")
        plt.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    figure.supxlabel(_plain(group.column), fontsize="medium")
    return figure


def disagreements(fit: Fit, n: int = 10, *, ax: Axes | None = None) -> Axes:
    """The documents whose words favour one topic and whose neighbours favour another."""
    _require_links(fit)
    found = linking.disagreements(summary_of(fit), n)
    ax, rows = _axes(ax, 12, 1.2 + 0.4 * len(found)), range(len(found))
    names = _names(fit, 24)
    for side, sign in (("text", -1), ("link", 1)):
        topics = found[f"{side}_topic"]
        bars = ax.barh(rows, sign * found[f"{side}_share"], color=[colour(k) for k in topics])
        ax.bar_label(bars, [names[topic] for topic in topics], padding=3, fontsize="x-small")
    titles = documents.titles(summary_of(fit), fit.net.ids.get_indexer(found.index))[0]
    ax.set_yticks(
        rows, [_plain(title or id, 55) for title, id in zip(titles, found.index, strict=True)]
    )
    ax.set_xticks([-1, -0.5, 0, 0.5, 1], ["100%", "50%", "0", "50%", "100%"])
    ax.set(xlim=(-1.9, 1.9), xlabel="← largest topic of its words | of its neighbours →")
    ax.invert_yaxis()
    return ax


def history(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The objective at each step."""
    ax = _axes(ax, 6, 3.2)
    ax.plot(fit.history, color=colour(0))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="step", ylabel="objective", title="" if fit.converged else "not converged")
    return ax


def _plain(text: str, longest: int = 40) -> str:
    """Between two dollar signs, matplotlib would read mathematics."""
    short = printable(text[:longest], " ") + "…" * (len(text) > longest)
    return short.replace("$", r"\$")


def _percent(share: float, _: Any) -> str:
    return f"{100 * share:g}%"


def _names(fit: Fit, width: int = 60) -> list[str]:
    """Whole, on lines of this many characters."""
    names = (f"{topic}: {name}" for topic, name in enumerate(summary_of(fit).names))
    return ["\n".join(_plain(line, width) for line in wrap(name, width)) for name in names]


def _require_links(fit: Fit) -> None:
    if not fit.net.links.nnz:
        raise InputError("This plot needs links, and the fitted documents have none.")


def _chosen(fit: Fit, topics: Iterable[int] | None) -> list[int]:
    topics = range(fit.topics) if topics is None else topics
    chosen = list(topics) if isinstance(topics, Iterable) else []
    if not chosen or any(topic not in range(fit.topics) for topic in chosen):
        raise InputError(f"topics must list numbers from 0 to {fit.topics - 1}, not {topics}.")
    return [int(topic) for topic in chosen]


def _figure(width: float, height: float, *grid: int, **options: Any) -> tuple[Figure, Any]:
    figure, axes = plt.subplots(*grid, figsize=(width, height), layout="constrained", **options)
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    return ax or _figure(width, height)[1]


def _panels(
    fit: Fit, topics: Iterable[int] | None, height: float
) -> tuple[Figure, Iterator[tuple[int, Axes]]]:
    chosen = _chosen(fit, topics)
    columns = min(len(chosen), _PANELS_A_ROW)
    rows = -(-len(chosen) // columns)
    figure, axes = _figure(2.8 * columns, 0.3 + height * rows, rows, columns, squeeze=False)
    for spare in axes.flat[len(chosen) :]:
        spare.remove()
    return figure, zip(chosen, axes.flat, strict=False)


def _bars(ax: Axes, labels: list[str], values: Any, colours: Any) -> None:
    ax.barh(range(len(labels)), values, color=colours, tick_label=labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(_percent)


def _heat(
    ax: Axes,
    values: np.ndarray,
    rows: list[str],
    columns: list[str],
    meaning: str,
    written: Any = _percent,
) -> None:
    image = ax.imshow(values, cmap="Blues", vmin=0, aspect="auto")
    size = "medium" if len(rows) <= 40 else "x-small"
    ax.set_yticks(range(len(rows)), rows, fontsize=size)
    ax.set_xticks(range(len(columns)), columns, fontsize=size, rotation=90 * (len(columns) > 25))
    ax.figure.colorbar(image, ax=ax, format=written and FuncFormatter(written), label=meaning)
