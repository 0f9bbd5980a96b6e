"""Chains side by side, in forked processes.

Pyro's handlers serve a whole process, so threads cannot share the work. A fork also carries over
models that could not be pickled, such as a notebook's.
"""

import multiprocessing
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from ppl_topics.kernels import threads

# (a function of the shared object and more, each call's further arguments) -> the results
Runner = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], list[Any]]

_shared: list[Any] = []  # in a worker


def _can_fork(device: torch.device) -> bool:
    """macOS's own libraries do not survive a fork, and nor does autograd beside a GPU."""
    on_cpu = device.type == "cpu" and not torch.cuda.is_available()
    return sys.platform == "linux" and on_cpu and not multiprocessing.current_process().daemon


def _begin(shared: Any) -> None:
    _shared.append(shared)
    threads.work_alone()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGKILL)


def _call(work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return work(_shared[-1], *arguments)


@contextmanager
def runner(shared: Any, chains: int, device: torch.device) -> Iterator[Runner]:
    """Where there is one core or no safe fork, the chains take turns, with the same results."""
    count = min(chains, threads.available())
    if count < 2 or not _can_fork(device):
        yield lambda work, calls: [work(shared, *arguments) for arguments in calls]
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (shared,))
    try:
        # Python warns of any fork beside other threads; the workers use none of their locks.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pool.submit(int).result()
        yield lambda work, calls: list(pool.map(_call, [work] * len(calls), calls))
    finally:
        pool.shutdown(cancel_futures=True)
