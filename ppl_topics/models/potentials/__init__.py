"""Potentials: log scores for links, and for single rows of theta or beta.

A link potential takes two [links, topics] tensors and returns one score for each link. Any
callable will do. Those here can also be added and scaled: `hellinger + 0.5 * affinity`.
"""

from ppl_topics.models.potentials.algebra import Sum
from ppl_topics.models.potentials.links import (
    Affinity,
    Robust,
    affinity,
    dirichlet,
    hellinger,
    log_inner_product,
    quadratic,
    robust,
    same_topic,
)
from ppl_topics.models.potentials.nodes import KnownTopics, SeedWords

# A saved fit may name any of these. The lower-case ones are ready-made link potentials.
__all__ = [
    "Affinity",
    "KnownTopics",
    "Robust",
    "SeedWords",
    "Sum",
    "affinity",
    "dirichlet",
    "hellinger",
    "log_inner_product",
    "quadratic",
    "robust",
    "same_topic",
]
