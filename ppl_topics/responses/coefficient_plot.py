"""Topics by coefficient, as a picture."""

from typing import Any

import numpy as np
import pandas as pd

_INCHES_PER_TOPIC = 0.3


def plot(table: pd.DataFrame, ax: Any = None) -> Any:
    """Draw a table from `Fit.coefficients`: a row of dots for each topic, named by its words."""
    if ax is None:
        from matplotlib import pyplot

        size = 8, 1.2 + _INCHES_PER_TOPIC * len(table)
        _, ax = pyplot.subplots(figsize=size, layout="constrained")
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
