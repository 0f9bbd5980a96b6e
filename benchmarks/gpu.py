"""A GPU against all the cores of the same machine, on small and large corpora."""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import ppl_topics as pt
from benchmarks import plain, scale
from benchmarks.common import Row, main, network, seconds, timed
from ppl_topics.inference import driver


def _fit(model, net, device, options):
    """The time of a whole fit, the mean time of its steps, and each document's largest topic."""
    steps, run = [], driver.run

    def clocked(*arguments):  # every step reads its objective, so the GPU has finished
        elapsed, estimate = timed(lambda: run(*arguments))
        steps.append(elapsed / (len(estimate.history) - 1))
        return estimate

    net = net._replace()  # nothing of it is converted yet
    with patch.object(driver, "run", clocked):
        elapsed, fit = timed(lambda: pt.fit(model, net, device=device, **options))
    return elapsed, steps[-1], fit.theta.argmax(1)


def _compare(work, model, net, **options):
    for device in ("cuda", "cpu"):  # loads the kernels
        _fit(model, pt.simulation.planted().net, device, options | {"topics": 4})
    torch.cuda.reset_peak_memory_stats()
    whole, step, found = _fit(model, net, "cuda", options)
    peak = torch.cuda.max_memory_allocated() / 1e9
    cpu_whole, cpu_step, expected = _fit(model, net, "cpu", options)
    row = Row(
        f"{work}, {options['topics']} topics",
        f"{seconds(whole)}, {seconds(step)} a step, {peak:.2f} GB",
        f"{seconds(cpu_whole)}, {seconds(cpu_step)} a step, {np.mean(found == expected):.1%} alike",
        f"{cpu_whole / whole:.1f}×, {cpu_step / step:.1f}× a step",
    )
    print(*row, file=sys.stderr)  # the whole table takes minutes
    return row


def _simulated(documents):
    with tempfile.TemporaryDirectory() as folder:
        scale.simulate(documents, Path(folder))
        return scale.simulated(Path(folder))


def measure(quick: bool = False) -> list[Row]:
    if not torch.cuda.is_available():
        print("There is no GPU here.", file=sys.stderr)
        return []
    lda, itopic, news = pt.models.lda, pt.models.itopic, network("cora" if quick else "newsgroups")
    size, topics = 1_000 if quick else 100_000, scale.TOPICS
    smaller, work = _simulated(size), f"{size:,} documents, `itopic`"
    return [
        _compare("cora, `itopic`", itopic, network("cora"), topics=7),
        _compare("newsgroups, `lda`", lda, news, topics=20),
        _compare("newsgroups, `lda`", lda, news, topics=100),
        _compare("newsgroups, `lda` by `vb`", lda, news, topics=20, method="vb"),
        _compare("newsgroups, `stm`", pt.models.stm, news, topics=20),
        _compare(work, itopic, smaller, topics=topics),
        _compare(
            f"{work}, a user's potential", itopic, smaller, topics=topics, potential=plain.cauchy
        ),
        _compare(
            f"{10 * size:,} documents, `itopic`", itopic, _simulated(10 * size), topics=topics
        ),
    ]


if __name__ == "__main__":
    main(measure)
