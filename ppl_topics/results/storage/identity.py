"""Telling whether two calls of `pt.fit` are the same fit, although code cannot be saved."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np
from pyro.optim import PyroOptim

from ppl_topics.data import pieces
from ppl_topics.errors import name_of
from ppl_topics.inference import probes
from ppl_topics.inference.init.initialiser import Init
from ppl_topics.inference.method import Method, settings_of
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.results.storage.archives import encode_network
from ppl_topics.results.storage.values import Arrays, encode

DATA, MODEL = "other documents or links", "another model"
_SPREADS = (1, 3, 9)  # from near the middle of each simplex to near its corners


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
    """All that decides where a fit ends, under the words for a difference in it."""
    settings, net = _settings(method), problem.net._replace(notes=[])
    options = {"topics": problem.topics, **problem.options}
    return {
        DATA: _digest(lambda arrays: encode_network(net, arrays)),
        "another seed": int(seed),
        "another method": method.name,
        "another start": _digest(lambda arrays: encode(init, arrays)),
        "another dtype": str(problem.dtype),
        **{
            f"another value of {name}": _digest(lambda arrays, x=value: encode(x, arrays))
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
