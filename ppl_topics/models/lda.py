"""Latent Dirichlet allocation (Blei, Ng and Jordan, 2003)."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration


def lda(
    net: DocumentNetwork, topics: int, *, alpha: Concentration = None, eta: Concentration = None
) -> None:
    """Independent documents with Dirichlet priors. Links are ignored."""
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta)
