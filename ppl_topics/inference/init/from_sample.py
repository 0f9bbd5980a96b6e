"""A start and link weights for a network that must not be held at once: both from a sample."""

import numpy as np
import torch
from torch import Tensor

from ppl_topics.inference.init.from_words import shares_by_words
from ppl_topics.inference.init.initialiser import Init, Initialiser
from ppl_topics.inference.problem import LinkSettings, Point, Problem
from ppl_topics.kernels.counts import Counts
from ppl_topics.network import pieces

_FOLDING_STEPS = 5
_DOUBT = 0.1


class SampleInitialiser:
    """Call it with a start's number. The sample sets the topics; the rest follow their words."""

    def __init__(self, problem: Problem, init: Init, seed: int) -> None:
        self.problem, self.init, self.seed = problem, init, seed
        size = max(pieces.sample_size(problem.net), 10 * problem.topics)
        self.rows = rows = pieces.sample(problem.net, size, np.random.default_rng(seed))
        self.sample = problem.on(pieces.piece(problem.net, rows, len(rows), len(rows)), rows)
        self.within = Initialiser(self.sample, init if isinstance(init, str) else "spectral", seed)

    def __call__(self, number: int) -> Point:
        if number == 0 and not isinstance(self.init, str):
            return Initialiser(self.problem, self.init, self.seed)(0)
        point, structure = self.within(number), self.problem.structure
        latents = dict(point.latents)
        for name, site in structure.latents.items():
            if site.per_document:
                is_theta = name == structure.theta
                whole = (
                    self._folded(self.sample.tables(point)[1]) if is_theta else site.initial.clone()
                )
                whole[self.rows] = latents[name]
                latents[name] = whole
        return Point(latents, point.params)

    def _folded(self, beta: Tensor) -> Tensor:
        net, blocks = self.problem.net, []
        for first in range(0, len(net), len(self.rows)):
            counts = Counts(net.counts[first : first + len(self.rows)], beta.dtype, beta.device)
            blocks.append(shares_by_words(counts, beta, _DOUBT, _FOLDING_STEPS))
        return torch.cat(blocks)

    def link_settings(self) -> LinkSettings:
        """The sample's. It knows the whole network's degrees, which the weights are scaled by."""
        return self.within.link_settings()
