"""Replacing several files of a folder together, so that it never mixes two sets of them.

The new files are written into a hidden subfolder. The old ones are then moved aside, one rename
marks the new ones as ready, and they are moved in. Whoever next holds the folder completes or
undoes what a killed process left.
"""

import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ppl_topics._util import files

_WORK = ".ppl-topics-writing"


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Wait until no other process holds the folder, and keep it for the block."""
    with _locked(folder):
        _settle(folder)
        yield


@contextmanager
def replacing(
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
                files.require_file("The output", folder / name)
                files.prepare(new / name, folder / name)
            with _uninterrupted():
                for path in list(folder.iterdir()):
                    litter = re.fullmatch(files.SCRATCH, path.name)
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
