"""How well each topic of a fit comes back when the fit is repeated."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from ppl_topics import _terminal
from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, require_count
from ppl_topics.inference.problem import Model
from ppl_topics.metrics import align_topics, topic_similarity
from ppl_topics.results.fit import Fit
from ppl_topics.selection.trials import whole_fit

_TOP_WORDS = 10


def stability(
    model: Model,
    net: DocumentNetwork,
    *,
    topics: int,
    restarts: int = 10,
    vary: Literal["words", "start", "seed"] = "words",
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """A row for each topic of `pt.fit(model, net, topics=topics, seed=seed, **options)`.

    Each restart has a seed of its own, and keeps that fit's priors and link weights. `vary` says
    what else changes:
        "words": each document's words are resampled. Would other data give this topic?
        "start": it begins at random. Does the objective have other optima?
        "seed": nothing. The default start barely depends on the seed, so this flatters a fit.

    Each restart's topics are matched one to one with the fit's. The columns run from 0 to 1:
        similarity, worst: the mean and the least, over restarts, of Σ √(p q) over the words.
        top_words: the mean share of its ten top words that stay in the top ten.
        documents: the mean overlap of its shares of the documents, Σ min / Σ max.
    """
    require_count("restarts", restarts, 1)
    if vary not in ("words", "start", "seed"):
        raise InputError(f'vary must be "words", "start" or "seed", not {vary!r}.')
    first = whole_fit(model, net, topics=topics, seed=seed, **options)
    repeated = options | first.options
    if vary == "start":
        repeated["init"] = "random"
    scores = []
    with _terminal.bar("Restarts", restarts, options.get("progress"), "fit") as bar:
        for rng in np.random.default_rng(seed).spawn(restarts):
            data = _resampled(net, rng) if vary == "words" else net
            other = whole_fit(model, data, topics=topics, seed=int(rng.integers(2**31)), **repeated)
            scores.append(_agreement(first, other))
            bar.update()
    similarity, top_words, documents = np.stack(scores, axis=1)
    columns = {
        "similarity": similarity.mean(axis=0),
        "worst": similarity.min(axis=0),
        "top_words": top_words.mean(axis=0),
        "documents": documents.mean(axis=0),
        "words": [", ".join(row) for row in first.top_words(5).to_numpy()],
    }
    return pd.DataFrame(columns).rename_axis("topic")


def _resampled(net: DocumentNetwork, rng: np.random.Generator) -> DocumentNetwork:
    """The Poisson bootstrap: each token appears a Poisson(1) number of times."""
    counts = net.counts.copy()
    counts.data = rng.poisson(counts.data).astype(counts.dtype)
    counts.eliminate_zeros()
    return net.with_counts(counts)


def _agreement(first: Fit, other: Fit) -> np.ndarray:
    order = align_topics(other.beta, first.beta)
    similarity = topic_similarity(first.beta, other.beta[order]).diagonal()
    ours, theirs = (each.top_words(_TOP_WORDS).to_numpy() for each in (first, other))
    kept = [len(set(a) & set(b)) / len(a) for a, b in zip(ours, theirs[order], strict=True)]
    shares = np.stack([first.theta, other.theta[:, order]])
    return np.stack([similarity, kept, shares.min(axis=0).sum(0) / shares.max(axis=0).sum(0)])
