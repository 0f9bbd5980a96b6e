"""Each document's shares of the topics at one draw, as the outcome of a regression.

A draw of theta is shrunk towards its prior and its neighbours, so a regression on it understates
the effect of any covariate that the model did not know. Where words come from a mixture, their
frequencies f have the mean theta @ beta, and weighted least squares undoes the shrinkage: with
W = 1 / the mean frequencies, f W betaᵀ (beta W betaᵀ)⁻¹ is unbiased for theta, given beta.
"""

import numpy as np
import torch

from ppl_topics.inference import tracing
from ppl_topics.inference.structure import find_tables, word_likelihoods
from ppl_topics.models.likelihoods import WordMixture
from ppl_topics.network import DocumentNetwork


def shares(run: tracing.Replay, net: DocumentNetwork) -> np.ndarray:
    """[documents, topics]. Rows sum to 1, but an unbiased one may stray outside 0 to 1."""
    theta, _ = find_tables(run, *net.counts.shape)
    found = theta.double().cpu().numpy().copy()
    for name, words in word_likelihoods(run).items():
        is_whole = words.net is net and run.sites[name]["mask"] is None
        if is_whole and isinstance(words, WordMixture) and torch.equal(words.theta, theta):
            _unshrink(found, words)
            break
    return found


def _unshrink(theta: np.ndarray, words: WordMixture) -> None:
    counts, lengths = words.net.counts, words.counts.lengths.double().cpu().numpy()
    tables = words.beta.double().cpu().numpy().reshape(-1, *words.beta.shape[-2:])
    for group, beta in enumerate(tables):
        rows = (lengths > 0) & (words.groups is None or words.groups.codes == group)
        if rows.any():
            mean = theta[rows].mean(0) @ beta
            weighted = (beta / np.where(mean > 0, mean, 1)).T
            frequencies = (counts @ weighted)[rows] if rows.all() else counts[rows] @ weighted
            residuals = frequencies / lengths[rows, None] - theta[rows] @ (beta @ weighted)
            # Between topics that words cannot tell apart, the draw stands.
            theta[rows] += residuals @ np.linalg.pinv(beta @ weighted, 1e-6, hermitian=True)
