"""Probabilistic latent semantic analysis (Hofmann, 1999)."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration


def plsa(
    net: DocumentNetwork, topics: int, *, alpha: Concentration = 1.0, eta: Concentration = None
) -> None:
    """Independent documents with no prior on their proportions. Links are ignored.

    The default `eta` keeps every word possible; `eta=1` is pure maximum likelihood.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta)
