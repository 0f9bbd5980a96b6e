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
) -> None:
    """LDA in which each link is observed with a probability set by its two ends' `zbar`.

    link: "exponential" or "sigmoid". Directed links get a full topic-by-topic matrix.
    rho: pseudo-observations of a non-link; by default the links times the topics.
    potential, link_weight, balance: any of them adds iTopicModel's Markov random field on theta.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    if potential is not None or link_weight is not None or balance is not None:
        blocks.link_factor("field", net, theta, potential, weight=link_weight, balance=balance)
    blocks.words(net, theta, beta)

    non_links = link_functions.non_links(net, topics, alpha, rho)
    log_probability = link_functions.named(link)(non_links, net.directed)
    blocks.observed_links("links", net, blocks.zbar(net, theta, beta), log_probability)
