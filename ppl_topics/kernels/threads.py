"""The thread pool behind the kernels.

Work is cut into pieces by the size of the data alone and combined in a fixed order, so a result
is the same to the last bit on any number of threads. Torch's own reductions do not promise that,
which is why a fit lends torch's threads to this pool.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count
from typing import TypeVar

import numba
import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST: int = vars(numba.config)["NUMBA_NUM_THREADS"]
_lent: ContextVar[int] = ContextVar("lent_threads", default=0)


def available() -> int:
    """Threads to use: torch's setting, capped by NUMBA_NUM_THREADS."""
    return _lent.get() or min(torch.get_num_threads(), _MOST)


@contextmanager
def borrowed_from_torch() -> Iterator[None]:
    """Run torch on one thread, and give its threads to the pool."""
    torch_threads = torch.get_num_threads()
    token = _lent.set(available())
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(torch_threads)
        _lent.reset(token)


def work_alone() -> None:
    """From here on, this thread or forked process hands no work to others."""
    _lent.set(1)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: threads do not survive a fork."""
    return ThreadPoolExecutor(_MOST, "ppl-topics", work_alone)


def _as_caller(torch_threads: int, work: Callable[[], None]) -> None:
    # OpenMP keeps a thread count for each thread.
    if torch.get_num_threads() != torch_threads:
        torch.set_num_threads(torch_threads)
    work()


def run(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[work(item) for item in items]`, shared out. Items are begun in order."""
    pending = list(items)
    helpers = min(available(), len(pending)) - 1
    if helpers < 1:
        return [work(item) for item in pending]
    results: dict[int, Result] = {}
    tickets, failed = count(), False

    def drain() -> None:
        nonlocal failed
        try:
            while not failed and (index := next(tickets)) < len(pending):
                results[index] = work(pending[index])
        except BaseException:
            failed = True
            raise

    pool = _pool(os.getpid())
    futures = [pool.submit(_as_caller, torch.get_num_threads(), drain) for _ in range(helpers)]
    token = _lent.set(1)
    try:
        drain()
    finally:
        _lent.reset(token)
        wait(futures)
    for future in futures:
        future.result()
    return [results[index] for index in range(len(pending))]


def spans(size: int, cost: int) -> list[tuple[int, int]]:
    """Cut `range(size)` into a span a thread, if `cost` vector operations repay the hand-over."""
    parts = max(1, min(available(), size, cost // 20_000))
    return [(size * part // parts, size * (part + 1) // parts) for part in range(parts)]
