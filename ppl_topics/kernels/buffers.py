"""Memory for the kernels' arrays.

The system takes a large array back as soon as it is freed, and clears the next one page by page.
A loop that makes the same arrays at every step therefore recycles them.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

LARGE = 2**20  # bytes

_spare: ContextVar[dict[int, list[np.ndarray]] | None] = ContextVar("spare", default=None)


@contextmanager
def recycled() -> Iterator[None]:
    """Inside, large buffers that are no longer in use are kept for the next of their size."""
    spare: dict[int, list[np.ndarray]] = {}
    token = _spare.set(spare)
    try:
        yield
    finally:
        _spare.reset(token)
        spare.clear()


def take(size: int) -> np.ndarray:
    """So many bytes, uninitialised."""
    spare = _spare.get()
    if spare is None or size < LARGE:
        return np.empty(size, np.uint8)
    memory = spare[size].pop() if spare.setdefault(size, []) else np.empty(size, np.uint8)
    # Every view of `lent` refers to it, and not to `memory`, since its base is no array.
    lent = np.frombuffer(memory.data, np.uint8)
    weakref.finalize(lent, lambda: spare.get(size, []).append(memory))
    return lent
