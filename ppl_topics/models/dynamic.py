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
    """Each topic takes a random walk on the simplex, with one step for each period.

    It is `itopic`, with a version β_t of the frequent words for each period t. Each has a
    Dirichlet(group_eta) prior, and with H² the squared Hellinger distance they are tied by

        -tie * Σ_tk (0.1 H²(β_tk, β_k) + 0.9 (H²(β_tk, β_t+1,k) / gap_t + H²(mean_t β_tk, β_k)))

    where gap_t is the time to the next period over the median one, and at least 1/4.

    time, periods: a column of numbers or dates, and the most periods to cut it into.
    tie: how many pseudo-words hold a period's topic to its neighbours'.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    potential = potential or IfBalanced(same_topic, otherwise=dirichlet)
    blocks.link_factor("links", net, theta, potential, weight=link_weight, balance=balance)
    blocks.varying_words(
        net, theta, beta, blocks.periods(net, time, periods), tie=tie, eta=group_eta
    )
