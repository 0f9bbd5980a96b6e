"""The author-topic model (Rosen-Zvi, Griffiths, Steyvers and Smyth, 2004), with links."""

import pyro

from ppl_topics.data import DocumentNetwork
from ppl_topics.models import blocks, priors
from ppl_topics.models.blocks import Concentration, IfBalanced, LinkWeight, Potential
from ppl_topics.models.potentials import dirichlet, same_topic
from ppl_topics.models.settings import chosen

_TIE = 4.0  # in words
_PULL = 0.05  # of an author's words in one document


def author_topic(
    net: DocumentNetwork,
    topics: int,
    *,
    authors: str | None = None,
    alpha: Concentration = None,
    eta: Concentration = None,
    potential: Potential | IfBalanced | None = None,
    link_weight: LinkWeight = None,
    balance: LinkWeight = None,
    burstiness: float | None = None,
) -> None:
    """Each word comes from one of the document's authors, or from the document's own proportions,
    which count as one more author.

    With m_d the mean of its n_d authors' proportions (each Dirichlet(1.1)), and o_d its own,

        θ_d = (n_d m_d + o_d) / (n_d + 1),  o_d ~ Dirichlet(alpha),

    and the factor 4 Σ_dk √(m_dk o_dk) ties the two.

    The words and the links are as in `itopic`. A second field of the same form draws co-authors
    together. A number for `link_weight` serves both; a dict can name "coauthors" and "links".
    """
    people = blocks.authors(net, authors)
    beta = blocks.topic_words(net, topics, eta)
    rows = blocks.row_topics("author", people.names, topics)
    alpha = chosen("alpha", priors.default_alpha, net, topics) if alpha is None else alpha
    usual, own = people.mean(rows), blocks.doc_topics(net, topics, alpha, name="own_topics")
    theta = (people.counts * usual + own) / (people.counts + 1)
    with blocks.documents(net, "own_tie"):  # or the words could not tell the two parts apart
        pyro.factor("own_tie", _TIE * ((usual + 1e-12) * own).sqrt().sum(-1))

    weight = blocks.weight_for(link_weight, "coauthors", "coauthors")
    even = blocks.weight_for(balance, "coauthors", "coauthors", "balance")
    if weight is None:
        weight = priors.default("coauthor_weight", _usual_weight, net, people.members.nnz)
        even = 1.0 if even is None and potential is None else even
    potential = potential or IfBalanced(same_topic, otherwise=dirichlet)
    blocks.link_factor("coauthors", people.coauthors, rows, potential, weight=weight, balance=even)
    blocks.link_factor("links", net, theta, potential, weight=link_weight, balance=balance)
    blocks.words(net, theta, beta, burstiness=burstiness)


def _usual_weight(net: DocumentNetwork, mentions: int) -> float:
    return float(f"{_PULL * net.counts.sum() / (len(net) + mentions):.4g}")
