"""Groups that documents belong to, such as their venues or keywords."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.network.matrices import compact
from ppl_topics.network.names import name_key


def membership(lists: Iterable[Iterable[str]]) -> tuple[sparse.csr_array, pd.Index]:
    """[rows, groups] of ones, and the groups' names as first spelled."""
    numbers: dict[str, int] = {}
    names: list[str] = []
    columns: list[int] = []
    starts = [0]
    for row in lists:
        groups = set()
        for name in row:
            if key := name_key(name):
                groups.add(numbers.setdefault(key, len(numbers)))
                if len(numbers) > len(names):
                    names.append(name)
        columns += groups
        starts.append(len(columns))
    entries = (np.ones(len(columns), dtype=np.int32), np.array(columns, dtype=np.int64), starts)
    matrix = sparse.csr_array(entries, shape=(len(starts) - 1, len(names)))
    return compact(matrix), pd.Index(names, dtype=str)
