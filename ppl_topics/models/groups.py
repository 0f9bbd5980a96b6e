"""A metadata column as groups of documents, numbered once so that new documents agree."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.kernels.counts import Counts
from ppl_topics.models import priors, tensors
from ppl_topics.models.covariates import covariate
from ppl_topics.network import DocumentNetwork
from ppl_topics.tables.columns import listed
from ppl_topics.tables.ids import as_text


@dataclass(frozen=True, eq=False)
class Groups:
    column: str
    labels: list[Any]  # sorted
    codes: np.ndarray  # [documents]: positions in `labels`
    times: np.ndarray | None = None  # of each group, if they are periods
    _spread: WeakKeyDictionary[Counts, dict[Any, Counts]] = field(default_factory=WeakKeyDictionary)

    def spread(self, counts: Counts, varying: np.ndarray | None = None) -> Counts:
        """[documents, groups * words]: each document's counts, in its own group's columns.

        If only the `varying` words have a column for each group, those come after all the words.
        """
        known, key = self._spread.setdefault(counts, {}), varying is None or varying.tobytes()
        if key not in known:
            matrix, (documents, words) = counts.matrix, counts.shape
            first, copied = (0, np.arange(words)) if varying is None else (words, varying)
            if (width := first + len(self.labels) * len(copied)) >= 2**31:
                raise InputError(f"{self.column!r} has too many groups for {words:,} words.")
            places = pd.Index(copied).get_indexer(matrix.indices)
            own = first + places + np.repeat(self.codes * len(copied), np.diff(matrix.indptr))
            columns = np.where(places < 0, matrix.indices, own)
            wide = sparse.csr_array((matrix.data, columns, matrix.indptr), (documents, width))
            known[key] = Counts(wide.sorted_indices(), counts.dtype, counts.device)
        return known[key]


def groups(net: DocumentNetwork, column: str) -> Groups:
    """The values of a metadata column in sorted order, as `labels`, and each document's `codes`."""
    labels = priors.default(f"groups:{column}", _labels, net, column)
    key = "groups", column, tuple(labels)
    return tensors.cached(net, key, lambda: Groups(column, labels, _codes(net, column, labels)))


def _labels(net: DocumentNetwork, column: str) -> list[Any]:
    distinct = covariate(net, column).drop_duplicates().infer_objects()
    if distinct.dtype == object:  # text mixed with other things
        return sorted(set(as_text(distinct)))
    distinct = distinct.sort_values().astype(object).infer_objects()
    return (distinct if pd.api.types.is_numeric_dtype(distinct) else as_text(distinct)).tolist()


def _codes(net: DocumentNetwork, column: str, labels: list[Any]) -> np.ndarray:
    own, distinct = pd.factorize(covariate(net, column))
    found = as_text(labels).get_indexer(as_text(distinct))
    if (found < 0).any():
        raise InputError(
            f"{column!r} is {as_text(distinct)[found.argmin()]!r} in a new document, but the fit "
            f"knows only {listed(labels)}."
        )
    return found[own]
