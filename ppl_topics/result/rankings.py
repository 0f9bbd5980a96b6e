"""Each topic's leading words and documents."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ppl_topics.inference.method import require_count

if TYPE_CHECKING:
    from ppl_topics.result.fit import Fit


def top_words(fit: "Fit", n: int, relevance: float) -> pd.DataFrame:
    require_count("n", n, 1)
    scores = fit.beta
    if relevance != 1:
        scores = scores / (fit.theta.mean(axis=0) @ fit.beta) ** (1 - relevance)
    best = _largest(scores, n)
    words = fit.net.vocabulary.take(best.ravel()).to_numpy().reshape(best.shape)
    ranks = pd.RangeIndex(1, best.shape[1] + 1, name="rank")
    return pd.DataFrame(words, pd.RangeIndex(fit.topics, name="topic"), ranks)


def top_documents(fit: "Fit", n: int) -> pd.DataFrame:
    require_count("n", n, 1)
    best = _largest(fit.theta.T, n)
    topics, rows = np.repeat(np.arange(fit.topics), best.shape[1]), best.ravel()
    table = pd.DataFrame(
        {"topic": topics, "id": fit.net.ids[rows], "share": fit.theta[rows, topics]}
    )
    if fit.net.titles is not None:
        table["title"] = fit.net.titles.iloc[rows].to_numpy()
    return table


def _largest(scores: np.ndarray, n: int) -> np.ndarray:
    """The columns of each row's `n` largest scores, largest first; ties go to the earlier."""
    n = min(n, scores.shape[1])
    best = []
    for row in scores:
        candidates = np.flatnonzero(row >= np.partition(row, -n)[-n])
        best.append(candidates[np.argsort(-row[candidates], kind="stable")[:n]])
    return np.array(best)
