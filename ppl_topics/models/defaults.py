"""Dirichlet concentrations for when none is given. They are the same under every method."""

from ppl_topics.network import DocumentNetwork

_A = 0.01
_PRIOR_WORDS = 1000
_MOST_SHARE = 0.15


def alpha(net: DocumentNetwork, topics: int) -> float:
    return 1 + _A


def eta(net: DocumentNetwork, topics: int) -> float:
    words = min(_PRIOR_WORDS, _MOST_SHARE * float(net.counts.sum()) / topics)
    return 1 + words / len(net.vocabulary)
