"""`svi` against `vb` on 1,000 documents, on one thread."""

import warnings
from typing import Any

import numpy as np
import torch

import ppl_topics as pt
from benchmarks.common import Row, main, network, seconds
from benchmarks.structured import timed
from ppl_topics.inference import stochastic


def bound(fit: pt.Fit, draws: int) -> float:
    """One measure for both guides: `vb`'s own history is a looser bound."""
    with fit.opened() as problem, torch.no_grad():
        return -float(
            np.mean([stochastic.negative_elbo(problem, fit.guide).item() for _ in range(draws)])
        )


def row(name: str, model: Any, net: Any, topics: int, quick: bool) -> Row:
    cells, times = [], []
    for method in (pt.inference.SVI, pt.inference.VB):
        pt.fit(model, net, topics=topics, method=method(max_iter=2))  # compiles and imports
        given = method(max_iter=5) if quick else method()
        time, fit = timed(lambda: pt.fit(model, net, topics=topics, method=given))  # noqa: B023
        score = bound(fit, 2 if quick else 100)
        cells.append(f"{seconds(time)}, {len(fit.history) - 1} steps, ELBO {score:,.0f}")
        times.append(time)
    ratio = f"{times[0] / times[1]:.1f}× as long"
    return Row(f"{name}, `{model.__name__}`", cells[0], f"`vb`: {cells[1]}", ratio, "≤ 5×")


def measure(quick: bool = False) -> list[Row]:
    torch.set_num_threads(1)
    sets = {
        "planted": (pt.simulation.planted(1000, 8, 1000).net, 8),
        "cora": (network("cora").subset(slice(1000)), 7),
        "vis": (network("vis").subset(slice(1000)), 10),
    }
    with warnings.catch_warnings(action="ignore"):
        return [
            row(name, model, net, topics, quick)
            for name, (net, topics) in sets.items()
            for model in (pt.models.lda, pt.models.itopic)
        ]


if __name__ == "__main__":
    main(measure)
