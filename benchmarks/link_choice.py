"""Learned strengths and fair comparisons, on planted corpora and on real links."""

import runpy
import warnings
from pathlib import Path

import numpy as np
import torch

import ppl_topics as pt
from benchmarks.common import Row, best_time, main, network, seconds
from ppl_topics import potentials

MODELS = Path(__file__).parents[1] / "models"
BY_TOPIC, DECAY = np.array([1.0, 3.0, 5.0, 3.0]), 0.2
SAMPLER = pt.inference.Langevin(chains=1, draws=100, warmup=100, max_steps=800, min_steps=0)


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
    return net, beta


def _covered(table, truth):
    return ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()


def _row(work, estimates, truth, covered=None):
    mean = np.mean(estimates)
    ours = f"{mean:.2f}" + (f" ({mean / truth - 1:+.0%})" if truth else "")
    if covered is None:
        return Row(work, ours, target="within 15%")
    return Row(work, f"{ours}; covered {np.mean(covered):.0%}", target="within 15%; 85–95%")


def _strengths(corpora, sampled):
    for truth in (0, 2, 5):
        measured, modes, rtms, posteriors = [], [], [], []
        for seed in range(corpora):
            net, _ = planted([truth, seed], lambda theta, _, s=truth: s * theta @ theta.T)
            measured.append(pt.fit(pt.models.itopic, net, topics=4).link_strength().iloc[0])
            fit = pt.fit(pt.models.link_choice, net, topics=4)
            modes.append(fit.values["strength"])
            if seed < sampled:
                posteriors.append(fit.posterior(SAMPLER).intervals("strength").iloc[0])
                matrix = pt.fit(pt.models.rtm, net, topics=4).values["link_coefficients"]
                rtms.append(matrix.trace() / 4 - (matrix.sum() - matrix.trace()) / 12)
        for work, rows, mean in (
            ("`link_strength`", measured, "estimate"),
            ("posterior", posteriors, "mean"),
        ):
            covered = [row["lower"] <= truth <= row["upper"] for row in rows]
            yield _row(f"Strength {truth}: {work}", [row[mean] for row in rows], truth, covered)
        yield _row(f"Strength {truth}: default `link_choice`", modes, truth)
        yield _row(f"Strength {truth}: default `rtm`", rtms, truth)


def _by_topic(corpora):
    model, measured, modes = runpy.run_path(str(MODELS / "topic_strengths.py"))["model"], [], []
    for seed in range(corpora):
        net, beta = planted([6, seed], lambda theta, _: (theta * BY_TOPIC) @ theta.T)
        fit = pt.fit(model, net, topics=4)
        order = pt.metrics.align_topics(fit.beta, beta)
        measured.append(fit.link_strength(by_topic=True).iloc[order])
        modes.append(fit.values["strengths"].numpy()[order])
    covered = [_covered(table, BY_TOPIC) for table in measured]
    for k in range(3):
        work, estimates = (
            f"A topic of strength {BY_TOPIC[k]:g}",
            [x["estimate"].iloc[k] for x in measured],
        )
        yield _row(f"{work}: `link_strength`", estimates, BY_TOPIC[k], [x[k] for x in covered])
        yield _row(f"{work}: default fit", [x[k] for x in modes], BY_TOPIC[k])


def _decay(corpora, sampled):
    def fading(theta, ages):
        return np.where(ages >= 0, 5 * np.exp(-DECAY * ages) * (theta @ theta.T), -np.inf)

    model = runpy.run_path(str(MODELS / "link_age.py"))["model"]
    fits = [pt.fit(model, planted([7, seed], fading)[0], topics=4) for seed in range(corpora)]
    yield _row(f"Decay {DECAY}: default fit", [fit.values["decay"] for fit in fits], DECAY)
    tables = [fit.posterior(SAMPLER).intervals("decay") for fit in fits[:sampled]]
    covered = [_covered(table, DECAY) for table in tables]
    yield _row(f"Decay {DECAY}: posterior", [x["mean"] for x in tables], DECAY, covered)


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

        row = pt.compare(rivals, planted([8, seed], score)[0], topics=4, on="links").loc[name]
        found.append(row["behind"] <= 2 * row["behind_se"])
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
        if seed < shuffles / 10:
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


def _costs(name, topics):
    net = network(name)

    def fit(model=pt.models.itopic):
        return pt.fit(model, net, topics=topics)

    usual = best_time(fit, 2)
    choice = best_time(lambda: fit(pt.models.link_choice), 2)
    strength = best_time(lambda: fit().link_strength(), 1) - usual
    for work, time, target in (("`link_choice`", choice, 3), ("`link_strength`", strength, 10)):
        peer, ratio = f"`itopic`: {seconds(usual)}", f"{time / usual:.1f}× its time"
        yield Row(f"{name}, {work}", seconds(time), peer, ratio, f"≤ {target}×")


def measure(quick: bool = False) -> list[Row]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    corpora, sampled = (2, 1) if quick else (60, 30)
    parts = (
        _strengths(corpora, sampled),
        _by_topic(corpora),
        _decay(corpora, sampled),
        _generating_potential(corpora),
        _shuffled(corpora),
        *(
            _costs(*each)
            for each in [("cora", 7), ("vis", 17), ("wikipedia", 50)][: 1 if quick else 3]
        ),
    )
    return [row for part in parts for row in part]


if __name__ == "__main__":
    main(measure)
