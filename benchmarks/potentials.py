"""A user's own potentials on Cora: default EM beside 2,000 Adam steps of plain Pyro."""

import warnings

import pyro
import torch

import ppl_topics as pt
from benchmarks import plain
from benchmarks.common import Row, best_time, main, network, seconds, step_time, timed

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


def measure(quick: bool = False) -> list[Row]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    net = network("cora")
    rows = [_against_adam(net, p, 20 if quick else 2000) for p in plain.USER_POTENTIALS]

    each = [pt.potentials.dirichlet, *plain.USER_POTENTIALS]
    # In turns, so that a slow spell of the machine falls on all alike.
    rounds = [
        [step_time(pt.models.itopic, net, TOPICS, 40, potential=potential) for potential in each]
        for _ in range(1 if quick else 9)
    ]
    built_in, *steps = map(min, zip(*rounds, strict=True))
    for potential, ours in zip(plain.USER_POTENTIALS, steps, strict=True):
        peer = f"built-in `dirichlet`: {seconds(built_in)}"
        ratio = f"{ours / built_in:.2f}× its time"
        rows.append(Row(f"`{potential.__name__}`: one step", seconds(ours), peer, ratio, "≤ 1.5×"))
    return rows


if __name__ == "__main__":
    main(measure)
