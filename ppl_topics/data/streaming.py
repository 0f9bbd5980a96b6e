"""Networks on disk, opened memory-mapped so that minibatches read only what they use."""

import json
import warnings
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data import DocumentNetwork, Links
from ppl_topics.data.ids import checked_ids
from ppl_topics.data.matrices import checked_matrix, checked_vocabulary
from ppl_topics.data.metadata import matched_metadata, typed_metadata
from ppl_topics.errors import DataWarning, InputError
from ppl_topics.results.storage.archives import decode_network, encode_network
from ppl_topics.results.storage.values import Arrays

_MANIFEST = "ppl_topics_network.json"
_FORMATS = ("ppl-topics network 1", "ppl-topics network 2")


def scratch_beside(folder: Path) -> TemporaryDirectory[str]:
    """Somewhere to work on the same disk as `folder`, which must not hold anything yet."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; a network needs a new or empty folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent)


def write_network(net: DocumentNetwork, folder: str | PathLike[str]) -> None:
    """Save a network in a folder, from which `open_network` reads it without loading it all.

    The folder appears whole or not at all. Counts are stored in single precision.

    Parameters
    ----------
    net : DocumentNetwork
        The network to save.
    folder : path
        It must be new or empty.

    Examples
    --------
    >>> pt.write_network(net, "saved_network")
    """
    folder = Path(folder).resolve()
    arrays: Arrays = {}
    described = encode_network(net._replace(counts=net.counts.astype("f4", copy=False)), arrays)
    with scratch_beside(folder) as scratch:
        (draft := Path(scratch) / "network").mkdir()
        for key, array in arrays.items():
            np.save(draft / f"{key}.npy", array, allow_pickle=False)
        (draft / _MANIFEST).write_text(json.dumps({"format": _FORMATS[-1], "network": described}))
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)


def holds_network(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


def open_network(folder: str | PathLike[str]) -> DocumentNetwork:
    """Open a saved network, whose counts and links stay on disk until they are used.

    Parameters
    ----------
    folder : path
        As written by `write_network` or `NetworkWriter`.

    Returns
    -------
    DocumentNetwork
        Its ids, words and metadata are in memory.

    Examples
    --------
    >>> pt.write_network(net, "on_disk")
    >>> len(pt.open_network("on_disk"))
    60
    """
    folder = Path(folder)
    if not holds_network(folder):
        raise InputError(f"{folder} holds no network written by write_network or NetworkWriter.")
    try:
        manifest = json.loads((folder / _MANIFEST).read_text())
        if manifest["format"] not in _FORMATS:
            raise ValueError(manifest["format"])
        arrays = {f.stem: np.asarray(np.load(f, mmap_mode="r")) for f in folder.glob("*.npy")}
        return decode_network(manifest["network"], arrays, {})
    except (ValueError, KeyError, TypeError, EOFError) as error:
        raise InputError(f"The network in {folder} is damaged, or in a newer format.") from error


_LINKS_AT_ONCE = 500_000


class NetworkWriter:
    """Write a network that is too large for memory, a block at a time.

    Use it in a `with` block. The folder appears when the block ends without an error.

    Parameters
    ----------
    folder : path
        It must be new or empty.
    vocabulary : list of str
        The word in each column of the counts.
    directed : bool
        Whether a link runs only from its source to its target.

    Examples
    --------
    >>> with pt.NetworkWriter("in_blocks", ["fox", "owl"]) as writer:
    ...     writer.add_documents([[2, 0], [1, 3]])
    ...     writer.add_links([0], [1])
    >>> pt.open_network("in_blocks")
    <DocumentNetwork: 2 documents, 2 distinct words, 6 tokens, 1 links>
    """

    def __init__(
        self, folder: str | PathLike[str], vocabulary: Any, *, directed: bool = False
    ) -> None:
        self.folder, self.directed = Path(folder).resolve(), directed
        self.vocabulary = checked_vocabulary(vocabulary)
        self._scratch = scratch_beside(self.folder)
        self._counts = _Matrix(Path(self._scratch.name) / "counts", np.float32)
        self._links: dict[str, _Column] = {}
        self._ids: list[pd.Index] = []
        self._metadata: list[pd.DataFrame] = []

    def __len__(self) -> int:
        return sum(map(len, self._ids))

    def add_documents(self, counts: Any, *, ids: Any = None, metadata: Any = None) -> None:
        """Append a block of documents. They are numbered from 0 in the order that they are added.

        Parameters
        ----------
        counts : array, sparse matrix or DataFrame
            Documents by words. A DataFrame's columns are matched to the vocabulary by name, and its
            index gives the ids.
        ids : list, optional
            By default, the documents' numbers.
        metadata : DataFrame or dict of columns, optional
            A row for each of these documents.

        Examples
        --------
        >>> with pt.NetworkWriter("dated", ["fox", "owl"]) as writer:
        ...     writer.add_documents([[2, 0]], ids=["a"], metadata={"year": [2020]})
        """
        if isinstance(counts, pd.DataFrame):
            unnamed = isinstance(counts.index, pd.RangeIndex) and counts.index.name is None
            if ids is None and not (unnamed and counts.index.equals(pd.RangeIndex(len(counts)))):
                ids = counts.index
            counts = self._in_vocabulary_order(counts)
        counts = checked_matrix(counts, "counts")
        size, words = counts.shape
        if words != len(self.vocabulary):
            raise InputError(f"The counts have {words:,} columns, not {len(self.vocabulary):,}.")
        ids = checked_ids(np.arange(len(self), len(self) + size) if ids is None else ids, size)
        self._metadata.append(matched_metadata(metadata, ids))
        self._ids.append(ids)
        self._counts.append(counts)

    def _in_vocabulary_order(self, table: pd.DataFrame) -> Any:
        columns = self.vocabulary.get_indexer(checked_vocabulary(table.columns))
        if isinstance(table.columns, pd.RangeIndex) and (columns < 0).any():
            return table  # its columns were never named
        if (columns < 0).any():
            unknown = table.columns[columns.argmin()]
            raise InputError(f"The counts have a column {unknown!r}, which the vocabulary lacks.")
        counts = checked_matrix(table, "counts")
        entries = counts.data, columns[counts.indices], counts.indptr
        return sparse.csr_array(entries, shape=(len(table), len(self.vocabulary)))

    def add_links(
        self,
        sources: Any,
        targets: Any,
        weights: Any = None,
        *,
        network: str = "links",
        **columns: Any,
    ) -> None:
        """Append a block of links. They may come in any order, before or after their documents.

        Parameters
        ----------
        sources, targets : array of int
            The documents' numbers, not their ids.
        weights : array, optional
            By default each link weighs 1.
        network : str
            The name of the set of links.
        **columns : array
            Numeric attributes of the links.

        Examples
        --------
        >>> with pt.NetworkWriter("weighted", ["fox", "owl"]) as writer:
        ...     writer.add_links([0], [1], [2.5], network="replies")
        ...     writer.add_documents([[2, 0], [1, 3]])
        """
        given = {"source": sources, "target": targets} | columns
        given |= {} if weights is None else {"weight": weights}
        arrays = {name: np.asarray(given[name]) for name in sorted(given)}
        kinds = {name: "iu" if name in ("source", "target") else "biuf" for name in arrays}
        for name, array in arrays.items():
            if array.shape != (np.size(sources),) or (
                array.size and array.dtype.kind not in kinds[name]
            ):
                what = "a document's number" if kinds[name] == "iu" else "a number"
                raise InputError(f"Each link needs {what} as its {name}.")
        if weights is not None and not (np.isfinite(weights) & (arrays["weight"] >= 0)).all():
            raise InputError("Link weights must be finite numbers of 0 or more.")
        layout = np.dtype([(name, "i8" if kinds[name] == "iu" else "f8") for name in arrays])
        path = Path(self._scratch.name) / f"links{len(self._links)}"
        stored = self._links.setdefault(network, _Column(path, layout))
        if stored.dtype != layout:
            raise InputError(f"Every block of links in {network!r} must have the same columns.")
        stored.append(np.rec.fromarrays(list(arrays.values()), dtype=layout))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *details: Any) -> None:
        with self._scratch:
            if error is None:
                write_network(self._network(), self.folder)

    def _network(self) -> DocumentNetwork:
        if not len(self):
            raise InputError("There are no documents.")
        ids = checked_ids(self._ids[0].append(self._ids[1:]), len(self))
        link_sets = {
            name: _sorted_links(pairs, len(ids), self.directed)
            for name, pairs in self._links.items()
        }
        counts = self._counts.mapped(len(self.vocabulary))
        metadata = typed_metadata(pd.concat(self._metadata).set_axis(ids))
        return DocumentNetwork(counts, link_sets, ids, self.vocabulary, metadata)


class _Column:
    """An array that grows in a file."""

    def __init__(self, path: Path, dtype: Any) -> None:
        self.path, self.dtype, self.size = path, np.dtype(dtype), 0

    def append(self, values: np.ndarray) -> None:
        with self.path.open("ab") as file:
            values.astype(self.dtype, copy=False).tofile(file)
        self.size += len(values)

    def beside(self, suffix: str, dtype: Any = None) -> "_Column":
        return _Column(Path(f"{self.path}-{suffix}"), self.dtype if dtype is None else dtype)

    def mapped(self) -> np.ndarray:
        return np.memmap(self.path, self.dtype, "r") if self.size else np.empty(0, self.dtype)

    def blocks(self) -> list[np.ndarray]:
        return np.array_split(self.mapped(), self.size // _LINKS_AT_ONCE + 1)


class _Matrix:
    """A CSR matrix that grows by rows."""

    def __init__(self, path: Path, dtype: Any) -> None:
        self.data = _Column(path, dtype)
        self.indices = self.data.beside("indices", np.int32)
        self.lengths = [np.zeros(1, np.int64)]

    def append(self, rows: sparse.csr_array) -> None:
        self.data.append(rows.data)
        self.indices.append(rows.indices)
        self.lengths.append(np.diff(rows.indptr))

    def mapped(self, columns: int) -> sparse.csr_array:
        indices = self.indices
        if indices.size >= 2**31:  # SciPy would otherwise widen them in memory
            indices = indices.beside("wide", np.int64)
            for block in self.indices.blocks():
                indices.append(block)
        pointers = np.concatenate(self.lengths).cumsum().astype(indices.dtype)
        parts = self.data.mapped(), indices.mapped(), pointers
        return sparse.csr_array(parts, shape=(len(pointers) - 1, columns))


def _sorted_links(pairs: _Column, documents: int, directed: bool) -> Links:
    """Deal the links into files by range of documents, then apply the usual rules to each."""
    width = -(-documents // (2 * pairs.size // _LINKS_AT_ONCE + 1))
    firsts = range(0, documents, width)
    buckets, dropped = [pairs.beside(f"from{first}") for first in firsts], 0
    for block in pairs.blocks():
        ends = np.stack([block["source"], block["target"]])
        kept = (ends[0] != ends[1]) & (ends.min(axis=0) >= 0) & (ends.max(axis=0) < documents)
        block, homes, dropped = block[kept], ends[:, kept] // width, dropped + (~kept).sum()
        # Each link goes to the buckets of both its ends, in the order that it was given.
        links, ends = np.nonzero(np.stack([kept[kept], (homes[0] != homes[1]) & (not directed)], 1))
        order = np.argsort(homes := homes[ends, links], kind="stable")
        cuts = np.searchsorted(homes[order], range(1, len(buckets)))
        for bucket, chosen in zip(buckets, np.split(links[order], cuts), strict=True):
            bucket.append(block[chosen])
    if dropped and dropped == pairs.size:
        raise InputError(f"No link joins two of the documents, numbered 0 to {documents - 1:,}.")
    if dropped:
        message = f"Dropped {dropped:,} self-links or links to unknown documents."
        warnings.warn(message, DataWarning, stacklevel=2)

    matrix = _Matrix(pairs.beside("matrix").path, np.float64)
    names = [name for name in pairs.dtype.names or () if name not in ("source", "target", "weight")]
    columns = {name: pairs.beside(f"column{n}", np.float64) for n, name in enumerate(names)}
    for first, bucket in zip(firsts, buckets, strict=True):
        rows, last = np.array(bucket.mapped()), min(first + width, documents)
        found = Links.from_pairs(
            documents,
            rows["source"],
            rows["target"],
            rows["weight"].copy() if "weight" in (pairs.dtype.names or ()) else None,
            directed=directed,
            attributes={name: rows[name] for name in names},
        )
        matrix.append(found.matrix[first:last])
        for name, column in columns.items():
            column.append(found.attributes[name][slice(*found.matrix.indptr[[first, last]])])
    return Links(matrix.mapped(documents), directed, {n: c.mapped() for n, c in columns.items()})
