"""Pairs of rows on which to try a link potential: ordinary ones, and ways to the simplex's edge."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ppl_topics.models.link_term import Potential

_STEPS = (1e-6, 1e-9, 1e-12)


class Edge(NamedTuple):
    words: str
    source: slice  # the topics whose shares vanish
    target: slice


_NONE, _FIRST, _REST, _NOT_LAST = slice(0), slice(1), slice(1, None), slice(-1)
EDGES = (
    Edge("a topic's share of the source nears 0", _FIRST, _NONE),
    Edge("a topic's share of the target nears 0", _NONE, _FIRST),
    Edge("a topic's share of both ends nears 0", _FIRST, _FIRST),
    Edge("the ends near two different pure topics", _REST, _NOT_LAST),
    Edge("the ends near the same pure topic", _REST, _REST),
)


def interior(topics: int) -> tuple[Tensor, Tensor]:
    """More links than topics, so that a sum over the wrong dimension shows."""
    rows = np.random.default_rng(0).dirichlet(np.full(topics, 3.0), (2, topics + 13))
    source, target = torch.tensor(rows, dtype=torch.get_default_dtype())
    return source, target


def _rows(edge: Edge, topics: int, small: float) -> np.ndarray:
    rows = np.stack([np.linspace(1, 2, topics), np.linspace(3, 2, topics)])
    rows[0, edge.source], rows[1, edge.target] = small, 2 * small
    return rows / rows.sum(-1, keepdims=True)


def at_edge(edge: Edge, topics: int, small: float) -> tuple[Tensor, Tensor]:
    rows = torch.tensor(_rows(edge, topics, small), dtype=torch.get_default_dtype())
    return rows[:1].repeat(topics + 1, 1), rows[1:].repeat(topics + 1, 1)


def growth(score: Potential, topics: int) -> tuple[float, str]:
    """How fast the score rises without slowing, and where; 0 if it is bounded.

    The rate is in nats for each vanishing share and each factor of e, as a Dirichlet's alpha - 1.
    """
    rows = np.stack([_rows(edge, topics, small) for edge in EDGES for small in _STEPS], 1)
    values = score(*torch.tensor(rows, dtype=torch.get_default_dtype()))
    found = [(0.0, "")]
    for edge, (far, near, nearest) in zip(EDGES, values.view(-1, 3).tolist(), strict=True):
        rise = nearest - near
        shares = len(range(topics)[edge.source]) + len(range(topics)[edge.target])
        if nearest == math.inf and far > -math.inf:
            found.append((math.inf, edge.words))
        elif rise > 1e-3 * abs(nearest) and rise > 0.7 * (near - far):
            found.append((rise / math.log(_STEPS[1] / _STEPS[2]) / shares, edge.words))
    return max(found)
