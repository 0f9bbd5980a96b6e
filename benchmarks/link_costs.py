"""What learning from links costs, beside a fit of `itopic`."""

import warnings
from collections.abc import Iterator

import torch

import ppl_topics as pt
from benchmarks.common import Row, best_time, main, network, seconds, timed

TOPICS = {"cora": 7, "vis": 17, "wikipedia": 50}


def _costs(name, repeats):
    def fit(model=pt.models.itopic):
        return pt.fit(model, network(name), topics=TOPICS[name])

    usual = best_time(fit, repeats)
    choice = best_time(lambda: fit(pt.models.link_choice), repeats)
    strength = min(timed(fit().link_strength)[0] for _ in range(repeats))  # a fit keeps its draws
    for work, time, target in (("`link_choice`", choice, 3), ("`link_strength`", strength, 10)):
        peer, ratio = f"`itopic`: {seconds(usual)}", f"{time / usual:.1f}× its time"
        yield Row(f"{name}, {work}", seconds(time), peer, ratio, f"≤ {target}×")


def measure(quick: bool = False) -> Iterator[Row]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    for name in list(TOPICS)[: 1 if quick else None]:
        yield from _costs(name, 1 if quick or name == "wikipedia" else 2)


if __name__ == "__main__":
    main(measure)
