"""A table of effects, as a picture."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

_COLUMNS = 4
_TITLE_WIDTH = 30  # characters


def plot(table: pd.DataFrame, names: pd.Series, is_curve: bool) -> Any:
    """A figure with a panel for each topic's curve, or else for each term."""
    from matplotlib.ticker import PercentFormatter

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
    height = 1 + 0.28 * table["topic"].nunique()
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
    return textwrap.shorten(f"{topic}: {names[topic]}", width, placeholder="…")


def _panels(groups: Any, size: tuple[float, float], margin: float = 0.5, **options: Any) -> Any:
    from matplotlib import pyplot

    columns = min(_COLUMNS, len(groups))
    rows = -(-len(groups) // columns)
    inches = margin + size[0] * columns, 0.4 + size[1] * rows
    _, axes = pyplot.subplots(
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
    labels = [textwrap.shorten(str(x), _TITLE_WIDTH, placeholder="…") for x in values]
    ax.set_xticks(places, labels, rotation=45, ha="right", parse_math=False)
    ax.set_xlim(-0.5, len(rows) - 0.5)
