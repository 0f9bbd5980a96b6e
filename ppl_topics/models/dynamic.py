"""Topics whose words drift over time, after Blei and Lafferty (2006), with links."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration, IfBalanced, LinkWeight, Potential
from ppl_topics.models.potentials import dirichlet, same_topic


def dynamic(
    net: DocumentNetwork,
    topics: int,
    *,
    time: str = "year",
    periods: int = 6,
    tie: float | None = None,
    alpha: Concentration = None,
    eta: Concentration = None,
    group_eta: float | None = None,
    potential: Potential | IfBalanced | None = None,
    link_weight: LinkWeight = None,
    balance: LinkWeight = None,
) -> None:
    """Topics whose words drift over time, with one step for each period.

    It is `itopic`, where each of the T periods shares out the frequent words in its own way, β_t.
    With H² the squared Hellinger distance over those words, that adds::

        Σ_tk log Dir(β_tk | min(group_eta, 1 + (group_eta - 1) / T))
        - tie * Σ_tk (0.1 H²(β_tk, β_k) + 0.9 H²(β_tk, β_t+1,k) / gap_t + 0.9 H²(mean β_tk, β_k))

    The mean is over the periods. gap_t is the time to the next period over the median such time,
    and is at least 1/4.

    Parameters
    ----------
    net, topics, alpha, eta, potential, link_weight, balance
        As in `itopic`. `link_weight=0` leaves the links out.
    time : str
        A column of numbers or dates.
    periods : int
        The most periods to cut it into. Each holds about as many documents.
    tie : float, optional
        How many pseudo-words hold a period's topic to its neighbours'; by default from the data.
    group_eta : float, optional
        The concentration that the periods' versions share; by default as for `eta`.

    Examples
    --------
    >>> found = pt.fit(pt.models.dynamic, net, topics=3, periods=2)
    >>> found.top_words(4, by="year").shape  # a row for each topic and period
    (6, 4)
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    potential = potential or IfBalanced(same_topic, otherwise=dirichlet)
    blocks.link_factor("links", net, theta, potential, weight=link_weight, balance=balance)
    blocks.varying_words(
        net, theta, beta, blocks.periods(net, time, periods), tie=tie, eta=group_eta
    )
