"""NUTS: time to converge, effective samples against plain Pyro, and the coverage of intervals."""

import warnings
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import MCMC
from pyro.infer.autoguide import init_to_value
from pyro.ops.stats import effective_sample_size

import ppl_topics as pt
from benchmarks.common import Row, main, seconds, timed
from ppl_topics.inference import NUTS

TOPICS = 3
OPTIONS: dict[str, Any] = {"alpha": 1.0, "eta": 1.0, "link_weight": 0.3}


def convergence(quick: bool) -> list[Row]:
    net = pt.simulation.planted(100, TOPICS).net
    method = NUTS(draws=10, warmup=10, max_tree_depth=3) if quick else NUTS()
    time, fit = timed(lambda: pt.fit(pt.models.itopic, net, topics=TOPICS, method=method))
    worst = max(fit.intervals(site)["r_hat"].max() for site in ("theta", "beta"))
    return [
        Row("Four chains on 100 planted documents", seconds(time), target="under 300 s"),
        Row("Their largest R-hat", f"{worst:.3f}", target="under 1.05"),
    ]


def plain_model(net: pt.DocumentNetwork) -> Any:
    """iTopicModel in ordinary Pyro. At this size, dense products beat gathering the nonzeros."""
    counts = torch.tensor(net.counts.toarray(), dtype=torch.float32)
    links = net.links.tocoo()
    sources, targets = torch.tensor(links.row).long(), torch.tensor(links.col).long()
    alpha = torch.full((len(counts), TOPICS), OPTIONS["alpha"])
    eta = torch.full((TOPICS, counts.shape[1]), OPTIONS["eta"])

    def model() -> None:
        beta = pyro.sample("beta", dist.Dirichlet(eta).to_event(1))
        theta = pyro.sample("theta", dist.Dirichlet(alpha).to_event(1))
        field = theta.index_select(0, targets) * theta.log().index_select(0, sources)
        pyro.factor("links", OPTIONS["link_weight"] * field.sum())
        pyro.factor("words", (counts * (theta @ beta).log()).sum())

    return model


def efficiency(quick: bool) -> list[Row]:
    """One chain each, from the EM fit, with the warm-up counted in the time."""
    net = pt.simulation.planted(30 if quick else 500, TOPICS).net
    draws, warmup, depth = (10, 5, 3) if quick else (150, 100, 10)

    def ours() -> list[torch.Tensor]:
        method = NUTS(chains=1, draws=draws, warmup=warmup, max_tree_depth=depth)
        fit = pt.fit(pt.models.itopic, net, topics=TOPICS, method=method, **OPTIONS)
        return [fit.estimate.draws[site] for site in ("theta", "beta")]

    inside = pt.fit(pt.models.itopic, net, topics=TOPICS, **OPTIONS | {"alpha": 2, "eta": 2})

    def plain() -> list[torch.Tensor]:
        kernel = pyro.infer.NUTS(
            plain_model(net),
            max_tree_depth=depth,
            max_plate_nesting=0,
            jit_compile=True,
            ignore_jit_warnings=True,
            init_strategy=init_to_value(values=inside.values),
        )
        mcmc = MCMC(kernel, draws, warmup, disable_progbar=True, disable_validation=True)
        pyro.set_rng_seed(0)
        mcmc.run()
        return list(mcmc.get_samples(group_by_chain=True).values())

    rates = []
    for sampler in (ours, plain):
        time, samples = timed(sampler)
        sizes = effective_sample_size(torch.cat([x.flatten(2) for x in samples], dim=2).double())
        # Anticorrelated draws can make the estimate huge or negative; it is capped at their number.
        sizes = sizes.where((sizes > 0) & (sizes < draws), draws)
        rates.append(np.quantile(sizes, [0.5, 0.05]) / time)
    return [
        Row(
            f"Effective samples a second, {len(net)} documents, {which}",
            f"{mine:.3g}",
            f"{theirs:.3g} (plain Pyro, JIT)",
            f"{mine / theirs:.1f}×",
            "3×",
        )
        for which, mine, theirs in zip(["median entry", "5th percentile"], *rates, strict=True)
    ]


def covered(fit: pt.Fit, truth: Any) -> list[float]:
    """The share of theta's and of beta's true values that lie within their 90% intervals."""
    order = pt.metrics.align_topics(truth.beta, fit.beta)
    tables = {"theta": truth.theta[:, order], "beta": truth.beta[order]}
    shares = []
    for site, values in tables.items():
        table = fit.intervals(site, draws=400, using="sampler" if fit.estimate.draws else "guide")
        shares.append(
            np.mean((table["lower"] <= values.ravel()) & (values.ravel() <= table["upper"]))
        )
    return shares


def coverage(quick: bool) -> list[Row]:
    """Data sets from the model's own prior: 40 documents of 100 tokens over 50 words."""
    nuts = NUTS(chains=1, draws=10, warmup=10) if quick else NUTS(chains=1, draws=250, warmup=80)
    methods = {"nuts": nuts, "vb": "vb", "svi": pt.inference.SVI(max_iter=20) if quick else "svi"}
    shares: dict[str, list[list[float]]] = {name: [] for name in methods}
    for seed in range(1 if quick else 6):
        shape = pt.simulation.planted(40, TOPICS, 50, length=100, degree=4, seed=seed).net
        shape = shape.with_counts(np.full((40, 50), 2))
        settings = {"topics": TOPICS, "seed": seed, **OPTIONS}
        truth = pt.simulation.from_prior(pt.models.itopic, shape, **settings)
        for name, method in methods.items():
            fit = pt.fit(pt.models.itopic, truth.net, method=method, **settings)
            shares[name].append(covered(fit, truth))
    return [
        Row(
            f"Coverage of 90% intervals, {name}, {len(found)} corpora",
            "theta {:.1%}, beta {:.1%}".format(*np.mean(found, axis=0)),
            target="85–95%" if name == "nuts" else "",
        )
        for name, found in shares.items()
    ]


def measure(quick: bool = False) -> list[Row]:
    with warnings.catch_warnings(action="ignore", category=pt.ConvergenceWarning):
        return coverage(quick) + convergence(quick) + efficiency(quick)


if __name__ == "__main__":
    main(measure)
