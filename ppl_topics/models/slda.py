"""Supervised LDA (Blei and McAuliffe, 2007)."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks, responses
from ppl_topics.models.blocks import Concentration


def slda(
    net: DocumentNetwork,
    topics: int,
    *,
    response: str,
    family: str | None = None,
    alpha: Concentration = None,
    eta: Concentration = None,
    supervision: float | None = None,
    coefficient_scale: float | None = None,
    noise: float | None = None,
    least_noise: float | None = None,
    burstiness: float | None = None,
) -> None:
    """Supervised LDA: `lda`, with a regression of a metadata column on each document's topics.

    Let z_d be the mean topic of document d's words, given those words and β alone. With N the mean
    length and y' the standardised response, the log density is that of `lda` plus::

        log p(b) + Σ_d log p(y_d | b · z_d) + log p(v) - supervision * N * Σ_d (y'_d - v · z_d)² / 2

    The coefficients b and the steering weights v have normal priors. `blocks.glm` gives p(y | ·)
    for each family, with the prior of its noise.

    Parameters
    ----------
    net, topics, alpha, eta, burstiness
        As in `lda`.
    response : str
        The column. A document whose response is missing counts only through its words.
    family : {"gaussian", "binary", "categorical", "count"}, optional
        By default, numbers are Gaussian and anything else is labels.
    supervision : float, optional
        How hard the response steers the topics; at 1 it weighs as much as the document's words.
        The default is tokens / (350 * vocabulary), up to 1. With 0 it is the paper's model, where
        z_d is `blocks.zbar`, which the response also shapes.
    coefficient_scale : float, optional
        Of the prior of b: by default 2 standard deviations or log counts, or 5 log odds.
    noise : float, optional
        A Gaussian response's standard deviation, in its own units. By default it is learned.
    least_noise : float, optional
        A floor for a learned noise, as a share of the response's standard deviation.

    Examples
    --------
    >>> found = pt.fit(pt.models.slda, net, topics=3, response="venue")
    >>> found.predict(["bread with butter and salt"]).idxmax(axis=1).tolist()
    ['Cookery']
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta, burstiness=burstiness)

    y = responses.read(net, response, family)
    zbar = blocks.zbar(net, theta, beta) if supervision == 0 else blocks.inferred_zbar(net, beta)
    blocks.steer(net, zbar, y, supervision)
    expected = blocks.glm(zbar, y, scale=coefficient_scale, noise=noise, least_noise=least_noise)
    blocks.response("response", net, expected, y)
