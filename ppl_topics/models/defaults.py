"""Dirichlet concentrations for when none is given. They are the same under every method."""

from ppl_topics.network import DocumentNetwork


def alpha(net: DocumentNetwork, topics: int) -> float:
    return 1.1


def eta(net: DocumentNetwork, topics: int) -> float:
    return 1.05
