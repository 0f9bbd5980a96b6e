"""Measures of clusterings, networks and topics. Equations are the iTopicModel paper's."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, require_choice, require_count

_ENTRIES_AT_ONCE = 4_000_000


def hard_clusters(clusters: Any) -> np.ndarray:
    """Labels as they are, or each row's largest topic from a table or a fit."""
    values = np.asarray(getattr(clusters, "theta", clusters))
    return values.argmax(axis=1) if values.ndim == 2 else values


def nmi(labels: Any, clusters: Any) -> float:
    """Mutual information over the geometric mean of the entropies (Eq 16).

    Documents whose label is missing or blank are left out.
    """
    from sklearn.metrics import normalized_mutual_info_score

    first, second = hard_clusters(labels), hard_clusters(clusters)
    if len(first) != len(second):
        raise InputError(f"There are {len(first):,} labels for {len(second):,} documents.")
    codes = [pd.factorize(pd.Series(x, dtype=object).replace("", None))[0] for x in (first, second)]
    known = (codes[0] >= 0) & (codes[1] >= 0)
    if not known.any():
        raise InputError("No document has a label.")
    kept = (code[known] for code in codes)
    return float(normalized_mutual_info_score(*kept, average_method="geometric"))


def _link_matrix(net: Any, network: str | None) -> sparse.csr_array:
    if not isinstance(net, DocumentNetwork):
        return sparse.csr_array(net)
    if network is not None and network not in net.link_sets:
        raise InputError(f"There is no network named {network!r}.")
    return net.links if network is None else net.link_sets[network].matrix


def modularity(net: Any, clusters: Any, *, network: str | None = None) -> float:
    """Weighted modularity Q (Eq 14) of a network or a link matrix; NaN without links."""
    links, labels = _link_matrix(net, network).tocoo(), pd.factorize(hard_clusters(clusters))[0]
    if len(labels) != links.shape[0]:
        raise InputError(f"There are {len(labels):,} clusters for {links.shape[0]:,} documents.")
    total = links.data.sum()
    if not total:
        return float("nan")
    inside = links.data[labels[links.row] == labels[links.col]].sum()
    leaving = np.bincount(labels[links.row] + 1, links.data)
    return float(inside / total - np.square(leaving / total).sum())


def link_text_correlation(
    net: DocumentNetwork,
    weighting: Literal["counts", "tfidf"] = "counts",
    *,
    network: str | None = None,
) -> float:
    """The cosine, over links, between their weights and their ends' text similarity (Eq 15)."""
    from sklearn.feature_extraction.text import TfidfTransformer

    require_choice("weighting", weighting, "counts", "tfidf")
    links = _link_matrix(net, network).tocoo()
    if not links.nnz:
        return float("nan")
    rows = sparse.csr_array(
        TfidfTransformer(use_idf=weighting == "tfidf").fit_transform(net.counts)
    )
    step = max(1, _ENTRIES_AT_ONCE * len(net) // (rows.nnz + len(net)))
    parts = (slice(at, at + step) for at in range(0, links.nnz, step))
    similarity = np.concatenate([(rows[links.row[p]] * rows[links.col[p]]).sum(1) for p in parts])
    scale = np.linalg.norm(links.data) * np.linalg.norm(similarity)
    return float(links.data @ similarity / scale) if scale else 0.0


def coherence(beta: Any, counts: Any, n: int = 10) -> np.ndarray:
    """Each topic's mean NPMI over pairs of its `n` top words, by shared documents in `counts`."""
    beta, counts = np.asarray(beta), sparse.csr_array(getattr(counts, "counts", counts))
    require_count("n", n, 1)
    if beta.shape[1:] != counts.shape[1:]:
        raise InputError(f"beta must be [topics, {counts.shape[1]}], not {list(beta.shape)}.")
    top = np.argsort(-beta, axis=1, kind="stable")[:, :n]
    if top.shape[1] < 2:
        return np.full(len(beta), np.nan)
    first, second = np.triu_indices(top.shape[1], 1)
    scores = []
    for together in shared_documents(counts, top):
        shares = together / counts.shape[0]
        both, alone = shares[first, second], shares.diagonal()
        with np.errstate(divide="ignore", invalid="ignore"):
            npmi = np.log(both / (alone[first] * alone[second])) / -np.log(both)
        # Words that never meet score -1. Words in every document say nothing, and score 0.
        scores.append(np.select([both == 0, both == 1], [-1.0, 0.0], npmi).mean())
    return np.array(scores)


def shared_documents(counts: sparse.csr_array, columns: np.ndarray) -> Iterator[np.ndarray]:
    """For each row of words, [words, words]: how many documents hold both of two."""
    words, places = np.unique(columns, return_inverse=True)
    present = (counts[:, words] > 0).astype(float).tocsc()
    for chosen in places.reshape(columns.shape):
        yield (present[:, chosen].T @ present[:, chosen]).toarray()


def topic_similarity(beta: Any, other: Any) -> np.ndarray:
    """[topics, other topics]: Σ_w √(p q), which is 1 for equal topics and 0 for disjoint ones.

    Fits, and tables with a column for each word, are matched by spelling.
    """
    beta, other = (getattr(x, "topic_words", x) for x in (beta, other))
    if isinstance(beta, pd.DataFrame) and isinstance(other, pd.DataFrame):
        beta, other = beta.align(other, "inner", axis=1)
        if beta.columns.empty:
            raise InputError("The two sets of topics share no word.")
    if np.shape(beta)[1] != np.shape(other)[1]:
        raise InputError(
            f"These topics have {np.shape(beta)[1]:,} and {np.shape(other)[1]:,} words; to match "
            "words by spelling, pass each fit or its topic_words."
        )
    return np.sqrt(np.asarray(beta, float)) @ np.sqrt(np.asarray(other, float)).T


def align_topics(beta: Any, reference: Any) -> np.ndarray:
    """The order in which `beta[order]` best matches `reference`, topic for topic."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(topic_similarity(reference, beta), maximize=True)[1]
