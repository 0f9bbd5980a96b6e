"""One fit to most of the words, scored on the rest."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics import metrics
from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import ConvergenceWarning, InputError
from ppl_topics.fitting import fit
from ppl_topics.inference.problem import Model
from ppl_topics.results.fit import Fit
from ppl_topics.results.rankings import word_scores
from ppl_topics.results.scores import split_words, word_log_likelihood

Split = tuple[DocumentNetwork, sparse.csr_array]


@dataclass(frozen=True)
class Trial:
    clusters: np.ndarray
    log_likelihood: np.ndarray  # of each document's held-out words
    gain: np.ndarray  # the same, less that under plain word frequencies
    words: float  # how many were held out
    modularity: float
    coherence: float
    converged: bool

    @property
    def perplexity(self) -> float:
        return float(np.exp(-self.log_likelihood.sum() / self.words))


def split(net: DocumentNetwork, share: float, seed: int) -> Split:
    train, held = split_words(net, share, seed)
    if not held.nnz or not train.counts.nnz:
        raise InputError("There are too few words to hold some out.")
    return train, held


def whole_fit(model: Model, net: DocumentNetwork, **options: Any) -> Fit:
    """`pt.fit`, for a loop of fits: Ctrl-C ends the loop, not just this one."""
    result = fit(model, net, **options)
    if result.interrupted:
        raise KeyboardInterrupt
    return result


def quiet_fit(model: Model, net: DocumentNetwork, **options: Any) -> Fit:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # see `converged`
        return whole_fit(model, net, **options)


def trial(model: Model, data: Split, **options: Any) -> Trial:
    return scored(quiet_fit(model, data[0], **options), data)


def scored(result: Fit, data: Split) -> Trial:
    train, held = data
    scores = word_log_likelihood(result, held)
    frequencies = train.counts.sum(axis=0) + 0.5
    return Trial(
        metrics.hard_clusters(result),
        scores,
        scores - held @ np.log(frequencies / frequencies.sum()),
        float(held.sum()),
        metrics.modularity(train, result),
        float(
            metrics.coherence(word_scores(result.theta, result.beta), train.counts + held).mean()
        ),
        result.converged,
    )
