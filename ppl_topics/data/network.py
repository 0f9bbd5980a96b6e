"""The data that every model is given."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data.authors import Authorship, authorship
from ppl_topics.data.embeddings import Embeddings, as_embeddings
from ppl_topics.data.ids import as_text, checked_ids, is_missing, locate
from ppl_topics.data.links import Links, as_link_sets
from ppl_topics.data.matrices import checked_matrix, checked_vocabulary, compact, ones_off_diagonal
from ppl_topics.data.metadata import matched_metadata, role_values, typed_metadata
from ppl_topics.data.repeats import copies_notes
from ppl_topics.data.tokeniser import Tokeniser
from ppl_topics.data.word_options import PLAIN_WORDS
from ppl_topics.errors import InputError


@dataclass(frozen=True, eq=False)
class References:
    """A work is one column of `cited`, however many ways it was spelled."""

    cited: sparse.csr_array  # [documents, works], ones
    own: np.ndarray  # [documents]: the work that each document is
    # source, target: citations of the documents of the network that these were read `like`
    earlier: pd.DataFrame | None = None

    def subset(self, rows: np.ndarray, ids: pd.Index) -> "References":
        """Those of the documents at these positions, which have these ids."""
        earlier = None if self.earlier is None else self.earlier[self.earlier["source"].isin(ids)]
        return References(self.cited[rows], self.own[rows], earlier)

    def citations(self) -> sparse.csr_array:
        """[citing, cited], over the documents of the collection."""
        return self.cited[:, self.own]


@dataclass(frozen=True, eq=False)
class Screening:
    """What was read, and each record that did not simply become a document. All is plain data."""

    files: list[dict[str, Any]]  # each one's "file", "format" and number of "records"
    decisions: list[list[Any]] = field(default_factory=list)  # the rows of `table`
    where: str | None = None

    def table(self) -> pd.DataFrame:
        """The outcome is "merged", "kept apart", "notice" or "filtered".

        `document` is the id of what the record was merged into, or of what it resembles.
        """
        names = ["file", "row", "id", "title", "year", "outcome", "document", "reason"]
        return pd.DataFrame(self.decisions, columns=names)


class DocumentNetwork:
    """Documents as word counts, with named sets of links between them.

    Build one with `read_network`, `from_texts` or `from_counts`. Treat it as immutable: `subset`
    and the `with_` methods return new ones.

    Attributes
    ----------
    counts : scipy.sparse.csr_array
        Documents by words.
    ids, vocabulary : pandas.Index
        The text that names each row and each column of `counts`.
    metadata : pandas.DataFrame
        The other columns, by id. Numbers are numeric, and dates are written as 2021-03-31.
    link_sets : dict
        Each set of links by its name. `networks` shows them as tables, and `links` adds them up.
    notes : list of str
        Sentences on how the input was read.
    screening : Screening or None
        Its `table()` lists each record that was merged or left out, with the reason.
    columns : dict
        The column that was read for each role, such as "text" or "year".
    tokeniser : Tokeniser or None
        What made the words. Its `options` include the language, and any phrases that were found.
    references : References or None
        What each document cites, within the collection and outside it.
    embeddings : Embeddings or None
        Its `vectors` have a row for each document.

    Examples
    --------
    >>> len(net), net.counts.shape
    (60, (60, 30))
    """

    def __init__(
        self,
        counts: sparse.csr_array,
        link_sets: dict[str, Links],
        ids: pd.Index,
        vocabulary: pd.Index,
        metadata: pd.DataFrame,
        tokeniser: Tokeniser | None = None,
        columns: dict[str, Any] | None = None,
        *,
        references: References | None = None,
        embeddings: Embeddings | None = None,
        notes: Iterable[str] = (),
        screening: Screening | None = None,
    ) -> None:
        self.counts = counts  # [documents, words]
        self.link_sets = link_sets
        self.ids = ids
        self.vocabulary = vocabulary
        self.metadata = metadata
        self.tokeniser = tokeniser
        self.columns = columns or {}  # role (id, text, title, ...) -> the column read for it
        self.references = references
        self.embeddings = embeddings
        self.notes = list(notes)  # sentences on how the input was read
        self.screening = screening

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[Any],
        links: Any = None,
        *,
        ids: Any = None,
        metadata: Any = None,
        directed: bool = False,
        vocabulary: Any = None,
        like: Any = None,
        embeddings: Any = None,
        **tokeniser_options: Any,
    ) -> "DocumentNetwork":
        """Build a network by counting the words of texts.

        Parameters
        ----------
        texts : iterable of str
            A missing text is a document without words.
        links, ids, metadata, directed
            As in `from_counts`.
        vocabulary : list of str, optional
            The only words to count.
        like : DocumentNetwork, optional
            An earlier network, whose tokeniser and vocabulary are used.
        embeddings : str, path or array, optional
            A sentence-transformers model's name or folder, or a vector for each text.
        **tokeniser_options
            - `language`: a name or a code, or a list with the usual one first.
            - `stop_words`, `extra_stop_words`: a list or file that replaces the language's own, or
              adds to them. `stop_words=None` keeps every word.
            - `keep_plurals`, `keep_numbers`, `keep_markup`, `keep_boilerplate`, `keep_particles`:
              True leaves these as the texts have them.
            - `boilerplate`: the sentences to drop, in place of those that are found.
            - `phrases`: "auto", or a list or file of runs of words that count as one.
            - `thesaurus`: a dict or file of terms and their replacements.
            - As in scikit-learn's `CountVectorizer`: `min_df`, `max_df`, `max_features`,
              `ngram_range`, `lowercase`, `strip_accents`, `token_pattern`, `tokenizer`,
              `preprocessor`, `analyzer` and `binary`. With your own `token_pattern`, `tokenizer` or
              `analyzer`, plurals and numbers are kept unless you say otherwise, and with the last
              two so are repeated sentences. A function is saved by name only, so pass it again to
              `pt.load`.

        Returns
        -------
        DocumentNetwork

        Examples
        --------
        >>> tiny = pt.DocumentNetwork.from_texts(["The red foxes", "Foxes and a fox"], [(0, 1)])
        >>> list(tiny.vocabulary)
        ['foxes', 'red']
        """
        if embeddings is None and like is not None and like.embeddings is not None:
            embeddings = like.embeddings.model
        if embeddings is not None and isinstance(texts, Iterator):
            texts = list(texts)  # they are read twice
        tokeniser = Tokeniser(**tokeniser_options)
        if like is not None:
            if like.tokeniser is None and not tokeniser_options:
                tokeniser = Tokeniser(**PLAIN_WORDS, stop_words=None)  # the vocabulary decides
            elif like.tokeniser is not None:
                options = {**like.tokeniser.options, **tokeniser_options}
                tokeniser = Tokeniser(**options) if tokeniser_options else like.tokeniser
            vocabulary = like.vocabulary
        if vocabulary is None:
            counts, vocabulary = tokeniser.count(texts)
        else:
            vocabulary = checked_vocabulary(vocabulary)
            counts = tokeniser.count_known(texts, vocabulary)
            if like is None and counts.nnz == 0:
                raise InputError("No words are left: the texts hold none of the vocabulary.")
        ids, metadata = _described(counts, ids, metadata, like)
        link_sets = as_link_sets(links, ids, directed)
        notes = [*tokeniser.notes, *copies_notes(counts, ids)] if like is None else []
        net = cls(counts, link_sets, ids, vocabulary, metadata, tokeniser, notes=notes)
        net.embeddings = as_embeddings(embeddings, ids, texts)
        return net

    @classmethod
    def from_counts(
        cls,
        counts: Any,
        links: Any = None,
        *,
        vocabulary: Any = None,
        ids: Any = None,
        metadata: Any = None,
        directed: bool = False,
        embeddings: Any = None,
    ) -> "DocumentNetwork":
        """Build a network from a matrix of word counts.

        Parameters
        ----------
        counts : array, sparse matrix or DataFrame
            Documents by words. A clean CSR matrix is shared and not copied, so do not change it
            afterwards. A DataFrame gives the ids and the vocabulary too.
        links : path, DataFrame, matrix, graph, list of pairs, or a dict of these, optional
            All but a square matrix name the documents by id. A dict gives several named sets.
        vocabulary : list of str, optional
            The word in each column. By default the columns are numbered.
        ids : list, optional
            By default the documents are numbered from 0.
        metadata : DataFrame or dict of columns, optional
            Rows are matched by id if the ids are its index, and otherwise taken in order.
        directed : bool
            Whether a link runs only from its source to its target.
        embeddings : array, optional
            A vector for each document.

        Returns
        -------
        DocumentNetwork

        Examples
        --------
        >>> pt.DocumentNetwork.from_counts([[2, 0], [1, 3]], [("a", "b")], ids=["a", "b"])
        <DocumentNetwork: 2 documents, 2 distinct words, 6 tokens, 1 links>
        """
        if isinstance(counts, pd.DataFrame):
            vocabulary = counts.columns if vocabulary is None else vocabulary
            ids = counts.index if ids is None else ids
        counts = checked_matrix(counts, "counts")
        vocabulary = checked_vocabulary(vocabulary, counts.shape[1])
        ids, metadata = _described(counts, ids, metadata)
        link_sets = as_link_sets(links, ids, directed)
        return cls(counts, link_sets, ids, vocabulary, metadata).with_embeddings(embeddings)

    def __len__(self) -> int:
        return self.counts.shape[0]

    def __repr__(self) -> str:
        parts = [
            f"{len(self):,} documents",
            f"{len(self.vocabulary):,} distinct words",
            f"{self.counts.data.sum(dtype=float):,.0f} tokens",
        ]
        for name, links in self.link_sets.items():
            kind = "directed links" if links.directed else "links"
            parts.append(f"{links.count:,} {kind}" + ("" if name == "links" else f" in {name!r}"))
        return f"<DocumentNetwork: {', '.join(parts)}{'' if self.link_sets else ', no links'}>"

    @cached_property
    def links(self) -> sparse.csr_array:
        """The weights of all the sets of links added up, as a documents-by-documents matrix.

        Examples
        --------
        >>> net.links.shape
        (60, 60)
        """
        matrices = [links.matrix for links in self.link_sets.values()]
        if not matrices:
            return sparse.csr_array((len(self), len(self)), dtype=float)
        return matrices[0] if len(matrices) == 1 else compact(sum(matrices[1:], matrices[0]))

    @cached_property
    def networks(self) -> dict[str, pd.DataFrame]:
        """Each set of links as a table. An undirected link has a row for each direction.

        Examples
        --------
        >>> list(net.networks["links"])
        ['source', 'target', 'weight']
        """
        return {name: links.table(self.ids) for name, links in self.link_sets.items()}

    @property
    def directed(self) -> bool:
        """Whether any set of links has a direction.

        Examples
        --------
        >>> net.with_links([("p0", "p1")], directed=True).directed
        True
        """
        return any(links.directed for links in self.link_sets.values())

    @cached_property
    def titles(self) -> pd.Series | None:
        """The documents' titles by id, blank where one is missing; None without such a column.

        Examples
        --------
        >>> len(net.titles["p0"].split())
        4
        """
        titles = self.column("title")
        return None if titles is None else pd.Series(as_text(titles), self.ids, name="title")

    def column(self, role: str) -> pd.Series | None:
        """The column that has a role, whatever the file called it.

        Parameters
        ----------
        role : str
            Such as "year", "date", "venue", "doi", "citation_count", "type" or "language".

        Returns
        -------
        pandas.Series or None
            By id. Years and counts are numbers, and DOIs are bare. None without such a column.

        Examples
        --------
        >>> net.column("venue")["p1"]
        'Botany'
        """
        return role_values(self.metadata, self.columns, role)

    @cached_property
    def authors(self) -> Authorship | None:
        """`members`, a documents-by-authors matrix, and their `names`; None without authors.

        Examples
        --------
        >>> members, names = net.authors
        >>> members.shape
        (60, 9)
        """
        names = self.column("authors")
        return None if names is None else authorship(names, self.column("author_ids"))

    @cached_property
    def citations(self) -> sparse.csr_array | None:
        """Who cites whom, as a citing-by-cited matrix of ones; None if that is not known.

        It has a direction even if the links have none. Without a column of references, these are
        the links that were given from a source to a target.

        Examples
        --------
        >>> times_cited = net.citations.sum(axis=0)
        >>> int(times_cited[-1])  # nobody cites the newest paper
        0
        """
        if self.references is not None:
            return ones_off_diagonal(self.references.citations())
        listed = [m for links in self.link_sets.values() if (m := links.as_listed()) is not None]
        return ones_off_diagonal(sum(listed[1:], listed[0])) if listed else None

    def flow(self) -> dict[str, int]:
        """How many records each step of reading left out, for a PRISMA flow diagram.

        Returns
        -------
        dict
            The records `identified`; those `merged` into others; the rest, which were `screened`;
            those left out as `notices`, `filtered` by `where=`, or `set_aside` later by `subset`;
            those `included`; and how many of the last are `without_words`.

        Examples
        --------
        >>> net.subset(slice(50)).flow()["set_aside"]
        10
        """
        screening = self.screening or Screening([{"records": len(self)}])
        outcomes = Counter(screening.table()["outcome"])
        identified = sum(file["records"] for file in screening.files)
        screened = identified - outcomes["merged"]
        return {
            "identified": identified,
            "merged": outcomes["merged"],
            "screened": screened,
            "notices": outcomes["notice"],
            "filtered": outcomes["filtered"],
            "set_aside": screened - outcomes["notice"] - outcomes["filtered"] - len(self),
            "included": len(self),
            "without_words": int((np.diff(self.counts.indptr) == 0).sum()),
        }

    def positions(self, ids: Any) -> np.ndarray:
        """Find documents' rows from their ids.

        Parameters
        ----------
        ids : list
            An id that no document has raises `InputError`.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> net.positions(["p3", "p0"]).tolist()
        [3, 0]
        """
        ids = ids if hasattr(ids, "__getitem__") or np.isscalar(ids) else list(ids)
        rows = locate(self.ids, ids)
        if (rows < 0).any():
            raise InputError(f"No document has the id {as_text(ids)[rows.argmin()]!r}.")
        return rows.astype(np.intp)

    def word_positions(self, words: Any) -> np.ndarray:
        """Find words' columns in `counts`.

        Parameters
        ----------
        words : list of str
            A word may be in another form, such as its plural.

        Returns
        -------
        numpy.ndarray
            It has -1 for a word that is not in the vocabulary.

        Examples
        --------
        >>> net.vocabulary[net.word_positions(["planets"])].tolist()
        ['planet']
        """
        words = pd.Index(words)
        columns = self.vocabulary.get_indexer(words)
        if self.tokeniser is not None and (missing := columns < 0).any():
            columns[missing] = self.tokeniser.columns(words[missing], self.vocabulary)
        return columns

    def subset(self, rows: Any) -> Self:
        """Keep some of the documents, and the links among them.

        Parameters
        ----------
        rows : list of int, slice or boolean mask
            Positions, not ids; `positions` converts those.

        Returns
        -------
        DocumentNetwork
            With the same vocabulary.

        Examples
        --------
        >>> len(net.subset(net.column("venue") == "Botany"))
        20
        """
        try:
            rows = np.arange(len(self))[rows]
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"subset takes positions or a boolean mask: {error}") from error
        if rows.ndim != 1:
            raise InputError("subset takes a flat list of positions, such as [3], or a mask.")
        if np.bincount(rows).max(initial=0) > 1:
            raise InputError("subset was given the same document twice.")
        return self._replace(
            counts=compact(self.counts[rows]),
            link_sets={name: links.subset(rows) for name, links in self.link_sets.items()},
            ids=self.ids[rows],
            metadata=self.metadata.iloc[rows],
            references=self.references and self.references.subset(rows, self.ids[rows]),
            embeddings=self.embeddings and self.embeddings.subset(rows),
        )

    def with_links(self, links: Any, *, directed: bool = False) -> Self:
        """Give the same documents other links.

        Parameters
        ----------
        links : any form that `from_counts` takes, or None
            They replace all the present links.
        directed : bool
            Whether a link runs only from its source to its target.

        Returns
        -------
        DocumentNetwork

        Examples
        --------
        >>> list(net.with_links({"replies": [("p0", "p1")]}).networks)
        ['replies']
        """
        return self._replace(link_sets=as_link_sets(links, self.ids, directed))

    def with_embeddings(self, embeddings: Any) -> Self:
        """Give the same documents a vector each, which models then observe beside the words.

        Parameters
        ----------
        embeddings : array, DataFrame, dict, path to a `.npy` file, or None
            Rows in order, or by id. A row of zeros or of NaN is a missing one.

        Returns
        -------
        DocumentNetwork

        Examples
        --------
        >>> net.with_embeddings(np.ones((60, 4))).embeddings.vectors.shape
        (60, 4)
        """
        return self._replace(embeddings=as_embeddings(embeddings, self.ids, None))

    def with_counts(self, counts: Any) -> Self:
        """Keep the documents, vocabulary and links, with other counts.

        Parameters
        ----------
        counts : array or sparse matrix
            Of the same shape as the present ones.

        Returns
        -------
        DocumentNetwork

        Examples
        --------
        >>> int(net.with_counts(net.counts > 0).counts.max())
        1
        """
        counts = checked_matrix(counts, "counts")
        if counts.shape != self.counts.shape:
            raise InputError(f"The counts have shape {counts.shape}, not {self.counts.shape}.")
        return self._replace(counts=counts)

    def with_vocabulary(self, vocabulary: Any) -> Self:
        """Count the same documents over another vocabulary.

        Parameters
        ----------
        vocabulary : list of str
            Words are matched by their spelling, and all others are dropped.

        Returns
        -------
        DocumentNetwork

        Examples
        --------
        >>> net.with_vocabulary(["star", "leaf"]).counts.shape
        (60, 2)
        """
        vocabulary = checked_vocabulary(vocabulary)
        if vocabulary.equals(self.vocabulary):
            return self
        columns = vocabulary.get_indexer(self.vocabulary)
        kept = self.counts[:, columns >= 0]
        entries = (kept.data, columns[columns >= 0][kept.indices], kept.indptr)
        counts = compact(sparse.csr_array(entries, shape=(len(self), len(vocabulary))))
        return self._replace(counts=counts, vocabulary=vocabulary)

    def to_networkx(self) -> Any:
        """Convert the network to a networkx graph.

        Returns
        -------
        networkx.Graph or networkx.DiGraph
            The nodes are the ids, with the metadata. Several sets of links add their weights.

        Examples
        --------
        >>> net.to_networkx().nodes["p1"]["venue"]
        'Botany'
        """
        import networkx as nx

        def filled(row: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in row.items() if not is_missing(value)}

        graph = nx.DiGraph() if self.directed else nx.Graph()
        graph.add_nodes_from(self.ids.tolist())
        graph.add_nodes_from(
            (id, filled(row)) for id, row in self.metadata.to_dict("index").items()
        )
        tables = list(self.networks.values())
        if len(tables) > 1:
            tables.append(Links(self.links).table(self.ids))
        for table in tables:
            rows = table.to_dict("records")
            graph.add_edges_from(
                (row.pop("source"), row.pop("target"), filled(row)) for row in rows
            )
        return graph

    def _replace(self, **changes: Any) -> Self:
        kept = {name: getattr(self, name) for name in _PARTS}
        return type(self)(**kept | changes)


_PARTS = tuple(inspect.signature(DocumentNetwork).parameters)


def _described(
    counts: sparse.csr_array, ids: Any, metadata: Any, like: Any = None
) -> tuple[pd.Index, pd.DataFrame]:
    if counts.shape[0] == 0:
        raise InputError("There are no documents.")
    ids = checked_ids(ids, counts.shape[0])
    return ids, typed_metadata(matched_metadata(metadata, ids), like=like)
