"""`Summary`: what the tables and the page are made from. It needs no torch."""

from collections.abc import Callable, Mapping
from colorsys import hls_to_rgb
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics import metrics
from ppl_topics.data import DocumentNetwork
from ppl_topics.data.matrices import ones_off_diagonal
from ppl_topics.data.repeats import copy_groups
from ppl_topics.errors import InputError
from ppl_topics.report import names
from ppl_topics.report.trends import LEAST_REPRODUCIBILITY, Refits, link_clusters
from ppl_topics.results import rankings

# Mid-tones, which show on light and on dark backgrounds; the most distinct come first.
_CHOSEN = (
    *("#3d7fd6", "#f08a24", "#2fa866", "#e04a4f", "#9467d0", "#1fb5c4", "#e873b5", "#c9b218"),
    *("#a1663e", "#8fc63f", "#6b7f95", "#b8338a", "#8db8f5", "#1c7a72", "#f5a58c", "#5b54c9"),
    *("#7d8425", "#c7a3ee", "#72d6ab", "#ad3a2a"),
)
NO_TOPIC = "#9aa0a6"
_GOLDEN_TURN = 0.381966


def colour(topic: int) -> str:
    if topic < len(_CHOSEN):
        return _CHOSEN[topic]
    rgb = hls_to_rgb(topic * _GOLDEN_TURN % 1, (0.42, 0.55, 0.68)[topic % 3], 0.6)
    return "#" + "".join(f"{round(255 * part):02x}" for part in rgb)


def channels(topic: int) -> tuple[int, ...]:
    """Red, green and blue, from 0 to 255."""
    return tuple(bytes.fromhex(colour(topic)[1:]))


def ink(background: str) -> str:
    """Black or white, whichever reads better on this colour."""
    red, green, blue = ((part / 255) ** 2.2 for part in bytes.fromhex(background[1:]))
    return "#000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 else "#fff"


TOP_WORDS = 10
_EVEN = 1e-3  # shares within this of each other favour no topic


class Correction(NamedTuple):
    """A merge or a split, with the topics' numbers and names from before it."""

    among: int  # topics in all
    topics: list[int]
    names: list[str]
    is_held: bool  # whether a prior had to keep their documents in place

    def __str__(self) -> str:
        which = names.listed(f"{k} ({x})" for k, x in zip(self.topics, self.names, strict=True))
        done = f"merged topics {which}" if len(self.topics) > 1 else f"split topic {which}"
        held = ", with a prior that holds those documents in place" * self.is_held
        return f"In a fit of {self.among} topics we {done} by hand, and refitted from there{held}."


@dataclass(eq=False, repr=False)
class Summary:
    net: DocumentNetwork
    theta: np.ndarray
    beta: np.ndarray
    known_refits: Refits | None = None
    refit: Callable[[], Refits | None] = lambda: None  # works them out, if it has the model
    # Each (topic, name) that it has had, so that a folder never restores one that the user dropped.
    names_seen: set[tuple[int, str]] = field(default_factory=set, init=False)
    corrections: list[Correction] = field(default_factory=list, init=False)
    # The automatic names of the topics that the last correction left alone.
    kept_names: dict[int, str] = field(default_factory=dict, init=False)
    set_aside: list[int] | None = field(default=None, init=False)  # None until the user has said

    @property
    def topics(self) -> int:
        return len(self.beta)

    @property
    def shown(self) -> list[int]:
        """The topics that are not set aside."""
        return [topic for topic in range(self.topics) if topic not in (self.set_aside or ())]

    def colour(self, topic: int) -> str:
        return NO_TOPIC if topic in (self.set_aside or ()) else colour(topic)

    def put_aside(self, topics: Any) -> None:
        if len(chosen := names.topic_numbers(topics, self.topics)) == self.topics:
            raise InputError("At least one topic must be left that is not set aside.")
        self.set_aside = chosen

    def continue_from(self, earlier: "Summary", sources: list[list[int]], is_held: bool) -> None:
        """Record a correction, in which each topic came from these topics of `earlier`."""
        own, aside = earlier.own_names, {*(earlier.set_aside or ())}
        changed = next(each for each in sources if len(each) * sources.count(each) > 1)
        step = Correction(
            earlier.topics, changed, [earlier.names[topic] for topic in changed], is_held
        )
        self.corrections = [*earlier.corrections, step]
        whole = {k: each for k, each in enumerate(sources) if sources.count(each) == 1}
        automatic = earlier.automatic_names
        self.kept_names = {k: automatic[each[0]] for k, each in whole.items() if len(each) == 1}
        joined = {k: " + ".join(own[at] for at in each if at in own) for k, each in whole.items()}
        self.rename({topic: name[: names.LONGEST] for topic, name in joined.items()})
        if len(changed) == 1 and (name := own.get(changed[0], "")[: names.LONGEST - 4]):
            self.rename({changed[0]: f"{name} (1)", self.topics - 1: f"{name} (2)"})
        self.names_seen |= earlier.names_seen | {*own.items()}
        if aside:
            self.put_aside([topic for topic, each in enumerate(sources) if aside >= {*each}])

    @cached_property
    def main(self) -> np.ndarray:
        """Each document's leading topic; `topics` for one that nothing is known about."""
        main = self.theta.argmax(axis=1)
        empty = np.flatnonzero(np.diff(self.net.counts.indptr) == 0)
        if self.topics > 1:
            main[empty[np.ptp(self.theta[empty], axis=1) < _EVEN]] = self.topics
        return main

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The rows of the documents that each topic leads."""
        order = np.argsort(self.main, kind="stable")
        return np.split(order, np.cumsum(self.sizes))[: self.topics]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.main, minlength=self.topics)[: self.topics]

    @cached_property
    def shares(self) -> np.ndarray:
        return self.theta.mean(axis=0)

    @cached_property
    def refits(self) -> Refits | None:
        self.known_refits = self.known_refits or self.refit()
        return self.known_refits

    @property
    def reproducibility(self) -> np.ndarray:
        """Each topic's mean correlation with its match in the refits; NaN without them."""
        refits = self.refits
        return refits.agreement[:, 0].mean(axis=0) if refits else np.full(self.topics, np.nan)

    @property
    def does_not_recur(self) -> np.ndarray:
        return self.reproducibility < LEAST_REPRODUCIBILITY

    def top_words(self, n: int, relevance: float | None = None) -> np.ndarray:
        """[topics, up to n]"""
        return rankings.top_words(self.net, self.theta, self.beta, n, relevance).to_numpy()

    def columns(self, words: np.ndarray) -> np.ndarray:
        return self.net.vocabulary.get_indexer(words.ravel()).reshape(words.shape)

    @cached_property
    def words(self) -> np.ndarray:
        return self.top_words(TOP_WORDS)

    @cached_property
    def first_copy(self) -> np.ndarray:
        """For each document, the first row among its copies and near copies."""
        return copy_groups(self.net.counts)

    @cached_property
    def distinct(self) -> np.ndarray:
        """The rows of the documents, with one for each group of copies and near copies."""
        return np.unique(self.first_copy)

    @cached_property
    def coherence(self) -> np.ndarray:
        scores = rankings.word_scores(self.theta, self.beta)
        return metrics.coherence(scores, self.net.counts, TOP_WORDS)

    @cached_property
    def links(self) -> sparse.csr_array:
        """The links' weights, stored both ways even if they are directed."""
        links = self.net.links
        return sparse.csr_array(links.maximum(links.T)) if self.net.directed else links

    @cached_property
    def link_clusters(self) -> np.ndarray:
        return link_clusters(self.net, self.main)

    @cached_property
    def citations(self) -> sparse.csr_array | None:
        """[citing, cited], or None where the links have no direction to speak of."""
        cites = self.net.citations
        one_way = cites is not None and (cites != cites.T).nnz
        return ones_off_diagonal(cites) if one_way else None

    @cached_property
    def automatic_names(self) -> list[str]:
        return names.automatic(self.words, self.net.titles, self.members, self.kept_names)

    @cached_property
    def topic_names(self) -> pd.Series:
        """The names that users see, and may change in place."""
        return pd.Series(self.automatic_names, name="name", dtype=object).rename_axis("topic")

    @property
    def own_names(self) -> dict[int, str]:
        if "topic_names" not in vars(self):
            return {}
        automatic, edited = self.automatic_names, self.topic_names
        changed = {k: name for k, name in edited.items() if not _is_automatic(automatic, k, name)}
        return {k: name for k, name in names.checked(changed, self.topics).items() if name}

    @property
    def names(self) -> list[str]:
        own = self.own_names
        return [own.get(topic, name) for topic, name in enumerate(self.automatic_names)]

    def rename(self, given: Any) -> None:
        """Topics that are not mentioned keep their names, and a blank restores the automatic.

        A row of a file that still has the automatic name was not edited, so it changes nothing.
        """
        for topic, name in names.checked(given, self.topics).items():
            if not (isinstance(given, str | PathLike) and name == self.automatic_names[topic]):
                self.topic_names[topic] = name or self.automatic_names[topic]
                self.names_seen.add((topic, name))

    def named(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        """A table whose first column is `topic`, with `name` put after that."""
        table = pd.DataFrame(columns)
        table.insert(1, "name", np.array(self.names, object)[table["topic"].to_numpy(int)])
        return table


def _is_automatic(automatic: list[str], topic: Any, name: Any) -> bool:
    return topic in range(len(automatic)) and isinstance(name, str) and name == automatic[topic]


_RELEVANCE_OF_DISTINCTIVE_WORDS = 0.25


class Words(NamedTuple):
    words: np.ndarray  # [topics, n]
    values: np.ndarray


def top_word_list(fit: Summary, n: int) -> Words:
    """The values are p(word | topic)."""
    words = fit.top_words(n)
    return Words(words, np.take_along_axis(fit.beta, fit.columns(words), axis=1))


def distinctive_word_list(fit: Summary, n: int) -> Words:
    """The values are p(topic | word): the share of a word's uses that fall in the topic."""
    words = fit.top_words(n, _RELEVANCE_OF_DISTINCTIVE_WORDS)
    columns, sizes = fit.columns(words), fit.net.counts.sum(axis=1) @ fit.theta
    uses = sizes[:, None] * np.take_along_axis(fit.beta, columns, axis=1)
    return Words(words, uses / (sizes @ fit.beta)[columns])
