"""Node potentials: what is known beforehand about some topics or documents.

Both add pseudo-counts, Σ c log x, for `blocks.node_factor`. They find their rows and columns by
word and by id in whichever network the model is run on.
"""

import re
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.ids import as_text, is_missing
from ppl_topics.errors import DataWarning, InputError, require_amount
from ppl_topics.models import distributions, priors, tensors


class _Entries(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    counts: np.ndarray


class PseudoCounts(ABC):
    """`labels[n]`, a word or an id, belongs to `topics[n]`."""

    table: str  # "theta" or "beta"
    labels: pd.Index
    topics: np.ndarray
    strength: float
    key: str

    def __init__(self, labels: Any, topics: Any, strength: float) -> None:
        kind = type(self).__name__
        require_amount("strength", strength, finite=True)
        if not len(topics):
            raise InputError(f"{kind} was given nothing to place in a topic.")
        for topic in topics:
            if not isinstance(topic, Real) or topic < 0 or topic % 1:
                raise InputError(f"{kind} needs topic numbers from 0 up, not {topic!r}.")
        self.labels, self.topics = pd.Index(as_text(labels)), np.array(topics, int)
        self.strength = strength
        self.key = f"{kind} {zlib.crc32(repr(self.labels.tolist()).encode()):x}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.labels)} in {len(set(self.topics))} topics>"

    @abstractmethod
    def _survey(self, net: DocumentNetwork) -> np.ndarray:
        """A figure for each label from the whole network, which a fit records."""

    @abstractmethod
    def _entries(self, net: DocumentNetwork, survey: np.ndarray) -> _Entries: ...

    def __call__(self, table: Tensor, net: DocumentNetwork) -> Tensor:
        axis = -2 if self.table == "theta" else -1  # the one that is not the topics
        if table.shape[axis] != net.counts.shape[axis]:
            raise InputError(f"{type(self).__name__} acts on {self.table}.")
        if self.topics.max() >= (topics := table.shape[-3 - axis]):
            raise InputError(
                f"{type(self).__name__} names topic {self.topics.max()}, but the {topics} topics "
                f"are numbered from 0 to {topics - 1}."
            )
        survey = priors.default(self.key, self._cached_survey, net)
        key = self.key, self.topics.tobytes(), survey.tobytes()
        entries = tensors.cached(net, key, lambda: self._entries(net, survey))
        rows, columns, counts = (torch.as_tensor(x, device=table.device) for x in entries)
        scores = distributions.log(table, rows, columns) * (self.strength * counts).to(table.dtype)
        return table.new_zeros(table.shape[:-1]).index_add(-1, rows, scores)

    def _cached_survey(self, net: DocumentNetwork) -> np.ndarray:
        return tensors.cached(net, self.key, lambda: self._survey(net))


class SeedWords(PseudoCounts):
    """Words that topics should have, as a potential on beta for `blocks.node_factor`.

    `pt.fit(..., seed_words=...)` adds it to any model.

    Parameters
    ----------
    words : dict or list
        Each topic's seeds, by topic number. In a seed, `*` stands for any letters. A phrase that
        the vocabulary lacks stands for its words.
    strength : float
        A topic counts each of its seeds this many more times for every time it is in the corpus.

    Examples
    --------
    >>> seeds = pt.potentials.SeedWords({0: ["bread", "oven"], 1: ["gal*"]}, strength=2)
    >>> seeded = pt.fit(pt.models.lda, net, topics=3, seed_words=seeds)
    >>> int(seeded.topic_words["galaxy"].argmax())
    1
    """

    table = "beta"

    def __init__(self, words: Any, strength: float = 1.0) -> None:
        groups = None
        if hasattr(words, "__iter__") and not isinstance(words, str):
            groups = list(words.items() if hasattr(words, "items") else enumerate(words))
        if groups is None or not all(hasattr(group, "__iter__") for _, group in groups):
            raise InputError('Seed words go by topic number, as in {0: ["orbit", "moon"]}.')
        pairs = [
            (word, topic)
            for topic, group in groups
            for word in (_listed_seeds(group) if isinstance(group, str) else group)
        ]
        super().__init__([word for word, _ in pairs], [topic for _, topic in pairs], strength)

    def arguments(self) -> list[Any]:
        words = {k: self.labels[self.topics == k].tolist() for k in dict.fromkeys(self.topics)}
        return [words, self.strength]

    def matches(self, net: DocumentNetwork) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a seed's number and a column.

        First comes each seed with its own column or -1, then what patterns and phrases stand for.
        """
        columns = _word_columns(net, self.labels)
        pairs = list(enumerate(columns))
        for seed in np.flatnonzero(columns < 0).tolist():
            pairs += [(seed, column) for column in _expanded(net, self.labels[seed]) if column >= 0]
        seeds, columns = np.array(pairs, int).T
        return seeds, columns

    def _survey(self, net: DocumentNetwork) -> np.ndarray:
        seeds, columns = self.matches(net)
        found = np.isin(range(len(self.labels)), seeds[columns >= 0])
        if not found.any():
            raise InputError(f"No seed word, such as {self.labels[0]!r}, is in the vocabulary.")
        _warn_of(self.labels[~found], "seed words are not in the vocabulary")
        for topic in np.setdiff1d(self.topics, self.topics[found]):
            lost = ", ".join(map(repr, self.labels[self.topics == topic][:5]))
            message = (
                f"Topic {topic} is not seeded: none of its seeds ({lost}) is in the vocabulary."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        return net.counts.sum(axis=0)[columns].astype(float)

    def _entries(self, net: DocumentNetwork, survey: np.ndarray) -> _Entries:
        # A fit saved by version 0.2 surveyed no patterns or phrases, and so goes on without them.
        seeds, columns = (each[: len(survey)] for each in self.matches(net))
        topics = self.topics[seeds]
        again = pd.MultiIndex.from_arrays([topics, columns]).duplicated()  # vole and voles
        found = np.flatnonzero((columns >= 0) & ~again)
        return _Entries(topics[found], columns[found], survey[found])


def _listed_seeds(text: str) -> list[str]:
    """Between commas, or else between spaces."""
    return [seed.strip() for seed in text.split("," if "," in text else None) if seed.strip()]


def _word_columns(net: DocumentNetwork, words: pd.Index) -> np.ndarray:
    """The column of each word as it is spelled, in lower case, or in another form; or -1."""
    exact, lower = map(net.vocabulary.get_indexer, (words, words.str.lower()))
    columns = np.where(exact >= 0, exact, lower)
    missing = (columns < 0) & ~words.str.contains("*", regex=False)
    if net.tokeniser is not None and missing.any():
        columns[missing] = net.tokeniser.columns(words[missing], net.vocabulary)
    return columns


def _expanded(net: DocumentNetwork, seed: str) -> list[int]:
    """The columns that a pattern matches, or else those of a phrase's words."""
    if "*" not in seed:
        words = net.tokeniser.words_of(seed) if net.tokeniser else re.split(r"[\s-]+", seed)
        return _word_columns(net, pd.Index(words, dtype=str)).tolist()
    if not re.search(r"\w", seed):  # a bare * would be every word
        return []
    pattern = ".*".join(map(re.escape, re.split(r"\*+", seed)))
    columns = np.flatnonzero(net.vocabulary.str.fullmatch(pattern, case=False)).tolist()
    if " " in seed and not columns:
        return [column for word in seed.split() for column in _expanded(net, word)]
    # "study*" takes in "study" even where that is shown as "studies".
    return columns + _word_columns(net, pd.Index([seed.strip("*")])).tolist()


class KnownTopics(PseudoCounts):
    """Documents whose main topic is known, as a potential on theta for `blocks.node_factor`.

    `pt.fit(..., known_topics=...)` adds it to any model.

    Parameters
    ----------
    topics : dict or Series
        A topic's number or name for each such document, by id. Blanks are skipped.
    strength : float
        A document counts this many more words in its topic for each word that it has.

    Attributes
    ----------
    names : list of str
        Topics that were given by name, in the sorted order in which they are numbered.

    Examples
    --------
    >>> known = pt.potentials.KnownTopics({"p0": "space", "p1": "plants", "p2": "food"})
    >>> known.names
    ['food', 'plants', 'space']
    >>> int(pt.fit(pt.models.lda, net, topics=3, known_topics=known).doc_topics.loc["p0"].argmax())
    2
    """

    table = "theta"

    def __init__(self, topics: Mapping[Any, Any] | pd.Series, strength: float = 4.0) -> None:
        if not isinstance(topics, Mapping | pd.Series):
            raise InputError('Known topics go by document id, as in {"doc-7": 0}.')
        pairs = [(id, topic) for id, topic in topics.items() if not is_missing(topic)]
        self.given = [topic for _, topic in pairs if topic != ""]
        named = any(isinstance(topic, str) for topic in self.given)
        self.names = sorted(set(map(str, self.given))) if named else []
        numbers = [self.names.index(str(topic)) for topic in self.given] if named else self.given
        super().__init__([id for id, topic in pairs if topic != ""], numbers, strength)

    def arguments(self) -> list[Any]:
        return [dict(zip(self.labels, self.given, strict=True)), self.strength]

    def _fingerprints(self, net: DocumentNetwork) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each known document's row and length, and a number that its words decide."""
        rows = pd.Series(range(len(net)), net.ids)
        rows = rows[~net.ids.duplicated()].reindex(self.labels, fill_value=-1).to_numpy()
        counts = net.counts[rows]
        marks = counts @ np.sqrt(np.arange(counts.shape[1]) + 2.0)
        return rows, counts.sum(axis=1), np.where(rows >= 0, marks, -1)

    def _survey(self, net: DocumentNetwork) -> np.ndarray:
        rows, _, marks = self._fingerprints(net)
        _warn_of(self.labels[rows < 0], "ids with a known topic name no document")
        return marks

    def _entries(self, net: DocumentNetwork, survey: np.ndarray) -> _Entries:
        # New documents are numbered from 0 again, so an id counts only with the same words.
        rows, lengths, marks = self._fingerprints(net)
        same = (rows >= 0) & np.isclose(marks, survey, rtol=1e-10)
        return _Entries(rows[same], self.topics[same], lengths[same] + 1.0)


def _warn_of(missing: pd.Index, fault: str) -> None:
    if len(missing):
        shown = ", ".join(map(repr, missing[:5]))
        warnings.warn(f"{len(missing)} of the {fault}: {shown}.", DataWarning, stacklevel=2)
