"""What a model reads beside documents and words: authors, further vocabularies, word vectors."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyro
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.authors import matched_authors, name_key, split_names
from ppl_topics.data.matrices import compact, entry_rows
from ppl_topics.data.metadata import membership
from ppl_topics.errors import InputError, require_count
from ppl_topics.io.columns import cell_text
from ppl_topics.link_builders import group_links, members_of, role_column
from ppl_topics.models import priors, tensors
from ppl_topics.models.encodings import covariate, require_one_name
from ppl_topics.models.priors import Concentration


def row_topics(axis: str, labels: Any, topics: int, alpha: Concentration = 1.1) -> Tensor:
    """Sample topic proportions for things other than documents, as the site "AXIS_topics".

    Parameters
    ----------
    axis : str
        What the things are, such as "author". `fit.table` and ArviZ name the axis so.
    labels : sequence
        A name for each thing.
    topics : int
        How many topics there are.
    alpha : float, array or DataFrame
        The concentration of the Dirichlet prior, as in `doc_topics`.

    Returns
    -------
    Tensor
        [labels, topics], with rows that sum to 1.

    Examples
    --------
    >>> blocks.row_topics("venue", blocks.groups(net, "venue").labels, 5).shape
    torch.Size([3, 5])
    """
    labels, name = pd.Index(labels), f"{axis}_topics"
    infer = priors.declared((axis, "topic"), {axis: labels}, alpha, "alpha")
    alpha = priors.by_label("alpha", alpha, labels, axis=0)
    prior = priors.dirichlet("alpha", alpha, (len(labels), topics))
    with pyro.plate(f"{name}_rows", len(labels), dim=-1):
        return pyro.sample(name, prior, infer=infer)


def word_graph(net: DocumentNetwork, links: Any, *, name: Hashable = "words") -> DocumentNetwork:
    """A network over the vocabulary, for a `link_factor` on words. It is built only once.

    Parameters
    ----------
    net : DocumentNetwork
        Gives the vocabulary.
    links : list, DataFrame, matrix or callable
        Pairs of related words, as in `graph`; or a function from the vocabulary to such pairs.
    name : str
        The name of these links, to tell several graphs apart.

    Returns
    -------
    DocumentNetwork
        With a node for each word.

    Examples
    --------
    >>> related = blocks.word_graph(net, [("star", "galaxy"), ("bread", "dough")])
    >>> len(related), related.link_sets["words"].count
    (30, 2)
    """

    def make() -> DocumentNetwork:
        return graph(net.vocabulary, {name: links(net.vocabulary) if callable(links) else links})

    return tensors.cached_for(net, ("word_graph", name), links, make)


def graph(labels: Any, links: Any) -> DocumentNetwork:
    """A network of things that have no words, such as venues, for a `link_factor` on their rows.

    `pt.fit` does not choose such a factor's weight, which is 1 unless you give one.

    Parameters
    ----------
    labels : sequence
        A name for each thing.
    links : list, DataFrame or matrix
        In any form that `DocumentNetwork.from_counts` takes.

    Returns
    -------
    DocumentNetwork
        With a node for each label.

    Examples
    --------
    >>> venues = blocks.graph(["Astronomy", "Botany", "Cookery"], [("Botany", "Cookery")])
    >>> len(venues), venues.link_sets["links"].count
    (3, 1)
    """
    return DocumentNetwork.from_counts(sparse.csr_array((len(labels), 1)), links, ids=labels)


@dataclass(frozen=True, eq=False)
class Authors:
    names: pd.Index  # of the fitted documents' authors
    members: sparse.csr_array  # [documents, authors], ones
    coauthors: DocumentNetwork  # a graph over the names, whose one network is "coauthors"

    def mean(self, rows: Tensor) -> Tensor:
        """[documents, n]: the mean of each document's authors' rows; zeros if it has none."""
        documents, authors = self._entries
        sums = rows.new_zeros(*rows.shape[:-2], len(self.counts), rows.shape[-1])
        sums = sums.index_add(-2, documents, rows.index_select(-2, authors))
        return sums / self.counts.clamp(min=1)

    @cached_property
    def counts(self) -> Tensor:
        """[documents, 1]: how many authors each has."""
        return torch.tensor(np.diff(self.members.indptr)[:, None])

    @cached_property
    def _entries(self) -> tuple[Tensor, ...]:
        parts = entry_rows(self.members), self.members.indices
        return tuple(torch.tensor(part, dtype=torch.int64) for part in parts)


def authors(net: DocumentNetwork, column: str | None = None) -> Authors:
    """Who wrote each document. In a new document, a name that the fit does not know is left out.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    column : str, optional
        The column that lists them, if it is not the one that was read as the authors.

    Returns
    -------
    Authors
        With their `names`, a `graph` of `coauthors`, and each document's `counts` of authors.
        `mean(rows)` turns a row for each author into the mean row of each document's authors.

    Examples
    --------
    >>> people = blocks.authors(net)
    >>> people.mean(blocks.row_topics("author", people.names, 3)).shape
    torch.Size([60, 3])
    """
    require_one_name(column)
    fitted = priors.default(f"authors:{column}", _remembered, net, column)
    key = "authors", column, torch.get_default_device()
    return tensors.cached_for(net, key, fitted, lambda: _authors(net, fitted))


def _remembered(net: DocumentNetwork, column: str | None) -> dict[str, Any]:
    cells = role_column(net, "authors", column)
    members, names = members_of(net, column)
    if names.empty:
        raise InputError(f"The column {cells.name!r} names no author.")
    links = group_links(sparse.csr_array(members.T), "fractional", None).matrix
    return {
        "column": cells.name,
        "names": names.tolist(),
        "keys": _keys(net, cells),
        "members": [members.data, members.indices, members.indptr],
        "links": [links.data, links.indices, links.indptr],
    }


def _keys(net: DocumentNetwork, cells: pd.Series) -> np.ndarray:
    """An id alone could be another document's."""
    texts = [f"{id}\n{cell_text(cell)}" for id, cell in zip(net.ids, cells, strict=True)]
    return pd.util.hash_array(np.array(texts, object))


def _authors(net: DocumentNetwork, fitted: dict[str, Any]) -> Authors:
    names, cells = pd.Index(fitted["names"]), covariate(net, fitted["column"], complete=False)
    members = sparse.csr_array(tuple(fitted["members"]), (len(fitted["keys"]), len(names)))
    rows = pd.Index(fitted["keys"]).get_indexer(_keys(net, cells))
    if (new := rows < 0).any():
        rows[new] = members.shape[0] + np.arange(new.sum())
        members = sparse.vstack([members, matched_authors(cells[new], names)], format="csr")
    links = sparse.csr_array(tuple(fitted["links"]), (len(names), len(names)))
    return Authors(names, compact(members[rows]), graph(names, {"coauthors": links}))


def terms(net: DocumentNetwork, column: str, *, min_df: int = 2) -> DocumentNetwork:
    """A second vocabulary, from a column that lists items such as keywords or references.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    column : str
        The column. A blank cell has no items.
    min_df : int
        How many of the fitted documents must list an item for it to be kept.

    Returns
    -------
    DocumentNetwork
        The same documents with those items as words, to pass to `topic_words` and `words`.

    Examples
    --------
    >>> people = blocks.terms(net, "authors")
    >>> by_topic = blocks.topic_words(people, 3, name="people")
    >>> counts = blocks.words(people, blocks.doc_topics(net, 3), by_topic, name="bylines")
    >>> by_topic.shape
    torch.Size([3, 9])
    """
    require_count("min_df", min_df, 1)
    known = priors.default(f"terms:{column}:{min_df}", _frequent, net, column, min_df)

    def make() -> DocumentNetwork:
        members, names = _listed(net, column)
        columns = pd.Index([*map(name_key, known)]).get_indexer([*map(name_key, names)])
        return _with_words(net, members, columns, known)

    return tensors.cached_for(net, ("terms", column), known, make)


def link_targets(net: DocumentNetwork) -> DocumentNetwork:
    """A second vocabulary, in which a document's words are the documents that it links to.

    Parameters
    ----------
    net : DocumentNetwork
        The documents and their links.

    Returns
    -------
    DocumentNetwork
        With a word for each fitted document, to pass to `topic_words` and `words`.

    Examples
    --------
    >>> blocks.topic_words(blocks.link_targets(net), 3, name="cited").shape
    torch.Size([3, 60])
    """
    known = priors.default("link_targets", lambda net: net.ids.tolist(), net)

    def make() -> DocumentNetwork:
        return _with_words(net, net.links, pd.Index(known).get_indexer(net.ids), known)

    return tensors.cached_for(net, "link_targets", known, make)


def _listed(net: DocumentNetwork, column: str) -> tuple[sparse.csr_array, pd.Index]:
    return membership(split_names(covariate(net, column, complete=False).tolist()))


def _frequent(net: DocumentNetwork, column: str, min_df: int) -> list[str]:
    members, names = _listed(net, column)
    if not (frequent := members.sum(axis=0) >= min_df).any():
        raise InputError(f"No item of {column!r} is in {min_df} or more documents.")
    return sorted(names[frequent])


def _with_words(
    net: DocumentNetwork, matrix: sparse.csr_array, columns: np.ndarray, known: list[Any]
) -> DocumentNetwork:
    """`columns` is where each of the matrix's own lies among the known words, or -1."""
    entries = matrix.tocoo()
    kept = columns[entries.col] >= 0
    where = entries.row[kept], columns[entries.col[kept]]
    counts = compact(sparse.csr_array((entries.data[kept], where), (len(net), len(known))))
    return DocumentNetwork(counts, {}, net.ids, pd.Index(known, dtype=str), net.metadata)


_DIMENSIONS = 50


def word_vectors(net: DocumentNetwork, vectors: pd.DataFrame | None = None) -> Tensor:
    """A vector of length 1 for each word, for topics that are points among the words.

    Parameters
    ----------
    net : DocumentNetwork
        Gives the vocabulary.
    vectors : DataFrame, optional
        A row for each word, indexed by word. A word that it lacks gets zeros. By default they are
        the corpus's own latent semantic vectors, in up to 50 dimensions.

    Returns
    -------
    Tensor
        [words, dimensions].

    Examples
    --------
    >>> blocks.word_vectors(net, pd.DataFrame([[3, 4], [1, 0]], ["star", "leaf"])).shape
    torch.Size([30, 2])
    """
    if not isinstance(vectors, pd.DataFrame | None):
        raise InputError("vectors must be a DataFrame with a row for each word, indexed by word.")
    given = priors.default("word_vectors", _from_corpus, net) if vectors is None else vectors

    def make() -> Tensor:
        rows = given if vectors is None else _in_order(vectors, net.vocabulary)
        return torch.nn.functional.normalize(torch.tensor(rows, dtype=dtype), dim=-1)

    dtype, device = torch.get_default_dtype(), torch.get_default_device()
    return tensors.cached_for(net, ("word_vectors", dtype, device), given, make)


def _in_order(vectors: pd.DataFrame, vocabulary: pd.Index) -> np.ndarray:
    table = vectors.set_axis(vectors.index.astype(str))
    if not vocabulary.isin(table.index).any():
        raise InputError(f"vectors has no row for any of the words, such as {vocabulary[0]!r}.")
    return table[~table.index.duplicated()].reindex(vocabulary, fill_value=0).to_numpy(float)


def _from_corpus(net: DocumentNetwork) -> np.ndarray:
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.utils.extmath import randomized_svd

    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(net.counts.astype(float))
    size = min(_DIMENSIONS, *net.counts.shape)
    _, strengths, words = randomized_svd(sparse.csr_array(weighted), size, random_state=0)
    return (words.T * strengths).astype(np.float32)
