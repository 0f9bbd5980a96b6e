"""Opening a saved fit. Nothing in the file is ever run."""

import inspect
import json
import zipfile
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import torch

from ppl_topics.errors import InputError
from ppl_topics.fitted.unsaved import UnsavedMethod
from ppl_topics.inference import METHODS
from ppl_topics.inference.method import Estimate, Method, Stop
from ppl_topics.inference.problem import Model, Point, Problem
from ppl_topics.limits import require_memory
from ppl_topics.models import hints
from ppl_topics.models.link_term import name_of
from ppl_topics.network.tokeniser import OPTIONS as TOKENISER_OPTIONS
from ppl_topics.result.fit import Fit
from ppl_topics.storage import migrations
from ppl_topics.storage.fits import FORMAT, VERSION, file_at
from ppl_topics.storage.networks import decode_network
from ppl_topics.storage.values import decode

_DTYPES = {"float32": torch.float32, "float64": torch.float64}


def load(
    path: str | PathLike[str],
    model: Model | None = None,
    *,
    method: Method | None = None,
    **model_options: Any,
) -> Fit:
    """Open a saved fit, or the `--out` folder that holds one, on the CPU.

    The tables always load. `model` and the options supply again what was the user's own code:
    a model, a `method=`, a `potential=`, or a `tokenizer=`, `analyzer=` or `preprocessor=`.
    """
    file = file_at(path)
    if not file.is_file():
        raise InputError(f"There is no saved fit at {file}.")
    try:
        arrays = _read(file)
        manifest = json.loads(arrays["manifest"].tobytes())
        if manifest["format"] != FORMAT:
            raise ValueError("it is some other archive")
        if manifest["version"] > VERSION:
            raise InputError(
                f"{file} was saved by a newer ppl_topics (format {manifest['version']}; this one "
                f"reads up to {VERSION}), so upgrade to open it."
            )
        if manifest["version"] == 1:
            manifest = migrations.fit_from_version_1(manifest)
        return _fit(manifest, arrays, model, method, model_options)
    except (InputError, PermissionError):
        raise
    except Exception as error:  # a damaged archive can fail in zipfile, NumPy, JSON or SciPy
        raise InputError(f"{file} is damaged or is not a saved fit.") from error


def _read(file: Any) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(file) as archive:
        require_memory(sum(entry.file_size for entry in archive.infolist()), f"Opening {file}")
    with np.load(file, allow_pickle=False) as stored:
        return dict(stored)


def _require_accepted(model: Model, options: dict[str, Any]) -> None:
    if not callable(model):
        raise InputError(f"The model must be a function such as pt.models.itopic, not {model!r}.")
    try:
        inspect.signature(model).bind_partial(**hints.own_options(model, options))
    except TypeError as error:
        raise InputError(f"{name_of(model)} {error}.") from None


def _fit(
    saved: dict[str, Any],
    arrays: Mapping[str, np.ndarray],
    model: Model | None,
    method: Method | None,
    given: dict[str, Any],
) -> Fit:
    def each(part: str) -> dict[str, Any]:
        return {name: decode(value, arrays, name) for name, value in saved[part].items()}

    options, settings = each("options"), each("settings")
    others = {name: value for name, value in given.items() if name not in options}
    tokenising = {name: others.pop(name) for name in TOKENISER_OPTIONS if name in others}
    settings |= {name: others.pop(name) for name in settings if name in others}
    options |= {name: value for name, value in given.items() if name in options} | others
    model = decode(saved["model"], arrays, "model") if model is None else model
    _require_accepted(model, others)
    net = decode_network(saved["network"], arrays, tokenising)
    problem = Problem(
        model,
        net,
        int(saved["topics"]),
        options,
        decode(saved["link_weights"], arrays),
        each("defaults"),
        _DTYPES[saved["dtype"]],
    )
    stacked = each("restarts")
    estimate = Estimate(
        Point(each("latents"), each("params")),
        decode(saved["history"], arrays).tolist(),
        Stop[saved["stop"]],
        saved["reason"],
        draws=each("draws"),
        sample_stats=each("sample_stats"),
        arrays=each("arrays"),
        restarts=[dict(zip(stacked, x, strict=True)) for x in zip(*stacked.values(), strict=True)],
    )
    theta, beta = decode(saved["theta"], arrays), decode(saved["beta"], arrays)
    if theta.shape != (len(net), len(beta)) or beta.shape[1] != len(net.vocabulary):
        raise ValueError("the tables do not match the network")
    return Fit(problem, _method(saved, settings, method), estimate, saved["seed"], theta, beta)


def _method(saved: dict[str, Any], settings: dict[str, Any], given: Method | None) -> Method:
    name = saved["method"]
    if given is not None:
        if not isinstance(given, Method) or given.name != name:
            raise InputError(f"This fit was made with the method {name!r}, not {given!r}.")
        return given
    return (
        UnsavedMethod(name, saved["is_posterior"])
        if saved["own_method"]
        else METHODS[name](**settings)
    )
