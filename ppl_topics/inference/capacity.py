"""Refusing a fit that cannot run, before it allocates anything."""

import psutil

from ppl_topics.errors import InputError
from ppl_topics.inference.problem import Problem

MOST_TOPICS = 10_000
# Values, candidates, gradients and momentum, and the float64 tables.
_COPIES = 10


def require_memory(needed: float, job: str) -> None:
    memory = psutil.virtual_memory().total
    if needed > memory:
        raise InputError(
            f"{job} needs about {needed / 1e9:,.1f} GB, past the {memory / 1e9:,.1f} GB here."
        )


def require_capacity(problem: Problem) -> None:
    if problem.topics > MOST_TOPICS:
        raise InputError(f"{problem.topics:,} topics is past the limit of {MOST_TOPICS:,}.")
    rows = len(problem.net) + len(problem.net.vocabulary)
    needed = _COPIES * rows * problem.topics * problem.dtype.itemsize
    require_memory(needed, f"A fit of {problem.topics:,} topics")
