"""The checkpoint file: a `.npz` of plain arrays, replaced atomically, that knows whose it is.

Code cannot be saved, so a model is recognised by its densities and gradients.
"""

import hashlib
import json
import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from pyro.optim import PyroOptim

from ppl_topics import _compat
from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.errors import InputError, name_of
from ppl_topics.inference import probes
from ppl_topics.inference.driver import LoopState, state_dict
from ppl_topics.inference.init.initialiser import Init
from ppl_topics.inference.method import Checkpoint, Method, Saved, settings_of
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.io import writing
from ppl_topics.models.link_functions import default_rho
from ppl_topics.models.rtm import rtm
from ppl_topics.results.storage import archives
from ppl_topics.results.storage.archives import encode_network
from ppl_topics.results.storage.values import Arrays, decode, encode

_FORMAT = "ppl-topics checkpoint 3"
_FORMAT_2 = "ppl-topics checkpoint 2"
_FORMAT_1 = "ppl-topics checkpoint 1"
DATA, MODEL = "other documents or links", "another model"
_RHO = "another value of rho"
_SPREADS = (1, 3, 9)  # from near the middle of each simplex to near its corners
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
            manifest, arrays = archives.read(self.path)
            if manifest["format"] not in (_FORMAT, _FORMAT_2, _FORMAT_1):
                raise ValueError(manifest["format"])
            saved, owner = decode(manifest["state"], arrays), manifest["owner"]
        except (InputError, PermissionError):
            raise
        except Exception as error:  # a damaged archive can fail in zipfile, NumPy or JSON
            raise InputError(
                f"{self.path} is damaged or is not a checkpoint; remove it or name another file."
            ) from error
        saved = _compat.map_instances(torch.Tensor, lambda x: x.to(problem.device), saved)
        if manifest["format"] != _FORMAT and problem.model is rtm and _RHO not in owner:
            if _RHO not in self.owner:
                raise InputError(
                    f"The checkpoint {self.path} is from a release in which rtm had a default rho. "
                    f"To resume it, pass rho={default_rho(problem.net, problem.topics)}; or remove "
                    "it to start afresh."
                )
            owner[_RHO] = self.owner[_RHO]  # the model's densities show whether it is the same
        if manifest["format"] == _FORMAT_1:
            self.start, what = _values_of_version_1(saved, owner, self.owner, problem)
            return self._refuse(what) if what else None
        if manifest["format"] == _FORMAT_2:
            # Its digest of the data included notes that have since changed, so only the model's
            # densities are compared, which depend on the data too.
            owner[DATA] = self.owner[DATA]
            saved = _from_svi_2(saved) if "course" in saved else saved
            if difference(owner, self.owner) == MODEL:
                self._refuse(f"{DATA}, or {MODEL}")
        if what := difference(owner, self.owner):
            self._refuse(what)
        shapes = {name: site.shape for name, site in problem.structure.latents.items()}
        ended = (each[".point"][".latents"] for each in saved.get(".ended", ()))
        for latents in (saved["point"]["latents"], *ended):
            if {name: np.shape(value) for name, value in latents.items()} != shapes:
                self._refuse(MODEL)
        # An edited model may differ at the saved values, though not at the random points.
        here = self.behaviour.at(Point(**saved["point"]))
        if difference({"here": manifest["behaviour"]}, {"here": here}):
            self._refuse(MODEL)
        # Format 2 has a weight for samplers after each weight and balance.
        self.link_settings = {name: x[:2] for name, x in manifest["link_settings"].items()}
        self.saved = saved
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


class Behaviour:
    """A model is known by its densities and gradients, on a sample of a large network."""

    def __init__(self, problem: Problem) -> None:
        self.whole = problem
        self.problem, self.rows = probes.on_sample(problem, pieces.sample_size(problem.net))

    def at(self, point: Point) -> dict[str, float]:
        sites, before = self.whole.structure.latents, self.whole.params()
        latents = {
            n: x[self.rows] if sites[n].per_document else x for n, x in point.latents.items()
        }
        self.whole.set_params(point.params)
        try:
            return probes.fingerprint(self.problem, latents)
        finally:
            self.whole.set_params(before)

    def at_random(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for spread in _SPREADS:
            with probes.random_point(self.whole, self.rows, spread) as latents:
                each = probes.fingerprint(self.problem, latents)
            found |= {f"{name} {spread}": value for name, value in each.items()}
        return found


def identity(problem: Problem, method: Method, init: Init, seed: int) -> dict[str, Any]:
    """All that decides where a fit ends. Each key completes "a fit with ..." in a refusal."""
    settings = _settings(method)
    options = {"topics": problem.topics, **problem.options}
    return {
        DATA: _digest(partial(_data, problem.net)),
        "another seed": int(seed),
        "another method": method.name,
        "another start": _digest(partial(encode, init)),
        "another dtype": str(problem.dtype),
        **{
            f"another value of {name}": _digest(partial(encode, value))
            for name, value in (options | settings).items()
            if value is not None
        },
        MODEL: Behaviour(problem).at_random(),
    }


def difference(one: dict[str, Any], other: dict[str, Any]) -> str:
    """The first way in which two identities differ, or ""."""
    for what in one | other:
        a, b = one.get(what), other.get(what)
        if isinstance(a, dict) and isinstance(b, dict):  # another processor may round differently
            if a.keys() != b.keys() or not np.allclose(
                [*a.values()], [b[key] for key in a], 1e-5, 1e-6, True
            ):
                return what
        elif a != b:
            return what
    return ""


def _data(net: DocumentNetwork, arrays: Arrays) -> list[Any]:
    """What a model can read of a network, without the notes on how it was made."""
    whole = encode_network(net._replace(references=None), arrays)  # embeddings go in `arrays`
    return [whole[part] for part in ("ids", "vocabulary", "counts", "links", "metadata")]


def _settings(method: Any) -> dict[str, Any]:
    settings = settings_of(method)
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


def _values_of_version_1(
    saved: Saved, then: dict[str, Any], now: dict[str, Any], problem: Problem
) -> tuple[dict[str, Any] | None, str]:
    """The values in a version-1 checkpoint, as a start; and how its fit differs, or "".

    Its digests of the data and the model cannot be made again. Shapes stand in, which is safe
    because the fit only starts from these values.
    """
    compared = [what for what in then if what not in (DATA, MODEL)]
    what = difference({key: then[key] for key in compared}, {key: now.get(key) for key in compared})
    if "training" in saved:
        params = saved["training"]["params"].items()
        values = {k.split(".")[1]: x.softmax(-1) for k, x in params if k.endswith(".log_shares")}
    else:
        state = saved[".current"][0][".state"] if saved[".current"] else saved[".ended"][-1]
        values = dict(state[".point"][".latents"])
        values |= {f"{name}_unconstrained": x for name, x in state[".point"][".params"].items()}
        for name, concentration in state.get(".values", {}).items():  # vb's own values
            if name in problem.structure.latents and problem.structure.latents[name].is_simplex:
                values[name] = concentration / concentration.sum(-1, keepdim=True)
    sites = problem.structure.latents
    if any(name in sites and sites[name].shape != x.shape for name, x in values.items()):
        what = what or DATA
    return values or None, what


def _from_svi_2(saved: Saved) -> Saved:
    """In release 0.2, `svi` had a loop of its own, and so a layout of its own."""
    history = saved["course"]["history"]
    stepper = saved["training"] | saved["course"] | {"latest": history[-1]}
    return {"point": saved["point"], ".current": [stepper, state_dict(LoopState(history))]}
