"""How well `vem` recovers planted priors, and the treatment's effect on gadarian."""

import warnings
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
from scipy import sparse
from scipy.special import softmax

import ppl_topics as pt
from benchmarks.common import Row, main
from benchmarks.peers import tokens
from ppl_topics import blocks

TOPICS, WORDS = 5, 500
# Documents, their length, the concentration that the topics are drawn with, and the method.
SHAPES = {
    "1,500 documents of 80 words": (1500, 80, 0.05, "vem"),
    "400 documents of 60 words": (400, 60, 0.05, "vem"),
    "1,500 documents of 30 words": (1500, 30, 0.05, "vem"),
    "Topics that share most of their words": (1500, 80, 0.5, "vem"),
    "The same, by `svi`": (1500, 80, 0.5, "svi"),
}
COVARIATES = ["treatment", "pid_rep"]


def with_spread(net: Any, topics: int) -> None:
    spread = pyro.sample("spread", dist.HalfNormal(2.0))
    theta = blocks.logistic_normal(net, topics, blocks.regression(net, topics, "x"), spread=spread)
    blocks.words(net, theta, blocks.topic_words(net, topics))


def with_alpha(net: Any, topics: int) -> None:
    alpha = pyro.sample("alpha", dist.Gamma(2.0, 2.0).expand([topics]).to_event(1))
    blocks.words(net, blocks.doc_topics(net, topics, alpha), blocks.topic_words(net, topics))


def drawn(rng: Any, chances: np.ndarray, lengths: Any, metadata: Any) -> pt.DocumentNetwork:
    counts = rng.multinomial(lengths, chances / chances.sum(1, keepdims=True))
    return pt.DocumentNetwork.from_counts(sparse.csr_array(counts), metadata=metadata)


def recovered(
    documents: int, length: int, concentration: float, method: str, seed: int
) -> list[float]:
    """The spread, coefficients, concentration and `effects`, each over its true value."""
    rng = np.random.default_rng(seed)
    beta, slopes = rng.dirichlet([concentration] * WORDS, TOPICS), np.linspace(-1, 1, TOPICS)
    x = rng.normal(size=documents)
    thetas = (
        softmax(np.outer(x, slopes) + rng.normal(size=(documents, TOPICS)), 1),
        rng.dirichlet([0.3] * TOPICS, documents),
    )
    normal, dirichlet = (
        pt.fit(model, drawn(rng, theta @ beta, length, {"x": x}), topics=TOPICS, method=method)
        for model, theta in zip((with_spread, with_alpha), thetas, strict=True)
    )
    order, true = pt.metrics.align_topics(normal.beta, beta), np.polyfit(x, thetas[0], 1)[0]
    found = normal.table("prevalence_coefficients").loc["x"].to_numpy()
    effects = normal.effects("x").query("term == 'x'")["estimate"].to_numpy()
    return [
        normal.values["spread"].item(),
        found[order] @ slopes / (slopes @ slopes),
        dirichlet.values["alpha"].mean().item() / 0.3,
        effects[order] @ true / (true @ true),
    ]


def tables(net: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """Theta and beta: ours, topica's at its defaults, and topica's run to convergence."""
    import topica

    fit = pt.fit(pt.models.stm, net, topics=3, prevalence=" + ".join(COVARIATES))
    found = [(fit.theta, fit.beta)]
    for stop in ({}, {"iters": 2000, "convergence_tol": 1e-8}):
        peer, beta = topica.STM(3), np.zeros_like(fit.beta)
        peer.fit(tokens(net.counts), net.metadata[COVARIATES].to_numpy(float), **stop)
        beta[:, np.array(peer.vocabulary, int)] = peer.topic_word
        found.append((np.asarray(peer.doc_topic), beta))
    return found


def gadarian(repeats: int) -> list[Row]:
    import topica

    net = pt.read_network(topica.datasets.load_gadarian(), text="open.ended.response", min_df=2)
    net = net.subset(np.diff(net.counts.indptr) > 0)
    treated, lengths = net.metadata["treatment"].to_numpy() == 1, net.counts.sum(axis=1)

    def effects(theta: np.ndarray) -> np.ndarray:
        return theta[treated].mean(0) - theta[~treated].mean(0)

    def on(words: np.ndarray, found: list[tuple[np.ndarray, np.ndarray]]) -> list[float]:
        return [effects(theta)[np.sqrt(beta * words).sum(1).argmax()] for theta, beta in found]

    def row(work: str, ours: float, early: float, late: float) -> Row:
        return Row(work, f"{ours:+.2f}", f"topica {early:+.2f}; run to convergence, {late:+.2f}")

    theta, beta = (real := tables(net))[-1]
    topic, trials = effects(theta).argmax(), []
    x = pt.blocks.design(net, " + ".join(COVARIATES)).matrix
    means = x @ np.linalg.lstsq(x, np.log(theta))[0]
    for rng in map(np.random.default_rng, range(repeats)):
        true = softmax(means + rng.normal(0, 1.2, means.shape), 1)
        likeness = drawn(
            rng, true @ beta, lengths.astype(int), net.metadata[COVARIATES].to_dict("list")
        )
        trials.append([effects(true)[topic], *on(beta[topic], tables(likeness))])
    truth, *found = np.mean(trials, 0)
    return [
        row("gadarian: the treatment's effect", *on(beta[topic], real)),
        row(f"{repeats} corpora like it, with a true effect of {truth:+.2f}", *found),
    ]


def measure(quick: bool = False) -> list[Row]:
    rows, seeds = [], range(1 if quick else 3)
    with warnings.catch_warnings(action="ignore"):
        for name, shape in SHAPES.items():
            found = np.mean([recovered(*shape, seed) for seed in seeds], 0) - 1
            text = "spread {:+.0%}, coefficients {:+.0%}, concentration {:+.0%}, effects {:+.0%}"
            work = f"{name}, {len(seeds)} corpora"
            rows.append(Row(work, text.format(*found), target="20%, 10%, 30%, 5%"))
        return rows + gadarian(1 if quick else 20)


if __name__ == "__main__":
    main(measure)
