"""The Langevin sampler on `vis`, beside NUTS: its spreads, its modes and its speed."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

import ppl_topics as pt
from benchmarks.common import DATA, Row, main, network, seconds, timed
from ppl_topics.inference import NUTS, Langevin
from ppl_topics.inference.sampling.sampler import effective_size
from ppl_topics.results.new_documents import as_network

BRIEF = {"langevin": Langevin(1, 8, 8, 0), "nuts": NUTS(1, 8, 2, max_tree_depth=2)}
ONE_CHAIN = {"langevin": Langevin(1, 300, max_steps=0, min_steps=8000), "nuts": NUTS(1, 300, 80)}


def abstracts() -> pd.DataFrame:
    return pd.read_csv(DATA / "vis/papers.csv").dropna(subset=["Abstract"]).iloc[-400:]


def recent_papers() -> pt.DocumentNetwork:
    with warnings.catch_warnings(action="ignore", category=pt.DataWarning):
        return pt.read_network(abstracts(), min_df=5)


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


def repeated_words(name: str, burstiness: float | None, quick: bool) -> Row:
    """If half a text's intervals are right, they hold 90% of the draws given the whole text."""
    if name == "vis":
        given = abstracts()["Abstract"]
    else:
        given = (
            pd.read_csv(DATA / name / "documents.csv.gz")["text"]
            .dropna()
            .sample(200, random_state=0)
        )
    with warnings.catch_warnings(action="ignore", category=pt.DataWarning):
        net = pt.read_network(pd.DataFrame({"text": given}), min_df=5)
    method = BRIEF["langevin"] if quick else Langevin(1, 250, 400, 0)
    sampled = pt.fit(pt.models.lda, net, topics=5, burstiness=burstiness).posterior(method)
    replicas = sampled.to_arviz(10, prior_draws=0).posterior_predictive["distinct_words"]

    def given_topics(net: pt.DocumentNetwork, topics: int) -> None:
        theta = pt.blocks.doc_topics(net, topics)
        beta = torch.tensor(sampled.beta).to(theta)
        pt.blocks.words(net, theta, beta, burstiness=sampled.options.get("burstiness", 0))

    words = [text.split() for text in given]
    parts = [(x[: len(x) // 2], x[len(x) // 2 :], x) for x in words]
    texts = as_network([" ".join(part) for each in parts for part in each], net)
    draws = pt.fit(given_topics, texts, topics=5, method=method).estimate.draws["theta"][0].numpy()
    first, second, whole = (draws[:, part::3] for part in range(3))
    lower, upper = np.quantile([first, second], [0.05, 0.95], axis=1, method="weibull")[:, :, None]
    least, most = np.quantile(first - second, [0.05, 0.95], axis=0, method="weibull")
    return Row(
        f"{len(net)} texts of {name}, burstiness {sampled.options.get('burstiness', 0)}: half a "
        "text's intervals hold the whole's draws; two halves agree; distinct words in replicas",
        f"{np.mean((lower <= whole) & (whole <= upper)):.0%}; "
        f"{np.mean((least <= 0) & (most >= 0)):.0%}; {float(replicas.mean()):.1f}",
        target=f"90%; 90% or more; {net.counts.nnz / len(net):.1f}",
    )


def whole_corpus(quick: bool) -> list[Row]:
    fit = pt.fit(pt.models.itopic, network("vis"), topics=12)
    method = BRIEF["langevin"] if quick else Langevin()
    time, modes = timed(lambda: fit.posterior(method).modes())
    weights = ", ".join(f"{weight:.2f}" for weight in modes.table["weight"])
    rows = [Row("All of vis, `itopic`: the modes' weights", f"{weights}, in {seconds(time)}")]
    fewer = replace(method, chains=min(method.chains, 2))
    other = replace(fit, seed=1).posterior(fewer).estimate.draws["theta"].flatten(0, 1)
    for site, draws in {"prevalence": other.mean(1), "theta": other.flatten(1)}.items():
        lower, upper = fit.posterior().intervals(site)[["lower", "upper"]].to_numpy().T
        given, draws = ~np.isnan(lower), draws.numpy()
        inside = ((lower <= draws) & (draws <= upper)).sum() / max(1, len(draws) * given.sum())
        work = f"The same, {site}: 90% intervals given; two more chains' draws inside them"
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
            *(repeated_words(n, b, quick) for n in ("vis", "wikipedia") for b in (0, None)),
            *whole_corpus(quick),
            export(),
        ]


if __name__ == "__main__":
    main(measure)
