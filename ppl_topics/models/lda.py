"""Latent Dirichlet allocation (Blei, Ng and Jordan, 2003)."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration


def lda(
    net: DocumentNetwork,
    topics: int,
    *,
    alpha: Concentration = None,
    eta: Concentration = None,
    burstiness: float | None = None,
) -> None:
    """Independent documents with Dirichlet priors. Links are ignored.

    With c the word counts, the log density is

        Σ_k log Dir(β_k | eta) + Σ_d log Dir(θ_d | alpha) + Σ_dw c_dw log Σ_k θ_dk β_kw
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta, burstiness=burstiness)
