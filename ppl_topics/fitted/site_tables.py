"""Any site of a fit as a labelled table, and the topics' words in each group."""

import numpy as np
import pandas as pd
import torch

from ppl_topics.errors import InputError
from ppl_topics.fitted import rankings
from ppl_topics.fitted.tables import as_table
from ppl_topics.inference import tracing
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import word_likelihoods
from ppl_topics.models.likelihoods import WordMixture
from ppl_topics.models.varying_words import VaryingWords
from ppl_topics.tables.columns import listed, plain_name


@torch.no_grad()
def table(problem: Problem, point: Point, name: str) -> pd.DataFrame | pd.Series:
    sites = problem.replay(point).sites
    shown = [
        n for n, site in sites.items() if not (site["is_observed"] and tracing.is_scored(site))
    ]
    if name not in shown:
        raise InputError(f"There is no site {name!r}; the sites are {listed(shown, 20)}.")
    values, infer = sites[name]["value"].double().cpu().numpy(), sites[name]["infer"]
    values, latent = np.atleast_1d(values), problem.structure.latents.get(name)
    axes = [*infer.get("axes", ["document"] if latent and latent.per_document else [])]
    labels = {"document": problem.net.ids, **infer.get("labels", {})}
    indexes = [
        pd.Index(labels.get(axis, pd.RangeIndex(size))).rename(axis)
        for axis, size in zip(axes + [None] * values.ndim, values.shape, strict=False)
    ]
    if values.ndim == 1:
        return pd.Series(values, indexes[0], name=name)
    rows = indexes[0] if values.ndim == 2 else pd.MultiIndex.from_product(indexes[:-1])
    return pd.DataFrame(values.reshape(len(rows), -1), rows, indexes[-1])


@torch.no_grad()
def top_words_by(
    problem: Problem, point: Point, column: str, n: int, relevance: float | None
) -> pd.DataFrame:
    """A row for each topic in each group. Words are ranked against the group's own corpus."""
    found = word_likelihoods(problem.replay(point)).values()
    mixtures = [w.as_mixture() if isinstance(w, VaryingWords) else w for w in found]
    grouped = {
        w.groups.column: (w, w.groups) for w in mixtures if isinstance(w, WordMixture) and w.groups
    }
    for own, (words, groups) in grouped.items():
        if plain_name(own) == plain_name(column):
            theta, betas = as_table(words.theta), map(as_table, words.beta)
            tables = [
                rankings.top_words(words.net, theta[groups.codes == code], beta, n, relevance)
                for code, beta in enumerate(betas)
            ]
            whole = pd.concat(tables, keys=groups.labels, names=[own]).swaplevel()
            return whole.iloc[np.argsort(whole.index.get_level_values(0), kind="stable")]
    cure = f"they differ by {listed(grouped)}" if grouped else "fit dynamic, or stm with content="
    raise InputError(f"This fit's words do not differ by {column!r}: {cure}.")
