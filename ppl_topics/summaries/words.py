"""Each topic's words, with the numbers that are drawn beside them."""

from typing import NamedTuple

import numpy as np

from ppl_topics.summaries.summary import Summary

_RELEVANCE_OF_DISTINCTIVE_WORDS = 0.25


class Words(NamedTuple):
    words: np.ndarray  # [topics, n]
    values: np.ndarray


def top(fit: Summary, n: int) -> Words:
    """The values are p(word | topic)."""
    words = fit.top_words(n)
    return Words(words, np.take_along_axis(fit.beta, fit.columns(words), axis=1))


def distinctive(fit: Summary, n: int) -> Words:
    """The values are p(topic | word): the share of a word's uses that fall in the topic."""
    words = fit.top_words(n, _RELEVANCE_OF_DISTINCTIVE_WORDS)
    columns, sizes = fit.columns(words), fit.net.counts.sum(axis=1) @ fit.theta
    uses = sizes[:, None] * np.take_along_axis(fit.beta, columns, axis=1)
    return Words(words, uses / (sizes @ fit.beta)[columns])
