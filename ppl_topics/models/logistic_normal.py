"""Blocks for proportions that depend on covariates, and on one another."""

from functools import lru_cache
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import tensors
from ppl_topics.models.distributions import derived, documents
from ppl_topics.models.formulas import design

_LKJ_CONCENTRATION = 2.0
_SCALE_SPREAD = 0.5  # of the logarithm of a topic's standard deviation


def regression(
    net: DocumentNetwork,
    topics: int,
    formula: str | None = None,
    *,
    scale: float = 1.0,
    name: str = "prevalence",
) -> Tensor:
    """Sample a linear predictor for each document and topic, from a formula over the metadata.

    The latent site "NAME_weights" is for the standardised terms. "NAME_coefficients" holds the same
    in the columns' own units, for `fit.table`.

    Parameters
    ----------
    net, formula
        As in `design`.
    topics : int
        How many topics there are.
    scale : float
        The standard deviation of the weights' normal prior.
    name : str
        What the two sites' names begin with.

    Returns
    -------
    Tensor
        [documents, topics], to pass to `logistic_normal` as its mean, for instance.

    Examples
    --------
    >>> blocks.regression(net, 3, "s(year) + venue").shape
    torch.Size([60, 3])
    """
    x = design(net, formula)
    axes: Any = {"axes": (f"{name}_term", "topic"), "labels": {f"{name}_term": x.terms}}
    prior = dist.Normal(torch.zeros(len(x.terms), topics), scale).to_event(2)
    weights = pyro.sample(f"{name}_weights", prior, infer=axes | {"initial": torch.zeros(())})
    derived(f"{name}_coefficients", x.in_own_units(weights.detach()), axes)
    return x.standardised @ tensors.shared(weights, 2)


def logistic_normal(
    net: DocumentNetwork,
    topics: int,
    mean: Tensor | None = None,
    *,
    spread: float | Tensor | None = None,
    name: str = "logits",
) -> Tensor:
    """Sample each document's proportions as the softmax of a normal row, in place of `doc_topics`.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    topics : int
        How many topics there are.
    mean : Tensor, optional
        [topics] or [documents, topics], such as a `regression`. By default it is one learned row.
    spread : float or Tensor, optional
        The logits' standard deviations, if they are to be independent. By default their covariance
        is learned, and `fit.table("NAME_correlation")` shows how the topics go together.
    name : str
        The name of the site that holds the logits.

    Returns
    -------
    Tensor
        [documents, topics], with rows that sum to 1.

    Examples
    --------
    >>> blocks.logistic_normal(net, 3, blocks.regression(net, 3, "year")).shape
    torch.Size([60, 3])
    """
    mean = regression(net, topics, name=f"{name}_mean") if mean is None else mean
    if spread is None:
        prior = dist.MultivariateNormal(mean, scale_tril=_covariance_root(topics, name))
    else:
        prior = dist.Normal(mean + torch.zeros(topics), spread).to_event(1)
    infer: Any = {"axes": ("document", "topic"), "labels": {"document": net.ids}, "initial": mean}
    with documents(net, name):
        return pyro.sample(name, prior, infer=infer).softmax(-1)


def _covariance_root(topics: int, name: str) -> Tensor:
    """Adding one number to all of a row's logits changes nothing, so "NAME_correlation" is that of
    the logits less their mean: the part that the words can tell."""
    infer: Any = {"axes": ("topic",), "initial": torch.ones(())}
    prior = dist.LogNormal(torch.zeros(topics), _SCALE_SPREAD).to_event(1)
    root = pyro.sample(f"{name}_scale", prior, infer=infer)[..., None]
    if topics > 1:
        infer = {"initial": torch.eye(topics)}
        prior = _lkj(topics, torch.get_default_dtype(), torch.get_default_device())
        root = root * pyro.sample(f"{name}_cholesky", prior, infer=infer)
        centred = (root - root.mean(-2, keepdim=True)).detach()
        centred = centred / centred.norm(dim=-1, keepdim=True)
        derived(f"{name}_correlation", centred @ centred.mT, {"axes": ("topic", "topic")})
    return root


@lru_cache(16)
@torch.inference_mode(False)
def _lkj(topics: int, dtype: torch.dtype, device: torch.device) -> Any:
    return dist.LKJCholesky(topics, torch.tensor(_LKJ_CONCENTRATION, dtype=dtype, device=device))
