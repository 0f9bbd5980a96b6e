"""iTopicModel (Sun, Han, Gao and Yu, 2009)."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration, LinkWeight, Potential


def itopic(
    net: DocumentNetwork,
    topics: int,
    *,
    alpha: Concentration = None,
    eta: Concentration = None,
    potential: Potential | None = None,
    link_weight: LinkWeight = None,
    balance: LinkWeight = None,
) -> None:
    """Topics under a Markov random field that draws linked documents together (Eq 4–8).

    The paper's model is `alpha=1, eta=1, link_weight=1`. A [documents, topics] `alpha` gives
    each document its own prior.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.link_factor("links", net, theta, potential, weight=link_weight, balance=balance)
    blocks.words(net, theta, beta)
