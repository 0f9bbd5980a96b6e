"""How often 90% intervals hold the truth, on 1,000 documents drawn from each model's own prior.

Each data set gets the default fit and default priors. The sampler's chains are fewer and shorter
than by default, and their intervals are counted whether or not they have mixed.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

import ppl_topics as pt
from benchmarks.common import Row, main
from ppl_topics.inference import Langevin

TOPICS, WORDS, LENGTH = 8, 400, 60
COLUMNS = ["x", *(f"null{n}" for n in range(7))]  # only stm's prior reads x
SAMPLER = Langevin(chains=1, draws=300, min_steps=5000, max_steps=0)


def overlap(source: Any, target: Any) -> Any:
    return source.minimum(target).sum(-1)


MODELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "lda": (pt.models.lda, {}),
    "lda, bursty words": (pt.models.lda, {"burstiness": 0.01}),
    "itopic": (pt.models.itopic, {"link_weight": 0.5}),
    "itopic, balanced": (pt.models.itopic, {"link_weight": 1, "balance": 1}),
    "itopic with a user's potential": (pt.models.itopic, {"potential": overlap, "link_weight": 1}),
    "stm": (pt.models.stm, {"prevalence": "x", "link_weight": 0}),
}


def frame(documents: int, seed: int) -> pt.DocumentNetwork:
    """Lengths, random links, and covariates that are independent of both."""
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(LENGTH, np.full(WORDS, 1 / WORDS), documents)
    pairs = rng.integers(documents, size=(2 * documents, 2))
    metadata = pd.DataFrame(rng.integers(2, size=(documents, len(COLUMNS))), columns=COLUMNS)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return pt.DocumentNetwork.from_counts(counts, pairs, metadata=metadata)


def true_effects(truth: Any) -> np.ndarray:
    """The difference that x makes among endlessly many documents."""
    if "prevalence_weights" not in truth.values:
        return np.zeros(TOPICS)
    root = truth.values["logits_scale"][:, None] * truth.values["logits_cholesky"]
    noise = np.random.default_rng(0).normal(size=(200_000, TOPICS)) @ root.T
    intercept, slope = truth.values["prevalence_weights"]
    x = truth.net.metadata["x"].mean()  # terms are centred
    without, with_x = (softmax(intercept + (at - x) * slope + noise, 1).mean(0) for at in (0, 1))
    return with_x - without


def covered(fit: pt.Fit, truth: Any) -> dict[str, float]:
    order = pt.metrics.align_topics(truth.beta, fit.beta)
    theta = truth.theta[:, order]
    values = {"theta": theta, "beta": truth.beta[order], "prevalence": theta.mean(0)}
    draws = fit.to_arviz(sites=list(values), prior_draws=0, max_megabytes=200).posterior
    bounds = {name: np.quantile(draws[name], [0.05, 0.95], axis=(0, 1)) for name in values}
    bounds["beta"][0, bounds["beta"][0] < 1e-29] = 0  # float32's floor, as in `fit.intervals`
    effects = fit.effects(" + ".join(COLUMNS)).query("term != 'Intercept'")
    bounds["effects"] = effects[["lower", "upper"]].to_numpy().T
    values["effects"] = np.outer(true_effects(truth)[order], np.eye(len(COLUMNS))[0]).ravel()
    return {
        n: np.mean((low <= values[n]) & (values[n] <= high)) for n, (low, high) in bounds.items()
    }


def trial(name: str, seed: int, quick: bool = False) -> dict[str, float]:
    model, options = MODELS[name]
    settings = {"topics": TOPICS, "seed": seed, **options}
    shape = frame(60 if quick else 1000, seed)
    truth = pt.simulation.from_prior(model, shape, warmup=2 if quick else 30, **settings)
    settings.pop("burstiness", None)  # the posterior measures it
    fit = pt.fit(model, truth.net, **settings)
    return covered(fit.posterior(Langevin(1, 12, 8, 0) if quick else SAMPLER), truth)


def coverage(name: str, trials: list[dict[str, float]]) -> Row:
    text = ", ".join(f"{key} {share:.0%}" for key, share in pd.DataFrame(trials).mean().items())
    return Row(f"{name}, {len(trials)} corpora", text, target="85–95%")


def measure(quick: bool = False) -> Iterator[Row]:
    """A model's row has few prevalences, so the last row pools them. No two share a seed."""
    corpora, trials = 1 if quick else 3, list[dict[str, float]]()
    with warnings.catch_warnings(action="ignore", category=pt.ConvergenceWarning):
        for name in MODELS:
            trials += [trial(name, len(trials) + seed, quick) for seed in range(corpora)]
            yield coverage(name, trials[-corpora:])
    yield coverage("All the models", trials)


if __name__ == "__main__":
    main(measure)
