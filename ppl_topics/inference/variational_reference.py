"""Variational EM for LDA, the RTM and sLDA in closed form, to check `vb` against.

Plain NumPy, with a [nonzeros, topics] array of assignments, so for small corpora only. Each starts
from Dirichlet concentrations `gamma` [documents, topics] and `lam` [topics, words].
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import digamma, gammaln, softmax, xlogy

# (assignments [nonzeros, topics], their means by document) -> what to add to their logarithms
Supervision = Callable[[np.ndarray, np.ndarray], Any]


class Result(NamedTuple):
    gamma: np.ndarray
    lam: np.ndarray
    zbar: np.ndarray
    elbo: float  # of the words and the two priors alone
    coefficients: np.ndarray | None = None
    intercept: float | None = None
    noise: float | None = None


class _Corpus:
    def __init__(self, counts: Any) -> None:
        entries = sparse.coo_array(counts)
        self.documents, self.words, self.counts = entries.row, entries.col, entries.data
        at = np.arange(entries.nnz)
        self.by_document, self.by_word = (
            sparse.csr_array((entries.data * 1.0, (index, at)), (size, entries.nnz))
            for index, size in zip(entries.coords, entries.shape, strict=True)
        )
        self.lengths = np.maximum(self.by_document.sum(axis=1), 1e-300)[:, None]

    def logits(self, gamma: np.ndarray, lam: np.ndarray) -> np.ndarray:
        return _expected_log(gamma)[self.documents] + _expected_log(lam).T[self.words]

    def zbar(self, phi: np.ndarray) -> np.ndarray:
        return self.by_document @ phi / self.lengths


def _expected_log(concentration: np.ndarray) -> np.ndarray:
    return digamma(concentration) - digamma(concentration.sum(axis=1, keepdims=True))


def _divergence(concentration: np.ndarray, prior: Any) -> float:
    prior = np.broadcast_to(prior, concentration.shape)
    log_betas = [gammaln(x).sum() - gammaln(x.sum(axis=1)).sum() for x in (prior, concentration)]
    return (
        log_betas[0] - log_betas[1] + np.vdot(concentration - prior, _expected_log(concentration))
    )


def _climb(
    corpus: _Corpus,
    start: tuple[np.ndarray, np.ndarray],
    priors: tuple[Any, Any],
    steps: int,
    supervision: Supervision | None = None,
) -> tuple[Result, np.ndarray]:
    gamma, lam = (np.array(x, float) for x in start)
    phi = softmax(corpus.logits(gamma, lam), axis=1)
    for _ in range(steps):
        gamma = priors[0] + corpus.by_document @ phi
        lam = priors[1] + (corpus.by_word @ phi).T
        logits = corpus.logits(gamma, lam)
        if supervision is None:
            phi = softmax(logits, axis=1)
        else:  # words are coupled and all move at once, so they go halfway
            phi = (phi + softmax(logits + supervision(phi, corpus.zbar(phi)), axis=1)) / 2
    words = corpus.counts @ (phi * corpus.logits(gamma, lam) - xlogy(phi, phi)).sum(axis=1)
    elbo = words - _divergence(gamma, priors[0]) - _divergence(lam, priors[1])
    return Result(gamma, lam, corpus.zbar(phi), float(elbo)), phi


def lda(
    counts: Any, gamma: np.ndarray, lam: np.ndarray, *, alpha: Any, eta: Any, steps: int = 500
) -> Result:
    """Smoothed LDA (Blei, Ng and Jordan, 2003)."""
    return _climb(_Corpus(counts), (gamma, lam), (alpha, eta), steps)[0]


def rtm(
    counts: Any,
    links: Any,
    gamma: np.ndarray,
    lam: np.ndarray,
    *,
    alpha: Any,
    eta: Any,
    rho: float,
    steps: int = 500,
) -> Result:
    """The exponential link (Chang and Blei, 2009). `links` is a symmetric matrix of weights."""
    corpus, links = _Corpus(counts), sparse.csr_array(links)
    concentration = np.broadcast_to(alpha, np.shape(gamma)[1:])
    p, total = (concentration / concentration.sum()) ** 2, links.sum() / 2

    def regression(zbar: np.ndarray) -> tuple[np.ndarray, float]:
        shared = (zbar * (links @ zbar)).sum(axis=0) / 2
        rest = total - shared.sum()
        intercept = np.log(rest) - np.log(rho * (1 - p.sum()) + rest)
        return np.log(shared) - np.log(shared + rho * p) - intercept, float(intercept)

    def supervision(phi: np.ndarray, zbar: np.ndarray) -> np.ndarray:
        return (regression(zbar)[0] * (links @ zbar) / corpus.lengths)[corpus.documents]

    result, _ = _climb(corpus, (gamma, lam), (alpha, eta), steps, supervision)
    coefficients, intercept = regression(result.zbar)
    return result._replace(coefficients=coefficients, intercept=intercept)


def slda(
    counts: Any,
    response: np.ndarray,
    gamma: np.ndarray,
    lam: np.ndarray,
    *,
    alpha: Any,
    eta: Any,
    steps: int = 500,
) -> Result:
    """A Gaussian response (Blei and McAuliffe, 2007). NaN marks a missing one."""
    corpus = _Corpus(counts)
    known = ~np.isnan(response) & (corpus.lengths[:, 0] >= 1)
    y, rows = np.where(known, response, 0), corpus.documents
    lengths = corpus.lengths[rows]

    def regression(phi: np.ndarray, zbar: np.ndarray) -> tuple[np.ndarray, float]:
        weighted = phi * (corpus.counts * known[rows])[:, None] / lengths**2
        second = zbar[known].T @ zbar[known] + np.diag(weighted.sum(axis=0)) - weighted.T @ phi
        coefficients = np.linalg.solve(second, zbar.T @ y)
        return coefficients, float(y @ y - y @ zbar @ coefficients) / known.sum()

    def supervision(phi: np.ndarray, zbar: np.ndarray) -> np.ndarray:
        c, variance = regression(phi, zbar)
        others = (lengths * zbar[rows] - phi) @ c  # the document's other words
        pull = y[rows, None] * c / lengths - (2 * others[:, None] * c + c**2) / (2 * lengths**2)
        return known[rows, None] * pull / variance

    result, phi = _climb(corpus, (gamma, lam), (alpha, eta), steps, supervision)
    coefficients, variance = regression(phi, result.zbar)
    return result._replace(coefficients=coefficients, noise=variance**0.5)
