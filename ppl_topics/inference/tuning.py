"""Choosing the link weights that a model leaves unset."""

from collections.abc import Callable

from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.starts import Start


def choose_link_weights(
    problem: Problem, point: Point, evidence: Callable[[], Start]
) -> dict[str, float]:
    """A weight for each unset link factor. `evidence()` is the spectral start, computed once."""
    length = problem.tokens / len(problem.net)
    weights = {}
    for name, factor in problem.structure.links.items():
        if factor.weight is None:
            degree = problem.net.link_sets[factor.network].matrix.sum() / len(problem.net)
            weights[name] = float(evidence().trust[factor.network] * length / max(degree, 1e-30))
    return weights
