"""With defaults: the bias of a planted effect, and how often a column with none is flagged."""

import warnings

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.special import softmax

import ppl_topics as pt
from benchmarks.common import Row, main
from ppl_topics.inference import Langevin

DOCUMENTS, TOPICS, WORDS, LENGTH, NULLS = 800, 4, 300, 80, 12
SAMPLER = Langevin(chains=1, draws=40, warmup=400, max_steps=0)


def along_links(shape: str, columns: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal columns in which linked documents are alike."""
    if shape == "teams":
        return np.repeat(rng.normal(size=(DOCUMENTS // 20, columns)), 20, axis=0)
    smooth = ndimage.gaussian_filter1d(rng.normal(size=(DOCUMENTS, columns)), 5, 0, mode="wrap")
    return smooth / smooth.std()


def trial(shape: str, seed: int, sampler: Langevin) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    sources = np.tile(np.arange(DOCUMENTS), 3)
    targets = sources + rng.integers(1, 8, len(sources))
    targets = sources // 20 * 20 + targets % 20 if shape == "teams" else targets % DOCUMENTS
    x = rng.integers(2, size=DOCUMENTS)
    logits = 0.8 * along_links(shape, TOPICS, rng) + 0.6 * rng.normal(size=(DOCUMENTS, TOPICS))
    theta = softmax(logits + np.outer(x, [0.7, -0.7, 0, 0]), 1)
    beta = rng.dirichlet(np.full(WORDS, 0.1), TOPICS)
    nulls = np.c_[rng.normal(size=(DOCUMENTS, NULLS)), along_links(shape, NULLS, rng)]
    metadata = pd.DataFrame(nulls).add_prefix("null").assign(x=x)
    counts, pairs = rng.multinomial(LENGTH, theta @ beta), np.c_[sources, targets]
    net = pt.DocumentNetwork.from_counts(counts, pairs, metadata=metadata)
    fit = pt.fit(pt.models.itopic, net, topics=TOPICS)
    fit.posterior(sampler)

    def flagged(columns: pd.Index, cluster: str | None = "links") -> float:
        formulas = (" + ".join(part) for part in np.reshape(columns, (-1, 3)))
        table = pd.concat(fit.effects(formula, cluster=cluster) for formula in formulas)
        return (table.query("term != 'Intercept'").dropna().eval("lower * upper") > 0).mean()

    rising, falling = pt.metrics.align_topics(fit.beta, beta)[:2]
    found = fit.effects("x").query("term == 'x'")["estimate"].to_numpy()
    true = theta[x == 1].mean(0) - theta[x == 0].mean(0)
    error = (found[rising] - found[falling]) / (true[0] - true[1]) - 1
    return {
        "Bias of a planted effect": error,
        "Its mean absolute error": abs(error),
        "Flagged: an independent column": flagged(metadata.columns[:NULLS]),
        "Flagged: a column that follows the links": flagged(metadata.columns[NULLS:-1]),
        "The same with `cluster=None`": flagged(metadata.columns[NULLS:-1], None),
    }


def measure(quick: bool = False) -> list[Row]:
    sampler, rows = Langevin(1, 6, 60, 0) if quick else SAMPLER, []
    with warnings.catch_warnings(action="ignore", category=pt.ConvergenceWarning):
        for shape in ("teams", "ring"):
            trials = pd.DataFrame(
                [trial(shape, seed, sampler) for seed in range(1 if quick else 5)]
            )
            targets = ["within 5%", "", "at most 15%", "at most 15%", ""]
            for (name, mean), target in zip(trials.mean().items(), targets, strict=True):
                rows.append(Row(f"{name}, {shape}", f"{mean:.1%}", target=target))
    return rows


if __name__ == "__main__":
    main(measure)
