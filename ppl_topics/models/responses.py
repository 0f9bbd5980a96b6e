"""A response: its column as numbers, its regression on the topics, and its pull on them."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.runtime import effectful
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.ids import as_text
from ppl_topics.data.metadata import metadata_column
from ppl_topics.errors import InputError, require_amount
from ppl_topics.io.columns import listed, typed
from ppl_topics.kernels.assignments import mean_assignments
from ppl_topics.kernels.counts import Counts
from ppl_topics.models import priors, tensors
from ppl_topics.models.distributions import documents
from ppl_topics.models.likelihoods import WordMixture
from ppl_topics.models.settings import chosen

FAMILIES = ("gaussian", "binary", "categorical", "count")
MOST_LABELS = 1000


@dataclass(frozen=True)
class Response:
    name: str
    family: str
    labels: list[Any]  # of a binary or categorical response, sorted
    centre: float  # the mean and standard deviation of a Gaussian one; the mean of a count
    scale: float
    values: Tensor  # [documents] in float64: numbers, or positions in `labels`
    known: Tensor  # [documents]; elsewhere `values` holds a placeholder


def read(net: DocumentNetwork, response: Any, family: str | None = None) -> Response:
    """Read a metadata column as a response, for `response`, `glm` and `steer`.

    Its labels and scale are those of the fitted documents, and new documents' values are not read.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    response : str
        The column. It may have blanks.
    family : {"gaussian", "binary", "categorical", "count"}, optional
        By default, numbers are Gaussian and anything else is labels.

    Returns
    -------
    Response
        With each document's `values`, whether they are `known`, the `family` and any `labels`.

    Examples
    --------
    >>> y = blocks.read_response(net, "venue")
    >>> y.family, y.labels
    ('categorical', ['Astronomy', 'Botany', 'Cookery'])
    """
    if not pd.api.types.is_scalar(response) or response is None:
        raise InputError(
            f"response must name a metadata column; there are {listed(net.metadata) or 'none'}."
        )
    coding = priors.default(f"response:{response}", _coding, net, response, family)
    values = _numbers(net, response, coding["labels"])
    known = ~np.isnan(values)
    placeholder = coding["centre"] if coding["family"] == "gaussian" else 0.0
    filled = torch.tensor(np.where(known, values, placeholder))
    return Response(values=filled, known=torch.tensor(known), **coding)


def positive(option: str, value: Any) -> float | None:
    """An option that may be unset."""
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise InputError(f"{option} must be a positive number, not {value!r}.")
    return None if value is None else float(value)


def _column(net: DocumentNetwork, name: Any) -> pd.Series:
    """Numbers that look like timestamps were read as dates, but a response keeps its numbers."""
    column = net.metadata[metadata_column(net, name)]
    written = net.metadata.get(f"{column.name} (as written)", column)
    return written.rename(column.name) if pd.api.types.is_numeric_dtype(written) else column


@effectful(type="response")
def _numbers(net: DocumentNetwork, name: Any, labels: list[Any]) -> np.ndarray:
    """NaN where missing. For new documents a handler answers instead, and nothing is read."""
    column = _column(net, name)
    if not labels:
        numeric = column if pd.api.types.is_numeric_dtype(column) else _cleaned(column)
        return numeric.to_numpy(float, na_value=np.nan)
    codes, distinct = pd.factorize(column)
    found = as_text(labels).get_indexer(as_text(distinct))
    return np.append(np.where(found < 0, np.nan, found), np.nan)[codes]  # missing has code -1


def _cleaned(column: pd.Series) -> pd.Series:
    return typed(column.astype(object))


def _coding(net: DocumentNetwork, name: Any, family: Any) -> dict[str, Any]:
    if family is not None and str(family).lower() not in FAMILIES:
        raise InputError(f"family must be one of {', '.join(FAMILIES)}, not {family!r}.")
    column = _column(net, name)
    present = _cleaned(column).dropna().infer_objects()
    if present.empty:
        raise InputError(f"The response {name!r} is missing for every document.")
    if present.nunique() < 2:
        raise InputError(f"The response {name!r} has one value only, so there is nothing to learn.")
    family = _usual_family(name, present) if family is None else family.lower()
    coding = {"name": str(column.name), "family": family, "labels": [], "centre": 0.0, "scale": 1.0}
    if family in ("binary", "categorical"):
        return coding | {"labels": _labels(name, column, family)}
    if not pd.api.types.is_numeric_dtype(present):
        raise InputError(
            f"A {family} response must be numbers, but {name!r} holds {_a_word(present)!r}."
        )
    values = present.to_numpy(float)
    if not np.isfinite(values).all():
        raise InputError(f"The response {name!r} holds an infinite value.")
    if family == "count" and (odd := (values < 0) | (values != values.round())).any():
        raise InputError(
            f"Counts are whole numbers of 0 or more, but {name!r} holds {values[odd][0]:g}."
        )
    return coding | {"centre": float(values.mean()), "scale": float(values.std())}


def _a_word(values: pd.Series) -> str:
    words = values[pd.to_numeric(values.astype(str), errors="coerce").isna()]
    return str((values if words.empty else words).iloc[0])[:60]


def _usual_family(name: Any, present: pd.Series) -> str:
    if pd.api.types.is_numeric_dtype(present) and not pd.api.types.is_bool_dtype(present):
        return "gaussian"
    if pd.to_numeric(present.astype(str), errors="coerce").notna().mean() > 0.5:
        raise InputError(
            f"The response {name!r} is mostly numbers but holds {_a_word(present)!r}: "
            'leave such cells empty, or pass family="categorical".'
        )
    return "binary" if present.nunique() == 2 else "categorical"


def _labels(name: Any, column: pd.Series, family: str) -> list[Any]:
    present = column[_cleaned(column).notna().to_numpy()].astype(object).infer_objects()
    distinct = present.unique()
    labels = sorted(
        distinct.tolist() if pd.api.types.is_numeric_dtype(present) else set(as_text(distinct))
    )
    if family == "binary" and len(labels) != 2:
        raise InputError(f"A binary response has two values, but {name!r} has {listed(labels, 5)}.")
    if len(labels) > MOST_LABELS:
        raise InputError(
            f"The response {name!r} has {len(labels):,} labels, past the limit of {MOST_LABELS:,}."
        )
    return labels


_E_STEPS = 4
_PSEUDO_COUNT = 0.1


@effectful(type="zbar")
def evaluate(words: WordMixture) -> Tensor:
    """A handler's `_pyro_zbar(msg)` may supply another value, as `vb` does."""
    return mean_assignments(*words.kernel_arguments(words.counts))


@effectful(type="inferred_zbar")
def infer(counts: Counts, beta: Tensor) -> Tensor:
    """A fixed number of E-steps from even proportions, so it is one smooth function of beta."""
    topics, lengths = beta.shape[-2], counts.lengths[:, None]
    zbar = beta.new_full((*beta.shape[:-2], len(lengths), topics), 1 / topics)
    for _ in range(_E_STEPS):
        theta = (zbar * lengths + _PSEUDO_COUNT) / (lengths + topics * _PSEUDO_COUNT)
        zbar = mean_assignments(counts, theta, beta)
    return zbar


# Topics can fit a response's noise through rare words, so full supervision takes this many tokens
# for each word of the vocabulary.
_TOKENS_PER_WORD = 350
_RIDGE = 3.0  # on the steering weights, in documents


def glm(
    zbar: Tensor,
    y: Response,
    *,
    scale: float | None = None,
    noise: float | None = None,
    least_noise: float | None = None,
) -> Any:
    """A generalised linear model of a response on the topics, with the site "coefficients".

    With s = zbar · coefficients, the response is::

        gaussian     Normal(its mean + its sd * s, noise),  noise ~ InverseGamma(1, its sd)
        binary       Bernoulli, with log odds s
        categorical  Categorical, with a column of coefficients and a logit s for each label
        count        negative binomial about its mean * exp(s),  dispersion ~ LogNormal(-1, 1)

    Parameters
    ----------
    zbar : Tensor
        [documents, topics], as from `inferred_zbar`.
    y : Response
        From `read_response`.
    scale : float, optional
        Of the coefficients' normal prior: by default 2, or 5 for labels.
    noise : float, optional
        A fixed noise for a Gaussian response, in its own units.
    least_noise : float, optional
        A floor for a learned noise, as a share of the response's sd. Its prior is then Pareto.

    Returns
    -------
    Distribution
        Of each document's response, to pass to `response`.

    Examples
    --------
    >>> blocks.glm(fit.values["theta"], blocks.read_response(net, "venue")).probs.shape
    torch.Size([60, 3])
    """
    shape = zbar.shape[-1], *([len(y.labels)] if y.family == "categorical" else [])
    scale = positive("coefficient_scale", scale) or (5.0 if y.labels else 2.0)
    score = _linear("coefficients", zbar, shape, scale).double()
    if y.family == "binary":
        return dist.Bernoulli(logits=score)
    if y.family == "categorical":
        return dist.Categorical(logits=score)
    if y.family == "count":
        size = 1 / pyro.sample("dispersion", dist.LogNormal(-1.0, 1.0)).double()
        return dist.NegativeBinomial(size, logits=score + math.log(y.centre) - size.log())
    spread: Any = positive("noise", noise)
    if spread is None:
        spread = pyro.sample("noise", _noise_prior(y.scale, least_noise)).double()
    return dist.Normal(y.centre + y.scale * score, spread)


def steer(
    net: DocumentNetwork, zbar: Tensor, y: Response, supervision: float | None = None
) -> None:
    """Make a response pull on the topics, with the factor "steering".

    One response weighs little against a document's words. This adds a heavier ridge regression of
    the standardised response on the topics, as `pt.models.slda` sets out.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    zbar : Tensor
        [documents, topics], as from `inferred_zbar`.
    y : Response
        From `read_response`.
    supervision : float, optional
        At 1, a response weighs as much as its document's words. If unset, `pt.fit` chooses it.

    Examples
    --------
    >>> zbar = blocks.inferred_zbar(net, blocks.topic_words(net, 3))
    >>> blocks.steer(net, zbar, blocks.read_response(net, "venue"), supervision=0.5)
    """
    if supervision is None:
        supervision = chosen("supervision", _usual_supervision, net)
    require_amount("supervision", supervision, finite=True)
    if not (weight := supervision * priors.default("length", _mean_length, net)):
        return
    target = _standardised(y).to(zbar)
    shape = zbar.shape[-1], *target.shape[1:]
    errors = (target - _linear("steering_weights", zbar, shape, (_RIDGE * weight) ** -0.5)).square()
    errors = errors.sum(-1) if target.dim() == 2 else errors
    with documents(net, "steering"):
        pyro.factor("steering", -0.5 * weight * y.known * errors)


def _standardised(y: Response) -> Tensor:
    if y.family == "categorical":
        count = len(y.labels)
        return (torch.nn.functional.one_hot(y.values.long(), count) - 1 / count) * math.sqrt(2)
    if y.family == "count":
        return y.values.log1p() - math.log1p(y.centre)
    return 2 * y.values - 1 if y.family == "binary" else (y.values - y.centre) / y.scale


def _usual_supervision(net: DocumentNetwork) -> float:
    return float(f"{min(1, net.counts.sum() / len(net.vocabulary) / _TOKENS_PER_WORD):.3g}")


def _mean_length(net: DocumentNetwork) -> float:
    return float(net.counts.sum()) / len(net)


def _linear(name: str, zbar: Tensor, shape: tuple[int, ...], scale: float) -> Tensor:
    infer: Any = {"axes": ("topic", "label")[: len(shape)]}
    prior = dist.Normal(0.0, scale).expand(shape).to_event()
    weights = tensors.shared(pyro.sample(name, prior, infer=infer), len(shape))
    return zbar @ weights if len(shape) == 2 else tensors.weighted_sum(zbar, weights)


def _noise_prior(scale: float, least: Any) -> Any:
    if positive("least_noise", least):
        return dist.Pareto(least * scale, 1.0)
    # It vanishes at 0 faster than any likelihood grows, so there is always a maximum.
    return dist.InverseGamma(1.0, scale)
