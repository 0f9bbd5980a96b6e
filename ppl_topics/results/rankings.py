"""theta and beta as labelled tables, and each topic's leading words and documents."""

import numpy as np
import pandas as pd

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import require_count, require_share

_TIE_BREAK = 1e-3  # a topic that is just like the corpus shows its probable words


def word_scores(theta: np.ndarray, beta: np.ndarray, relevance: float | None = None) -> np.ndarray:
    """[topics, words], to rank by. The default is what a word adds to its topic's divergence
    from the corpus, which is small both for general words and for rare ones."""
    if relevance == 1:
        return beta
    beta = beta.astype(np.float64).clip(min=np.finfo(np.float32).tiny)
    overall = theta.mean(axis=0, dtype=np.float64) @ beta
    if relevance is not None:
        return beta / overall ** (1 - relevance)
    return beta * (np.log(beta / overall) + _TIE_BREAK)


def top_words(
    net: DocumentNetwork, theta: np.ndarray, beta: np.ndarray, n: int, relevance: float | None
) -> pd.DataFrame:
    require_count("n", n, 1)
    if relevance is not None:
        require_share("relevance", relevance, inclusive=True)
    best = _largest(word_scores(theta, beta, relevance), n)
    words = net.vocabulary.take(best.ravel()).to_numpy().reshape(best.shape)
    ranks = pd.RangeIndex(1, best.shape[1] + 1, name="rank")
    return pd.DataFrame(words, pd.RangeIndex(theta.shape[1], name="topic"), ranks)


def top_documents(net: DocumentNetwork, theta: np.ndarray, n: int) -> pd.DataFrame:
    require_count("n", n, 1)
    best = _largest(theta.T, n)
    topics, rows = np.repeat(np.arange(theta.shape[1]), best.shape[1]), best.ravel()
    table = pd.DataFrame({"topic": topics, "id": net.ids[rows], "share": theta[rows, topics]})
    if net.titles is not None:
        table["title"] = net.titles.iloc[rows].to_numpy()
    return table


def _largest(scores: np.ndarray, n: int) -> np.ndarray:
    """The columns of each row's `n` largest scores, largest first; ties go to the earlier."""
    n = min(n, scores.shape[1])
    best = []
    for row in scores:
        candidates = np.flatnonzero(row >= np.partition(row, -n)[-n])
        best.append(candidates[np.argsort(-row[candidates], kind="stable")[:n]])
    return np.array(best)


def by_document(theta: np.ndarray, ids: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(theta, ids, pd.RangeIndex(theta.shape[1], name="topic"), copy=True)
