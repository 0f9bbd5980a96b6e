"""Files of word counts: LINQS, LDA-C, UCI and Matrix Market."""

import io
import re
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics import limits
from ppl_topics.data import DocumentNetwork
from ppl_topics.data.matrices import checked_matrix
from ppl_topics.data.repeats import copies_notes
from ppl_topics.errors import InputError
from ppl_topics.io.edge_lists import read_matrix_market
from ppl_topics.io.files import File, parsing

_LDAC_LINE = re.compile(r"(\d++)((?:\s++\d++:[^\s:]++)*+)")


def read_counts(file: File, format: str, vocabulary: Any, like: Any) -> DocumentNetwork:
    if vocabulary is None and like is not None:
        vocabulary = like.vocabulary
    if format == "linqs":
        with parsing(file.name, "LINQS content"):
            matrix, ids, metadata = _linqs(file)
    else:
        matrix = _matrix(file, format, None if vocabulary is None else len(vocabulary))
        first = 0 if format == "ldac" else 1
        file.notes.append(f"The documents of {file.name} are numbered from {first}.")
        matrix = checked_matrix(matrix, "counts")
        ids, metadata = np.arange(matrix.shape[0]) + first, None
    net = DocumentNetwork.from_counts(matrix, ids=ids, metadata=metadata, vocabulary=vocabulary)
    if like is not None:
        return net.with_vocabulary(like.vocabulary)
    if net.counts.nnz == 0:
        raise InputError(f"No words are left: every count in {file.name} is zero.")
    file.notes += copies_notes(net.counts, net.ids)
    return net


def _matrix(file: File, format: str, words: int | None) -> Any:
    """`words` is the length of the vocabulary, if one was given."""
    if format != "mtx":
        with parsing(file.name, "LDA-C counts" if format == "ldac" else "UCI counts"):
            return _ldac(file, words) if format == "ldac" else _uci(file)
    matrix = read_matrix_market(file)
    if matrix.shape[1] != words == matrix.shape[0]:
        file.notes.append(f"The rows of {file.name} are words, going by the vocabulary.")
        return matrix.T
    return matrix


def _lines(file: File) -> list[tuple[int, str]]:
    lines = enumerate(file.text.split("\n"), 1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def _linqs(file: File) -> tuple[sparse.csr_array, Any, Any]:
    """Each line: an id, a number for every word, and a class."""
    ids, labels, columns, values, width = [], [], [], [], 0
    for number, line in _lines(file):
        cells = line.split("\t") if "\t" in line else line.split()
        width = width or max(len(cells), 3)
        if len(cells) != width:
            raise ValueError(f"line {number:,} has {len(cells):,} cells, not {width:,}")
        row = np.array(cells[1:-1], dtype=float)
        ids.append(cells[0])
        labels.append(cells[-1])
        columns.append(np.flatnonzero(row))
        values.append(row[columns[-1]])
    starts = np.cumsum([0, *map(len, columns)])
    entries = (np.concatenate(values), np.concatenate(columns), starts)
    return sparse.csr_array(entries, (len(ids), width - 2)), ids, {"label": labels}


def _ldac(file: File, words: int | None) -> sparse.coo_array:
    """Each line: the number of pairs, then word:count pairs, with words numbered from 0."""
    documents = []
    for number, line in _lines(file):
        match = _LDAC_LINE.fullmatch(line)
        if match is None or int(match[1]) != line.count(":"):
            raise ValueError(f"line {number:,} is not a number and that many word:count pairs")
        documents.append(np.array(match[2].replace(":", " ").split(), dtype=float))
    columns, values = np.concatenate(documents).reshape(-1, 2).T
    needed = int(columns.max(initial=-1)) + 1
    limits.check_declared_shape(len(documents), needed, len(values), file.name)
    if words is not None and needed > words:
        raise ValueError(f"it has word {needed - 1:,}, but the vocabulary ends at {words - 1:,}")
    rows = np.repeat(np.arange(len(documents)), [len(pairs) // 2 for pairs in documents])
    return sparse.coo_array(
        (values, (rows, columns.astype(int))), (len(documents), words or needed)
    )


def _uci(file: File) -> sparse.coo_array:
    """The numbers of documents, words and entries; then document, word, count, from 1."""
    *header, body = file.text.split(maxsplit=3)
    documents, words, entries = map(int, header)
    limits.check_declared_shape(documents, words, entries, file.name)
    table = np.loadtxt(io.BytesIO(body.encode()), ndmin=2, comments=None)
    if table.shape != (entries, 3):
        raise ValueError(
            f"its header promises {entries:,} rows of three, and {len(table):,} follow"
        )
    places = table[:, :2]
    if not ((places >= 1) & (places <= [documents, words]) & (places == places.round())).all():
        raise ValueError("documents and words must be numbered from 1 to the sizes in its header")
    return sparse.coo_array((table[:, 2], tuple(places.T.astype(int) - 1)), (documents, words))


def read_words(file: File) -> list[str]:
    """A vocabulary: one word a line."""
    return [line.strip() for line in file.text.rstrip().split("\n")]
