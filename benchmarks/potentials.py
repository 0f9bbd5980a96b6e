"""A user's own potentials on Cora: default EM beside 2,000 Adam steps of plain Pyro."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyro
import torch

import ppl_topics as pt
from benchmarks import plain, scale
from benchmarks.common import SEEDS, Row, best_time, main, network, seconds, step_time, timed

TOPICS = 7
LEARNING_RATE = 0.05


def _against_adam(net, potential, steps):
    def fit(**options):
        return pt.fit(pt.models.itopic, net, topics=TOPICS, potential=potential, **options)

    start = fit(method=pt.inference.EM(max_iter=0))
    ours, final = best_time(fit), fit().history.iloc[-1]
    options = {name: start.options[name] for name in ("alpha", "eta", "link_weight", "balance")}
    with pyro.get_param_store().scope(), pyro.validation_enabled(False):
        model = plain.plain_model(net, TOPICS, potential=potential, **options)
        svi, guide = plain.adam(model, start.values, LEARNING_RATE)
        theirs, _ = timed(lambda: [svi.step() for _ in range(steps)])
        # Scored by the same code as ours, so that constants and rounding agree.
        reached = fit(method=pt.inference.EM(max_iter=0), init=guide(), **options).history.iloc[0]
    share = (final - start.history.iloc[0]) / (reached - start.history.iloc[0])
    return Row(
        f"`{potential.__name__}`: whole default fit",
        f"{seconds(ours)}, {share:.1%} of Adam's gain",
        f"Adam: {seconds(theirs)}",
        f"{theirs / ours:.0f}×",
        "99%, 20×",
    )


def _steps(work, net, topics, steps, built_in, seeds, **arguments):
    """Each user's potential against a built-in one. In turns, so that a slow spell falls on all."""
    rounds = [
        [
            step_time(pt.models.itopic, net, topics, steps, potential=each, seed=seed, **arguments)
            for each in (built_in, *plain.USER_POTENTIALS)
        ]
        for seed in seeds
    ]
    theirs, *means = np.mean(rounds, axis=0)
    peer = f"built-in `{built_in.__name__}`: {seconds(theirs)}"
    for potential, ours in zip(plain.USER_POTENTIALS, means, strict=True):
        ratio = f"{ours / theirs:.2f}× its time"
        yield Row(f"`{potential.__name__}`: {work}", seconds(ours), peer, ratio, "≤ 1.5×")


def measure(quick: bool = False) -> Iterator[Row]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    net, seeds = network("cora"), SEEDS[:1] if quick else SEEDS
    yield from (_against_adam(net, p, 20 if quick else 2000) for p in plain.USER_POTENTIALS)
    yield from _steps("one step", net, TOPICS, 40, pt.potentials.dirichlet, seeds)
    documents = 4_000 if quick else 100_000
    with tempfile.TemporaryDirectory() as folder:
        scale.simulate(documents, Path(folder))
        net = scale.simulated(Path(folder))
    work = f"one step on {documents:,} simulated documents"
    given = {"init": "random", "link_weight": 1, "balance": 1}  # a step costs the same from any
    yield from _steps(work, net, scale.TOPICS, 6, pt.potentials.same_topic, seeds, **given)


if __name__ == "__main__":
    main(measure)
