"""Clustering embedded documents by their direction."""

import warnings
from functools import cache
from itertools import count
from threading import Lock

import numpy as np
from threadpoolctl import ThreadpoolController

from ppl_topics.inference.init import tuning
from ppl_topics.inference.init.embedding import some, unit
from ppl_topics.kernels import threads


def cluster(points: np.ndarray, clusters: int, runs: int, rng: np.random.Generator) -> np.ndarray:
    """A label for each row of an embedding: the best of some k-means runs, then a mixture."""
    points = points[:, : tuning.COMPONENTS_PER_TOPIC * clusters]
    strengths = np.sqrt(np.einsum("ij,ij->j", points, points))
    # What all documents share must not leave their differences to rounding.
    wanted = np.minimum(strengths, 5 * strengths[1]) ** tuning.EMPHASIS
    points = unit(points * (wanted / strengths.clip(min=1e-20)))
    known = np.flatnonzero(points.any(axis=1))
    if len(known) < clusters:
        return rng.permutation(len(points)) % clusters
    sample = points[some(known, max(tuning.POINTS, 10 * clusters), rng)]
    slopes, offsets = _shared_shape_mixture(sample, _k_means(sample, clusters, runs, rng))
    return (points @ slopes.T + offsets).argmax(axis=1)


def _k_means(points: np.ndarray, clusters: int, runs: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.cluster import KMeans, kmeans_plusplus
    from sklearn.exceptions import ConvergenceWarning

    # Seeding works in float64. Given float32, it converts every point again for each centre.
    wide = (points - points.mean(axis=0)).astype(np.float64)
    state, turn, numbers = np.random.RandomState(rng.integers(2**32)), Lock(), count()

    def run(_: int) -> tuple[float, int, np.ndarray]:
        with turn:  # they draw from one generator
            number, seeds = next(numbers), kmeans_plusplus(wide, clusters, random_state=state)[1]
        with _thread_pools().limit(limits=1, user_api="openmp"):  # or its sums come in any order
            means = KMeans(clusters, init=points[seeds]).fit(points)
        return means.inertia_, number, means.cluster_centers_

    with _thread_pools().limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # of documents that are all alike
        return unit(min(threads.run(run, range(runs)))[2])


_thread_pools = cache(ThreadpoolController)


def _shared_shape_mixture(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear scores from EM on Gaussians with one covariance.

    Unlike k-means, it allows clusters of unequal size, and discounts the directions in which
    documents differ within a cluster.
    """
    size, dimensions = points.shape
    slopes, offsets = centres, np.zeros(len(centres), np.float32)
    members = np.eye(len(centres), dtype=np.float32)[(points @ centres.T).argmax(axis=1)].T
    second_moment = points.T @ points / size + tuning.RIDGE * np.eye(dimensions)
    for _ in range(tuning.MIXTURE_STEPS):
        sizes = members.sum(axis=1)
        if sizes.min() < 1:  # a cluster is about to be lost
            break
        means = members @ points / sizes[:, None]
        covariance = second_moment - (means.T * (sizes / size)) @ means
        slopes = np.linalg.solve(covariance, means.T).T.astype(np.float32)
        offsets = np.log(sizes) - (slopes * means).sum(axis=1) / 2
        members = slopes @ points.T + offsets[:, None]
        members -= members.max(axis=0)
        np.exp(members.clip(min=-30, out=members), out=members)  # denormals are slow
        members /= members.sum(axis=0)
    return slopes, offsets
