"""How often 90% intervals hold the truth, on 2,000 documents drawn from each model's own prior.

Each data set gets the default fit, and then the default sampler.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import ppl_topics as pt
from benchmarks.common import Row, main

TOPICS, WORDS, LENGTH = 8, 400, 60


def overlap(source: Any, target: Any) -> Any:
    return source.minimum(target).sum(-1)


MODELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "lda": (pt.models.lda, {}),
    "itopic": (pt.models.itopic, {"link_weight": 0.3}),
    "itopic with a user's potential": (pt.models.itopic, {"potential": overlap, "link_weight": 1}),
}


def frame(documents: int, seed: int) -> pt.DocumentNetwork:
    """Lengths, random links, and a covariate that is independent of both."""
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(LENGTH, np.full(WORDS, 1 / WORDS), documents)
    pairs = rng.integers(documents, size=(2 * documents, 2))
    metadata = pd.DataFrame({"x": rng.integers(2, size=documents)})
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return pt.DocumentNetwork.from_counts(counts, pairs, metadata=metadata)


def covered(fit: pt.Fit, truth: Any) -> dict[str, np.ndarray]:
    """Whether each true value lies within its interval. An empty interval holds nothing."""
    order = pt.metrics.align_topics(truth.beta, fit.beta)
    theta = truth.theta[:, order]
    values = {"theta": theta, "beta": truth.beta[order], "prevalence": theta.mean(0)}
    tables = {site: fit.intervals(site) for site in values}
    tables["effects"] = fit.effects("x").query("term == 'x'")
    values["effects"] = np.zeros(TOPICS)
    return {
        name: ((table["lower"] <= values[name].ravel()) & (values[name].ravel() <= table["upper"]))
        for name, table in tables.items()
    }


def trial(name: str, seed: int, quick: bool) -> dict[str, np.ndarray]:
    model, options = MODELS[name]
    settings = {"topics": TOPICS, "seed": seed, **options}
    shape = frame(60 if quick else 2000, seed)
    truth = pt.simulation.from_prior(model, shape, warmup=2 if quick else 50, **settings)
    fit = pt.fit(model, truth.net, **settings)
    fit.posterior(pt.inference.Langevin(1, 8, 8, 0) if quick else None)
    return covered(fit, truth) | {"converged": np.array([fit.posterior().converged])}


def coverage(name: str, data_sets: int, quick: bool = False) -> Row:
    trials = [trial(name, seed, quick) for seed in range(data_sets)]
    shares = {key: np.mean([each[key] for each in trials]) for key in trials[0]}
    text = ", ".join(f"{key} {share:.0%}" for key, share in shares.items())
    return Row(f"{name}, {data_sets} data sets", text, target="85–95%")


def measure(quick: bool = False) -> list[Row]:
    with warnings.catch_warnings(action="ignore", category=pt.ConvergenceWarning):
        return [coverage(name, 1 if quick else 10, quick) for name in MODELS]


if __name__ == "__main__":
    main(measure)
