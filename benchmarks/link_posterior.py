"""How often the sampled posterior holds a planted strength or decay. Nothing is timed."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
import torch

import ppl_topics as pt
from benchmarks.common import Row, main
from benchmarks.link_choice import (
    CORPORA,
    DECAY,
    STRENGTHS,
    model_in,
    row,
    with_decay,
    with_strength,
)

# One short chain, worth 40 to 100 draws of a strength. Its quantiles cost a point or two of cover.
SAMPLER = pt.inference.Langevin(chains=1, draws=100, warmup=100, max_steps=0)


def _interval(fit, site):
    """So short a chain sometimes fails R-hat, and gives no interval. It is then run for longer."""
    table = fit.posterior(SAMPLER).intervals(site)
    if table["lower"].isna().any():
        table = fit.posterior(replace(SAMPLER, draws=300)).intervals(site)
    return table


def _sampled(work, model, nets, site, truth):
    table = pd.concat(_interval(pt.fit(model, net, topics=4), site) for net in nets)
    return row(work, table["mean"], truth, table)


def measure(quick: bool = False) -> Iterator[Row]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    seeds = range(1 if quick else CORPORA)
    for truth in STRENGTHS:
        nets = (with_strength(truth, seed) for seed in seeds)
        yield _sampled(f"Strength {truth}", pt.models.link_choice, nets, "strength", truth)
    yield _sampled(f"Decay {DECAY}", model_in("link_age"), map(with_decay, seeds), "decay", DECAY)


if __name__ == "__main__":
    main(measure)
