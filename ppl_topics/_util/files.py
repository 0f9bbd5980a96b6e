"""Writing files so that a failure leaves the earlier ones whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRATCH = r"\.[0-9a-f]{8}-(.+)"  # the name of a scratch file, which holds its target's


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path beside `path`, which takes its place if the block ends without error."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(4)}-{target.name}")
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
