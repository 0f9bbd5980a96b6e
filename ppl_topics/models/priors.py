"""Dirichlet priors: from a user's `alpha` or `eta`, or by default as docs/defaults.md explains."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from pyro.poutine.runtime import effectful
from torch import Tensor

from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.errors import InputError
from ppl_topics.models.distributions import Dirichlet

__all__ = ["default"]

Concentration: TypeAlias = float | np.ndarray | Tensor | pd.Series | pd.DataFrame | list[Any] | None


@effectful(type="default")
def default(key: str, rule: Callable[..., Any], *args: Any) -> Any:
    """Work a figure out once from the fitted documents, and keep it with the fit.

    A model also runs on minibatches and on new documents. A mean or a count that it took afresh
    from each of those would put them on different scales.

    Parameters
    ----------
    key : str
        A name for the figure, which no other figure of the model has.
    rule : callable
        Works it out. For the fit to be saved, it must return numbers, text, arrays or lists.
    *args
        The arguments of `rule`.

    Returns
    -------
    object
        `rule(*args)`, as it was for the fitted documents.

    Examples
    --------
    >>> from ppl_topics.models import priors
    >>> priors.default("size", len, net)
    60
    """
    return rule(*args)


def declared(
    axes: tuple[str, ...], labels: dict[str, Any], concentration: Concentration, argument: str
) -> Any:
    """What `inference.structure` reads: a site's axes, and the value that its block was given."""
    return {"axes": axes, "labels": labels, "concentration": concentration, "argument": argument}


def dirichlet(name: str, value: Concentration, shape: tuple[int, int]) -> Dirichlet:
    """A Dirichlet for each of `shape[0]` rows; `value` broadcasts to `shape`."""
    build: Callable[..., Dirichlet] = _built_once if isinstance(value, int | float) else _built
    return build(name, value, shape, torch.get_default_dtype(), torch.get_default_device())


def _built(
    name: str, value: Any, shape: tuple[int, int], dtype: torch.dtype, device: torch.device
) -> Dirichlet:
    try:
        if not isinstance(value, Tensor):
            value = torch.tensor(np.asarray(value, float), dtype=dtype)
        concentration = value.to(device, dtype)
        expanded = concentration.expand(*np.broadcast_shapes(value.shape, shape))
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a number, {shape[1]} numbers, or an array of shape {list(shape)}."
        ) from None
    if (
        not concentration.requires_grad
        and not 0 < concentration.min() <= concentration.max() < np.inf
    ):
        raise InputError(f"{name} must be positive and finite.")
    return Dirichlet(expanded, validate_args=False)


# A model is run at every step, and a number's prior is one shared scalar.
_built_once = lru_cache(64)(torch.inference_mode(False)(_built))


def by_label(name: str, value: Concentration, labels: pd.Index, axis: int) -> Concentration:
    """Put a table's rows (`axis` 0) or columns (1) in the order of `labels`."""
    if not isinstance(value, pd.DataFrame) and not (axis and isinstance(value, pd.Series)):
        return value
    own = value.axes[-axis].astype(str)
    order = own.get_indexer(labels) if own.is_unique else np.full(len(labels), -1)
    if (order < 0).any():
        raise InputError(f"{name} must have exactly one entry for {labels[order.argmin()]!r}.")
    return value.to_numpy().take(order, axis=-axis)


# Dirichlet concentrations for when none is given. docs/defaults.md gives the reasons.
#
# A mode adds the concentration less 1 to each count, and a posterior adds all of it. So each
# default has one rule for a mode and another for a posterior.

_TOPIC_PSEUDO_COUNT = 0.005
_MOST_PSEUDO_WORDS = 2000  # in a topic, over the whole vocabulary
_MOST_PSEUDO_SHARE = 0.25  # of the real words in an average topic
_GIANT = 30  # times the typical document's length
_POSTERIOR_ALPHA_SUM = 6.0
_POSTERIOR_ETA = 0.07

Rule = Callable[..., float]


@dataclass(frozen=True)
class ByPurpose:
    """Calling it gives the default for a mode. A method names the rule that it takes."""

    mode: Rule
    posterior: Rule
    integrated: Rule  # for the mode with the rows integrated out

    def __call__(self, *inputs: Any) -> float:
        return self.mode(*inputs)


def is_giant(lengths: np.ndarray) -> np.ndarray:
    """Documents, such as a book among titles, that must not decide the defaults for the rest."""
    return lengths > _GIANT * np.median(lengths[lengths > 0] if lengths.any() else 0)


def _smoothing(net: DocumentNetwork, topics: int, wanted: float) -> float:
    """A pseudo-count for each word: as wanted, or less where that would drown a topic's words."""
    lengths = pieces.word_totals(net)
    tokens = float(lengths[~is_giant(lengths)].sum())
    most = min(_MOST_PSEUDO_WORDS, _MOST_PSEUDO_SHARE * tokens / topics)
    return min(wanted, max(1e-4, most / len(net.vocabulary)))


default_alpha = ByPurpose(
    mode=lambda net, topics: 1 + _TOPIC_PSEUDO_COUNT,
    posterior=lambda net, topics: round(min(1.0, _POSTERIOR_ALPHA_SUM / topics), 4),
    integrated=lambda net, topics: 1 + _TOPIC_PSEUDO_COUNT,
)
default_eta = ByPurpose(
    mode=lambda net, topics: round(1 + _smoothing(net, topics, 1.0), 4),
    posterior=lambda net, topics: round(_smoothing(net, topics, _POSTERIOR_ETA), 4),
    # Blurred topics need more extreme proportions, which would inflate what their prior learns.
    integrated=lambda net, topics: round(1 + _smoothing(net, topics, 0.05), 4),
)
