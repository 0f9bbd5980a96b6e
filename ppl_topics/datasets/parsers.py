"""Each publisher's files as a `DocumentNetwork`."""

import pickle
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.datasets.downloads import Files
from ppl_topics.datasets.scipy_docs import scipy_docs
from ppl_topics.network import DocumentNetwork


class _OldPickle(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module.removesuffix(".csr"), name)  # SciPy has since moved it


def planetoid(name: str, files: Files) -> DocumentNetwork:
    """Rows come as a training block and a shuffled test block; some graph nodes have no row."""

    def part(ending: str) -> Any:
        with files(f"ind.{name}.{ending}").open("rb") as file:
            return _OldPickle(file, encoding="latin1").load()

    training = part("allx")
    ids = np.r_[np.arange(training.shape[0]), np.loadtxt(files(f"ind.{name}.test.index"), int)]
    order = ids.argsort()
    counts = sparse.vstack([training, part("tx")], format="csr")[order]
    labels = np.vstack([part("ally"), part("ty")]).argmax(axis=1)[order]
    pairs = np.array([(i, j) for i, neighbours in part("graph").items() for j in neighbours])
    return DocumentNetwork.from_counts(
        counts,
        pairs[np.isin(pairs, ids).all(axis=1) & (pairs[:, 0] != pairs[:, 1])],
        vocabulary=[f"w{word:04}" for word in range(counts.shape[1])],
        ids=ids[order],
        metadata={"label": [f"class{label}" for label in labels]},
    )


def cora_abstracts(files: Files, directed: bool) -> DocumentNetwork:
    texts, groups = (files(name).read_text().splitlines() for name in ("data.txt", "group.txt"))
    pairs = np.loadtxt(files("graph.txt"), int)
    labels = [f"class{group.strip()}" if group.strip() else None for group in groups]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return DocumentNetwork.from_texts(
        texts, _cites(pairs), metadata={"label": labels}, directed=directed
    )


def cora_r(files: Files, directed: bool) -> DocumentNetwork:
    # Each entry lists the papers that cite this one.
    pairs = [(j, i) for i, citing in enumerate(_r(files, "cora.cites")) for j in citing if i != j]
    metadata = {"title": _r(files, "cora.titles")}
    return _r_corpus(files, "cora", [""], links=_cites(pairs), metadata=metadata, directed=directed)


def poliblog(files: Files) -> DocumentNetwork:
    return _r_corpus(files, "poliblog", [""], metadata={"rating": _r(files, "poliblog.ratings")})


def newsgroups(files: Files) -> DocumentNetwork:
    names = _r(files, "newsgroup.label.map").set_index("V2")["V1"]
    parts = [
        pd.DataFrame({"label": names[_r(files, f"newsgroup.{part}.labels")], "part": part})
        for part in ("train", "test")
    ]
    metadata = pd.concat(parts, ignore_index=True)
    return _r_corpus(files, "newsgroup", [".train", ".test"], metadata=metadata)


def scipy(directed: bool) -> DocumentNetwork:
    documents, links = scipy_docs()
    return DocumentNetwork.from_texts(
        documents.pop("text"),
        links,
        ids=documents.pop("id"),
        metadata=documents.to_dict("list"),
        directed=directed,
        min_df=2,
    )


def _cites(pairs: Any) -> pd.DataFrame:
    return pd.DataFrame(pairs, columns=["citing", "cited"])


def _r(files: Files, name: str) -> Any:
    import rdata

    return rdata.read_rda(files(f"{name}.rda"), default_encoding="utf-8")[name]


def _r_corpus(files: Files, name: str, parts: list[str], **options: Any) -> DocumentNetwork:
    """In R's `lda`, a document is a matrix of two rows: word numbers from 0, and their counts."""
    vocabulary = _r(files, f"{name}.vocab")
    documents = [matrix for part in parts for matrix in _r(files, f"{name}{part}.documents")]
    words, times = np.hstack(documents)
    rows = np.repeat(np.arange(len(documents)), [matrix.shape[1] for matrix in documents])
    counts = sparse.csr_array((times, (rows, words)), (len(documents), len(vocabulary)))
    return DocumentNetwork.from_counts(counts, vocabulary=vocabulary, **options)
