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
    """Latent Dirichlet allocation: independent documents with Dirichlet priors, and no links.

    With c the word counts, the log density is::

        Σ_k log Dir(β_k | eta) + Σ_d log Dir(θ_d | alpha) + Σ_dw c_dw log Σ_k θ_dk β_kw

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    topics : int
        How many topics there are.
    alpha, eta : float, array or DataFrame, optional
        The concentrations of each document's proportions θ and of each topic's words β: a number,
        one row for all, or a whole table. `pt.fit` chooses those that are unset.
    burstiness : float, optional
        Above 0, the last term becomes the Dirichlet-multinomial of `blocks.words`, for texts that
        repeat their words. If unset it is 0, but a sampler measures it.

    Examples
    --------
    >>> pt.fit(pt.models.lda, net, topics=3).doc_topics.shape
    (60, 3)
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta, burstiness=burstiness)
