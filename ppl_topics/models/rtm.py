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
    """`lda`, with each link observed at a rate that is set by its two ends' `zbar`:

        P(i links to j) ∝ exp(Σ_k c_k zbar_ik zbar_jk),  c_k ~ Normal(0, 5)

    Directed links get a matrix, zbar_i · C zbar_j, which is Normal(0, 1) off its diagonal.

    rho: gives Chang and Blei's form instead. It adds Σ_ij w_ij log p_ij over the links, and
        so many pseudo-observations of a non-link. Its c are not effect sizes.
    link: whether p is the "exponential" or the "sigmoid" of c · (zbar_i * zbar_j) + nu. Without
        `rho` the two have the same likelihood, and differ only in what `fit.values` shows.
    potential, link_weight, balance: any of them adds `itopic`'s link term on theta.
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
