"""The iTopicModel paper's EM (Eq 9–11) in plain NumPy and SciPy.

It exists to check the engine, so it shares no code with it. N documents, T topics, M words.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse


def reference_em(
    counts: ArrayLike,
    links: ArrayLike,
    theta: ArrayLike,
    beta: ArrayLike,
    *,
    steps: int = 1,
    alpha: ArrayLike = 1.0,
    eta: ArrayLike = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The paper's EM steps, in plain NumPy.

    Parameters
    ----------
    counts, links : array or sparse array
        Word counts [N, M] and link weights [N, N].
    theta, beta : array
        The start, [N, T] and [T, M].
    steps : int
        How many to take.
    alpha, eta : float or array
        Dirichlet concentrations. `eta` adds pseudo-counts to Eq 11; the paper has none.

    Returns
    -------
    tuple of ndarray
        theta and beta after those steps.

    Examples
    --------
    >>> pt.inference.reference_em([[3, 1]], [[0]], [[1.0]], [[0.5, 0.5]])[1]
    array([[0.75, 0.25]])
    """
    c, w = sparse.coo_array(counts), sparse.csr_array(links)
    theta, beta = np.array(theta, float), np.array(beta, float)
    for _ in range(steps):
        # Eq 9: p(z = k | document, word), for each word that a document holds
        z = theta[c.row] * beta.T[c.col]
        z /= z.sum(axis=1, keepdims=True)

        by_document, by_word = np.zeros_like(theta), np.zeros_like(beta.T)
        np.add.at(by_document, c.row, c.data[:, None] * z)
        np.add.at(by_word, c.col, c.data[:, None] * z)

        theta = _normalise(np.subtract(alpha, 1) + w @ theta + by_document, theta)  # Eq 10
        beta = _normalise(np.subtract(eta, 1) + by_word.T, beta)  # Eq 11
    return theta, beta


def _normalise(rows: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """A row with no words, links or prior says nothing, and keeps its previous value."""
    totals = rows.sum(axis=1, keepdims=True)
    return np.divide(rows, totals, out=previous.copy(), where=totals > 0)
