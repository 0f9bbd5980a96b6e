"""Drawing words from topics, straight into the arrays of a CSR matrix."""

import numpy as np
from scipy import sparse

from ppl_topics.kernels import simd


def draw_counts(
    uses: np.ndarray, first: np.ndarray, beta: np.ndarray, rng: np.random.Generator
) -> sparse.csr_array:
    """Document d takes `uses[d, k]` words from row `first[d] + k` of `beta` [rows, words]."""
    cumulative, tokens = beta.cumsum(1), int(uses.sum())
    guide, tally = np.empty(beta.shape, np.int32), np.zeros(beta.shape[1])
    room = min(tokens, len(uses) * beta.shape[1])
    matrix = np.empty(room), np.empty(room, np.int32), np.zeros(len(uses) + 1, np.int64)
    _draw(uses, first.astype(np.int64), cumulative, rng.random(tokens), guide, tally, *matrix)
    used = matrix[2][-1]
    shape = len(uses), beta.shape[1]
    unsorted = sparse.csr_array((matrix[0][:used], matrix[1][:used], matrix[2]), shape)
    return unsorted.tocsc().tocsr()  # sorts in linear time


@simd.kernel
def _draw(
    uses: np.ndarray,
    first: np.ndarray,
    cumulative: np.ndarray,
    uniforms: np.ndarray,
    guide: np.ndarray,
    tally: np.ndarray,
    values: np.ndarray,
    words: np.ndarray,
    pointers: np.ndarray,
) -> None:
    """Inversion with Chen and Asau's guide table, which says where each search may start."""
    size = cumulative.shape[1]
    for row in range(len(guide)):
        word = 0
        for cell in range(size):
            while word < size - 1 and cumulative[row, word] <= cell / size:
                word += 1
            guide[row, cell] = word
    token = at = 0
    for document in range(len(uses)):
        for topic in range(uses.shape[1]):
            row = first[document] + topic
            for uniform_at in range(token, token + uses[document, topic]):
                uniform = uniforms[uniform_at]
                word = guide[row, min(int(uniform * size), size - 1)]
                while word < size - 1 and cumulative[row, word] <= uniform:
                    word += 1
                if not tally[word]:
                    words[at] = word
                    at += 1
                tally[word] += 1
            token += uses[document, topic]
        for place in range(pointers[document], at):
            values[place], tally[words[place]] = tally[words[place]], 0
        pointers[document + 1] = at
