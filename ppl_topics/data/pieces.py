"""Small networks cut from a large one, in time and memory that depend on the piece alone."""

import mmap

import numpy as np
from scipy import sparse

from ppl_topics.data.links import Links
from ppl_topics.data.matrices import compact
from ppl_topics.data.network import DocumentNetwork

# A network with more of either is judged from a sample.
SAMPLE_DOCUMENTS = 20_000
SAMPLE_NONZEROS = 3_000_000


def _entries(matrix: sparse.csr_array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where these rows' entries are stored, and how many each row has."""
    starts = matrix.indptr[rows].astype(np.int64)
    lengths = matrix.indptr[rows + 1] - starts
    shifts = np.repeat(starts + lengths - lengths.cumsum(), lengths)
    return shifts + np.arange(lengths.sum()), lengths


def _matrix(
    data: np.ndarray, indices: np.ndarray, lengths: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    pointers = np.pad(lengths, (1, shape[0] - len(lengths))).cumsum()
    return compact(sparse.csr_array((data, indices, pointers), shape=shape))


def _targets(net: DocumentNetwork, rows: np.ndarray) -> np.ndarray:
    matrices = [links.matrix for links in net.link_sets.values()]
    return np.concatenate([rows[:0], *(m.indices[_entries(m, rows)[0]] for m in matrices)])


def halo(net: DocumentNetwork, rows: np.ndarray) -> np.ndarray:
    """The other documents that these link to, in order."""
    return np.setdiff1d(_targets(net, rows), rows)


def _links(links: Links, rows: np.ndarray, sources: int) -> Links:
    at, lengths = _entries(links.matrix, rows[:sources])
    order, wanted = np.argsort(rows), links.matrix.indices[at]
    targets = order[np.searchsorted(rows[order], wanted).clip(max=len(rows) - 1)]
    origins, inside = np.repeat(np.arange(sources), lengths), rows[targets] == wanted
    at, origins, targets = at[inside], origins[inside], targets[inside]
    order = np.argsort(origins * len(rows) + targets)
    at, shape = at[order], (len(rows), len(rows))
    matrix = _matrix(links.matrix.data[at], targets[order], np.bincount(origins), shape)
    attributes = {name: values[at] for name, values in links.attributes.items()}
    degrees = links.degrees._replace(each=links.degrees.each[rows])
    return Links(matrix, links.directed, attributes, whole_degrees=degrees)


def piece(net: DocumentNetwork, rows: np.ndarray, worded: int, linked: int) -> DocumentNetwork:
    """These documents. The first `worded` keep their words, and the first `linked` their links.

    So an undirected link can be there in one direction only; the other is in another piece.
    """
    at, lengths = _entries(net.counts, rows[:worded])
    shape = len(rows), len(net.vocabulary)
    counts = _matrix(net.counts.data[at], net.counts.indices[at], lengths, shape)
    link_sets = {name: _links(links, rows, linked) for name, links in net.link_sets.items()}
    metadata = net.metadata.iloc[rows]
    parts = counts, link_sets, net.ids[rows], net.vocabulary, metadata, net.tokeniser, net.columns
    return DocumentNetwork(*parts, embeddings=net.embeddings and net.embeddings.subset(rows))


def sample_size(net: DocumentNetwork) -> int:
    return min(len(net), SAMPLE_DOCUMENTS, -(-SAMPLE_NONZEROS * len(net) // (net.counts.nnz + 1)))


def sample(net: DocumentNetwork, size: int, rng: np.random.Generator) -> np.ndarray:
    """About `size` rows: random documents and their neighbours, so that links survive."""
    if size >= len(net):
        return np.arange(len(net))
    degree = sum(links.matrix.nnz for links in net.link_sets.values()) / len(net)
    seeds = rng.choice(len(net), int(np.ceil(size / (1 + min(degree, 9)))), replace=False)
    neighbours = rng.permutation(halo(net, seeds))[: size - len(seeds)]
    return np.union1d(seeds, neighbours)


def word_totals(net: DocumentNetwork) -> np.ndarray:
    """Each document's words, a block at a time: SciPy would first widen all the integer counts."""
    counts, size, totals = net.counts, sample_size(net), []
    for first in range(0, len(net), size):  # slicing the matrix would look at every entry's column
        starts = counts.indptr[first : first + size + 1]
        held = slice(starts[0], starts[-1])
        parts = counts.data[held], counts.indices[held], starts - starts[0]
        totals.append(sparse.csr_array(parts, (len(starts) - 1, counts.shape[1])).sum(axis=1))
    return np.concatenate(totals)


def outline(net: DocumentNetwork) -> DocumentNetwork:
    """Every document, but only the first words and links: enough to see a model's shapes."""

    def head(matrix: sparse.csr_array) -> sparse.csr_array:
        parts = matrix.data[:1000], matrix.indices[:1000], np.minimum(matrix.indptr, 1000)
        return compact(sparse.csr_array(parts, shape=matrix.shape, copy=True))

    link_sets = {
        name: Links(head(x.matrix), x.directed, {k: v[:1000] for k, v in x.attributes.items()})
        for name, x in net.link_sets.items()
    }
    parts = net.ids, net.vocabulary, net.metadata, net.tokeniser, net.columns
    return DocumentNetwork(head(net.counts), link_sets, *parts, embeddings=net.embeddings)


def is_mapped(net: DocumentNetwork) -> bool:
    """Whether the counts lie in a memory-mapped file."""
    array = net.counts.data
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)
