"""How far to trust each network, from 0 (ignore it) to 1."""

import numpy as np
from scipy import sparse

from ppl_topics.inference.init.agreement import Guesses, shared_text
from ppl_topics.inference.init.clusters import ROUGH, cluster
from ppl_topics.inference.init.embedding import Text
from ppl_topics.inference.init.smoothing import smoother_for

# On how often links keep the topic, beyond chance. Trust grows in a line from the first figure to
# the last, but under the middle one there is little to gain and much to lose.
_USELESS, _DOUBTFUL, _SOUND = 0.2, 0.33, 0.65
_WEAK_TEXT = 0.35  # halves of a document agree less often than this
# Where the halves nearly always agree, links have little to add, and could only overrule the words
# of a document that sits in another topic's community.
_CLEAR_TEXT, _LEAST_NEED = (0.78, 0.92), 0.4
# Links between documents that hold the same passages, as co-authors do, only repeat the text.
_COPIED_TEXT = (0.2, 0.3)
_SPLITS = 2


def trust_in(
    graphs: dict[str, sparse.csr_array],
    text: Text,
    labels: np.ndarray,
    topics: int,
    rng: np.random.Generator,
) -> tuple[dict[str, float], dict[str, float]]:
    """The trust that links keep the topic, and that they follow any pattern of topics.

    `graphs` are symmetric, and `labels` come from the text alone.
    """
    if not graphs:
        return {}, {}
    halves = [rng.permutation(len(text.idf)) % 2 == 0 for _ in range(_SPLITS)]
    guesses, seed = Guesses(text, labels, halves), rng.integers(2**63)
    likeness, any_pattern = {}, {}
    for name, graph in graphs.items():
        own, linked, noise, pattern = guesses.agreement(graph)
        keeps = linked / max(own, noise)
        if own < _WEAK_TEXT and keeps < _SOUND and graph.nnz:
            second = _second_look(graph, text, halves[0], topics, np.random.default_rng(seed))
            keeps = max(keeps, second)
        need = float(np.interp(own, _CLEAR_TEXT, (1, _LEAST_NEED)))
        need *= float(np.interp(shared_text(graph, text, labels), _COPIED_TEXT, (1, 0)))
        likeness[name] = need * _earned(keeps)
        any_pattern[name] = need * _earned(max(keeps, pattern))
    return likeness, any_pattern


def _earned(ratio: float) -> float:
    return min(1.0, (ratio - _USELESS) / (_SOUND - _USELESS)) if ratio > _DOUBTFUL else 0.0


def _second_look(
    graph: sparse.csr_array, text: Text, half: np.ndarray, topics: int, rng: np.random.Generator
) -> float:
    """Text too weak to cluster alone may be clustered with the links, and the other half judge."""
    smooth = smoother_for({"": graph}, {"": 1.0})
    points = text.embed(text.idf * half, smooth, text.noise(topics, rng))
    labels = cluster(points, topics, ROUGH, rng)
    own, linked, noise, _ = Guesses(text, labels, [half]).agreement(graph)
    return (linked - noise) / max(own, noise)
