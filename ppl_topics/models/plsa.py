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
    """Probabilistic latent semantic analysis: `lda` with a flat prior on the proportions.

    With c the word counts, the log density is, up to a constant at `alpha=1`::

        Σ_k log Dir(β_k | eta) + Σ_dw c_dw log Σ_k θ_dk β_kw

    Parameters
    ----------
    net, topics, alpha, burstiness
        As in `lda`.
    eta : float, array or DataFrame, optional
        As in `lda`. The default keeps every word possible, and 1 gives pure maximum likelihood.

    Examples
    --------
    >>> pt.fit(pt.models.plsa, net, topics=3, eta=1).topic_words.shape
    (3, 30)
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta, burstiness=burstiness)
