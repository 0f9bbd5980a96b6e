"""Products of sparse rows that keep only what is largest, so that nothing grows dense."""

import numpy as np
from scipy import sparse

from ppl_topics.kernels import simd, threads

# Pointers, columns and values. Unsigned columns spare numba a test for negative indices.
Csr = tuple[np.ndarray, np.ndarray, np.ndarray]
Inverted = tuple[Csr, np.ndarray, np.ndarray]  # sparse rows; each row's dense row or -1; those

_GROUPS = 128


def arrays(matrix: sparse.csr_array) -> Csr:
    columns = np.asarray(matrix.indices, np.int32).view(np.uint32)
    return np.asarray(matrix.indptr, np.int64), columns, np.asarray(matrix.data, np.float32)


@simd.inlined
def _offer(values: np.ndarray, places: np.ndarray, value: float, place: int) -> None:
    """Put a value into a descending list, behind its equals; the last one drops out."""
    at = len(values) - 1
    while at and values[at - 1] < value:
        values[at], places[at] = values[at - 1], places[at - 1]
        at -= 1
    values[at], places[at] = value, place


@simd.inlined
def _nth_largest(values: np.ndarray, size: int, n: int) -> float:
    """Quickselect among the first `size` values, without branches; it reorders them."""
    low, high = 0, size
    while True:
        pivot, above, equal = values[(low + high) // 2], low, 0
        for at in range(low, high):
            value = values[at]
            values[at], values[above] = values[above], value
            above += value > pivot
            equal += value == pivot
        if n <= above:
            high = above
        elif n <= above + equal:
            return pivot
        else:
            low = above
            for at in range(above, high):
                value = values[at]
                values[at], values[low] = values[low], value
                low += value == pivot


@simd.kernel
def _pruned(
    first: int,
    last: int,
    left: Csr,
    right: Csr,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    places: np.ndarray,
    kept: np.ndarray,
) -> None:
    sums, values, touched = scratch
    most = kept.shape[1]
    for row in range(first, last):
        found = 0
        for at in range(left[0][row], left[0][row + 1]):
            other, weight = left[1][at], left[2][at]
            for entry in range(right[0][other], right[0][other + 1]):
                column, term = right[1][entry], weight * right[2][entry]
                touched[found] = column
                found += (sums[column] == 0) & (term > 0)
                sums[column] += term
        for at in range(found):
            values[at] = sums[touched[at]]
        least, ties, size = _nth_largest(values, found, most) if found > most else 0, most, 0
        for at in range(found):
            ties -= values[at] > least
        for at in range(found):
            value, sums[touched[at]] = sums[touched[at]], 0
            if value > least or (value == least and ties):
                ties -= value == least
                places[row, size], kept[row, size] = touched[at], value
                size += 1


def pruned_product(left: sparse.csr_array, right: sparse.csr_array, most: int) -> sparse.csr_array:
    """The `most` largest entries in each row of `left @ right`; neither has a negative one."""
    rows, width = left.shape[0], right.shape[1]
    most = min(most, width)
    places, kept = np.zeros((rows, most), np.int32), np.zeros((rows, most), np.float32)
    factors = arrays(left), arrays(right)

    def work(span: tuple[int, int]) -> None:
        scratch = tuple(np.zeros(width + 1, kind) for kind in (np.float32, np.float32, np.uint32))
        _pruned(*span, *factors, scratch, places, kept)

    threads.run(work, threads.spans(rows, left.nnz * most))
    pointers = np.arange(rows + 1, dtype=np.int32 if kept.size < 2**31 else np.int64) * most
    product = sparse.csr_array((kept.ravel(), places.ravel(), pointers), (rows, width))
    product.eliminate_zeros()
    return product


@simd.kernel
def _shared(
    left: Csr,
    right: Csr,
    sources: np.ndarray,
    targets: np.ndarray,
    spread: np.ndarray,
    dots: np.ndarray,
    terms: np.ndarray,
    places: np.ndarray,
) -> None:
    for pair in range(len(sources)):
        source, target = sources[pair], targets[pair]
        if pair == 0 or source != sources[pair - 1]:
            for at in range(left[0][source], left[0][source + 1]):
                spread[left[1][at]] = left[2][at]
        total = 0.0
        for at in range(right[0][target], right[0][target + 1]):
            term = spread[right[1][at]] * right[2][at]
            total += term
            if terms.shape[1] and term > terms[pair, -1]:
                _offer(terms[pair], places[pair], term, right[1][at])
        dots[pair] = total
        if pair + 1 == len(sources) or source != sources[pair + 1]:
            for at in range(left[0][source], left[0][source + 1]):
                spread[left[1][at]] = 0


def row_dots(
    left: sparse.csr_array,
    right: sparse.csr_array,
    sources: np.ndarray,
    targets: np.ndarray,
    named: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """left[source] · right[target] for each pair, and the columns of its `named` largest terms.

    -1 fills in where there are fewer. Pairs in order of source are the fastest.
    """
    dots = np.empty(len(sources))
    terms = np.zeros((len(sources), named), np.float32)
    places = np.full(terms.shape, -1, np.int32)
    ends = np.asarray(sources, np.int64), np.asarray(targets, np.int64)
    spread = np.zeros(left.shape[1], np.float32)
    _shared(arrays(left), arrays(right), *ends, spread, dots, terms, places)
    return dots, places


def inverted(matrix: sparse.csr_array) -> Inverted:
    """The transpose, for `add_product`. Well-filled columns are held dense, which is faster."""
    filled = np.bincount(matrix.indices, minlength=matrix.shape[1]) > matrix.shape[0] / 5
    slots = np.where(filled, filled.cumsum() - 1, -1)
    columns = matrix.T.tocsr()
    dense = np.asarray(columns[filled].toarray(), np.float32, order="C")
    columns.data[filled.repeat(np.diff(columns.indptr))] = 0
    columns.eliminate_zeros()
    return arrays(columns), slots, dense


@simd.kernel
def add_product(left: Csr, right: Inverted, first: int, out: np.ndarray) -> None:
    """Add the rows of `left @ right` from `first` on to `out`."""
    (pointers, columns, values), slots, dense = right
    for row in range(len(out)):
        sums = out[row]
        for at in range(left[0][first + row], left[0][first + row + 1]):
            other, weight = left[1][at], left[2][at]
            if slots[other] >= 0:
                line = dense[slots[other]]
                for column in range(len(sums)):
                    sums[column] += weight * line[column]
            for entry in range(np.uint64(pointers[other]), np.uint64(pointers[other + 1])):
                sums[columns[entry]] += weight * values[entry]


@simd.kernel
def _largest(scores: np.ndarray, values: np.ndarray, places: np.ndarray) -> None:
    for row in range(len(scores)):
        line, least = scores[row], values[row, -1]
        for column in range(len(line)):
            if line[column] > least:
                _offer(values[row], places[row], line[column], column)
                least = values[row, -1]


def largest(scores: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `top` largest scores, descending, and their columns; ties go to the earlier.

    A score of -inf is never chosen: its column is given as -1.
    """
    if top > _GROUPS:  # insertion is quadratic in `top`
        places = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        values = np.take_along_axis(scores, places, axis=1)
        return values, np.where(values > -np.inf, places, -1)
    values = np.full((len(scores), top), -np.inf, scores.dtype)
    if whole := scores.shape[1] // _GROUPS * _GROUPS:
        # The largest of each group set a bar that few scores pass, and at least `top` do.
        peaks = scores[:, :whole].reshape(len(scores), -1, _GROUPS).max(axis=1)
        values[:] = np.nextafter(np.sort(peaks)[:, -top, None], -np.inf)
    places = np.full(values.shape, -1, np.int64)
    _largest(scores, values, places)
    return values, places
