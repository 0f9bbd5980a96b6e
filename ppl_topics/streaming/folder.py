"""A network as a folder: a JSON manifest, and a `.npy` file for each array."""

import json
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ppl_topics.errors import InputError
from ppl_topics.network import DocumentNetwork
from ppl_topics.storage.networks import decode_network, encode_network
from ppl_topics.storage.values import Arrays

_MANIFEST = "ppl_topics_network.json"
_FORMATS = ("ppl-topics network 1", "ppl-topics network 2")


def scratch_beside(folder: Path) -> TemporaryDirectory[str]:
    """Somewhere to work on the same disk as `folder`, which must not hold anything yet."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists; a network needs a new or empty folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent)


def write_network(net: DocumentNetwork, folder: str | PathLike[str]) -> None:
    """Put a network in a new folder, all or nothing. Counts are stored in single precision."""
    folder = Path(folder).resolve()
    arrays: Arrays = {}
    described = encode_network(net._replace(counts=net.counts.astype("f4", copy=False)), arrays)
    with scratch_beside(folder) as scratch:
        (draft := Path(scratch) / "network").mkdir()
        for key, array in arrays.items():
            np.save(draft / f"{key}.npy", array, allow_pickle=False)
        (draft / _MANIFEST).write_text(json.dumps({"format": _FORMATS[-1], "network": described}))
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)


def holds_network(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


def open_network(folder: str | PathLike[str]) -> DocumentNetwork:
    """A network whose counts and links stay on disk. Ids, words and metadata are read in."""
    folder = Path(folder)
    if not holds_network(folder):
        raise InputError(f"{folder} holds no network written by write_network or NetworkWriter.")
    try:
        manifest = json.loads((folder / _MANIFEST).read_text())
        if manifest["format"] not in _FORMATS:
            raise ValueError(manifest["format"])
        arrays = {f.stem: np.asarray(np.load(f, mmap_mode="r")) for f in folder.glob("*.npy")}
        return decode_network(manifest["network"], arrays, {})
    except (ValueError, KeyError, TypeError, EOFError) as error:
        raise InputError(f"The network in {folder} is damaged, or in a newer format.") from error
