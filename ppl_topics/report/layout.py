"""The map: a place in the plane for each document.

Each round pulls a document towards two of its neighbours and the centres of its topics, and
pushes it from a few others at random. So a round costs the same for every document, however many
links there are. Places are complex numbers.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ppl_topics.data.matrices import entry_rows
from ppl_topics.report import documents, linking
from ppl_topics.report.summary import Summary

MOST_DOCUMENTS = 100_000
MOST_LINES = 12_000

_ROUNDS = 200
_NEIGHBOURS_KEPT = 16
_NEIGHBOURS_A_ROUND = 2
_STRANGERS_A_ROUND = 6
_LINK_PULL = 0.5
_TOPIC_PULL = 0.08
_TOPIC_PULL_WITHOUT_LINKS = 0.3
_PUSH = 0.8
_PLACES_COMPARED, _CLUSTER_RADIUS = 300, 0.06


@dataclass(frozen=True)
class Map:
    rows: np.ndarray  # the documents on the map, in order
    places: np.ndarray  # [rows, 2], within the unit square
    topics: np.ndarray  # [rows, up to 3]: the largest, in order
    shares: np.ndarray
    lines: np.ndarray  # [up to MOST_LINES, 2]: a fair sample of the links, by place in `rows`
    centres: dict[int, np.ndarray]  # where to write each topic's name


def network_map(fit: Summary, include: np.ndarray | None = None) -> Map:
    """All the documents; or, past `MOST_DOCUMENTS`, a random sample and the rows in `include`."""
    rng = np.random.default_rng(0)
    rows, links = np.arange(len(fit.net)), fit.links
    if len(rows) > MOST_DOCUMENTS:
        rows = np.sort(rng.choice(rows, MOST_DOCUMENTS, replace=False))
        rows = rows if include is None else np.union1d(rows, include)
        links = links[rows][:, rows]
    leading, shares = documents.leading(fit.theta[rows])
    weights = linking.row_shares(shares**2).ravel().astype(np.float32)
    pointers = np.arange(len(rows) + 1) * leading.shape[1]
    ties = sparse.csr_array((weights, leading.ravel(), pointers), shape=(len(rows), fit.topics))
    places = _settle(ties @ _first_centres(fit), ties, _neighbours(links, rng), rng)
    pairs = np.column_stack([entry_rows(links), links.indices])
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    lines, places = pairs[rng.permutation(len(pairs))[:MOST_LINES]], _framed(places)
    centres = {int(k): _densest(places[fit.main[rows] == k]) for k in np.unique(fit.main[rows])}
    centres = {topic: centres[topic] for topic in fit.shown if topic in centres}
    return Map(rows, places, leading, shares, lines, centres)


def _densest(places: np.ndarray) -> np.ndarray:
    """The middle of a scattered topic may lie among another's documents, but its mode does not."""
    places = places[:: len(places) // _PLACES_COMPARED + 1] @ [1, 1j]
    nearness = np.exp(-_squared(places - places[:, None]) / _CLUSTER_RADIUS**2)
    weights = nearness[nearness.sum(axis=1).argmax()]
    centre = weights @ places / weights.sum()
    return np.array([centre.real, centre.imag])


def _first_centres(fit: Summary) -> np.ndarray:
    """Classical scaling of the topics, which are alike if they share words or link."""
    words, flows = np.sqrt(fit.beta), linking.between(fit.links, fit.main, fit.topics)
    reach = np.sqrt(linking.row_shares(flows))
    alike = words @ words.T + reach @ reach.T
    alike = alike - alike.mean(axis=0) - alike.mean(axis=1, keepdims=True) + alike.mean()
    axes = np.linalg.eigh(alike)[1][:, -2:]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return (axes[:, -1] + 1j * axes[:, 0]) * 2 * np.sqrt(fit.topics)


def _neighbours(links: sparse.csr_array, rng: np.random.Generator) -> np.ndarray:
    """[_NEIGHBOURS_KEPT, documents], drawn by weight. A document without links gets itself."""
    size = links.shape[0]
    table = np.tile(np.arange(size), (_NEIGHBOURS_KEPT, 1))
    linked = np.flatnonzero(np.diff(links.indptr))
    ends = np.cumsum(links.data / links.sum(axis=1)[entry_rows(links)])
    marks = np.arange(len(linked))[:, None] + (np.arange(len(table)) + 0.5) / len(table)
    table[:, linked] = links.indices[np.searchsorted(ends, marks)].T
    return rng.permuted(table, axis=0)


def _settle(
    start: np.ndarray, ties: sparse.csr_array, neighbours: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    # Once the documents are shuffled, rotating them all pairs each with a random other.
    order = rng.permutation(len(start))
    back = np.argsort(order)
    ties, neighbours = ties[order].astype(np.complex64), back[neighbours[:, order]]
    alone = neighbours[0] == np.arange(len(start))
    pull = np.where(alone, _TOPIC_PULL_WITHOUT_LINKS, _TOPIC_PULL).astype(np.float32)
    sizes = np.maximum(ties.sum(axis=0).real, 1e-12)
    members = sparse.csr_array(ties.T / sizes[:, None], dtype=np.complex64)
    places = start[order] + rng.normal(0, 0.3, (len(start), 2)) @ [1, 1j]
    places = places.astype(np.complex64)
    for round_ in range(_ROUNDS):
        gap = ties @ (members @ places) - places
        force = gap * (pull / np.sqrt(1 + _squared(gap)))
        for i in range(_NEIGHBOURS_A_ROUND):
            gap = places[neighbours[(_NEIGHBOURS_A_ROUND * round_ + i) % len(neighbours)]] - places
            force += gap * (_LINK_PULL / (1 + _squared(gap)))
        for shift in rng.integers(len(places), size=_STRANGERS_A_ROUND):
            gap = places - np.roll(places, shift)
            distance = _squared(gap)
            force += gap * (_PUSH / ((0.05 + distance) * (1 + distance)))
        places += force * (1 - round_ / _ROUNDS)
    return places[back]


def _squared(gap: np.ndarray) -> np.ndarray:
    return gap.real**2 + gap.imag**2


def _framed(places: np.ndarray) -> np.ndarray:
    """Turned to lie along its longer axis, and scaled into the unit square."""
    places = places.astype(complex) - places.mean()
    places *= np.exp(-0.5j * np.angle((places**2).sum()))
    points = np.column_stack([places.real, places.imag])
    points -= points.min(axis=0)
    return points / (points.max() or 1)
