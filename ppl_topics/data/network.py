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

    Build one with `from_texts`, `from_counts` or `read_network`; the constructor itself neither
    checks nor copies. Treat it as immutable: `subset` and the `with_` methods return new ones.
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
        """Tokenise texts. A missing text is a document without words.

        `like` is an earlier network, whose tokeniser and vocabulary are then used.
        `embeddings` is a vector for each text, or a sentence-transformers model's name or folder.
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
        net.embeddings = as_embeddings(embeddings, ids, texts, getattr(like, "embeddings", None))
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
        """From a [documents, words] matrix. A clean CSR matrix is shared, not copied.

        `links` is a square matrix, a networkx graph, an edge table, a list of pairs of ids or a
        file; or a dict of these, for several networks over the same documents.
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
        """[documents, documents]: the weights of all the sets of links, added up."""
        matrices = [links.matrix for links in self.link_sets.values()]
        if not matrices:
            return sparse.csr_array((len(self), len(self)), dtype=float)
        return matrices[0] if len(matrices) == 1 else compact(sum(matrices[1:], matrices[0]))

    @cached_property
    def networks(self) -> dict[str, pd.DataFrame]:
        """Name -> edge table, with one row per stored entry, in the matrix's order."""
        return {name: links.table(self.ids) for name, links in self.link_sets.items()}

    @property
    def directed(self) -> bool:
        return any(links.directed for links in self.link_sets.values())

    @cached_property
    def titles(self) -> pd.Series | None:
        """The documents' titles by id, blank where one is missing; None without such a column."""
        titles = self.column("title")
        return None if titles is None else pd.Series(as_text(titles), self.ids, name="title")

    def column(self, role: str) -> pd.Series | None:
        """Each document's "year", "venue", "doi", "citation_count", "type" and so on, by id.

        None if the input had no such column. Years and counts are numbers, and DOIs are bare.
        """
        return role_values(self.metadata, self.columns, role)

    @cached_property
    def authors(self) -> Authorship | None:
        """Who wrote each document; None without a column of authors."""
        names = self.column("authors")
        return None if names is None else authorship(names, self.column("author_ids"))

    @cached_property
    def citations(self) -> sparse.csr_array | None:
        """[citing, cited] of ones, even if the links are undirected; None if that is not known.

        Without references, these are the links that were given from a source to a target.
        """
        if self.references is not None:
            return ones_off_diagonal(self.references.citations())
        listed = [m for links in self.link_sets.values() if (m := links.as_listed()) is not None]
        return ones_off_diagonal(sum(listed[1:], listed[0])) if listed else None

    def flow(self) -> dict[str, int]:
        """How many records each step of reading left out, as a PRISMA flow diagram gives them.

        `set_aside` were dropped later, by `subset`. Those `without_words` are among the included.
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
        """The row of each id."""
        ids = ids if hasattr(ids, "__getitem__") or np.isscalar(ids) else list(ids)
        rows = locate(self.ids, ids)
        if (rows < 0).any():
            raise InputError(f"No document has the id {as_text(ids)[rows.argmin()]!r}.")
        return rows.astype(np.intp)

    def word_positions(self, words: Any) -> np.ndarray:
        """The column of each word, or else of another form of it, such as its plural; or -1."""
        words = pd.Index(words)
        columns = self.vocabulary.get_indexer(words)
        if self.tokeniser is not None and (missing := columns < 0).any():
            columns[missing] = self.tokeniser.columns(words[missing], self.vocabulary)
        return columns

    def subset(self, rows: Any) -> Self:
        """The documents at these positions (or under this mask), and the links among them."""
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
        """The same documents with other links, in any form `from_counts` takes, or with none."""
        return self._replace(link_sets=as_link_sets(links, self.ids, directed))

    def with_embeddings(self, embeddings: Any) -> Self:
        """The same documents with these vectors, a row for each, or with none."""
        return self._replace(embeddings=as_embeddings(embeddings, self.ids, None))

    def with_counts(self, counts: Any) -> Self:
        """The same documents, vocabulary and links with other counts."""
        counts = checked_matrix(counts, "counts")
        if counts.shape != self.counts.shape:
            raise InputError(f"The counts have shape {counts.shape}, not {self.counts.shape}.")
        return self._replace(counts=counts)

    def with_vocabulary(self, vocabulary: Any) -> Self:
        """The counts over another vocabulary, matched by spelling; other words are dropped."""
        vocabulary = checked_vocabulary(vocabulary)
        if vocabulary.equals(self.vocabulary):
            return self
        columns = vocabulary.get_indexer(self.vocabulary)
        kept = self.counts[:, columns >= 0]
        entries = (kept.data, columns[columns >= 0][kept.indices], kept.indptr)
        counts = compact(sparse.csr_array(entries, shape=(len(self), len(vocabulary))))
        return self._replace(counts=counts, vocabulary=vocabulary)

    def to_networkx(self) -> Any:
        """A graph over the ids, with metadata on its nodes. Sets of links add their weights."""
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
