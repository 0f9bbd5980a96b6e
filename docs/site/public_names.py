"""The public names: what the API reference shows, and what must have a full docstring."""

import inspect
from collections.abc import Iterator
from functools import cached_property
from types import ModuleType
from typing import Any

import ppl_topics as pt

# Users call the methods of these. Other classes describe their hooks in their own docstrings.
WITH_METHODS = {"DocumentNetwork", "Fit", "NetworkWriter", "PooledNetwork", "TopicModel"}
Property = property | cached_property


def modules() -> dict[str, ModuleType]:
    """The package and its public modules, by the names that the manual uses."""
    inside = {f"pt.{name}": getattr(pt, name) for name in sorted(pt.__all__)}
    return {"pt": pt} | {name: x for name, x in inside.items() if inspect.ismodule(x)}


def contents(module: ModuleType) -> dict[str, Any]:
    """A module's public functions and classes."""
    found = {name: getattr(module, name) for name in sorted(module.__all__, key=str.casefold)}
    return {name: x for name, x in found.items() if inspect.isroutine(x) or inspect.isclass(x)}


def members(owner: Any) -> dict[str, Any]:
    """A class's public methods and properties, without those that another library supplies."""
    found = {}
    for base in reversed(owner.__mro__) if owner.__name__ in WITH_METHODS else ():
        for name, member in vars(base).items():
            member = getattr(member, "__func__", member)
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            is_own = inspect.isfunction(function) and function.__module__.startswith("ppl_topics")
            if is_own and not name.startswith("_"):
                found[name] = member
    return {k: x for k, x in sorted(found.items()) if ":meta private:" not in (x.__doc__ or "")}


def everything() -> Iterator[tuple[str, Any]]:
    """Each public function, class, method and property, with its full name."""
    for prefix, module in modules().items():
        for name, thing in contents(module).items():
            yield f"{prefix}.{name}", thing
            yield from ((f"{prefix}.{name}.{key}", x) for key, x in members(thing).items())
