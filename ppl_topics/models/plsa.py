"""Probabilistic latent semantic analysis (Hofmann, 1999)."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration


def plsa(
    net: DocumentNetwork,
    topics: int,
    *,
    alpha: Concentration = 1.0,
    eta: Concentration = None,
    burstiness: float | None = None,
) -> None:
    """Independent documents with no prior on their proportions. Links are ignored.

    With c the word counts, the log density is, up to a constant at `alpha=1`,

        Σ_k log Dir(β_k | eta) + Σ_dw c_dw log Σ_k θ_dk β_kw

    The default `eta` keeps every word possible; `eta=1` is pure maximum likelihood.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta, burstiness=burstiness)
