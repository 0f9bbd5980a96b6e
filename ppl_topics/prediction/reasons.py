"""The topics and words behind a suggested link, as text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ppl_topics.kernels.sparse_rows import row_dots

_WORDS = 5
_PAIRS_AT_ONCE = 1 << 10


def shared_topics(
    left: np.ndarray, right: np.ndarray, sources: np.ndarray, targets: np.ndarray
) -> pd.Series:
    """The topic that a pair shares most, and a second if it comes near that."""
    places = np.empty((len(sources), 2), np.int32)
    for start in range(0, len(sources), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        shared = left.take(sources[part], axis=0) * right.take(targets[part], axis=0)
        rows, first = np.arange(len(shared)), shared.argmax(axis=1)
        most, shared[rows, first] = shared[rows, first], 0
        second = shared.argmax(axis=1)
        places[part, 0] = np.where(most > 0, first, -1)
        places[part, 1] = np.where(shared[rows, second] > most / 3, second, -1)
    return _joined(pa.array([str(topic) for topic in range(left.shape[1])]), places)


def shared_words(
    left: sparse.csr_array,
    right: sparse.csr_array,
    sources: np.ndarray,
    targets: np.ndarray,
    vocabulary: pd.Index,
) -> pd.Series:
    """The most telling words that both documents use."""
    return _joined(pa.array(vocabulary), row_dots(left, right, sources, targets, _WORDS)[1])


def _joined(names: pa.Array, places: np.ndarray) -> pd.Series:
    if isinstance(names, pa.ChunkedArray):
        names = names.combine_chunks()
    filled = places >= 0
    offsets = np.r_[0, filled.sum(axis=1).cumsum()]
    lists = pa.LargeListArray.from_arrays(offsets, names.take(places[filled]))
    return pc.binary_join(lists, pa.scalar(", ", names.type)).to_pandas()
