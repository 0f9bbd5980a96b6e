"""Holding out some of each document's words, and scoring a fit on them."""

from typing import Any

import numpy as np
import torch
from scipy import sparse

from ppl_topics._util.checks import require_share
from ppl_topics.errors import InputError
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.mixture import log_likelihood
from ppl_topics.network import DocumentNetwork
from ppl_topics.network.matrices import checked_matrix, compact


def split_words(
    net: DocumentNetwork, share: float = 0.1, seed: int = 0
) -> tuple[DocumentNetwork, sparse.csr_array]:
    """Hold out each token with probability `share`: the rest as a network, and the held counts.

    Embeddings are left behind, since they were made from the held-out words too.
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

    return net.with_counts(matrix(counts.data - held)).with_embeddings(None), matrix(held)


def perplexity(theta: Any, beta: Any, counts: Any) -> float:
    """exp(-log likelihood per word) of `counts`; lower is better."""
    counts = checked_matrix(counts, "counts")
    if not counts.nnz:
        raise InputError("There are no held-out words to score.")
    rows = [torch.tensor(np.asarray(table, float), device="cpu") for table in (theta, beta)]
    scores = log_likelihood(Counts(counts, torch.float64, torch.device("cpu")), *rows).numpy()
    return float(np.exp(-scores.sum() / counts.sum()))
