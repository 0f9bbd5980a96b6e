"""A fit as a manifest and plain arrays."""

import inspect
from collections.abc import Callable
from dataclasses import asdict
from os import PathLike
from typing import Any

import numpy as np
import torch

from ppl_topics import models
from ppl_topics.inference import METHODS
from ppl_topics.inference.method import settings_of
from ppl_topics.results.state import FittedState
from ppl_topics.results.storage import archives
from ppl_topics.results.storage.archives import encode_network
from ppl_topics.results.storage.values import Arrays, encode, is_unsaved


def save(
    fit: FittedState, path: str | PathLike[str], further: Callable[[Arrays], dict[str, Any]]
) -> None:
    """`further` gives more entries for the manifest, and adds their arrays."""
    arrays: Arrays = {}
    archives.write(path, _manifest(fit, arrays) | further(arrays), arrays)


def has_own_code(fit: FittedState) -> bool:
    """Whether it needs anything to run that a file does not hold."""
    parts = (encode(part, {}) for part in (fit.problem.model, *fit.problem.options.values()))
    return any(map(is_unsaved, parts)) or type(fit.method) not in METHODS.values()


def _manifest(fit: FittedState, arrays: Arrays) -> dict[str, Any]:
    def each(values: Any) -> dict[str, Any]:
        return {name: encode(value, arrays) for name, value in values.items()}

    problem, estimate, method = fit.problem, fit.estimate, fit.method
    options = dict(problem.options)
    if any(problem.model is model for model in models.BUILT_IN.values()):
        # A later release may have other defaults.
        parameters = inspect.signature(problem.model).parameters.values()
        options = {
            p.name: p.default for p in parameters if p.default not in (p.empty, None)
        } | options
    own_method = type(method) not in METHODS.values()
    first = next(iter(estimate.restarts), {})
    return {
        "format": archives.FORMAT,
        "version": archives.VERSION,
        "model": encode(problem.model, arrays),
        "topics": problem.topics,
        "options": each(options),
        "chosen": asdict(problem.settings),
        "encodings": each(problem.encodings),
        "dtype": str(problem.dtype).removeprefix("torch."),
        "seed": int(fit.seed),
        "method": method.name,
        "own_method": own_method,
        "is_posterior": method.is_posterior,
        "settings": {} if own_method else each(settings_of(method)),
        "theta": encode(fit.theta, arrays),
        "beta": encode(fit.beta, arrays),
        "latents": each(estimate.point.latents),
        "params": each(estimate.point.params),
        "arrays": each(estimate.arrays),
        "history": encode(np.array(estimate.history, float), arrays),
        "draws": each(estimate.draws),
        "sample_stats": each(estimate.sample_stats),
        "restarts": each({key: torch.stack([r[key] for r in estimate.restarts]) for key in first}),
        "stop": estimate.stop.name,
        "reason": estimate.reason,
        "network": encode_network(fit.net, arrays),
    }
