"""The structural topic model (Roberts, Stewart and Airoldi, 2016), with links."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration, IfBalanced, LinkWeight, Potential
from ppl_topics.models.potentials import dirichlet, same_topic


def stm(
    net: DocumentNetwork,
    topics: int,
    *,
    prevalence: str | None = None,
    content: str | None = None,
    tie: float | None = None,
    eta: Concentration = None,
    group_eta: float | None = None,
    potential: Potential | IfBalanced | None = None,
    link_weight: LinkWeight = None,
    balance: LinkWeight = None,
    burstiness: float | None = None,
) -> None:
    """Correlated topics whose shares depend on the metadata, under iTopicModel's field.

    It is `itopic` with another prior on θ. With x_d the formula's standardised terms,

        θ_d = softmax(z_d),  z_d ~ Normal(x_d Γ, Σ),  Γ ~ Normal(0, 1),

    and Σ has log-normal scales and an LKJ prior on its correlations. With `content`, each
    group g has its own version β_g of the frequent words, with a Dirichlet(group_eta) prior and
    the factor tie * Σ_gk (Σ_w √(β_gkw β_kw) - 1).

    prevalence: a formula such as "s(year) + venue". Without one, only the covariance is learned.
    content: a column whose groups each word the topics in their own way.
    tie: how many pseudo-words hold a group's topic to the common one.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.logistic_normal(net, topics, blocks.regression(net, topics, prevalence))
    potential = potential or IfBalanced(same_topic, otherwise=dirichlet)
    blocks.link_factor("links", net, theta, potential, weight=link_weight, balance=balance)
    if content is None:
        blocks.words(net, theta, beta, burstiness=burstiness)
    elif burstiness:
        raise InputError("stm takes content or burstiness, not both.")
    else:
        blocks.varying_words(net, theta, beta, content, tie=tie, eta=group_eta)
