"""Models, potentials and methods by name, or from a user's Python file."""

import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ppl_topics.errors import InputError

files_run: set[str] = set()  # an error inside one of these is the user's to fix


def model(spec: str) -> Callable[..., Any]:
    from ppl_topics.models import BUILT_IN

    return _find(spec, "model", BUILT_IN)


def potential(spec: str) -> Callable[..., Any]:
    from ppl_topics.models import potentials

    functions = {name: getattr(potentials, name) for name in potentials.__all__ if name.islower()}
    return _find(spec, "potential", functions)


def method(spec: str) -> Any:
    """A file's `method` is a `Method`, or a subclass to use with its default settings."""
    from ppl_topics.inference import METHODS

    found = _find(spec, "method", METHODS, lambda x: hasattr(x, "fold_in"))
    return found() if isinstance(found, type) else found


def _find(
    spec: str, kind: str, built_in: Mapping[str, Any], suits: Callable[[Any], bool] = callable
) -> Any:
    """NAME, FILE.py:FUNCTION, or FILE.py with a function named after `kind` or the file."""
    if spec.lower() in built_in:
        return built_in[spec.lower()]
    file, _, name = (spec, "", "") if spec.endswith(".py") else spec.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(
            f"The {kind} must be one of {', '.join(built_in)} or FILE.py, not {spec!r}."
        )
    if not Path(file).is_file():
        raise InputError(f"There is no {kind} file {file}.")
    files_run.add(file)
    folder = str(Path(file).resolve().parent)
    sys.path.append(folder)  # it may import the files beside it
    try:
        defined = runpy.run_path(file, run_name=Path(file).stem + "_file")
    except SyntaxError as error:
        where = f"{error.filename or file}, line {error.lineno}"  # may be a file that it imports
        raise InputError(f"{where}: SyntaxError: {error.msg}.") from None
    finally:
        sys.path.remove(folder)
    own = [n for n, x in defined.items() if getattr(x, "__module__", None) == defined["__name__"]]
    for candidate in [name] if name else [kind, Path(file).stem, *(own if len(own) == 1 else [])]:
        if suits(defined.get(candidate)):
            return defined[candidate]
    raise InputError(f"{file} defines no function {name or kind!r}; name one as {file}:FUNCTION.")
