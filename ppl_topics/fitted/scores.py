"""The probability of words under a fit, from the model's own likelihood."""

from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.fitted import folding
from ppl_topics.fitted.state import FittedState
from ppl_topics.holdout import split_words
from ppl_topics.inference.observed_words import ObservedWords
from ppl_topics.network import DocumentNetwork


def log_likelihood(fit: FittedState, held: sparse.csr_array | None = None) -> np.ndarray:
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
    with folding.folded_in(fit, shown, None, options) as folded:
        scores = ObservedWords(folded.problem, folded.estimate.point).log_likelihood(held)
    return float(scores.sum() / held.sum())
