"""Spherical k-means on the leading components of graph-smoothed tf-idf."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ppl_topics.kernels.products import times


@dataclass(frozen=True)
class Start:
    """`theta` is [documents, topics]; `trust` says, from 0 to 1, how far a network helps."""

    theta: np.ndarray
    trust: dict[str, float]


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)


def spectral_start(
    counts: sparse.csr_array,
    networks: dict[str, sparse.csr_array],
    topics: int,
    rng: np.random.Generator,
) -> Start:
    documents, words = counts.shape
    text = sparse.csr_array(counts, dtype=np.float32, copy=True)
    frequency = np.bincount(text.indices, minlength=words)
    text.data = np.log1p(text.data) * np.log((1 + documents) / (0.5 + frequency))[text.indices]
    text = sparse.diags_array(1 / np.sqrt((text * text).sum(1) + 1e-20)) @ text
    transposed = text.T.tocsr()
    points = rng.standard_normal((documents, min(2 * topics + 32, documents)))
    for _ in range(3):
        points = times(text, times(transposed, np.linalg.qr(points)[0]))
    left, scales, _ = np.linalg.svd(points, full_matrices=False)
    points = _unit(left * np.sqrt(scales))
    if networks:
        walk = sum((m + m.T for m in networks.values()), sparse.eye_array(documents, format="csr"))
        walk = sparse.diags_array(1 / walk.sum(1)) @ walk
        for _ in range(6):
            points = times(walk, points)
    left, scales, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
    points = _unit((left * scales)[:, : 2 * topics])
    best, labels = -np.inf, np.zeros(documents, int)
    for _ in range(5):
        centres = points[rng.choice(documents, topics, replace=topics > documents)]
        for _ in range(20):
            similarity = points @ centres.T
            centres = _unit(np.eye(topics)[similarity.argmax(1)].T @ points)
        if (score := similarity.max(1).sum()) > best:
            best, labels = score, similarity.argmax(1)
    theta = 0.9 * np.eye(topics)[labels] + 0.1 / topics
    return Start(theta, dict.fromkeys(networks, 1.0))
