"""Compiling kernels, with a cache on disk where there can be one."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# numba checks only a kernel's own file for changes, but kernels inline code from the others.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_EDITION = hashlib.sha256(_SOURCES).hexdigest()[:12]


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit`, for a function that lets other threads run."""

    def compile(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_EDITION}"  # numba names its cache files by this
        try:
            return njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # no folder can be written, so each process compiles afresh
            return njit(nogil=True, **options)(function)

    return compile
