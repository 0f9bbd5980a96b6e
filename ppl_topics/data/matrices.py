"""Sparse matrices in the one form that the kernels can read without checking."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data.ids import is_missing, numbered
from ppl_topics.errors import InputError


def compact(matrix: Any) -> sparse.csr_array:
    """A matrix that the library itself made: sorted in place, with int32 indices if they fit."""
    matrix = sparse.csr_array(matrix)
    matrix.sum_duplicates()
    if max(matrix.nnz, *matrix.shape) < 2**31:
        matrix.indices = matrix.indices.astype(np.int32, copy=False)
        matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix


def entry_rows(matrix: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    rows = np.arange(matrix.shape[0], dtype=matrix.indices.dtype)
    return np.repeat(rows, np.diff(matrix.indptr))


def with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Other values at the same entries. The indices are shared, not copied."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def scaled_by_ends(graph: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Each link times the factors of both its ends."""
    return with_values(graph, graph.data * factors[entry_rows(graph)] * factors[graph.indices])


def kept_entries(matrix: sparse.csr_array, keep: np.ndarray) -> sparse.csr_array:
    starts = np.concatenate([[0], np.cumsum(keep)])[matrix.indptr]
    return sparse.csr_array((matrix.data[keep], matrix.indices[keep], starts), shape=matrix.shape)


def ones_off_diagonal(matrix: sparse.csr_array) -> sparse.csr_array:
    matrix = compact(kept_entries(matrix, entry_rows(matrix) != matrix.indices))
    matrix.data = np.ones(matrix.nnz)
    return matrix


def idf(found_in: np.ndarray, documents: int, added: tuple[float, float] = (1, 0.5)) -> np.ndarray:
    """log(documents / found_in), smoothed by what is `added` to each."""
    return np.log((documents + added[0]) / (found_in + added[1]))


def checked_matrix(values: Any, what: str) -> sparse.csr_array:
    """Non-negative numbers as CSR. A clean CSR input is shared, and no input is written to."""
    try:
        if not sparse.issparse(values):
            values = np.asarray(values)
            if values.dtype.kind not in "biuc" and values.dtype != np.float32:
                values = values.astype(float)
        elif values.format in ("csr", "csc"):
            values = type(values)((values.data, values.indices, values.indptr), values.shape)
            values.check_format(full_check=True)
        if values.ndim != 2 or values.dtype.kind == "c":
            raise ValueError(f"found {values.dtype} of shape {values.shape}")
        if values.dtype.kind != "f" and values.dtype.itemsize < 4:
            values = values.astype(np.int32)  # narrow integers would overflow in sums
        stored = values.data if getattr(values, "format", "") == "coo" else None
        matrix = sparse.csr_array(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be a matrix of numbers ({error}).") from error
    stored = matrix.data if stored is None else stored  # repeated entries could hide a negative
    smallest, largest = stored.min(initial=1), stored.max(initial=1)
    if not np.isfinite(largest):
        raise InputError(f"The {what} hold NaN or infinite values.")
    if smallest < 0:
        raise InputError(f"The {what} hold negative values, such as {smallest:g}.")
    if smallest == 0 or not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    return compact(matrix)


def checked_vocabulary(words: Any, size: int | None = None) -> pd.Index:
    """Words in column order, from a sequence or from scikit-learn's word -> column mapping."""
    if words is None and size is not None:
        return numbered(size)
    if isinstance(words, dict):
        words = sorted(words, key=words.__getitem__)
    elif isinstance(words, set | frozenset):
        words = sorted(words)
    elif isinstance(words, str):
        raise InputError("The vocabulary must be a list of words, not one string.")
    if not (isinstance(words, pd.Index) and words.inferred_type == "string" and not words.hasnans):
        words = list(words)
        if any(is_missing(word) for word in words if not isinstance(word, str)):
            raise InputError("The vocabulary has a missing word.")
        words = pd.Index([str(word) for word in words], dtype=str)
    if size is not None and len(words) != size:
        raise InputError(f"The vocabulary has {len(words):,} words for {size:,} columns of counts.")
    if not words.is_unique:
        raise InputError(f"The vocabulary lists {words[words.duplicated()][0]!r} twice.")
    return words
