"""The checkpoint file: a `.npz` of plain arrays, replaced atomically, that knows whose it is."""

import dataclasses
import hashlib
import json
import re
import time
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pyro.optim import PyroOptim
from torch.utils._pytree import tree_map_only

from ppl_topics._util import files
from ppl_topics.errors import InputError
from ppl_topics.inference.checkpoint import Checkpoint, Saved
from ppl_topics.inference.init.initialiser import Init
from ppl_topics.inference.method import Method
from ppl_topics.inference.partition import splitting
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.models.link_term import name_of
from ppl_topics.network import pieces
from ppl_topics.storage.networks import encode_network
from ppl_topics.storage.values import Arrays, decode, encode

_FORMAT = "ppl-topics checkpoint 1"
# The next write comes this long after the last, and late enough to take a twentieth of the time.
LEAST_SECONDS = 1.0
WORK_PER_WRITE = 20


class CheckpointFile(Checkpoint):
    def __init__(self, path: str | PathLike[str], owner: dict[str, Any], device: Any) -> None:
        self.path, self.owner, self.next_write = Path(path), owner, 0.0
        self.link_weights: dict[str, float] = {}  # those chosen from the data
        if self.path.is_dir():
            raise InputError(f"checkpoint must name a file, but {self.path} is a folder.")
        if self.path.exists():
            self.saved = tree_map_only(torch.Tensor, lambda x: x.to(device), self._read())
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for other in self.path.parent.iterdir():  # what a kill in the middle of a write left
            if re.fullmatch(rf"\.[0-9a-f]{{8}}-{re.escape(self.path.name)}", other.name):
                other.unlink(missing_ok=True)

    def _read(self) -> Saved:
        try:
            with np.load(self.path, allow_pickle=False) as stored:
                manifest = json.loads(stored["manifest"].tobytes())
                if manifest["format"] != _FORMAT:
                    raise ValueError(manifest["format"])
                saved, owner = decode(manifest["state"], stored), manifest["owner"]
                self.link_weights = manifest["link_weights"]
        except PermissionError:
            raise
        except Exception as error:  # a damaged archive can fail in zipfile, NumPy or JSON
            raise InputError(
                f"{self.path} is damaged or is not a checkpoint; remove it or name another file."
            ) from error
        if what := difference(owner, self.owner):
            raise InputError(
                f"The checkpoint {self.path} belongs to a fit with {what}; "
                "remove it or name another file to start afresh."
            )
        return saved

    def is_due(self) -> bool:
        return time.monotonic() >= self.next_write

    def write(self, state: Saved) -> None:
        began, arrays = time.monotonic(), Arrays()
        manifest = {"format": _FORMAT, "owner": self.owner, "link_weights": self.link_weights}
        manifest["state"] = encode(state, arrays)
        arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
        with files.replacing(self.path) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        now = time.monotonic()
        self.next_write = now + max(LEAST_SECONDS, WORK_PER_WRITE * (now - began))


def identity(problem: Problem, method: Method, init: Init, seed: int) -> dict[str, Any]:
    """All that decides where a fit ends, under the words for a difference in it."""
    settings, net = _settings(method), problem.net._replace(notes=[])
    options = {"topics": problem.topics, "link_weight": problem.link_weights, **problem.options}
    return {
        "other documents or links": _digest(lambda arrays: encode_network(net, arrays)),
        "another seed": int(seed),
        "another method": method.name,
        "another start": _digest(lambda arrays: encode(init, arrays)),
        "another dtype": str(problem.dtype),
        **{
            f"another value of {name}": _digest(lambda arrays, x=value: encode(x, arrays))
            for name, value in (options | settings).items()
            if value is not None
        },
        "another model": _behaviour(problem),
    }


def difference(one: dict[str, Any], other: dict[str, Any]) -> str:
    """The first way in which two identities differ, or ""."""
    for what in one | other:
        a, b = one.get(what), other.get(what)
        if isinstance(a, dict) and isinstance(b, dict):  # another processor may round differently
            if a.keys() != b.keys() or not np.allclose(
                [*a.values()], [b[key] for key in a], 2e-6, 1e-6, True
            ):
                return what
        elif a != b:
            return what
    return ""


def _settings(method: Any) -> dict[str, Any]:
    settings = {field.name: getattr(method, field.name) for field in dataclasses.fields(method)}
    if settings.get("restarts", 1) == 1:
        settings.pop("max_iter", None)  # a higher limit carries the same fit further
    return {
        name: [name_of(x.pt_optim_constructor), x.pt_optim_args] if isinstance(x, PyroOptim) else x
        for name, x in settings.items()
    }


def _sets_in_order(data: dict[str, Any]) -> dict[str, Any]:
    """Each process iterates over a set of strings in an order of its own."""
    return {"set": sorted(map(json.dumps, data["set"]))} if list(data) == ["set"] else data


def _digest(encoded: Callable[..., Any]) -> str:
    arrays: Arrays = {}
    data = json.loads(json.dumps(encoded(arrays)), object_hook=_sets_in_order)
    digest = hashlib.sha256(json.dumps(data).encode())
    for array in arrays.values():
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _behaviour(problem: Problem) -> dict[str, float]:
    """Code cannot be saved, so a model is known by its log density at one random point."""
    rows = np.arange(pieces.sample_size(problem.net) if problem.outlined else len(problem.net))
    with splitting.jostled(problem, rows) as latents:
        if len(rows) < len(problem.net):
            problem = problem.on(pieces.piece(problem.net, rows, len(rows), len(rows)), rows)
        return problem.shares(Point(latents, {}))
