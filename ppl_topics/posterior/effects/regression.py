"""Least squares for many outcomes, with errors that allow for dependence within clusters.

The variance is the bias-reduced sandwich (CR2) with the degrees of freedom of Bell and McCaffrey
(2002), which holds its level with few or uneven clusters.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.errors import InputError

_SINGULAR = 1e-9


class Regression:
    """Estimates `contrasts` [results, terms] of the coefficients of `matrix` [documents, terms]."""

    def __init__(self, matrix: np.ndarray, terms: pd.Index, contrasts: np.ndarray) -> None:
        if len(matrix) <= len(terms):
            raise InputError(
                f"The formula has {len(terms):,} terms, so it needs more than the "
                f"{len(matrix):,} documents that can be used."
            )
        self.basis, triangle = np.linalg.qr(matrix)
        redundant = np.abs(triangle.diagonal()) <= _SINGULAR * np.linalg.norm(matrix, axis=0)
        if redundant.any():
            raise InputError(
                f"The term {terms[redundant.argmax()]!r} is constant, or follows from the terms "
                "before it, so its effect cannot be told apart: simplify the formula."
            )
        self.contrasts = np.linalg.solve(triangle.T, contrasts.T).T
        self.freedom = len(matrix) - len(terms)
        leverages = np.square(self.basis).sum(1, keepdims=True)
        weighted = self.basis.T @ (self.basis * leverages)
        self._unseen = (self.contrasts @ weighted * self.contrasts).sum(1)

    def fit(self, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Estimates [results, outcomes], and residuals."""
        projected = self.basis.T @ outcomes
        return self.contrasts @ projected, outcomes - self.basis @ projected

    def unseen_variance(self, residuals: np.ndarray) -> np.ndarray:
        """[results, outcomes]: the pooled variance, for each document as far as it fits itself.

        A category's only document has no residual, and a few may all lack a topic by chance, so a
        sandwich alone would call their mean certain.
        """
        return np.outer(self._unseen, np.square(residuals).sum(0) / self.freedom)


class Sandwich:
    """A regression's sampling variance, if documents with different `clusters` are independent."""

    def __init__(self, regression: Regression, clusters: np.ndarray) -> None:
        basis, self.contrasts = regression.basis, regression.contrasts
        order = np.arange(len(clusters))
        self.members = sparse.csr_array((np.ones(len(order)), (clusters, order)))
        self.adjusted = basis * _inverse_root(1 - np.square(basis).sum(1))[:, None]
        for rows in np.split(self.members.indices, self.members.indptr[1:-1]):
            if len(rows) > 1:
                left, values, right = np.linalg.svd(basis[rows], full_matrices=False)
                self.adjusted[rows] = left * (values * _inverse_root(1 - values**2)) @ right
        self.freedom = np.array([self._freedom(basis, each) for each in self.contrasts])

    def _freedom(self, basis: np.ndarray, contrast: np.ndarray) -> float:
        weights = self.adjusted @ contrast
        own, shared = self.members @ weights**2, self.members @ (basis * weights[:, None])
        lost = np.square(shared).sum(1)
        squares = own @ own - 2 * own @ lost + np.square(shared.T @ shared).sum()
        return max(1.0, (own - lost).sum() ** 2 / squares) if squares > 0 else 1.0

    def variance(self, residuals: np.ndarray) -> np.ndarray:
        """[results, outcomes]"""
        scores = (self.members @ (self.adjusted * column[:, None]) for column in residuals.T)
        return np.stack([np.square(x @ self.contrasts.T).sum(0) for x in scores], 1)


def _inverse_root(values: np.ndarray) -> np.ndarray:
    """0 where a cluster alone fixes a term, and so leaves no residual."""
    return np.where(values > _SINGULAR, np.maximum(values, _SINGULAR) ** -0.5, 0)
