"""Figures for the choice of a topic count and for a hierarchy."""

import networkx as nx
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_TITLES = {
    "modularity": "Modularity Q ↑",
    "perplexity": "Held-out perplexity ↓",
    "gain": "Held-out gain, nats a word ↑",
    "coherence": "NPMI coherence ↑",
    "stability": "Stability ↑",
}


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
