"""Clustering embedded documents by their direction."""

from typing import NamedTuple

import numpy as np

from ppl_topics.inference.init.embedding import some
from ppl_topics.kernels import threads

_CANDIDATES = 4
_MOST_MOVES = 25
_SETTLED = 0.003  # the share of points that may still be changing cluster
_MIXTURE_STEPS, _FEW_CLUSTERS = 15, 40  # with more clusters, a step costs more than it brings
_MOST_SHARED = 10
_RIDGE = 1e-4
_POINTS = 3_000
_POINTS_PER_CLUSTER = 60
_RESTARTS, _CLUSTERS_TRIED = 6, 80


class View(NamedTuple):
    """Which part of an embedding to cluster."""

    components: int  # for each cluster
    emphasis: float  # each is multiplied by its strength to this power


ROUGH, FINE = View(2, 0.0), View(3, 0.5)


def _unit(points: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    return points / np.maximum(lengths, np.float32(1e-20))[:, None]


def cluster(points: np.ndarray, clusters: int, view: View, rng: np.random.Generator) -> np.ndarray:
    """A label for each row of an embedding: the best of several k-means runs, then a mixture."""
    points = points[:, : view.components * clusters]
    strengths = np.sqrt(np.einsum("ij,ij->j", points, points))
    wanted = strengths ** (1 + view.emphasis)
    # What all documents share must not leave their differences to rounding.
    wanted[0] = min(wanted[0], _MOST_SHARED * wanted[1])
    points = _unit(points * (wanted / strengths.clip(min=1e-20)))
    known = np.flatnonzero(points.any(axis=1))
    if len(known) == 0:
        return rng.permutation(len(points)) % clusters
    sample = points[some(known, max(_POINTS, _POINTS_PER_CLUSTER * clusters), rng)]
    # With many clusters, each run has some bad ones, and the best run is little better.
    restarts = min(_RESTARTS, -(-_CLUSTERS_TRIED // clusters))
    runs = threads.run(
        lambda own: _k_means(sample, _spread_centres(sample, clusters, own)), rng.spawn(restarts)
    )
    centres = max(runs, key=lambda run: run[0])[1]
    sample = points[some(known, 2 * len(sample), rng)]
    slopes, offsets = _shared_shape_mixture(sample, centres)
    return (points @ slopes.T + offsets).argmax(axis=1)


def _spread_centres(points: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++."""
    chosen = [int(rng.integers(len(points)))]
    distances = 1 - points @ points[chosen[0]]
    for _ in range(clusters - 1):
        ladder = distances.clip(min=1e-9).cumsum(dtype=np.float64)
        candidates = ladder.searchsorted(rng.random(_CANDIDATES) * ladder[-1])
        outcomes = np.minimum(distances, 1 - points[candidates] @ points.T)
        best = outcomes.sum(axis=1).argmin()
        chosen.append(candidates[best])
        distances = outcomes[best]
    return points[chosen]


def _k_means(points: np.ndarray, centres: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed cosine to the nearest centre, and the centres."""
    indicator = np.eye(len(centres), dtype=np.float32)
    labels = np.full(len(points), -1)
    for _ in range(_MOST_MOVES):
        before, labels = labels, (points @ centres.T).argmax(axis=1)
        sums = indicator.take(labels, axis=0).T @ points
        centres = np.where(sums.any(axis=1, keepdims=True), _unit(sums), centres)
        if np.count_nonzero(labels != before) <= _SETTLED * len(points):
            break
    return float((sums * centres).sum()), centres


def _shared_shape_mixture(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear scores from EM on Gaussians with one covariance.

    Unlike k-means, it allows clusters of unequal size, and discounts the directions in which
    documents differ within a cluster.
    """
    count, dimensions = points.shape
    slopes, offsets = centres, np.zeros(len(centres), np.float32)
    members = np.eye(len(centres), dtype=np.float32)[(points @ centres.T).argmax(axis=1)].T
    second_moment = points.T @ points / count + _RIDGE * np.eye(dimensions)
    for _ in range(_MIXTURE_STEPS if len(centres) <= _FEW_CLUSTERS else _MIXTURE_STEPS // 3):
        sizes = members.sum(axis=1)
        if sizes.min() < 1:  # a cluster is about to be lost
            break
        means = members @ points / sizes[:, None]
        covariance = second_moment - (means.T * (sizes / count)) @ means
        slopes = np.linalg.solve(covariance, means.T).T.astype(np.float32)
        offsets = np.log(sizes) - (slopes * means).sum(axis=1) / 2
        members = slopes @ points.T + offsets[:, None]
        members -= members.max(axis=0)
        np.exp(members.clip(min=-30, out=members), out=members)  # denormals are slow
        members /= members.sum(axis=0)
    return slopes, offsets
