"""Holding out words, and their probability under a fit's own likelihood."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.matrices import checked_matrix, compact
from ppl_topics.errors import InputError, require_share
from ppl_topics.inference.observed_words import ObservedWords
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.mixture import log_likelihood
from ppl_topics.results import transform
from ppl_topics.results.state import FittedState


def split_words(
    net: DocumentNetwork, share: float = 0.1, seed: int = 0
) -> tuple[DocumentNetwork, sparse.csr_array]:
    """Hold out some of each document's words, to score a model on later.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    share : float
        The chance that each use of a word is held out.
    seed : int
        The seed of the split.

    Returns
    -------
    rest : DocumentNetwork
        The network without those words. So that nothing gives them away, it has no embeddings,
        and links from `link_builders.shared_words` are built again.
    held : sparse array
        The held-out counts, [documents, words].

    Examples
    --------
    >>> rest, held = pt.evaluation.split_words(net)
    >>> bool((rest.counts + held).sum() == net.counts.sum())
    True
    """
    require_share("The share of words to hold out", share)
    rng, counts = np.random.default_rng(seed), net.counts
    whole = counts.data.astype(np.int64)
    held = rng.binomial(whole, share).astype(counts.dtype)
    if (whole != counts.data).any():  # what is left of a fractional count goes as one piece
        held += (counts.data - whole) * (rng.random(len(whole)) < share)

    def matrix(values: np.ndarray) -> sparse.csr_array:
        result = sparse.csr_array((values, counts.indices, counts.indptr), counts.shape, copy=True)
        result.eliminate_zeros()
        return compact(result)

    rest = net.with_counts(matrix(counts.data - held)).with_embeddings(None)
    rebuilt = {name: links.rebuild(rest) for name, links in rest.link_sets.items() if links.rebuild}
    return rest.with_links(rest.link_sets | rebuilt) if rebuilt else rest, matrix(held)


def perplexity(theta: Any, beta: Any, counts: Any) -> float:
    """The perplexity of some counts under a mixture of topics. Lower is better.

    Parameters
    ----------
    theta : array
        The documents' topic shares, [documents, topics].
    beta : array
        The topics' word probabilities, [topics, words].
    counts : array or sparse array
        The words to score, [documents, words], such as those that `split_words` held out.

    Returns
    -------
    float
        `exp(-log likelihood / number of words)`. An even guess among V words scores V.

    Examples
    --------
    >>> round(pt.evaluation.perplexity([[1.0]], [[0.25] * 4], [[3, 0, 1, 2]]), 6)
    4.0
    """
    counts = checked_matrix(counts, "counts")
    if not counts.nnz:
        raise InputError("There are no held-out words to score.")
    rows = [torch.tensor(np.asarray(table, float), device="cpu") for table in (theta, beta)]
    scores = log_likelihood(Counts(counts, torch.float64, torch.device("cpu")), *rows).numpy()
    return float(np.exp(-scores.sum() / counts.sum()))


def word_log_likelihood(fit: FittedState, held: sparse.csr_array | None = None) -> np.ndarray:
    """By fitted document, the log probability of these further words, or else of its own."""
    with fit.opened() as problem:
        return ObservedWords(problem, fit.estimate.point).log_likelihood(held)


def completion(
    fit: FittedState, new: DocumentNetwork, share: float, seed: int, **options: Any
) -> float:
    """The mean log probability of a share of new documents' words, given the rest of them."""
    shown, held = split_words(new, share, seed)
    if not held.nnz:
        raise InputError("There are no held-out words to score.")
    shown.embeddings = fit.net.embeddings and fit.net.embeddings.blank(len(shown))
    with transform.folded_in(fit, shown, None, options) as folded:
        scores = ObservedWords(folded.problem, folded.estimate.point).log_likelihood(held)
    return float(scores.sum() / held.sum())
