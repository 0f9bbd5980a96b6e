"""What a network's links say about topics, judged by clusters of the text alone."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_topics.inference.init import tuning
from ppl_topics.inference.init.agreement import Guesses, shared_text
from ppl_topics.inference.init.clusters import cluster
from ppl_topics.inference.init.embedding import Text, unit
from ppl_topics.inference.init.smoothing import Smoother, normalised
from ppl_topics.network.matrices import entry_rows, with_values

_LINKS_AT_ONCE = 2**12


class Evidence(NamedTuple):
    homophily: float  # how often a link keeps the topic, beyond chance; 0 for links to ignore
    pattern: float  # the same for any rule of which topics link to which
    neighbours: float  # of a linked document, counting weak links as parts of one


def log_odds(homophily: float, topics: int) -> float:
    """In a block model, the log of a link's rate within a topic over its rate across topics."""
    return float(np.log1p(topics * homophily / (1 - homophily)))


def judge(
    graphs: dict[str, sparse.csr_array],
    text: Text,
    labels: np.ndarray,
    topics: int,
    rng: np.random.Generator,
) -> dict[str, Evidence]:
    """The graphs are symmetric. A negative link claims that its ends differ."""
    if not graphs:
        return {}
    halves = [rng.permutation(len(text.idf)) % 2 == 0 for _ in range(2)]
    guesses, seed, found = Guesses(text, labels, halves), rng.integers(2**63), {}
    for name, graph in graphs.items():
        found[name] = _measured(graph, text, labels, guesses, topics)
        is_unused = not found[name].homophily and graph.data.max(initial=0) > 0
        if is_unused and guesses.agreement(abs(graph)).own < tuning.WEAK_TEXT:
            # Text too weak to cluster alone may be clustered with the links; the other half judges.
            again, smooth = np.random.default_rng(seed), Smoother(abs(graph), tuning.MOST_REACH)
            points = text.embed(text.idf * halves[0], smooth, text.noise(topics, again))
            helped = Guesses(text, cluster(points, topics, 1, again), halves[:1])
            second = _measured(graph, text, labels, helped, topics, doubt=1)
            found[name] = second if second.homophily else found[name]
    return found


def _measured(
    graph: sparse.csr_array,
    text: Text,
    labels: np.ndarray,
    guesses: Guesses,
    topics: int,
    doubt: int = 0,
) -> Evidence:
    """`doubt` is how many standard errors to take off the links' agreement."""
    if not graph.nnz:
        return Evidence(0.0, 0.0, 0.0)
    graph = normalised(graph)
    sizes = abs(graph)
    degrees, squares = sizes.sum(axis=1), (sizes * sizes).sum(axis=1)
    neighbours = float(np.mean(degrees[squares > 0] ** 2 / squares[squares > 0]))
    own, linked, noise, pattern = guesses.agreement(sizes)
    if (against := sparse.csr_array(sizes * (graph < 0))).nnz:
        linked -= 2 * against.sum() / sizes.sum() * guesses.agreement(against).linked
    need, (least, most) = min(1.0, tuning.NEED * (1 - own)), tuning.HOMOPHILY
    need *= shared_text(sizes, text, labels) < tuning.COPIED_TEXT

    def counted(share: float) -> float:
        """0 unless a document's links hold a nat between them. They add little to clear text,
        or where they repeat it."""
        share = float(np.clip(share, 0, most))
        is_telling = neighbours * share * log_odds(share, topics) > 1
        return max(need * share, least) if is_telling else 0.0

    keeps = (linked - doubt * noise) / max(own, noise)
    return Evidence(counted(keeps), counted(max(keeps, pattern)), neighbours)


def by_likeness(graph: sparse.csr_array, points: np.ndarray) -> sparse.csr_array:
    """Each link counts for less, the less alike the texts at its two ends are."""
    points = unit(points)
    points = unit(points - points.mean(axis=0)) * points.any(axis=1, keepdims=True)
    sources, cosines = entry_rows(graph), np.empty(graph.nnz, np.float32)
    for first in range(0, graph.nnz, _LINKS_AT_ONCE):
        part = slice(first, first + _LINKS_AT_ONCE)
        cosines[part] = np.einsum("ij,ij->i", points[sources[part]], points[graph.indices[part]])
    return with_values(graph, graph.data * np.exp(cosines))


def shares(homophilies: dict[str, float]) -> dict[str, float]:
    """Networks share one pull, so that a second copy adds nothing; the better ones get more."""
    total = sum(value**2 for value in homophilies.values())
    return {name: value**2 / total for name, value in homophilies.items() if value}
