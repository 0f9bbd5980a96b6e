"""The figures that results draw of themselves: coefficients, effects, topic counts, hierarchies."""

import textwrap
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

_INCHES_PER_TOPIC = 0.3
_COLUMNS = 4
_TITLE_WIDTH = 30  # characters
_TITLES = {
    "modularity": "Modularity Q ↑",
    "perplexity": "Held-out perplexity ↓",
    "gain": "Held-out gain, nats a word ↑",
    "coherence": "NPMI coherence ↑",
    "stability": "Stability ↑",
}


def plot_coefficients(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw a table from `Fit.coefficients`: a row of dots for each topic, named by its words."""
    if ax is None:
        size = 8, 1.2 + _INCHES_PER_TOPIC * len(table)
        _, ax = plt.subplots(figsize=size, layout="constrained")
    single = list(table.columns) == ["coefficient", "expected", "words"]
    values, rows = table.iloc[:, : 1 if single else -1], np.arange(len(table))
    markers = np.resize(np.repeat(list("os^Dv"), 10), values.shape[1])  # colours repeat after ten
    dots = [ax.plot(x, rows, m)[0] for (_, x), m in zip(values.items(), markers, strict=True)]
    if not single:
        legend = ax.legend(dots, map(str, values.columns), loc="upper left", bbox_to_anchor=(1, 1))
        for text in legend.get_texts():
            text.set_parse_math(False)
    names = [f"{topic}: {words}" for topic, words in table.iloc[:, -1].items()]
    ax.set_yticks(rows, names, parse_math=False)
    ax.set(xlabel="coefficient", ylim=(len(table) - 0.5, -0.5))
    ax.grid(axis="y", alpha=0.3)
    return ax


def plot_effects(table: pd.DataFrame, names: pd.Series, is_curve: bool) -> Any:
    """A figure with a panel for each topic's curve, or else for each term."""
    if is_curve:
        panels = _panels(table.groupby("topic"), (2.9, 2.2), sharex=True, sharey=True)
        for ax, topic, rows in panels:
            _curve(ax, rows)
            ax.set_title(_label(topic, names, _TITLE_WIDTH), fontsize=9, parse_math=False)
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_ylim(bottom=0)
        ax.figure.supxlabel(str(table.columns[1]), fontsize=10, parse_math=False)
        ax.figure.supylabel("share of a document", fontsize=10)
        return ax.figure
    terms = table[(table["term"] != "Intercept") | (table["term"].nunique() == 1)]
    lines = max(_label(topic, names, 40).count("\n") for topic in table["topic"].unique())
    height = 1 + (0.28 + 0.15 * lines) * table["topic"].nunique()
    for ax, term, rows in _panels(terms.groupby("term", sort=False), (3, height), 2.5, sharey=True):
        places = np.arange(len(rows))
        ax.axvline(0, color="0.6", linewidth=0.8)
        ax.hlines(places, 100 * rows["lower"], 100 * rows["upper"])
        ax.plot(100 * rows["estimate"], places, "o", markersize=4)
        ax.set_yticks(places, [_label(x, names, 40) for x in rows["topic"]], parse_math=False)
        ax.set_ylim(len(rows) - 0.5, -0.5)
        ax.set_title(textwrap.fill(term, _TITLE_WIDTH), fontsize=9, parse_math=False)
        ax.grid(axis="y", alpha=0.3)
    ax.figure.supxlabel("change in the share of a document, in percentage points", fontsize=10)
    return ax.figure


def _label(topic: Any, names: pd.Series, width: int) -> str:
    return textwrap.fill(f"{topic}: {names[topic]}", width)


def _panels(groups: Any, size: tuple[float, float], margin: float = 0.5, **options: Any) -> Any:
    columns = min(_COLUMNS, len(groups))
    rows = -(-len(groups) // columns)
    inches = margin + size[0] * columns, 0.4 + size[1] * rows
    _, axes = plt.subplots(
        rows, columns, figsize=inches, layout="constrained", squeeze=False, **options
    )
    for above, spare in zip(
        axes.flat[len(groups) - columns :], axes.flat[len(groups) :], strict=False
    ):
        spare.remove()
        above.tick_params(labelbottom=True)
    return [(ax, key, part) for ax, (key, part) in zip(axes.flat, groups, strict=False)]


def _curve(ax: Any, rows: pd.DataFrame) -> None:
    values = rows.iloc[:, 1]
    if pd.api.types.is_numeric_dtype(values) and len(values) > 2:
        ax.fill_between(values, rows["lower"], rows["upper"], alpha=0.25, linewidth=0)
        ax.plot(values, rows["estimate"])
        return
    places = np.arange(len(rows))
    ax.vlines(places, rows["lower"], rows["upper"])
    ax.plot(places, rows["estimate"], "o", markersize=4)
    labels = [textwrap.fill(str(x), _TITLE_WIDTH) for x in values]
    ax.set_xticks(places, labels, rotation=45, ha="right", parse_math=False)
    ax.set_xlim(-0.5, len(rows) - 0.5)


def topic_choice(table: pd.DataFrame, best: int, criterion: str) -> Figure:
    shown = [name for name in _TITLES if name in table and table[name].notna().any()] or [criterion]
    inches = (2.8 * len(shown), 2.6)
    figure, panels = plt.subplots(
        1, len(shown), figsize=inches, layout="constrained", squeeze=False
    )
    for name, axes in zip(shown, panels[0], strict=True):
        axes.plot(table.index, table[name], "o-", color="C0" if name == criterion else "0.5", ms=4)
        axes.axvline(best, color="C1", linestyle="--", linewidth=1)
        axes.set(title=_TITLES[name], xlabel="topics")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def tree(graph: nx.DiGraph, root: str, words: int) -> Figure:
    """An indented outline: a line for each node, so that labels never overlap."""
    order = list(nx.dfs_preorder_nodes(graph, root))
    line, depth = {node: i for i, node in enumerate(order)}, nx.shortest_path_length(graph, root)
    figure, axes = plt.subplots(figsize=(9, 0.26 * len(order) + 0.3), layout="constrained")
    for parent, child in graph.edges:
        xs, ys = (
            [depth[parent], depth[parent], depth[child]],
            [line[parent], line[child], line[child]],
        )
        axes.plot(xs, ys, color="0.75", linewidth=1, zorder=1)
    branches = list(graph.successors(root))
    for node in order:
        about = graph.nodes[node]
        colour = "0.3" if node == root else f"C{branches.index(node.partition('.')[0]) % 10}"
        axes.scatter(depth[node], line[node], s=70 / (1 + depth[node]), color=colour, zorder=2)
        size = f"{len(about['documents']):,} {about['kind']}"
        label = f"{node}  {', '.join(about['words'][:words])}  ({size})"
        weight = "bold" if graph.out_degree(node) else "normal"
        axes.text(
            depth[node] + 0.35,
            line[node],
            label,
            va="center",
            size=9,
            weight=weight,
            parse_math=False,
        )
    axes.set(xlim=(-0.3, 20), ylim=(len(order) - 0.5, -0.5))
    axes.set_axis_off()
    return figure
