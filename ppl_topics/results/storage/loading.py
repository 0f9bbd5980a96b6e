"""Opening a saved fit. Nothing in the file is ever run."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import torch

from ppl_topics.data.word_options import OPTIONS as TOKENISER_OPTIONS
from ppl_topics.errors import InputError, name_of
from ppl_topics.inference import METHODS
from ppl_topics.inference.method import Estimate, Method, Stop
from ppl_topics.inference.problem import Model, Point, Problem, require_model
from ppl_topics.models import hints
from ppl_topics.models.settings import LinkSetting, Settings, signature_of
from ppl_topics.results.describing import summary_of
from ppl_topics.results.fit import Fit
from ppl_topics.results.state import UnsavedMethod
from ppl_topics.results.storage import archives, findings, migrations
from ppl_topics.results.storage.archives import decode_network
from ppl_topics.results.storage.values import decode

_DTYPES = {"float32": torch.float32, "float64": torch.float64}


def load(
    path: str | PathLike[str],
    model: Model | None = None,
    *,
    method: Method | None = None,
    **model_options: Any,
) -> Fit:
    """Open a saved fit, on the CPU. Nothing in the file is ever run.

    Its tables always load. A file holds no code, so a call that runs the model, such as
    `transform`, needs any code of your own to be given again here.

    Parameters
    ----------
    path : str or path
        A file from `Fit.save`, or the `--out` folder of a command.
    model : callable, optional
        The model, if it was your own.
    method : Method, optional
        The method, if it was your own.
    **model_options
        Any other code of your own that the fit used: a `potential`, a `tokenizer`, an `analyzer`,
        a `preprocessor`, or an option of your model.

    Returns
    -------
    Fit

    Examples
    --------
    >>> fit.save("fit.npz")
    >>> pt.load("fit.npz").topics
    3
    """
    with archives.opened(path) as (manifest, arrays):
        if manifest["version"] == 1:
            manifest = migrations.fit_from_version_1(manifest)
        if manifest["version"] <= 2:
            manifest = migrations.fit_from_version_2(manifest)
        return _fit(manifest, arrays, model, method, model_options)


def _require_accepted(model: Model, options: dict[str, Any]) -> None:
    require_model(model)
    try:
        signature_of(model).bind_partial(**hints.own_options(model, options))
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
    links = {name: LinkSetting(*each) for name, each in saved["chosen"]["links"].items()}
    chosen, dtype = Settings(**saved["chosen"] | {"links": links}), _DTYPES[saved["dtype"]]
    problem = Problem(model, net, int(saved["topics"]), options, chosen, each("encodings"), dtype)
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
    summary = findings.decode_summary(saved, arrays, net)
    method = _method(saved, settings, method)
    fit = Fit(problem, method, estimate, saved["seed"], summary.theta, summary.beta)
    summary_of(fit, summary)
    return fit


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
