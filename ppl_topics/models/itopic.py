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
    """iTopicModel: topics under a Markov random field that draws linked documents together.

    With c the word counts, the log density is::

        Σ_k log Dir(β_k | eta) + Σ_d log Dir(θ_d | alpha) + Σ_dw c_dw log Σ_k θ_dk β_kw
        + link_weight * (Σ_ij w'_ij potential(θ_i, θ_j) - balance * Σ_ij w'_ij * Σ_k vol_k²)

    The last line comes once for each network, and sums over both directions of an undirected link.
    With w the links' weights, and m the mean of d over the linked documents::

        d_i = Σ_j (w_ij + w_ji) / 2,  w'_ij = w_ij m / √(d_i d_j)
        potential = same_topic = f(θ_i) · f(θ_j),  f(θ) = 0.95 θ⁸ / Σ θ⁸ + 0.05 θ
        vol = Σ_ij w'_ij (f(θ_i) + f(θ_j)) / (2 Σ_ij w'_ij)

    Under any other potential, vol has θ in place of f(θ).

    Without a balance, the links' term is on the raw weights and the potential is `dirichlet`::

        link_weight * Σ_ij w_ij Σ_k θ_jk log θ_ik

    With `alpha=1, eta=1, link_weight=1` that is the paper's model (Eq 4–8). `pt.fit` chooses what
    is unset and passes it as the argument, so `fit.options` lists it all.

    Parameters
    ----------
    net, topics, alpha, eta, burstiness
        As in `lda`.
    potential : callable, optional
        A log score for each link, from its two ends' proportions; see `pt.potentials`.
    link_weight : float or dict, optional
        How hard the links pull; a dict goes by network. If it is unset, `pt.fit` chooses it and a
        balance from the data, and stock Pyro takes 1.
    balance : float or dict, optional
        What the potential gives a link within a topic over one across two. With it, one topic for
        all documents gains nothing.

    Examples
    --------
    >>> found = pt.fit(pt.models.itopic, net, topics=3, potential=pt.potentials.hellinger)
    >>> sorted(found.options)
    ['alpha', 'balance', 'eta', 'link_weight', 'potential']
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    potential = potential or IfBalanced(same_topic, otherwise=dirichlet)
    blocks.link_factor("links", net, theta, potential, weight=link_weight, balance=balance)
    blocks.words(net, theta, beta, burstiness=burstiness)
