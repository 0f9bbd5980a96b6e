"""The Relational Topic Model (Chang and Blei, 2009)."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks, link_functions
from ppl_topics.models.blocks import Concentration, LinkWeight, Potential


def rtm(
    net: DocumentNetwork,
    topics: int,
    *,
    alpha: Concentration = None,
    eta: Concentration = None,
    link: str = "exponential",
    rho: float | None = None,
    potential: Potential | None = None,
    link_weight: LinkWeight = None,
    balance: LinkWeight = None,
    burstiness: float | None = None,
) -> None:
    """The Relational Topic Model: `lda`, with links observed at a rate that their ends' topics set.

    With z_i the mean topic assignment of document i's words (`blocks.zbar`)::

        P(i links to j) ∝ exp(f_ij),  f_ij = Σ_k c_k z_ik z_jk,  c_k ~ Normal(0, 5)

    Directed links get a matrix, f_ij = z_i · C z_j, whose prior is Normal(0, 1) off its diagonal.
    Each link's target is compared with 15 documents drawn at random, so the log density is that of
    `lda` plus the following, where j' runs over those 16::

        log p(c) + Σ_links (f_ij - log Σ_j' exp f_ij')

    As in `link_choice`, a mode fits c first, at the proportions that the words alone give.

    Parameters
    ----------
    net, topics, alpha, eta, burstiness
        As in `lda`.
    link : {"exponential", "sigmoid"} or callable
        How a link's probability p_ij follows from f_ij plus an intercept. Without `rho`, this only
        decides which sites `fit.values` shows. A function is given the [topics, topics] table of
        non-links and whether links are directed, and returns log p as a potential.
    rho : float, optional
        Gives Chang and Blei's form instead: Σ_ij w_ij log p_ij over the links, and this many
        pseudo-observations of a non-link. Its coefficients are smaller than the true effects.
    potential, link_weight, balance : optional
        Any of these adds `itopic`'s link term on θ, as the factor "field".

    Examples
    --------
    >>> found = pt.fit(pt.models.rtm, net, topics=3)
    >>> (found.values["link_coefficients"] > 0).tolist()
    [True, True, True]
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    if potential is not None or link_weight is not None or balance is not None:
        blocks.link_factor("field", net, theta, potential, weight=link_weight, balance=balance)
    blocks.words(net, theta, beta, burstiness=burstiness)

    zbar, function = blocks.zbar(net, theta, beta), link_functions.named(link)
    if rho is None and not callable(link):
        score = link_functions.effect_sizes(net, zbar, function)
        blocks.link_choice("links", net, zbar, score, popularity=False, alternatives=15)
    else:
        non_links = link_functions.non_links(net, topics, alpha, rho)
        blocks.observed_links("links", net, zbar, function(non_links, net.directed))
