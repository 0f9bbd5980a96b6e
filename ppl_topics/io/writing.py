"""Writing files and folders so that a failure leaves earlier ones whole."""

import os
import re
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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


# Replacing several files of a folder together, so that it never mixes two sets of them.
#
# The new files are written into a hidden subfolder. The old ones are then moved aside, one rename
# marks the new ones as ready, and they are moved in. Whoever next holds the folder completes or
# undoes what a killed process left.

_WORK = ".ppl-topics-writing"


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Wait until no other process holds the folder, and keep it for the block."""
    with _locked(folder):
        _settle(folder)
        yield


@contextmanager
def replacing_together(
    folder: Path,
    is_outdated: Callable[[Path], bool] = lambda path: False,
    done: Callable[[], None] = lambda: None,
) -> Iterator[Path]:
    """An empty folder, whose files all go into `folder` if the block ends without error.

    Files that are `is_outdated` go too, even if nothing replaces them. From the first move until
    `done` has returned, Ctrl-C is ignored: so an interrupt always means that nothing changed.
    """
    folder.mkdir(parents=True, exist_ok=True)
    new, old, ready = (folder / _WORK / part for part in ("new", "old", "ready"))
    with held(folder):
        try:
            new.mkdir(parents=True)
            old.mkdir()
            yield new
            names = {path.name for path in new.iterdir()}
            for name in names:
                require_file("The output", folder / name)
                prepare(new / name, folder / name)
            with _uninterrupted():
                for path in list(folder.iterdir()):
                    litter = re.fullmatch(SCRATCH, path.name)
                    if (litter[1] if litter else path.name) in names or is_outdated(path):
                        path.replace(old / path.name)
                new.replace(ready)
                _settle(folder)
                done()
        finally:
            _settle(folder)


def _settle(folder: Path) -> None:
    work = folder / _WORK
    if not work.is_dir() or work.is_symlink():
        return
    with _uninterrupted():
        is_ready = (work / "ready").is_dir()
        for path in work.glob("ready/*" if is_ready else "old/*"):
            path.replace(folder / path.name)
        shutil.rmtree(work / "old", ignore_errors=True)  # first, or it could be put back later
        shutil.rmtree(work)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield  # signals go to the main thread
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before or signal.SIG_DFL)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system lifts the lock when its process dies, and it leaves no file behind."""
    if sys.platform == "win32":
        from filelock import FileLock

        with FileLock(folder / f"{_WORK}.lock"):
            yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
