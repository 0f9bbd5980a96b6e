"""Measures of clusterings, networks and topics. Equations are the iTopicModel paper's."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, require_choice, require_count

__all__ = [
    "align_topics",
    "coherence",
    "link_text_correlation",
    "modularity",
    "nmi",
    "topic_similarity",
]

_ENTRIES_AT_ONCE = 4_000_000


def hard_clusters(clusters: Any, ids: Any = None) -> np.ndarray:
    """Labels as they are, or each row's largest topic from a table or a fit.

    Where those name the same documents as `ids`, they are put in that order.
    """
    values = np.asarray(getattr(clusters, "theta", clusters))
    own = _ids_of(clusters)
    if ids is not None and own is not None and len(own) == len(ids) and own.is_unique:
        order = own.get_indexer(ids)
        values = values[order] if (order >= 0).all() else values
    return values.argmax(axis=1) if values.ndim == 2 else values


def _ids_of(rows: Any) -> pd.Index | None:
    """Of a fit, a network, or a table whose index is text, as ids are."""
    if isinstance(rows, pd.Series | pd.DataFrame):
        return rows.index if pd.api.types.is_string_dtype(rows.index) else None
    return getattr(getattr(rows, "net", rows), "ids", None)


def nmi(labels: Any, clusters: Any) -> float:
    """Normalised mutual information: how well clusters agree with known labels (Eq 16).

    Parameters
    ----------
    labels : sequence
        A label for each document. Those that are missing or blank are left out.
    clusters : sequence, table or Fit
        A cluster for each document, or proportions, of which each row's largest is taken. If both
        arguments name the same documents, they are matched by id; otherwise by their order.

    Returns
    -------
    float
        From 0 for no agreement to 1: the mutual information over the entropies' geometric mean.

    Examples
    --------
    >>> pt.metrics.nmi(["a", "a", "b", "b"], [1, 1, 0, 0])
    1.0
    >>> pt.metrics.nmi(net.metadata["venue"], fit) > 0.8
    True
    """
    from sklearn.metrics import normalized_mutual_info_score

    first, second = hard_clusters(labels), hard_clusters(clusters, _ids_of(labels))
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
    """Modularity Q: the share of the links that lie within clusters, less that by chance (Eq 14).

    Parameters
    ----------
    net : DocumentNetwork or matrix
        The links, which may be weighted and directed.
    clusters : sequence, table or Fit
        As in `nmi`.
    network : str, optional
        The one network to use; by default the sum of all.

    Returns
    -------
    float
        About 0 for clusters that ignore the links, and below 1. NaN without links.

    Examples
    --------
    >>> two_pairs = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]
    >>> pt.metrics.modularity(two_pairs, ["a", "a", "b", "b"])
    0.5
    """
    links = _link_matrix(net, network).tocoo()
    labels = pd.factorize(hard_clusters(clusters, _ids_of(net)))[0]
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
    """How closely a network follows the text (Eq 15).

    Parameters
    ----------
    net : DocumentNetwork
        The documents and their links.
    weighting : {"counts", "tfidf"}
        The vectors whose cosine is two documents' text similarity.
    network : str, optional
        The one network to use; by default the sum of all.

    Returns
    -------
    float
        The cosine, over the links, between their weights and their ends' text similarity.

    Examples
    --------
    >>> pt.metrics.link_text_correlation(net, "tfidf") > 0.5
    True
    """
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
    """How often each topic's top words occur together, as their mean NPMI.

    Parameters
    ----------
    beta : array
        [topics, words]: any scores by which a topic's words are ranked.
    counts : DocumentNetwork or matrix
        [documents, words], with the same columns. Two words occur together if a document has both.
    n : int
        How many top words to take.

    Returns
    -------
    ndarray
        For each topic, from -1 if its words never meet, through 0 by chance, to 1.

    Examples
    --------
    >>> pt.metrics.coherence([[0.5, 0.5, 0.0]], [[1, 1, 0], [0, 0, 1]], n=2)
    array([1.])
    """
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
    """How alike each pair of topics from two sets is.

    Parameters
    ----------
    beta, other : Fit, DataFrame or array
        Two sets of [topics, words] probabilities. Fits and DataFrames are matched by spelling.

    Returns
    -------
    ndarray
        [topics, other topics]: Σ_w √(p_w q_w), which is 1 for equal topics and 0 for disjoint ones.

    Examples
    --------
    >>> pt.metrics.topic_similarity(fit, fit).diagonal().round(3)
    array([1., 1., 1.])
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
    """Match one set of topics to another, one to one, by their `topic_similarity`.

    Parameters
    ----------
    beta, reference : Fit, DataFrame or array
        The two sets, as in `topic_similarity`.

    Returns
    -------
    ndarray
        The order in which `beta[order]` best matches `reference`.

    Examples
    --------
    >>> pt.metrics.align_topics(fit.beta[[2, 0, 1]], fit.beta).tolist()
    [1, 2, 0]
    """
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(topic_similarity(reference, beta), maximize=True)[1]
