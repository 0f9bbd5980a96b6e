"""Measures on plain arrays. Tied scores count as if they were put in a random order."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics._util.checks import require_count
from ppl_topics.errors import InputError


class Standings(NamedTuple):
    """For each true entry: how many in its row score higher, how many the same, and its weight."""

    higher: np.ndarray
    level: np.ndarray  # itself included
    weight: np.ndarray

    @classmethod
    def of(cls, scores: Any, truth: Any) -> "Standings":
        scores, truth = np.atleast_2d(_numbers(scores)), _as_rows(truth)
        if scores.shape != truth.shape:
            raise InputError(f"The scores have shape {scores.shape}, but the truth {truth.shape}.")
        below, upto = np.empty((2, truth.nnz), int)
        for row in np.flatnonzero(np.diff(truth.indptr)):
            part = slice(*truth.indptr[row : row + 2])
            ordered, own = np.sort(scores[row]), scores[row, truth.indices[part]]
            below[part], upto[part] = (ordered.searchsorted(own, s) for s in ("left", "right"))
        return cls(scores.shape[1] - upto, upto - below, truth.data.astype(float))

    @classmethod
    def joined(cls, parts: list["Standings"]) -> "Standings":
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def rank(self) -> float:
        return self._mean(self.higher + (self.level + 1) / 2)

    def recall(self, k: int) -> float:
        require_count("k", k, 1)
        return self._mean(np.clip((k - self.higher) / self.level, 0, 1))

    def _mean(self, values: np.ndarray) -> float:
        if not len(values):
            raise InputError("There is nothing held out to score.")
        return float(np.average(values, weights=self.weight))


def predictive_rank(scores: Any, truth: Any) -> float:
    """The mean rank, from 1, of the true entries within their rows; lower is better.

    Both are [rows, candidates]. `truth` may be sparse, and an entry of 2 counts twice.
    """
    return Standings.of(scores, truth).rank()


def recall_at(scores: Any, truth: Any, k: int = 20) -> float:
    """The share of all the true entries that are among their row's `k` highest scores."""
    return Standings.of(scores, truth).recall(k)


def auc(positives: Any, negatives: Any) -> float:
    """The chance that a score drawn from `positives` is above one from `negatives`."""
    positives, negatives = np.sort(_numbers(positives), axis=None), _numbers(negatives).ravel()
    if not (len(positives) and len(negatives)):
        raise InputError("AUC needs at least one positive and one negative.")
    return wins(positives, negatives) / len(positives) / len(negatives)


def wins(ordered: np.ndarray, negatives: np.ndarray) -> float:
    """In how many pairs the sorted positive is the higher; a tie is half."""
    negatives = np.sort(negatives)
    return sum(int(negatives.searchsorted(ordered, s).sum()) for s in ("left", "right")) / 2


def predictive_r2(observed: Any, predicted: Any) -> float:
    """1 - Σ(y - ŷ)² / Σ(y - ȳ)². Pool the folds' predictions and call this once."""
    observed, predicted = _paired(observed, predicted)
    return float(1 - ((observed - predicted) ** 2).mean() / observed.var())


def correlation(observed: Any, predicted: Any) -> float:
    """Pearson's correlation; 0 for a constant prediction."""
    observed, predicted = _paired(observed, predicted)
    return float(np.corrcoef(observed, predicted)[0, 1]) if np.ptp(predicted) else 0.0


def _paired(observed: Any, predicted: Any) -> tuple[np.ndarray, np.ndarray]:
    """Two Series are matched by id. Missing observations are left out."""
    if isinstance(observed, pd.Series) and isinstance(predicted, pd.Series):
        if not predicted.index.isin(observed.index).all():
            raise InputError("The predictions have ids that the observations do not have.")
        observed = observed.loc[predicted.index]
    observed, predicted = _numbers(observed, missing=True), _numbers(predicted)
    if observed.shape != predicted.shape or observed.ndim != 1:
        raise InputError(f"There are {observed.shape} observations for {predicted.shape} values.")
    known = ~np.isnan(observed)
    if len(np.unique(observed[known])) < 2:
        raise InputError("The observations must take at least two different values.")
    return observed[known], predicted[known]


def _numbers(values: Any, missing: bool = False) -> np.ndarray:
    try:
        values = np.asarray(values.toarray() if sparse.issparse(values) else values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected numbers ({error}).") from None
    if not missing and np.isnan(values).any():
        raise InputError("The scores hold NaN.")
    return values


def _as_rows(truth: Any) -> sparse.csr_array:
    truth = truth if sparse.issparse(truth) else np.atleast_2d(_numbers(truth))
    rows = sparse.csr_array(truth, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows
