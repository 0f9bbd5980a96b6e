"""Learned strengths and fair comparisons, on planted corpora and on real links. Nothing is timed.

`links` has the timings.
"""

import runpy
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats
from scipy.special import softmax

import ppl_topics as pt
from benchmarks.common import Row, main, network
from ppl_topics import potentials

MODELS = Path(__file__).parents[1] / "models"
CORPORA = 60
STRENGTHS, BY_TOPIC, DECAY = (0, 2, 5), np.array([1.0, 3.0, 5.0, 3.0]), 0.2
BOUNDS = ["estimate", "lower", "upper"]
SAMPLER = pt.inference.Langevin(chains=1, draws=70, warmup=100, max_steps=0)


def planted(seed, score, documents=500, topics=4):
    """Each document makes four links, with log odds `score(theta, ages)` plus a popularity."""
    rng = np.random.default_rng(seed)
    theta = rng.dirichlet(np.full(topics, rng.choice([0.2, 0.3, 0.5])), documents)
    beta = rng.dirichlet(np.full(200, 0.1), topics)
    counts = rng.multinomial(rng.choice([40, 60, 100]), theta @ beta)
    years = rng.integers(2000, 2015, documents)
    logs = score(theta, years[:, None] - years) + rng.normal(size=documents)
    np.fill_diagonal(logs, -np.inf)
    targets = np.argsort(-logs - rng.gumbel(size=logs.shape), axis=1)[:, :4]
    links = np.column_stack([np.arange(documents).repeat(4), targets.ravel()])
    net = pt.DocumentNetwork.from_counts(counts, links, metadata={"year": years}, directed=True)
    return net, theta, beta


def _covered(table, truth):
    return ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()


def _posterior(fit, site):
    """The mean ± 1.645 sd of one short chain, whose own quantiles would be too rough."""
    mean, sd = fit.posterior(SAMPLER).intervals(site).iloc[0][["mean", "sd"]]
    lower, upper = stats.norm.interval(0.9, mean, sd)
    return pd.DataFrame([[mean, lower, upper]], columns=BOUNDS)


def _times_likelier(theta, strength):
    """The true chance of a link within a leading topic, over that across two."""
    chances, leading = softmax(strength * theta @ theta.T, axis=1), theta.argmax(1)
    same = leading[:, None] == leading
    return chances[same].mean() / chances[~same].mean()


def _row(work, estimates, truth, intervals=None):
    mean = np.mean(estimates)
    ours = f"{mean:.2f}" + (f" ({mean / truth - 1:+.0%})" if truth else "")
    if intervals is None:
        return Row(work, ours, target="within 15%")
    covered = _covered(intervals, truth).mean()
    return Row(work, f"{ours}; covered {covered:.0%}", target="within 15%; 85–95%")


def _with_intervals(work, tables, truth):
    table = pd.concat(tables)
    return _row(work, table["estimate"], truth, table)


def _model_in(name):
    return runpy.run_path(str(MODELS / f"{name}.py"))["model"]


def _strengths(corpora):
    for truth in STRENGTHS:
        measured, ratios, sampled, modes, rtms = [], [], [], [], []
        for seed in range(corpora):
            net, theta, _ = planted([truth, seed], lambda x, _, times=truth: times * x @ x.T)
            measured.append(pt.fit(pt.models.itopic, net, topics=4).link_strength())
            ratio = measured[-1].filter(like="times").set_axis(BOUNDS, axis=1)
            ratios.append(ratio / _times_likelier(theta, truth))
            fit = pt.fit(pt.models.link_choice, net, topics=4)
            modes.append(fit.values["strength"])
            sampled.append(_posterior(fit, "strength"))
            if seed % 3 == 0:  # a mean needs fewer corpora than a coverage does
                matrix = pt.fit(pt.models.rtm, net, topics=4).values["link_coefficients"]
                rtms.append(matrix.trace() / 4 - (matrix.sum() - matrix.trace()) / 12)
        yield _with_intervals(f"Strength {truth}: `link_strength`", measured, truth)
        row = _with_intervals(f"Strength {truth}: `times_likelier` over its truth", ratios, 1)
        yield row._replace(target="within 15%")
        yield _with_intervals(f"Strength {truth}: posterior", sampled, truth)
        yield _row(f"Strength {truth}: default `link_choice`", modes, truth)
        yield _row(f"Strength {truth}: default `rtm`", rtms, truth)


def _by_topic(corpora):
    model, measured, modes = _model_in("topic_strengths"), [], []
    for seed in range(corpora):
        net, _, beta = planted([6, seed], lambda theta, _: (theta * BY_TOPIC) @ theta.T)
        fit = pt.fit(model, net, topics=4)
        order = pt.metrics.align_topics(fit.beta, beta)
        measured.append(fit.link_strength(by_topic=True).iloc[order])
        modes.append(fit.values["strengths"].numpy()[order])
    for k, truth in enumerate(BY_TOPIC[:3]):
        work = f"A topic of strength {truth:g}"
        yield _with_intervals(f"{work}: `link_strength`", [x.iloc[[k]] for x in measured], truth)
        yield _row(f"{work}: default fit", [x[k] for x in modes], truth)


def _decay(corpora):
    def fading(theta, ages):
        return np.where(ages >= 0, 5 * np.exp(-DECAY * ages) * (theta @ theta.T), -np.inf)

    model = _model_in("link_age")
    fits = [pt.fit(model, planted([7, seed], fading)[0], topics=4) for seed in range(corpora)]
    yield _row(f"Decay {DECAY}: default fit", [fit.values["decay"] for fit in fits], DECAY)
    sampled = [_posterior(fit, "decay") for fit in fits]
    yield _with_intervals(f"Decay {DECAY}: posterior", sampled, DECAY)


def _itopics(names):
    return {name: (pt.models.itopic, {"potential": getattr(potentials, name)}) for name in names}


def _generating_potential(corpora):
    strengths = {"inner_product": 4, "hellinger": 5, "log_inner_product": 1, "same_topic": 2.5}
    rivals, found = {"lda": pt.models.lda, **_itopics(strengths)}, []
    for seed in range(corpora):
        name = list(strengths)[seed % len(strengths)]

        def score(theta, _, name=name):
            ends = torch.broadcast_tensors(torch.tensor(theta)[:, None], torch.tensor(theta))
            return strengths[name] * getattr(potentials, name)(*ends).numpy()

        own = pt.compare(rivals, planted([8, seed], score)[0], topics=4, on="links").loc[name]
        found.append(own["behind"] <= 2 * own["behind_se"])
    yield Row(
        "The generating potential is first, or within two errors",
        f"{np.mean(found):.0%}",
        target="90%",
    )


def _shuffled(shuffles):
    held, beaten = [], []
    for seed in range(shuffles):
        net = network(("cora", "citeseer", "cora-abstracts")[seed % 3])
        order = np.random.default_rng(seed).permutation(len(net))
        net = net.with_links(net.links[order][:, order])
        fit = pt.fit(pt.models.itopic, net, topics=7, link_weight=20, balance=1, seed=seed)
        held.append(_covered(fit.link_strength(), 0))
        if seed < shuffles / 20:
            rivals = {
                "lda": pt.models.lda,
                **_itopics(["same_topic", "hellinger"]),
                "choice": pt.models.link_choice,
            }
            table = pt.compare(rivals, net, topics=7, on="links", baseline="lda").drop("lda")
            beaten += list(table["behind"] < -2 * table["behind_se"])
    yield Row(
        "Shuffled real links, `link_weight=20`: the interval holds 0",
        f"{np.mean(held):.0%}",
        target="90%",
    )
    yield Row(
        "Shuffled real links: potentials that beat `lda`",
        f"{sum(beaten)} of {len(beaten)}",
        target="none",
    )


def measure(quick: bool = False) -> Iterator[Row]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    for part in _strengths, _by_topic, _decay, _generating_potential, _shuffled:
        yield from part(1 if quick else CORPORA)


if __name__ == "__main__":
    main(measure)
