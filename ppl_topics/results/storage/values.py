"""Models and options as plain data. Code is never stored: only the names of the library's own.

Plain arrays and lists are decoded without importing torch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

Arrays = dict[str, np.ndarray]


def _library() -> dict[str, Any]:
    """Everything that a saved fit may name."""
    from ppl_topics import models

    potentials = {name: getattr(models.potentials, name) for name in models.potentials.__all__}
    return {**models.BUILT_IN, **{f"potentials.{name}": fn for name, fn in potentials.items()}}


def encode(value: Any, arrays: Arrays) -> Any:
    """`value` as JSON data. Arrays are added to `arrays` and referred to by key."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    from ppl_topics.errors import name_of
    from ppl_topics.results.state import Unsaved

    if isinstance(value, Unsaved):
        return {"unsaved": value.__name__, "callable": value.was_callable}
    if callable(value) and (names := [n for n, known in _library().items() if known is value]):
        return {"library": names[0]}
    encoded = _encode_container(value, arrays)
    return encoded or {"unsaved": name_of(value), "callable": callable(value)}


def _encode_container(value: Any, arrays: Arrays) -> dict[str, Any] | None:
    import torch

    if isinstance(value, torch.Tensor):
        return {"tensor": encode(value.detach().cpu().numpy(), arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufMm":
        arrays[key := f"array{len(arrays)}"] = value
        return {"array": key}
    if isinstance(value, np.ndarray):
        kind, parts = "objects", [value.shape, value.ravel().tolist()]
    elif isinstance(value, pd.DataFrame):
        kind, parts = "frame", [value.to_numpy(), value.index.tolist(), value.columns.tolist()]
    elif isinstance(value, pd.Series):
        kind, parts = "series", [value.to_numpy(), value.index.tolist()]
    elif type(value) in _library().values():
        kind, parts = "made", [type(value), *value.arguments()]
    elif isinstance(value, Mapping):
        kind, parts = "dict", [list(value), list(value.values())]
    elif type(value) in (list, tuple, set):
        kind, parts = type(value).__name__, value
    else:
        return None
    items = [encode(part, arrays) for part in parts]
    return None if any(map(is_unsaved, items)) else {kind: items}


def is_unsaved(encoded: Any) -> bool:
    return isinstance(encoded, dict) and "unsaved" in encoded


def _made(kind: Any, *arguments: Any) -> Any:
    if not isinstance(kind, type):  # a decoded class is always one of the library's
        raise ValueError("only a class may be called")
    return kind(*arguments)


_BUILDERS: dict[str, Any] = {
    "objects": lambda items: np.fromiter(items[1], object).reshape(items[0]),
    "frame": lambda items: pd.DataFrame(*items[:3]),
    "series": lambda items: pd.Series(*items[:2]),
    "dict": lambda items: dict(zip(*items, strict=True)),
    "made": lambda items: _made(*items),
    "list": list,
    "tuple": tuple,
    "set": set,
}


def decode(data: Any, arrays: Mapping[str, np.ndarray], option: str = "") -> Any:
    if not isinstance(data, dict):
        return data
    if "unsaved" in data:
        from ppl_topics.results.state import Unsaved

        return Unsaved(option, str(data["unsaved"]), bool(data["callable"]))
    ((kind, content),) = data.items()
    if kind == "library":
        return _library()[content]
    if kind == "array":
        return arrays[content]
    if kind == "tensor":
        import torch

        return torch.from_numpy(decode(content, arrays))
    return _BUILDERS[kind]([decode(item, arrays, option) for item in content])
