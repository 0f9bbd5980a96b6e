"""The arguments that a model or a potential takes."""

import inspect
from collections.abc import Callable
from typing import Any

from torch.nn import Module


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """A module's own signature takes anything, so its `forward` is read."""
    return inspect.signature(function.forward if isinstance(function, Module) else function)
