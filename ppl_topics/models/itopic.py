"""iTopicModel (Sun, Han, Gao and Yu, 2009)."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration, IfBalanced, LinkWeight, Potential
from ppl_topics.models.potentials import dirichlet, same_topic


def itopic(
    net: DocumentNetwork,
    topics: int,
    *,
    alpha: Concentration = None,
    eta: Concentration = None,
    potential: Potential | IfBalanced | None = None,
    link_weight: LinkWeight = None,
    balance: LinkWeight = None,
    burstiness: float | None = None,
) -> None:
    """Topics under a Markov random field that draws linked documents together.

    With c the word counts, the log density is

        Σ_k log Dir(β_k | eta) + Σ_d log Dir(θ_d | alpha) + Σ_dw c_dw log Σ_k θ_dk β_kw
        + link_weight * (Σ_ij w'_ij potential(θ_i, θ_j) - balance * Σ_ij w'_ij * Σ_k vol_k²)

    with the last line once for each network. w'_ij is the link's weight times the mean degree
    over √(d_i d_j), and vol_k is topic k's share of the ends of links. The potential is
    `same_topic`, f(θ_i) · f(θ_j) with f(θ) = 0.95 θ⁸ / Σ θ⁸ + 0.05 θ.

    Without a balance the line is link_weight * Σ_ij w_ij potential(θ_i, θ_j), on the raw weights,
    and the potential is `dirichlet`, Σ_k θ_jk log θ_ik. With `alpha=1, eta=1, link_weight=1` that
    is the paper's model (Eq 4–8).

    `pt.fit` chooses whatever is unset, a balance along with a weight, and passes it as the
    argument; `fit.options` lists it all. Under stock Pyro an unset weight is 1.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    potential = potential or IfBalanced(same_topic, otherwise=dirichlet)
    blocks.link_factor("links", net, theta, potential, weight=link_weight, balance=balance)
    blocks.words(net, theta, beta, burstiness=burstiness)
