"""The structural topic model (Roberts, Stewart and Airoldi, 2016), with links."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration, LinkWeight, Potential


def stm(
    net: DocumentNetwork,
    topics: int,
    *,
    prevalence: str | None = None,
    content: str | None = None,
    tie: float | None = None,
    eta: Concentration = None,
    potential: Potential | None = None,
    link_weight: LinkWeight = None,
    balance: LinkWeight = None,
) -> None:
    """Correlated topics whose shares depend on the metadata, under iTopicModel's field.

    prevalence: a formula such as "s(year) + venue". Without one, only the covariance is learned.
    content: a column whose groups each word the topics in their own way.
    tie: how many pseudo-words hold a group's topic to the common one.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.logistic_normal(net, topics, blocks.regression(net, topics, prevalence))
    blocks.link_factor("links", net, theta, potential, weight=link_weight, balance=balance)
    if content is None:
        blocks.words(net, theta, beta)
    else:
        blocks.varying_words(net, theta, beta, content, tie=tie)
