"""The best targets for each source, a block of sources at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ppl_topics.kernels import threads
from ppl_topics.kernels.sparse_rows import largest

Block = Callable[[slice], np.ndarray]  # a run of sources -> a new [sources, targets] array
Best = tuple[np.ndarray, np.ndarray]  # [sources, top]: scores, and targets or -1
Result = TypeVar("Result")

_SCORES_AT_ONCE = 1 << 18  # these stay in the cache
_FEWEST_SOURCES = 8


@dataclass(frozen=True)
class Search:
    block: Block
    sources: int
    targets: int
    probability: Callable[[np.ndarray], np.ndarray]  # of a block's scores; it keeps their order
    known: sparse.csr_array | None = None  # [sources, targets]: pairs never to suggest
    threaded: bool = True
    shortcut: Callable[[int, Any], Best | None] | None = None  # given `top` and `known`

    def each_block(self, use: Callable[[slice, np.ndarray], Result]) -> list[Result]:
        """Call `use` on every block of scores, in which known pairs have -inf."""
        step = max(_FEWEST_SOURCES, _SCORES_AT_ONCE // self.targets)

        def work(start: int) -> Result:
            part = slice(start, min(start + step, self.sources))
            scores = self.block(part)
            if self.known is not None:
                scores[self.known[part].nonzero()] = -np.inf
            return use(part, scores)

        starts = range(0, self.sources, step)
        return threads.run(work, starts) if self.threaded else [work(start) for start in starts]

    def best(self, top: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sources, targets and probabilities of each source's `top` pairs, the best first."""
        top = min(top, self.targets)
        quick = self.shortcut and self.shortcut(top, self.known)
        found = [quick] if quick else self.each_block(lambda _, scores: largest(scores, top))
        values, places = (np.concatenate(column) for column in zip(*found, strict=True))
        filled = places >= 0
        return filled.nonzero()[0], places[filled], self.probability(values[filled].astype(float))
