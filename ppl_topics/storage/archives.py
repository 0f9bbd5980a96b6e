"""A saved fit's file: a NumPy `.npz` archive of plain arrays, one of which is a JSON manifest."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ppl_topics._util import files
from ppl_topics.errors import InputError
from ppl_topics.limits import require_memory

FORMAT = "ppl-topics fit"
VERSION = 2
NAME_IN_FOLDER = "fit.npz"


def file_at(path: str | PathLike[str], name: str = NAME_IN_FOLDER) -> Path:
    """A folder stands for the file of that name inside it."""
    return Path(path) / name if Path(path).is_dir() else Path(path)


def write(path: str | PathLike[str], manifest: dict[str, Any], arrays: dict[str, Any]) -> None:
    arrays = arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    with files.replacing(file_at(path)) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


@contextmanager
def opened(path: str | PathLike[str]) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """The manifest and the arrays. Whatever fails in making sense of them is called damage."""
    file = file_at(path)
    if not file.is_file():
        raise InputError(f"There is no saved fit at {file}.")
    try:
        with zipfile.ZipFile(file) as archive:
            require_memory(sum(entry.file_size for entry in archive.infolist()), f"Opening {file}")
        with np.load(file, allow_pickle=False) as stored:
            arrays = dict(stored)
        manifest = json.loads(arrays["manifest"].tobytes())
        if manifest["format"] != FORMAT:
            raise ValueError("it is some other archive")
        if manifest["version"] > VERSION:
            raise InputError(
                f"{file} was saved by a newer ppl_topics (format {manifest['version']}; this one "
                f"reads up to {VERSION}), so upgrade to open it."
            )
        yield manifest, arrays
    except (InputError, PermissionError):
        raise
    except Exception as error:  # a damaged archive can fail in zipfile, NumPy, JSON or SciPy
        raise InputError(f"{file} is damaged or is not a saved fit.") from error
