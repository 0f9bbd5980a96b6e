"""Topics whose words drift over time, after Blei and Lafferty (2006), with links."""

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks
from ppl_topics.models.blocks import Concentration, LinkWeight, Potential


def dynamic(
    net: DocumentNetwork,
    topics: int,
    *,
    time: str = "year",
    periods: int = 6,
    tie: float | None = None,
    alpha: Concentration = None,
    eta: Concentration = None,
    potential: Potential | None = None,
    link_weight: LinkWeight = None,
    balance: LinkWeight = None,
) -> None:
    """Each topic takes a random walk on the simplex, with one step for each period.

    time, periods: a column of numbers or dates, and the most periods to cut it into.
    tie: how many pseudo-words hold a period's topic to its neighbours'.
    """
    beta = blocks.topic_words(net, topics, eta)
    theta = blocks.doc_topics(net, topics, alpha)
    blocks.link_factor("links", net, theta, potential, weight=link_weight, balance=balance)
    blocks.varying_words(net, theta, beta, blocks.periods(net, time, periods), tie=tie)
