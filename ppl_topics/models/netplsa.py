"""NetPLSA (Mei, Cai, Zhang and Zhai, 2008), as the iTopicModel paper writes it."""

from numbers import Real

from pyro import poutine
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration, LinkWeight, Potential
from ppl_topics.models.potentials import quadratic


def netplsa(
    net: DocumentNetwork,
    topics: int,
    *,
    alpha: Concentration = 1.0,
    eta: Concentration = None,
    lam: float | None = None,
    potential: Potential = quadratic,
    link_weight: LinkWeight = None,
    balance: LinkWeight = None,
    burstiness: float | None = None,
) -> None:
    """NetPLSA: `plsa`, with a penalty on the squared distance between linked documents.

    With w the links' weights, the log density is Eq 13 of the iTopicModel paper::

        (1 - lam) * (the log density of plsa) - lam * Σ_ij w_ij |θ_i - θ_j|² / 2

    With `lam` unset, the first factor is 1 and the second is `link_weight` (Eq 12). With a
    `balance`, which `pt.fit` chooses along with an unset weight, the links' term is `itopic`'s::

        link_weight * (-Σ_ij w'_ij |θ_i - θ_j|² / 2 - balance * Σ_ij w'_ij * Σ_k vol_k²)

    Parameters
    ----------
    net, topics, alpha, eta, burstiness
        As in `plsa`.
    lam : float, optional
        The links' share of the objective, from 0 to below 1. Give this or `link_weight`.
    potential : callable
        What takes the place of minus half the squared distance.
    link_weight, balance : float or dict, optional
        As in `itopic`.

    Examples
    --------
    >>> pt.fit(pt.models.netplsa, net, topics=3, lam=0.7).options["lam"]
    0.7
    """
    if lam is not None and not (isinstance(lam, Real | Tensor) and 0 <= float(lam) < 1):
        raise InputError(f"lam must be at least 0 and below 1, not {lam!r}.")
    if lam is not None and link_weight is not None:
        raise InputError("netplsa takes lam or link_weight, not both.")
    with poutine.scale(scale=1.0 - (lam or 0.0)):
        beta = blocks.topic_words(net, topics, eta)
        theta = blocks.doc_topics(net, topics, alpha)
        blocks.words(net, theta, beta, burstiness=burstiness)
    weight = link_weight if lam is None else lam
    blocks.link_factor("links", net, theta, potential, weight=weight, balance=balance)
