"""Topics that explain which documents are linked, with a learned strength."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration, Possible, Potential
from ppl_topics.models.potentials import inner_product


def link_choice(
    net: DocumentNetwork,
    topics: int,
    *,
    alpha: Concentration = None,
    eta: Concentration = None,
    potential: Potential = inner_product,
    strength: float | None = None,
    possible: Possible | None = None,
    deals: int | None = None,
    burstiness: float | None = None,
) -> None:
    """`lda`, with each link observed as its source's choice of a target, at a learned strength.

    The links are taken to arise with::

        P(i links to j) ∝ popularity_j * exp(f_ij),  f_ij = strength * potential(θ_i, θ_j)

    They are dealt into sets of five, in which the popularities cancel. With π running over the ways
    to pair a set's sources i with its targets j, the log density is that of `lda` plus::

        log Normal(strength | 0, 5) + Σ_sets (Σ_a f(i_a, j_a) - log Σ_π exp Σ_a f(i_a, j_π(a)))

    The sum is a mean over `deals` such dealings: one for a mode, and two for a posterior.

    A joint mode would overstate the strength, since each θ bends towards its own links. So `em`,
    `vem` and `map` fit it first, at the proportions that the words alone give, and then hold it.

    Parameters
    ----------
    net, topics, alpha, eta, burstiness
        As in `lda`.
    potential : callable
        A log score for each pair. It may have sites or parameters of its own.
    strength : float, optional
        A fixed strength. By default each network has a site, "strength" or "strength:NETWORK".
    possible, deals : optional
        Which pairs could have been linked, and how often the links are dealt; see the block.

    Examples
    --------
    >>> found = pt.fit(pt.models.link_choice, net, topics=3)
    >>> bool(found.values["strength"] > 1)
    True
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta, burstiness=burstiness)
    start: Any = {"initial": torch.ones(())}  # at 0, the potential's own parameters could not move
    strengths = {}
    for network in net.link_sets if strength is None else ():
        site = "strength" if len(net.link_sets) == 1 else f"strength:{network}"
        strengths[network] = pyro.sample(site, dist.Normal(0.0, 5.0), infer=start)
    given = strengths or strength
    blocks.link_choice(
        "links", net, theta, potential, strength=given, possible=possible, deals=deals
    )
