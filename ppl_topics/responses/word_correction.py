"""What single words say about a response beyond a few topics: a ridge fit to the model's errors.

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
_LEAST_GAIN = 0.01  # of the squared error
# A probability or a count keeps at least this share of what the model gave it.
_LEAST_SHARE = 0.1


class WordCorrection:
    def __init__(self, counts: sparse.csr_array, errors: np.ndarray, family: str) -> None:
        self.family, self.weighting = family, TfidfTransformer(sublinear_tf=True)
        self.ridge: Any = None
        self.unit = errors.std()
        if len(errors) < 4 * _FOLDS or not self.unit:
            return
        words, errors = self.weighting.fit_transform(counts.astype(float)), errors / self.unit
        folds = PredefinedSplit(np.random.default_rng(0).permutation(len(errors)) % _FOLDS)
        least, previous = (1 - _LEAST_GAIN) * np.var(errors, axis=0).mean(), np.inf
        for penalty in _PENALTIES:
            ridge = Ridge(penalty, solver="sparse_cg", tol=1e-3)
            loss = np.mean((cross_val_predict(ridge, words, errors, cv=folds) - errors) ** 2)
            if loss > previous:
                break
            self.ridge, previous = ridge if loss < least else None, loss
        if self.ridge is not None:
            self.ridge.fit(words, errors)

    def applied(self, expected: np.ndarray, counts: sparse.csr_array) -> np.ndarray:
        if self.ridge is None:
            return expected
        shift = self.ridge.predict(self.weighting.transform(counts.astype(float)))
        shift[np.diff(counts.indptr) == 0] = 0
        corrected = expected + self.unit * shift
        if self.family == "gaussian":
            return corrected
        corrected = np.maximum(corrected, _LEAST_SHARE * expected)
        if self.family == "binary":
            return np.minimum(corrected, 1 - _LEAST_SHARE * (1 - expected))
        return corrected / corrected.sum(1, keepdims=True) if corrected.ndim == 2 else corrected
