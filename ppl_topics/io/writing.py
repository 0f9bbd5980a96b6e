"""Writing files and folders, so that neither a failure nor a later run loses anything.

A folder's files are replaced together. The new ones are written into a hidden subfolder, the old
ones are moved aside, one rename marks the new ones as ready, and they are moved in. Whoever next
holds the folder completes or undoes what a killed process left.

A file that is not as we wrote it holds somebody's work, so a copy is kept before it is replaced or
removed. Checksums tell: a folder of results has them in its ledger, and a file on its own in a
hidden list beside it. Without them, the only cost is a needless copy.
"""

import hashlib
import itertools
import json
import os
import re
import secrets
import shutil
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from ppl_topics.errors import InputError

SCRATCH = r"\.[0-9a-f]{8}-(.+)"  # the name of a scratch file, which holds its target's
LEDGER = "ppl-topics.json"
_WORK = ".ppl-topics-writing"
CHECKSUMS = ".ppl-topics-checksums"  # only ever added to, so that it needs no lock


def require_file(name: str, path: Path) -> None:
    """Writing replaces what is there, so a device or a pipe will not do."""
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise InputError(f"{name} must name a file, and {path} is {kind}.")


def is_plain_file(path: Path) -> bool:
    """A link in a colleague's folder may lead to a private file, which must not be copied in."""
    return path.is_file() and not path.is_symlink()


def behind_links(path: Path) -> Path:
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _is_listed(path: Path) -> bool:
    """Whether this file is still as `replacing` wrote it."""
    listed = behind_links(path).with_name(CHECKSUMS)
    with suppress(OSError):
        return is_plain_file(listed) and _checksum(path).encode() in listed.read_bytes()
    return False


def _list(path: Path) -> None:
    listed = path.with_name(CHECKSUMS)
    if is_plain_file(listed) or not os.path.lexists(listed):
        with suppress(OSError), listed.open("a") as file:
            print(_checksum(path), file=file)


@contextmanager
def replacing(
    path: str | os.PathLike[str], is_ours: Callable[[Path], bool] = _is_listed
) -> Iterator[Path]:
    """A scratch path, which takes the place of `path` if the block ends without error.

    A copy is kept of a file that differs, unless it `is_ours`. A symbolic link is written through.
    The scratch has the link's ending, which may set the format.
    """
    path = Path(path)
    require_file("The output", path)
    target = behind_links(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        yield scratch
        prepare(scratch, target)
        is_theirs = path.is_file() and path.stat().st_size and not is_ours(path)
        if is_theirs and _checksum(path) != _checksum(scratch):
            copy = path.with_name(_unused(path.parent, f"{path.stem}.kept-", path.suffix))
            shutil.copy2(path, copy)
            warnings.warn(_kept(path, copy), stacklevel=4)
        scratch.replace(target)
        if not is_ours(target):
            _list(target)
    finally:
        scratch.unlink(missing_ok=True)


def _kept(earlier: object, copy: Path) -> str:
    return f"The earlier {earlier} may hold work of yours, which is now in {copy}."


def prepare(scratch: Path, target: Path) -> None:
    """Put a finished file on the disk, with the permissions of the one that it will replace."""
    with scratch.open("r+b") as written:
        os.fsync(written.fileno())
    if target.is_file():
        scratch.chmod(target.stat().st_mode)


@dataclass
class Ledger:
    """What a folder remembers between runs."""

    checksums: dict[str, str] = field(default_factory=dict)  # by the file's name
    choices: dict[str, Any] = field(default_factory=dict)  # about the page and the figures
    origin: dict[str, str] = field(default_factory=dict)  # how its fit came about

    @classmethod
    def of(cls, folder: Path) -> Self:
        """An empty one, which vouches for nothing, if the folder has none that can be read."""
        try:
            saved = json.loads((folder / LEDGER).read_bytes())
            return cls(*(dict(saved[part]) for part in vars(cls())))
        except (OSError, LookupError, TypeError, ValueError):
            return cls()

    def vouches_for(self, path: Path) -> bool:
        return is_plain_file(path) and self.checksums.get(path.name) == _checksum(path)


@dataclass
class Update:
    folder: Path
    new: Path  # where to write the files
    ledger: Ledger
    outdated: set[str] = field(default_factory=set)  # these go, even if nothing replaces them
    with_users_work: set[str] = field(default_factory=set)  # new files that take some of it over
    warnings: list[str] = field(default_factory=list)


@contextmanager
def updating(folder: Path, done: Callable[[], None] = lambda: None) -> Iterator[Update]:
    """Replace files of a folder together, keeping a copy of any that the user made or changed."""
    outdated: set[str] = set()
    with replacing_together(folder, lambda path: path.name in outdated, done) as new:
        ledger = Ledger.of(folder)
        yield (update := Update(folder, new, ledger, outdated))
        written = {path.name: _checksum(path) for path in new.iterdir()}
        theirs = [
            name
            for name in sorted(path.name for path in folder.iterdir())
            if name in {*written, *outdated}
            and is_plain_file(folder / name)
            and _checksum(folder / name) not in (ledger.checksums.get(name), written.get(name))
            and (name in ledger.checksums or not _is_listed(folder / name))
        ]
        if theirs:
            (kept := new / _unused(folder, "kept-")).mkdir()
            for name in theirs:
                shutil.copyfile(folder / name, kept / name)
            update.warnings.append(_kept(", ".join(theirs), folder / kept.name))
        staying = {name: x for name, x in ledger.checksums.items() if name not in outdated}
        ledger.checksums = staying | written | dict.fromkeys(update.with_users_work, "")
        (new / LEDGER).write_text(json.dumps(asdict(ledger), indent=1, sort_keys=True, default=str))
    for warning in update.warnings:
        warnings.warn(warning, stacklevel=4)


def _unused(folder: Path, start: str, end: str = "") -> str:
    names = (f"{start}{number}{end}" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(folder / name))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
                for file in [new / name] if (new / name).is_file() else (new / name).iterdir():
                    prepare(file, folder / file.name)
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
        waiting = work / ("ready" if is_ready else "old")
        for path in () if waiting.is_symlink() else waiting.glob("*"):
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
