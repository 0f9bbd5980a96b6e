"""Dirichlet concentrations for when none is given. They are the same under every method.

Both are 1 plus a pseudo-count. docs/defaults.md gives the reasons.
"""

import numpy as np

from ppl_topics.network import DocumentNetwork, pieces

_TOPIC_PSEUDO_COUNT = 0.005
_MOST_PSEUDO_WORDS = 2000  # in a topic, over the whole vocabulary
_MOST_PSEUDO_SHARE = 0.25  # of the real words in an average topic
_GIANT = 30  # times the typical document's length


def alpha(net: DocumentNetwork, topics: int) -> float:
    """Almost flat, so that a document can all but rule a topic out."""
    return 1 + _TOPIC_PSEUDO_COUNT


def eta(net: DocumentNetwork, topics: int) -> float:
    """Add-one smoothing, or less where that would drown the words of a topic."""
    lengths = pieces.word_totals(net)
    most = min(
        _MOST_PSEUDO_WORDS, _MOST_PSEUDO_SHARE * float(lengths[~is_giant(lengths)].sum()) / topics
    )
    return round(1 + min(1.0, max(1e-4, most / len(net.vocabulary))), 4)


def is_giant(lengths: np.ndarray) -> np.ndarray:
    """Documents, such as a book among titles, that must not decide the defaults for the rest."""
    return lengths > _GIANT * np.median(lengths[lengths > 0] if lengths.any() else 0)
