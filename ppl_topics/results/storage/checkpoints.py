"""The checkpoint file: a `.npz` of plain arrays, replaced atomically, that knows whose it is."""

import json
import re
import time
import zipfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch

from ppl_topics import _compat
from ppl_topics.errors import InputError
from ppl_topics.inference.driver import LoopState, state_dict
from ppl_topics.inference.method import Checkpoint, Saved
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.io import writing
from ppl_topics.limits import require_memory
from ppl_topics.results.storage import archives, migrations
from ppl_topics.results.storage.identity import Behaviour, difference
from ppl_topics.results.storage.values import Arrays, decode, encode

_FORMAT = "ppl-topics checkpoint 2"
# The next write comes this long after the last, and late enough to take a twentieth of the time.
LEAST_SECONDS = 1.0
WORK_PER_WRITE = 20


class CheckpointFile(Checkpoint):
    """A file of the first format gives only `start`, the values to go on from."""

    def __init__(self, path: str | PathLike[str], owner: dict[str, Any], problem: Problem) -> None:
        self.path, self.owner, self.next_write = Path(path), owner, 0.0
        self.behaviour = Behaviour(problem)
        self.link_settings: Mapping[str, Any] = {}  # the weights and balances chosen from the data
        self.start: dict[str, Any] | None = None
        writing.require_file("checkpoint", self.path)
        if self.path.exists():
            self._read(problem)
        folder = writing.behind_links(self.path).parent
        folder.mkdir(parents=True, exist_ok=True)
        for other in folder.iterdir():  # what a kill in the middle of a write left
            scratch = re.fullmatch(writing.SCRATCH, other.name)
            if scratch and scratch[1] == self.path.name:
                other.unlink(missing_ok=True)

    def _read(self, problem: Problem) -> None:
        try:
            with zipfile.ZipFile(self.path) as archive:
                require_memory(sum(x.file_size for x in archive.infolist()), f"Opening {self.path}")
            with np.load(self.path, allow_pickle=False) as stored:
                manifest = json.loads(stored["manifest"].tobytes())
                if manifest["format"] not in (_FORMAT, migrations.CHECKPOINT_1):
                    raise ValueError(manifest["format"])
                saved, owner = decode(manifest["state"], stored), manifest["owner"]
        except (InputError, PermissionError):
            raise
        except Exception as error:  # a damaged archive can fail in zipfile, NumPy or JSON
            raise InputError(
                f"{self.path} is damaged or is not a checkpoint; remove it or name another file."
            ) from error
        saved = _compat.map_instances(torch.Tensor, lambda x: x.to(problem.device), saved)
        if manifest["format"] != _FORMAT:
            self.start, what = migrations.checkpoint_values(saved, owner, self.owner, problem)
            return self._refuse(what) if what else None
        if what := difference(owner, self.owner):
            self._refuse(what)
        shapes = {name: site.shape for name, site in problem.structure.latents.items()}
        ended = (each[".point"][".latents"] for each in saved.get(".ended", ()))
        for latents in (saved["point"]["latents"], *ended):
            if {name: np.shape(value) for name, value in latents.items()} != shapes:
                self._refuse("another model")
        # An edit may show only where the fit has got to.
        here = self.behaviour.at(Point(**saved["point"]))
        if difference({"here": manifest["behaviour"]}, {"here": here}):
            self._refuse("another model")
        self.saved = _from_svi_2(saved) if "course" in saved else saved
        self.link_settings = manifest["link_settings"]
        return None

    def _refuse(self, what: str) -> NoReturn:
        raise InputError(
            f"The checkpoint {self.path} belongs to a fit with {what}; "
            "remove it or name another file to start afresh."
        )

    def is_due(self) -> bool:
        return time.monotonic() >= self.next_write

    def write(self, state: Saved) -> None:
        began, arrays = time.monotonic(), Arrays()
        manifest = {"format": _FORMAT, "owner": self.owner, "link_settings": self.link_settings}
        manifest["state"] = encode(state, arrays)
        manifest["behaviour"] = self.behaviour.at(Point(**state["point"]))
        archives.write(self.path, manifest, arrays)
        now = time.monotonic()
        self.next_write = now + max(LEAST_SECONDS, WORK_PER_WRITE * (now - began))


def _from_svi_2(saved: Saved) -> Saved:
    """In release 0.2, `svi` had a loop of its own, and so a layout of its own."""
    history = saved["course"]["history"]
    stepper = saved["training"] | saved["course"] | {"latest": history[-1]}
    return {"point": saved["point"], ".current": [stepper, state_dict(LoopState(history))]}
