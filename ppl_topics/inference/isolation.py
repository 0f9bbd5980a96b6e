"""Keeping a fit and the user's global state apart."""

import os
import random
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

import numpy as np
import pyro
import torch
from threadpoolctl import ThreadpoolController

from ppl_topics.errors import InputError
from ppl_topics.kernels import threads


class _Turn:
    """Pyro's handlers and parameter store, and torch's settings, serve all threads at once."""

    def __init__(self) -> None:
        self.renew()
        if hasattr(os, "register_at_fork"):  # a child must not wait for its parent's other threads
            os.register_at_fork(after_in_child=self.renew)

    def renew(self) -> None:
        self.lock = threading.RLock()


_TURN = _Turn()


def in_turn() -> AbstractContextManager[object]:
    """Hold it around anything that runs a model, a handler or an effect."""
    return _TURN.lock


@cache
def _native_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # the controller sees only libraries that are loaded

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    return _native_pools().limit(limits=1, user_api="blas")


@contextmanager
def isolated(seed: int, dtype: torch.dtype, device: torch.device) -> Iterator[None]:
    """An empty parameter store, seeded generators, and a precision and device; all put back.

    Torch and BLAS run on one thread inside, while the kernels use the threads they had.
    """
    with ExitStack() as stack:
        stack.enter_context(in_turn())
        stack.enter_context(pyro.get_param_store().scope())
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        stack.callback(pyro.util.set_rng_state, pyro.util.get_rng_state())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        stack.enter_context(threads.borrowed_from_torch())
        stack.enter_context(one_blas_thread())
        stack.enter_context(pyro.validation_enabled(False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if device != torch.get_default_device():
            stack.enter_context(device)
        torch.set_default_dtype(dtype)
        reseed(seed, device)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise InputError(
                f"The device {str(device)!r} has too little memory for this: use fewer topics, "
                'or device="cpu".'
            ) from error


def reseed(seed: int, device: torch.device) -> None:
    """Seed only the generators that `isolated` puts back; `torch.manual_seed` seeds every GPU."""
    seed = int(seed)  # torch refuses NumPy's integers
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002  # a user's model may draw from it
    torch.default_generator.manual_seed(seed % 2**32)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed % 2**32)
