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
    """The structural topic model: correlated topics whose shares depend on the metadata.

    It is `itopic` with another prior on θ. With x_d the formula's standardised terms::

        θ_d = softmax(z_d),  z_d ~ Normal(x_d Γ, Σ),  Γ ~ Normal(0, 1)

    Σ has LogNormal(0, 0.5) scales and LKJ(2) correlations. With `content`, each of the G groups
    shares out the frequent words in its own way, β_g. With H² the squared Hellinger distance over
    those words, that adds::

        Σ_gk log Dir(β_gk | min(group_eta, 1 + (group_eta - 1) / G)) - tie * Σ_gk H²(β_gk, β_k)

    Parameters
    ----------
    net, topics, eta, potential, link_weight, balance
        As in `itopic`. `link_weight=0` leaves the links out.
    prevalence : str, optional
        A formula such as "s(year) + venue". Without one, this is the correlated topic model.
    content : str, optional
        A column whose groups each word the topics in their own way.
    tie : float, optional
        How many pseudo-words hold a group's topic to the common one; by default from the data.
    group_eta : float, optional
        The concentration that the groups' versions share; by default as for `eta`.
    burstiness : float, optional
        As in `lda`. It cannot be used with `content`.

    Examples
    --------
    >>> found = pt.fit(pt.models.stm, net, topics=3, prevalence="year")
    >>> found.table("prevalence_coefficients").index.tolist()
    ['Intercept', 'year']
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
