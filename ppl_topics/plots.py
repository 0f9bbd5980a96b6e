"""The report's plots in matplotlib. Each takes a fit, and returns its axes or its figure.

Sizes go with `rcParams["font.size"]`: at 8 points, a figure is as wide as a printed page's text.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise, product
from math import ceil
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import font_manager
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ppl_topics._terminal import printable
from ppl_topics.errors import InputError
from ppl_topics.io.columns import plain_name
from ppl_topics.report import documents, layout, linking, tables, trends
from ppl_topics.report.documents import Grouping, groupings
from ppl_topics.report.summary import (
    NO_TOPIC,
    Summary,
    colour,
    distinctive_word_list,
    top_word_list,
)

if TYPE_CHECKING:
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

_PAGE_WIDTH, _PAGE_HEIGHT = 8.6, 11.3  # in inches, at a font size of 10; 17.5 by 23 cm at 8
_LINE_HEIGHT, _CHARACTER_WIDTH = 0.16, 0.08
_PANELS_A_ROW = 4
_PANEL_LINE, _LONGEST_WORD = 26, 40  # characters
_MOST_TOPICS_WITH_COUNTS = 24
_MOST_DOTS_AS_SHAPES = 10_000  # more would make a PDF or SVG file slow to open
_FOR_PRINT: Any = {
    "font.size": 8,
    "figure.max_open_warning": 0,
    "savefig.dpi": 300,
    "savefig.bbox": "tight",
    "pdf.fonttype": 42,  # TrueType, since many publishers refuse Type 3
    "svg.fonttype": "none",  # text stays text, and can be edited
    "svg.hashsalt": "",  # with the dates left out, the same figure is the same file
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def shares(
    fit: "Fit | Summary", *, topics: Iterable[int] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a bar for each topic's mean share of a document.

    Parameters
    ----------
    fit : Fit
        The fitted model.
    topics : list of int, optional
        The topics to show. By default, all that are not set aside.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> pt.plots.shares(fit).figure.savefig("shares.svg")
    """
    chosen = _chosen(fit := _summary(fit), topics)
    names = _names(fit, chosen, 60)
    ax = _axes(ax, 7, 0.8 + _height(names))
    _bars(ax, names, fit.shares[chosen], list(map(colour, chosen)))
    ax.set(xlabel="mean share of a document", ylabel="topic")
    ax.set_xlim(0, 1.05 * fit.shares[chosen + fit.shown].max())
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return ax


def words(
    fit: "Fit | Summary",
    n: int = 10,
    *,
    distinctive: bool = False,
    topics: Iterable[int] | None = None,
) -> Figure:
    """Draw a panel of words for each topic.

    Parameters
    ----------
    fit : Fit
        The fitted model.
    n : int, default 10
        How many words each panel has.
    distinctive : bool, default False
        By default the words are the top words, and a bar is p(word | topic). If true, they are
        those that other topics seldom use, and a bar is p(topic | word).
    topics : list of int, optional
        The topics to show. By default, all that are not set aside.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = pt.plots.words(fit, 5, topics=[0, 1])
    """
    fit = _summary(fit)
    found = (distinctive_word_list if distinctive else top_word_list)(fit, n)
    labels = [[_plain(word, _LONGEST_WORD) for word in row] for row in found.words]
    longest = max(len(label) for row in labels for label in row)
    size = 0.7 + _CHARACTER_WIDTH * longest, 0.4 + _LINE_HEIGHT * found.words.shape[1]
    figure, panels = _panels(fit, topics, size, "right")
    for topic, ax in panels:
        _bars(ax, labels[topic], found.values[topic], colour(topic))
    meaning = "share of the word's uses" if distinctive else "share of the topic's words"
    figure.supxlabel(meaning, fontsize="medium")
    return figure


def network_map(
    fit: "Fit | Summary", *, topics: Iterable[int] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the documents, placed by their links and coloured by their largest topic.

    Parameters
    ----------
    fit : Fit
        The fitted model.
    topics : list of int, optional
        The topics to colour and name. By default, all that are not set aside.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = pt.plots.network_map(fit)
    """
    chosen = _chosen(fit := _summary(fit), topics)
    chart, names = layout.network_map(fit), _names(fit, chosen, 36)
    ax = _axes(ax, _PAGE_WIDTH, max(5.5, 0.7 * _height(names)))
    lines, as_image = chart.places[chart.lines], len(chart.rows) > _MOST_DOTS_AS_SHAPES
    faint = min(0.4, 4.5 / max(len(lines), 1) ** 0.5)
    style: dict[str, Any] = {"colors": "0.3", "linewidths": 0.3, "alpha": faint}
    ax.add_collection(LineCollection(list(lines), rasterized=as_image, **style))
    palette = np.array([colour(k) if k in chosen else NO_TOPIC for k in range(fit.topics + 1)])
    size, colours = np.clip(10_000 / len(chart.rows), 0.3, 30), palette[fit.main[chart.rows]]
    across, down = chart.places.T
    ax.scatter(across, down, size, colours, linewidths=0, zorder=3, rasterized=as_image)
    for topic in filter(chart.centres.__contains__, chosen):
        box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": colour(topic), "alpha": 0.85}
        x, y = chart.centres[topic]
        ax.text(x, y, str(topic), ha="center", va="center", c="0.1", bbox=box, zorder=4)
    dots = [Line2D([], [], marker="o", linestyle="", color=each) for each in palette[chosen]]
    key = {"title": "leading topic", "alignment": "left", "fontsize": "small", "frameon": False}
    ax.legend(dots, names, loc="center left", bbox_to_anchor=(1, 0.5), **key)
    sample = "a sample of " * (len(chart.rows) < len(fit.net))
    caption = f"Dots: {sample}{len(chart.rows):,} documents."
    if len(chosen) < fit.topics:
        caption += " Grey ones have other topics."
    if len(lines):
        sample = "a sample of the " * (2 * len(lines) < fit.links.nnz)
        caption += f" Lines: {sample}{_links_meant(fit)}."
    ax.set_title(_wrapped(caption, 90), loc="left", fontsize="small")
    ax.set_aspect("equal")
    ax.invert_yaxis()  # as on the page
    ax.set_axis_off()
    return ax


def topic_links(
    fit: "Fit | Summary", *, topics: Iterable[int] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the number of links that join each two topics. Those within a topic are grey.

    Parameters
    ----------
    fit : Fit
        The fitted model.
    topics : list of int, optional
        The topics that get a row. By default, all that are not set aside.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = pt.plots.topic_links(fit)
    """
    _require_links(fit := _summary(fit))
    chosen, counts = _chosen(fit, topics), linking.link_counts(fit)[:, fit.shown]
    names, numbers = _names(fit, chosen, 40), list(map(str, fit.shown))
    ax = _axes(ax, max(_PAGE_WIDTH, 4 + 0.11 * len(numbers)), 1.5 + _height(names))
    is_inside = np.equal.outer(range(fit.topics), fit.shown)
    most = (counts * ~is_inside)[chosen + fit.shown].max()
    across = np.where(is_inside, np.nan, counts)[chosen]
    _heat(ax, across, most, names, numbers, _wrapped(_links_meant(fit), 40), None)
    ax.set_facecolor("0.9")  # it shows where the image has no value
    if len(numbers) <= _MOST_TOPICS_WITH_COUNTS:
        for row, column in np.argwhere(counts[chosen]):
            ink = "white" if across[row, column] > 0.6 * most else "0.1"
            count = str(counts[chosen[row], column])
            ax.text(column, row, count, ha="center", va="center", size="x-small", c=ink)
    ax.set_xlabel("topic at the other end (grey: links within a topic)")
    return ax


def prevalence(
    fit: "Fit | Summary", by: Any = None, *, topics: Iterable[int] | None = None
) -> Figure:
    """Draw the topics' mean shares by year, or by another column of the documents.

    Over years or another ordered column, each topic has a panel, and thin lines show the 95%
    intervals. Years with few documents are pooled with their neighbours. Any other column gives a
    shaded table.

    Parameters
    ----------
    fit : Fit
        The fitted model.
    by : str, optional
        The column. By default, the first that the report shows.
    topics : list of int, optional
        The topics to show. By default, all that are not set aside.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = pt.plots.prevalence(fit, "venue")
    """
    fit = _summary(fit)
    if not (found := groupings(fit.net, by)):
        raise InputError("The documents have no year or venue, so name a metadata column in by=.")
    if (group := found[0]).ordered:
        return _shares_in_order(fit, group, topics)
    means = trends.shares(fit.theta, group.codes, len(group.labels)).mean
    names = _names(fit, chosen := _chosen(fit, topics), 40)
    labels = [_wrapped(f"{x} ({n:,})", 45) for x, n in zip(group.labels, group.sizes, strict=True)]
    longest = max(len(line) for label in labels for line in label.splitlines())
    width = 4.2 + max(_height(labels), 1.5)
    figure, ax = _figure(min(width, _PAGE_WIDTH), 1.3 + _height(names) + _CHARACTER_WIDTH * longest)
    most = means.T[chosen + fit.shown].max()
    _heat(ax, means.T[chosen], most, names, labels, "mean share of a document")
    ax.tick_params("x", labelrotation=90, labelsize="small" if width < _PAGE_WIDTH else "x-small")
    ax.set_xlabel(f"{_plain(group.column, 60)} (documents)")
    return figure


def _shares_in_order(fit: Summary, group: Grouping, topics: Iterable[int] | None) -> Figure:
    """A bar for each step, or a wider and paler one across each run of pooled steps."""
    codes, ends = group.codes, np.repeat(np.arange(len(group.labels))[:, None], 2, axis=1)
    title = _plain(group.column, 60)
    if group.is_time and ((group.sizes > 0) & (group.sizes < tables.FEW_DOCUMENTS)).any():
        codes, ends = tables.pooled(codes)
        title += f" (pale bars pool periods with under {tables.FEW_DOCUMENTS} documents)"
    means, lower, upper = trends.shares(fit.theta, codes, len(ends), links=fit.links)
    places, widths = ends.mean(axis=1), np.ptp(ends, axis=1) + 0.8
    ticks = np.unique(np.linspace(0, len(group.labels) - 1, 3).astype(int))
    figure, panels = _panels(fit, topics, (2, 1.5), "left", sharey=True)
    for topic, ax in panels:
        fills = [colour(topic) + ("80" if width > 1 else "") for width in widths]
        ax.bar(places, np.nan_to_num(means[:, topic]), widths, color=fills)
        ax.vlines(places, lower[:, topic], upper[:, topic], color="0.2", lw=0.5)
        ax.set_xticks(ticks, [_wrapped(group.labels[tick], 10) for tick in ticks], fontsize="small")
        ax.yaxis.set_major_formatter(_percent)
    ax.set_ylim(0, max(ax.get_ylim()[1], 1.05 * np.nanmax(upper[:, fit.shown])))
    figure.supxlabel(title, fontsize="medium")
    figure.supylabel("mean share (95% interval)", size="medium")
    return figure


def disagreements(fit: "Fit | Summary", n: int = 10, *, ax: Axes | None = None) -> Axes:
    """Draw the documents whose words favour one topic and whose neighbours favour another.

    Parameters
    ----------
    fit : Fit
        The fitted model.
    n : int, default 10
        The most documents to show. The clearest cases come first.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = pt.plots.disagreements(fit, 5)
    """
    _require_links(fit := _summary(fit))
    found = linking.disagreements(fit, n)
    ax, rows = _axes(ax, 12, 1.2 + 0.4 * len(found)), range(len(found))
    for side, sign in (("text", -1), ("link", 1)):
        topics = found[f"{side}_topic"]
        bars = ax.barh(rows, sign * found[f"{side}_share"], color=[colour(k) for k in topics])
        ax.bar_label(bars, _names(fit, topics, 24), padding=3, fontsize="x-small")
    titles = documents.titles(fit, fit.net.ids.get_indexer(found.index))[0]
    ax.set_yticks(
        rows, [_plain(title or id, 55) for title, id in zip(titles, found.index, strict=True)]
    )
    ax.set_xticks([-1, -0.5, 0, 0.5, 1], ["100%", "50%", "0", "50%", "100%"])
    ax.set(xlim=(-1.9, 1.9), xlabel="← largest topic of its words | of its neighbours →")
    ax.invert_yaxis()
    return ax


def history(fit: "Fit", *, ax: Axes | None = None) -> Axes:
    """Draw the objective at each step. It levels off as the fit converges.

    Parameters
    ----------
    fit : Fit
        The fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> pt.plots.history(fit).get_ylabel()
    'objective'
    """
    ax = _axes(ax, 6, 3.2)
    ax.plot(fit.history, color=colour(0))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="step", ylabel="objective", title="" if fit.converged else "not converged")
    return ax


def save_for_print(fit: Summary, by: Any, formats: Sequence[str], start: Path) -> None:
    """A review's figures, in each of these formats, as files whose paths begin with `start`.

    A figure that is too tall for a page goes on in further files, whose names end in -2, -3, ...
    """
    groups = groupings(fit.net, by)
    plots: dict[str, Callable[..., Any]] = {"shares": shares, "words": words}
    plots["map"] = network_map
    if fit.links.nnz:
        plots["topic_links"] = topic_links
    for group in groups:
        plots[f"by_{plain_name(group.column)[:60]}"] = partial(prevalence, by=group.column)
    texts = [*fit.names, *fit.words.flat, *(x for g in groups for x in (g.column, *g.labels))]
    fonts = {"font.family": _fonts_for(set(printable("".join(texts), " ")))}
    with plt.rc_context(_FOR_PRINT | fonts), plt.ioff(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        for name, plot in plots.items():
            figures = _in_pages(plot, fit)
            try:
                for (page, figure), kind in product(enumerate(figures, 1), formats):
                    path = f"{start}{name}{f'-{page}' * (page > 1)}.{kind}"
                    figure.savefig(path, metadata=_UNDATED.get(kind))
            finally:
                for figure in figures:
                    plt.close(figure)


def _in_pages(plot: Callable[..., Any], fit: Summary, pages: int = 1) -> list[Figure]:
    """The topics in equal runs, as few as give figures that each fit on a page."""
    run = ceil(len(fit.shown) / pages)
    if run > _PANELS_A_ROW:
        run += -run % _PANELS_A_ROW
    starts = range(0, len(fit.shown), run)
    figures = [plot(fit, topics=fit.shown[at : at + run]).figure for at in starts]
    filled = max(figure.get_figheight() for figure in figures) / (_scale() * _PAGE_HEIGHT)
    if filled <= 1 or run == 1:
        return figures
    for figure in figures:
        plt.close(figure)
    return _in_pages(plot, fit, ceil(pages * filled))


def _fonts_for(characters: set[str]) -> list[str]:
    """The usual families, and then installed ones for the characters that those lack."""
    usual = font_manager.findfont(font_manager.FontProperties())
    families = list(plt.rcParams["font.family"])
    missing = set(map(ord, characters)) - font_manager.get_font(usual).get_charmap().keys()
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        # The Last Resort font has a placeholder for every character.
        if missing and "Last Resort" not in font.name and Path(font.fname).is_file():
            covered = missing & font_manager.get_font(font.fname).get_charmap().keys()
            families += [font.name] * bool(covered)
            missing -= covered
    if missing:
        warnings.warn(
            f"No installed font has {chr(min(missing))!r}, so figures in PDF or PNG show boxes for "
            "such characters. SVG leaves the font to the reader's computer.",
            stacklevel=2,
        )
    return families


def _summary(fit: "Fit | Summary") -> Summary:
    if isinstance(fit, Summary):
        return fit
    from ppl_topics.results.describing import summary_of  # needs torch, which a Summary does not

    return summary_of(fit)


def _plain(text: str, longest: int = 40) -> str:
    """Between two dollar signs, matplotlib would read mathematics."""
    short = printable(text[:longest], " ") + "…" * (len(text) > longest)
    return short.replace("$", r"\$")


def _wrapped(text: str, width: int) -> str:
    return "\n".join(_plain(line, width) for line in wrap(text, width, max_lines=12))


def _percent(share: float, _: Any) -> str:
    return f"{100 * share:g}%"


def _names(fit: Summary, topics: Iterable[int], width: int) -> list[str]:
    names = fit.names
    return [_wrapped(f"{topic}: {names[topic]}", width) for topic in topics]


def _height(labels: list[str]) -> float:
    """Of equal rows in which no two neighbouring labels touch."""
    lines = [label.count("\n") + 1 for label in labels]
    most = max(map(sum, pairwise([1, *lines]))) / 2
    return len(labels) * (0.08 + _LINE_HEIGHT * most)


def _links_meant(fit: Summary) -> str:
    return " and ".join(network.label for network in linking.networks(fit.net)) + " links"


def _require_links(fit: Summary) -> None:
    if not fit.net.links.nnz:
        raise InputError("This plot needs links, and the fitted documents have none.")


def _chosen(fit: Summary, topics: Iterable[int] | None) -> list[int]:
    topics = fit.shown if topics is None else topics
    chosen = list(topics) if isinstance(topics, Iterable) else []
    if not chosen or any(topic not in range(fit.topics) for topic in chosen):
        raise InputError(f"topics must list numbers from 0 to {fit.topics - 1}, not {topics}.")
    return [int(topic) for topic in chosen]


def _scale() -> float:
    return plt.rcParams["font.size"] / 10


def _figure(width: float, height: float, *grid: int, **options: Any) -> tuple[Figure, Any]:
    size = _scale() * width, _scale() * height
    figure, axes = plt.subplots(*grid, figsize=size, layout="constrained", **options)
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    return ax or _figure(width, height)[1]


def _panels(
    fit: Summary,
    topics: Iterable[int] | None,
    least: tuple[float, float],
    side: str,
    **options: Any,
) -> tuple[Figure, Iterator[tuple[int, Axes]]]:
    """One for each chosen topic, of at `least` this size, with its name on that `side`."""
    names = _names(fit, chosen := _chosen(fit, topics), _PANEL_LINE)
    width, height = least
    a_row = min(_PANELS_A_ROW, int(_PAGE_WIDTH / width))
    columns = min(len(chosen), a_row)
    rows = [names[at : at + columns] for at in range(0, len(chosen), columns)]
    size = (
        0.6 + (_PAGE_WIDTH - 0.6) * columns / a_row,
        0.3 + sum(height + _LINE_HEIGHT * max(x.count("\n") + 1 for x in row) for row in rows),
    )
    figure, axes = _figure(*size, len(rows), columns, squeeze=False, **options)
    for name, ax in zip(names, axes.flat, strict=False):
        ax.set_title(name, loc=side, fontsize="small", weight="bold")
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
    most: float,
    rows: list[str],
    columns: list[str],
    meaning: str,
    written: Any = _percent,
) -> None:
    image = ax.imshow(
        values, cmap="Blues", vmin=0, vmax=most or 1, aspect="auto", interpolation="none"
    )
    ax.set_yticks(range(len(rows)), rows)
    crowded: dict[str, Any] = {"fontsize": "x-small", "rotation": 90} if len(columns) > 20 else {}
    ax.set_xticks(range(len(columns)), columns, **crowded)
    ax.set_ylabel("topic")
    ax.figure.colorbar(image, ax=ax, format=written and FuncFormatter(written), label=meaning)
