"""Writing files so that a failure leaves the earlier ones whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppl_topics.errors import InputError

SCRATCH = r"\.[0-9a-f]{8}-(.+)"  # the name of a scratch file, which holds its target's


def require_file(name: str, path: Path) -> None:
    """Writing replaces what is there, so a device or a pipe will not do."""
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise InputError(f"{name} must name a file, and {path} is {kind}.")


def behind_links(path: Path) -> Path:
    return Path(os.path.realpath(path)) if path.is_symlink() else path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path, which takes the place of `path` if the block ends without error.

    A symbolic link is written through. The scratch has the link's ending, which may set the format.
    """
    path = Path(path)
    require_file("The output", path)
    target = behind_links(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        yield scratch
        prepare(scratch, target)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def prepare(scratch: Path, target: Path) -> None:
    """Put a finished file on the disk, with the permissions of the one that it will replace."""
    with scratch.open("r+b") as written:
        os.fsync(written.fileno())
    if target.is_file():
        scratch.chmod(target.stat().st_mode)
