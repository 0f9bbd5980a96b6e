"""What single words say about a response beyond a few topics: a ridge regression.

Its penalty is cross-validated on the fitted documents, and it is dropped unless it helps there.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

_PENALTIES = (10.0, 4.0, 2.0, 1.0, 0.5, 0.25)
_FOLDS = 5
_LEAST_GAIN = 0.003  # of the squared error
# Topics fit their own documents better than new ones, which no fold of those documents can show.
_TRUST = 0.5
# A probability or a count keeps at least this share of what the model gave it.
_LEAST_SHARE = 0.1


class WordCorrection:
    def __init__(
        self, counts: sparse.csr_array, values: np.ndarray, expected: np.ndarray, family: str
    ) -> None:
        self.family, self.weighting = family, TfidfTransformer(sublinear_tf=True)
        self.ridge: Any = None
        errors = values - expected
        self.unit = errors.std()
        if len(errors) < 4 * _FOLDS or not self.unit:
            return
        words = self.weighting.fit_transform(counts.astype(float))
        if _best_ridge(words, errors / self.unit)[1] < 1 - _LEAST_GAIN:
            rest = (values - _TRUST * expected) / self.unit
            self.ridge = _best_ridge(words, rest)[0].fit(words, rest)

    def applied(self, expected: np.ndarray, counts: sparse.csr_array) -> np.ndarray:
        if self.ridge is None:
            return expected
        rest = self.ridge.predict(self.weighting.transform(counts.astype(float)))
        corrected, empty = _TRUST * expected + self.unit * rest, np.diff(counts.indptr) == 0
        corrected[empty] = expected[empty]
        if self.family == "gaussian":
            return corrected
        corrected = np.maximum(corrected, _LEAST_SHARE * expected)
        if self.family == "binary":
            return np.minimum(corrected, 1 - _LEAST_SHARE * (1 - expected))
        return corrected / corrected.sum(1, keepdims=True) if corrected.ndim == 2 else corrected


def _best_ridge(words: sparse.csr_array, values: np.ndarray) -> tuple[Ridge, float]:
    """By cross-validation; and its squared error, as a share of that of the mean."""
    folds = PredefinedSplit(np.random.default_rng(0).permutation(len(values)) % _FOLDS)
    best, least = None, np.inf
    for penalty in _PENALTIES:
        ridge = Ridge(penalty, solver="sparse_cg", tol=1e-3)
        loss = np.mean((cross_val_predict(ridge, words, values, cv=folds) - values) ** 2)
        if loss > least:
            break
        best, least = ridge, loss
    return best, least / np.var(values, axis=0).mean()
