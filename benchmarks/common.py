"""What the benchmarks share: the data, the clock and the form of a result."""

import argparse
import json
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from functools import cache, wraps
from pathlib import Path
from typing import Any, NamedTuple

DATA = Path(os.environ.get("PPL_TOPICS_DATA", Path(__file__).resolve().parents[2] / "shared/data"))

SEEDS = range(5)  # a headline ratio is of the mean time over these


class Row(NamedTuple):
    """One line of a table in docs/benchmarks.md. Every cell is ready to print."""

    work: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""


@cache
def network(name: str) -> Any:
    import ppl_topics as pt

    folder = DATA / name
    with warnings.catch_warnings(action="ignore", category=pt.DataWarning):
        if name == "vis":
            return pt.read_network(folder / "papers.csv")
        documents = next(folder.glob("documents.csv*"))
        return pt.read_network(documents, next(folder.glob("links.csv*"), None))


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_time(work: Callable[[], Any], repeats: int = 3) -> float:
    """The shortest of some runs, after one that warms caches."""
    work()
    return min(timed(work)[0] for _ in range(repeats))


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def table(rows: list[Row]) -> str:
    used = [i for i in range(len(Row._fields)) if any(row[i] for row in rows)]
    lines = [[Row._fields[i].capitalize() for i in used], ["---"] * len(used)]
    lines += [[row[i] for i in used] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main(measure: Callable[[bool], Iterable[Row]]) -> None:
    """If `measure` yields its rows, each is shown as it comes, so a long run shows progress."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    args = parser.parse_args()
    began, rows = time.perf_counter(), []
    for row in (found := measure(args.quick)):
        rows.append(row)
        if not isinstance(found, list):
            print(f"{time.perf_counter() - began:4.0f} s  {row.work}: {row.ours}", file=sys.stderr)
    print(table(rows) if rows else "Nothing was measured.")
    if args.json:
        args.json.write_text(json.dumps(rows))


def clocked_fit(model: Any, net: Any, topics: int, **arguments: Any) -> tuple[float, float, Any]:
    """Seconds for `pt.fit` and for one of its steps, and the fit.

    A step is the median gap between the last runs of the model.
    """
    import numpy as np

    import ppl_topics as pt

    moments = []

    @wraps(model)
    def clocked(*args: Any, **options: Any) -> None:
        moments.append(time.perf_counter())
        model(*args, **options)

    elapsed, fit = timed(lambda: pt.fit(clocked, net, topics=topics, **arguments))
    return elapsed, float(np.median(np.diff(moments[-len(fit.history) :]))), fit


def step_time(model: Any, net: Any, topics: int, steps: int = 20, **arguments: Any) -> float:
    """Seconds for one EM step, in a fit of so many."""
    import ppl_topics as pt

    with warnings.catch_warnings(action="ignore", category=pt.ConvergenceWarning):
        method = pt.inference.EM(max_iter=steps, tol=0)
        return clocked_fit(model, net, topics, method=method, **arguments)[1]
