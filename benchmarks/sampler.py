"""The Langevin sampler on `vis`, beside NUTS: its spreads, its convergence and its speed."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import ppl_topics as pt
from benchmarks.common import DATA, Row, main, network, seconds, timed
from ppl_topics.inference import NUTS, Langevin
from ppl_topics.inference.sampling.diagnostics import effective_size, rhat

BRIEF = {"langevin": Langevin(1, 8, 8, 0), "nuts": NUTS(1, 8, 2, max_tree_depth=2)}
ONE_CHAIN = {"langevin": Langevin(1, 500, max_steps=0, min_steps=12_000), "nuts": NUTS(1, 500, 80)}


def recent_papers() -> pt.DocumentNetwork:
    papers = pd.read_csv(DATA / "vis/papers.csv").dropna(subset=["Abstract"]).iloc[-400:]
    with warnings.catch_warnings(action="ignore", category=pt.DataWarning):
        return pt.read_network(papers, min_df=5)


def against_nuts(quick: bool) -> list[Row]:
    fit = pt.fit(pt.models.itopic, recent_papers(), topics=5, link_weight=0.7, balance=1)
    methods = BRIEF if quick else ONE_CHAIN
    spreads, rates = {}, []
    for name, method in methods.items():
        time, sampled = timed(lambda method=method: fit.posterior(method))
        theta = sampled.estimate.draws["theta"]
        spreads[name] = {"theta": theta.std((0, 1)), "prevalence": theta.mean(2).std((0, 1))}
        rates.append(np.median(effective_size(theta.mean(2))) / time)
    rows = []
    for site in ("theta", "prevalence"):
        ours, peer = (spreads[name][site].mean() for name in methods)
        work = f"400 papers, 5 topics: mean posterior sd of {site}"
        rows.append(Row(work, f"{ours:.4f}", f"{peer:.4f}", f"{ours / peer:.2f}", "0.85–1.15"))
    work, ratio = "Effective draws a second, median prevalence", f"{rates[0] / rates[1]:.1f}×"
    return [*rows, Row(work, f"{rates[0]:.3g}", f"{rates[1]:.3g}", ratio, "10×")]


def whole_corpus(model: str, quick: bool) -> list[Row]:
    fit = pt.fit(getattr(pt.models, model), network("vis"), topics=12)
    method = BRIEF["langevin"] if quick else None
    time, sampled = timed(lambda: fit.posterior(method))
    prevalence = sampled.estimate.draws["theta"].mean(2)
    rhats, sizes = rhat(prevalence), effective_size(prevalence)
    passed = ((rhats < 1.05) & (sizes >= 200)).sum()
    rows = [
        Row(
            f"All of vis, `{model}`: prevalences with R-hat < 1.05 and 200 effective draws",
            f"{passed} of 12 in {seconds(time)}; R-hat {rhats.min():.2f} to {rhats.max():.2f}",
            target="12 in 60 s",
        )
    ]
    other = replace(fit, seed=1).posterior(method).estimate.draws["theta"].flatten(0, 1)
    for site, draws in {"prevalence": other.mean(1), "theta": other.flatten(1)}.items():
        lower, upper = fit.intervals(site)[["lower", "upper"]].to_numpy().T
        given, draws = ~np.isnan(lower), draws.numpy()
        inside = ((lower <= draws) & (draws <= upper)).sum() / max(1, len(draws) * given.sum())
        work = f"The same, {site}: 90% intervals given; another run's draws inside them"
        rows.append(Row(work, f"{given.mean():.0%}; {inside:.0%}"))
    return rows


def export() -> Row:
    fit = pt.fit(pt.models.itopic, recent_papers(), topics=8, method="vb")
    fit.to_arviz(2, prior_draws=1)  # imports ArviZ
    return Row("`to_arviz` under `vb`, 400 papers", seconds(timed(fit.to_arviz)[0]), target="1 s")


def measure(quick: bool = False) -> list[Row]:
    with warnings.catch_warnings(action="ignore", category=pt.ConvergenceWarning):
        return [
            *against_nuts(quick),
            *whole_corpus("lda", quick),
            *whole_corpus("itopic", quick),
            export(),
        ]


if __name__ == "__main__":
    main(measure)
