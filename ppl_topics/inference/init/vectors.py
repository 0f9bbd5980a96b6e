"""Sentence embeddings in the start: how far to believe them, and joining them to the words."""

import numpy as np

from ppl_topics.inference.init import tuning
from ppl_topics.inference.init.agreement import Guesses
from ppl_topics.inference.init.clusters import cluster
from ppl_topics.inference.init.embedding import Text, principal_axes, unit


class Vectors:
    """`worth` is their length beside the words' 1, or 0 if the words do not bear them out.

    Clusters are real as far as both views of a document place it in the same one. The vectors are
    worth more, the better their own clusters pass that test than the words' clusters do.
    """

    def __init__(
        self,
        vectors: np.ndarray,
        text: Text,
        labels: np.ndarray,
        topics: int,
        rng: np.random.Generator,
    ) -> None:
        known = np.asarray(vectors.any(axis=1))
        self.rows = text.rows[known[text.rows]]
        self.sample, self.worth = vectors[self.rows], 0.0
        if len(self.rows) <= topics or not self.sample.var(axis=0).any():
            return
        centre = self.sample.mean(axis=0)
        axes = principal_axes(self.sample - centre)[:, : text.width(topics)]
        self.points = unit((vectors @ axes - centre @ axes) * known[:, None])
        # A constant column stands for what all documents share, as the words' first one does.
        own = cluster(np.column_stack([known * np.float32(0.5), self.points]), topics, 1, rng)
        halves = [rng.permutation(len(text.idf)) % 2 == 0]
        ours, theirs = (self._confirmed(Guesses(text, x, halves), x) for x in (own, labels))
        if ours > len(self.rows) ** -0.5:  # two standard errors
            least, most = tuning.VECTOR_WORTH
            advantage = ours / max(theirs, ours / most) - 1
            self.worth = float(np.clip(tuning.WORTH_PER_ADVANTAGE * advantage, least, most))

    def _confirmed(self, guesses: Guesses, labels: np.ndarray) -> float:
        members = np.eye(guesses.clusters, dtype=np.float32)[labels[self.rows]]
        nearest = (self.points @ unit(members.T @ self.points[self.rows]).T).argmax(axis=1)
        return guesses.agreement_with(np.where(self.points.any(axis=1), nearest, -1))

    def beside(self, words: np.ndarray, smoothed: np.ndarray) -> np.ndarray:
        """The leading components of both views."""
        both = np.hstack([unit(words), np.float32(self.worth) * unit(smoothed)])
        return both @ principal_axes(both[self.rows])[:, : words.shape[1]]

    def weight(self, labels: np.ndarray, length: float) -> float:
        """Their precision around the clusters' centres, in the directions in which they do vary.

        That is scaled by their worth and, as a link's pull is, by a typical document's `length`.
        """
        if not self.worth:
            return 0.0
        members = np.eye(labels.max() + 1)[labels[self.rows]]
        centres = members.T @ self.sample / members.sum(axis=0).clip(min=1)[:, None]
        residuals = self.sample - members @ centres
        covariance = residuals.T @ residuals / len(residuals)
        variance = np.square(covariance).sum() / (covariance.trace() or 1)
        variance += self.sample.var(axis=0).sum() / tuning.MOST_VECTOR_NATS
        pull = tuning.PULL_PER_WORD * length + tuning.PULL_BESIDES
        return float(f"{pull * (self.worth / tuning.VECTOR_WORTH[1]) ** 2 / variance:.4g}")
