"""Dirichlet concentrations for when none is given. docs/defaults.md gives the reasons.

A mode adds the concentration less 1 to each count, and a posterior adds all of it. So each
default has one rule for a mode and another for a posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppl_topics.network import DocumentNetwork, pieces

_TOPIC_PSEUDO_COUNT = 0.005
_MOST_PSEUDO_WORDS = 2000  # in a topic, over the whole vocabulary
_MOST_PSEUDO_SHARE = 0.25  # of the real words in an average topic
_GIANT = 30  # times the typical document's length
_POSTERIOR_ALPHA_SUM = 6.0
_POSTERIOR_ETA = 0.07

Rule = Callable[[DocumentNetwork, int], float]


@dataclass(frozen=True)
class ByPurpose:
    """Calling it gives the default for a mode. A method names the rule that it takes."""

    mode: Rule
    posterior: Rule
    integrated: Rule  # for the mode with the rows integrated out

    def __call__(self, net: DocumentNetwork, topics: int) -> float:
        return self.mode(net, topics)


def is_giant(lengths: np.ndarray) -> np.ndarray:
    """Documents, such as a book among titles, that must not decide the defaults for the rest."""
    return lengths > _GIANT * np.median(lengths[lengths > 0] if lengths.any() else 0)


def _smoothing(net: DocumentNetwork, topics: int, wanted: float) -> float:
    """A pseudo-count for each word: as wanted, or less where that would drown a topic's words."""
    lengths = pieces.word_totals(net)
    tokens = float(lengths[~is_giant(lengths)].sum())
    most = min(_MOST_PSEUDO_WORDS, _MOST_PSEUDO_SHARE * tokens / topics)
    return min(wanted, max(1e-4, most / len(net.vocabulary)))


alpha = ByPurpose(
    mode=lambda net, topics: 1 + _TOPIC_PSEUDO_COUNT,
    posterior=lambda net, topics: round(min(1.0, _POSTERIOR_ALPHA_SUM / topics), 4),
    integrated=lambda net, topics: 1 + _TOPIC_PSEUDO_COUNT,
)
eta = ByPurpose(
    mode=lambda net, topics: round(1 + _smoothing(net, topics, 1.0), 4),
    posterior=lambda net, topics: round(_smoothing(net, topics, _POSTERIOR_ETA), 4),
    # Blurred topics need more extreme proportions, which would inflate what their prior learns.
    integrated=lambda net, topics: round(1 + _smoothing(net, topics, 0.05), 4),
)
