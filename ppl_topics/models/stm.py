"""The structural topic model (Roberts, Stewart and Airoldi, 2016), with links."""

from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration, LinkWeight, Potential
from ppl_topics.network import DocumentNetwork


def stm(
    net: DocumentNetwork,
    topics: int,
    *,
    prevalence: str | None = None,
    eta: Concentration = None,
    potential: Potential | None = None,
    link_weight: LinkWeight = None,
    balance: LinkWeight = None,
) -> None:
    """Correlated topics whose shares depend on the metadata, under iTopicModel's field.

    prevalence: a formula such as "s(year) + venue". Without one, only the covariance is learned.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.logistic_normal(net, topics, blocks.regression(net, topics, prevalence))
    blocks.link_factor("links", net, theta, potential, weight=link_weight, balance=balance)
    blocks.words(net, theta, beta)
