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
    """LDA with a regression of the metadata column `response` on each document's `zbar`.

    It adds to the log density of `lda`, with N the mean length, y* the standardised response and
    z_d the mean topic of document d's words given those words and β alone:

        log p(b) + Σ_d log p(y_d | b · z_d) + log p(v) - supervision * N * Σ_d (y*_d - v · z_d)² / 2

    The coefficients b and the steering weights v have normal priors.

    family: "gaussian", "binary", "categorical" or "count". Unless given, numbers are Gaussian and
        anything else is labels. A missing response is masked.
    supervision: how hard the response steers the topics; at 1 it weighs as much as the document's
        words. 0 is the paper's model, in which the response also shapes its own document's `zbar`.
    coefficient_scale: of their normal prior, in standard deviations, log odds or log counts.
    noise: a Gaussian response's standard deviation about its mean, in its units; else learned.
    least_noise: a floor for a learned noise, as a share of the response's standard deviation.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.words(net, theta, beta, burstiness=burstiness)

    y = responses.read(net, response, family)
    zbar = blocks.zbar(net, theta, beta) if supervision == 0 else blocks.inferred_zbar(net, beta)
    blocks.steer(net, zbar, y, supervision)
    expected = blocks.glm(zbar, y, scale=coefficient_scale, noise=noise, least_noise=least_noise)
    blocks.response("response", net, expected, y)
