"""Shares, slopes and effects with defaults: their bias, coverage and cost."""

import os
import runpy
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
from scipy import ndimage
from scipy.special import softmax
from torch.nn.functional import pad

import ppl_topics as pt
from benchmarks.common import DATA, Row, best_time, main, network, seconds, timed

TOPICS, WORDS, NULLS = 4, 200, 12
REAL = {"vis": 17, "cora-abstracts": 10, "wikipedia": 20}  # and their topics
MODELS = Path(__file__).resolve().parents[1] / "models"


def fitted(counts: np.ndarray, links: Any, topics: int = TOPICS, **columns: Any) -> pt.Fit:
    net = pt.DocumentNetwork.from_counts(counts, links, metadata=pd.DataFrame(columns))
    return pt.fit(pt.models.itopic, net, topics=topics)


def flagged(table: pd.DataFrame) -> float:
    return (table.query("term != 'Intercept'").eval("lower * upper") > 0).mean()


def estimates(fit: pt.Fit) -> dict[str, np.ndarray]:
    """Values and the upper ends of their 90% intervals, as [2, topics]."""
    found = {"shares": fit.intervals("prevalence")[["mean", "upper"]].to_numpy().T}
    if "trend" in (table := fit.tables(level=0.9)["topics"]):
        found["slopes"] = table[["change_per_year", "change_upper"]].to_numpy().T
    return found


def halves(name: str, splits: int) -> Iterator[Row]:
    net, held = network(name), []
    for rng in np.random.default_rng(0).spawn(splits):
        parts = np.array_split(rng.permutation(len(net)), 2)
        fits = [pt.fit(pt.models.itopic, net.subset(np.sort(x)), topics=REAL[name]) for x in parts]
        order = pt.metrics.align_topics(fits[1].beta, fits[0].beta)
        ones, others = map(estimates, fits)
        for kind, one in ones.items():
            other = others[kind][:, order]
            reach = np.hypot(one[1] - one[0], other[1] - other[0])
            held += [(kind, each) for each in np.abs(one[0] - other[0]) <= reach]
    for kind, each in pd.DataFrame(held).groupby(0)[1]:
        work = f"Halves of `{name}` agree within 90% intervals: {len(each)} {kind}, {splits} splits"
        yield Row(work, f"{each.mean():.0%}", target="85–95%")


def cpu_time() -> float:
    """With that of the worker processes, in which refits run."""
    return sum(os.times()[:4])


def one_story(name: str) -> Iterator[Row]:
    def ask(fit: pt.Fit) -> tuple[pd.DataFrame, pd.DataFrame]:
        return fit.intervals("prevalence"), fit.effects("Year" if name == "vis" else "1", 0.95)

    net, began = network(name), cpu_time()
    fit = pt.fit(pt.models.itopic, net, topics=REAL[name])
    fitting = cpu_time() - began
    shares, effects = ask(fit)
    asking = cpu_time() - began - fitting
    table = fit.tables()["topics"]
    inside = table["share"].between(shares["lower"], shares["upper"]).mean()
    yield Row(f"Shares of `{name}` inside their own interval", f"{inside:.0%}", target="100%")
    if "trend" in table:
        slopes = effects.query("term == 'Year'")["estimate"].to_numpy()
        gap = (table["change_per_year"] - slopes).abs().max()
        yield Row(f"The table's slopes less those of `effects`, `{name}`", f"{gap:.0e}", target="0")
    with tempfile.TemporaryDirectory() as folder:
        fit.save(folder)
        loaded = pt.load(folder)
    again, reopened = (seconds(timed(partial(ask, each))[0]) for each in (fit, loaded))
    yield Row(
        f"`intervals` and `effects` on `{name}`: in CPU time; again; after saving and loading",
        f"{asking / fitting:.1f} fits; {again}; {reopened}",
        target="20 fits; 1 s; 1 s",
    )


def planted_trend(kind: str, seed: int) -> list[float]:
    """The table's relative error in a slope, and how often slopes and shares are covered at 90%."""
    rng = np.random.default_rng(seed)
    years = rng.integers(2000, 2021, 100_000)
    logits = np.outer(years - 2010, [0.08, 0, 0, -0.08])
    if kind == "mixed documents":
        theta = softmax(logits + rng.normal(size=logits.shape), 1)
    else:
        theta = rng.gamma(1.2 * softmax(logits, 1))
        theta /= theta.sum(axis=1, keepdims=True)
    true, share, theta = np.polyfit(years, theta, 1)[0], theta.mean(axis=0), theta[:500]
    overlap = kind == "overlapping topics"
    beta = rng.dirichlet(np.full(WORDS, 3 if overlap else 0.1), TOPICS)
    sources = rng.integers(500, size=1500)
    targets = (10 * theta[sources] @ theta.T + rng.gumbel(size=(1500, 500))).argmax(axis=1)
    counts = rng.multinomial(150 if overlap else 60, theta @ beta)
    fit = fitted(counts, np.c_[sources, targets][sources != targets], year=years[:500])
    order = pt.metrics.align_topics(fit.beta, beta)
    table, shares = fit.tables(level=0.9)["topics"].iloc[order], fit.intervals("prevalence")
    return [
        table["change_per_year"] @ true / (true @ true) - 1,
        np.mean((table["change_lower"] <= true) & (true <= table["change_upper"])),
        np.mean((shares["lower"][order] <= share) & (share <= shares["upper"][order])),
    ]


def citation_chains(inherit: float, seed: int) -> bool:
    """Whether a trend is named, where papers inherit a cited paper's topic and none is favoured."""
    rng = np.random.default_rng(seed)
    years, main, links = np.sort(rng.integers(2000, 2020, 1000)), rng.integers(6, size=1000), []
    for row, year in enumerate(years):
        earlier = np.flatnonzero((years < year) & (years >= year - 3))
        if len(earlier) and rng.random() < inherit:
            links.append((row, cited := rng.choice(earlier)))
            main[row] = main[cited]
    theta = 0.04 + 0.76 * np.eye(6)[main]
    counts = rng.multinomial(60, theta @ rng.dirichlet(np.full(400, 0.05), 6))
    table = fitted(counts, links, 6, year=years).tables()["topics"]
    return (table["trend"] != "no clear trend").any()


def along_links(shape: str, columns: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal columns in which linked documents are alike."""
    if shape == "teams":
        return np.repeat(rng.normal(size=(40, columns)), 20, axis=0)
    smooth = ndimage.gaussian_filter1d(rng.normal(size=(800, columns)), 5, 0, mode="wrap")
    return smooth / smooth.std()


def linked_columns(shape: str, seed: int) -> dict[str, float]:
    rng, sources = np.random.default_rng(seed), np.tile(np.arange(800), 3)
    targets = sources + rng.integers(1, 8, len(sources))
    targets = sources // 20 * 20 + targets % 20 if shape == "teams" else targets % 800
    x = rng.integers(2, size=800)
    logits = 0.8 * along_links(shape, TOPICS, rng) + 0.6 * rng.normal(size=(800, TOPICS))
    theta = softmax(logits + np.outer(x, [0.7, -0.7, 0, 0]), 1)
    beta = rng.dirichlet(np.full(WORDS, 0.1), TOPICS)
    nulls = {
        "an independent column": rng.normal(size=(800, NULLS)),
        "a column that follows the links": along_links(shape, NULLS, rng),
        "a column that marks 20 linked documents": np.eye(40)[np.arange(800) // 20, :NULLS],
    }
    columns = {f"x{i}_{j}": v[:, j] for i, v in enumerate(nulls.values()) for j in range(NULLS)}
    fit = fitted(rng.multinomial(80, theta @ beta), np.c_[sources, targets], x=x, **columns)
    rising, falling = pt.metrics.align_topics(fit.beta, beta)[:2]
    effect = fit.effects("x").query("term == 'x'")["estimate"].to_numpy()
    true = theta[x == 1].mean(0) - theta[x == 0].mean(0)
    found = {"Bias of an effect": (effect[rising] - effect[falling]) / (true[0] - true[1]) - 1}
    for i, name in enumerate(nulls):
        tables = (fit.effects(f"x{i}_{j}") for j in range(NULLS))
        found[f"Flagged at 90%: {name}"] = flagged(pd.concat(tables))
    return found


def hierarchical_scale(name: str, site: str, seed: int) -> float:
    """The fitted scale over the root mean square of the effects, which are drawn at about 0.3."""
    rng, group = np.random.default_rng(seed), np.arange(600) % 30
    moves = 0.3 * rng.normal(size=(30, 3))
    moves -= moves.mean(axis=1, keepdims=True)  # a shift of all the logits changes no share
    effects = moves.cumsum(axis=0) if name == "random_walk" else moves
    theta = softmax((effects - effects.mean(axis=0))[group] + rng.normal(0, 0.7, (600, 3)), 1)
    counts = rng.multinomial(60, theta @ rng.dirichlet(np.full(120, 0.1), 3))
    net = pt.DocumentNetwork.from_counts(counts, metadata={"year": 1990 + group, "venue": group})
    fit = pt.fit(runpy.run_path(str(MODELS / f"{name}.py"))["model"], net, topics=3)
    return fit.values[site].item() / np.sqrt(np.square(moves).sum(axis=1).mean() / 2)


def topics_left(seed: int) -> int:
    """Of eight under a stick-breaking prior, where three are planted."""

    def model(net: pt.DocumentNetwork, topics: int) -> None:
        breaks = pyro.sample("breaks", dist.Beta(1.0, 1.0).expand([topics - 1]).to_event(1))
        weights = pad(breaks, (0, 1), value=1) * pad((1 - breaks).cumprod(0), (1, 0), value=1)
        pt.models.lda(net, topics, alpha=2 * weights)

    net = pt.simulation.planted(300, 3, seed=seed).net
    return (pt.fit(model, net, topics=8).prevalence > 0.005).sum()


def many_categories() -> Row:
    rng = np.random.default_rng(0)
    theta, beta = rng.dirichlet(np.full(3, 0.3), 3000), rng.dirichlet(np.full(100, 0.1), 3)
    columns = {f"of_{n}": (rng.permutation(3000) % n).astype(str) for n in (50, 500)}
    fit = fitted(rng.multinomial(40, theta @ beta), None, 3, **columns)
    few, many = (best_time(partial(fit.effects, f"C({name})")) for name in columns)
    work = "`effects` with 50 and with 500 categories, 3,000 documents"
    return Row(work, f"{seconds(few)}; {seconds(many)}", target="10× the time")


def planted(seeds: int) -> Iterator[Row]:
    for kind in ("mixed documents", "focused documents", "overlapping topics"):
        found = np.mean([planted_trend(kind, seed) for seed in range(seeds)], axis=0)
        work = f"{seeds} corpora of {kind}: the table's slopes' bias; their coverage; the shares'"
        yield Row(work, "{:+.1%}; {:.0%}; {:.0%}".format(*found), target="5%; 85–95%; 85–95%")
    named = [citation_chains(*each) for each in product((0.5, 0.9), range(-(-seeds // 2)))]
    work = f"Of {len(named)} corpora with citation chains and no trend, those given one"
    yield Row(work, f"{np.mean(named):.0%}", target="under 10%")
    few = range(-(-seeds // 8))
    for shape in ("teams", "ring"):
        trials = pd.DataFrame([linked_columns(shape, seed) for seed in few])
        for name, mean in trials.mean().items():
            target = "within 5%" if "Bias" in str(name) else "at most 15%"
            yield Row(f"{name}, {shape}, {len(few)} corpora", f"{mean:.1%}", target=target)
    for name, site in {"journal_hierarchy": "journal_spread", "random_walk": "step"}.items():
        errors = np.array([hierarchical_scale(name, site, seed) for seed in few]) - 1
        work = f"Error in the scale of `{name}`, {len(few)} corpora: mean; worst"
        worst = max(errors, key=abs)
        yield Row(work, f"{errors.mean():+.0%}; {worst:+.0%}", target="within 25%")
    left = ", ".join(str(topics_left(seed)) for seed in few)
    work = f"Topics of 8 that a stick-breaking prior leaves, in each of {len(few)} corpora"
    yield Row(work, left, target="3")


def measure(quick: bool = False) -> Iterator[Row]:
    yield from planted(1 if quick else 32)
    yield many_categories()
    for name in (name for name in REAL if (DATA / name).exists() and not quick):
        yield from halves(name, 4)
        yield from one_story(name)


if __name__ == "__main__":
    main(measure)
