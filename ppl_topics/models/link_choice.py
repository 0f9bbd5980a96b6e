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
    burstiness: float | None = None,
) -> None:
    """`lda`, with each link observed as its source's choice of a target:

        P(i links to j) ∝ popularity_j * exp(strength * potential(θ_i, θ_j))

    Each network has its own strength, with a Normal(0, 5) prior, unless you give one for all. The
    potential may have parameters of its own. For `possible`, see `blocks.link_choice`.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta, burstiness=burstiness)
    start: Any = {"initial": torch.ones(())}  # at 0, the potential's own parameters could not move
    strengths = {}
    for network in net.link_sets if strength is None else ():
        site = "strength" if len(net.link_sets) == 1 else f"strength:{network}"
        strengths[network] = pyro.sample(site, dist.Normal(0.0, 5.0), infer=start)
    blocks.link_choice(
        "links", net, theta, potential, strength=strengths or strength, possible=possible
    )
