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
    """The author-topic model: each word comes from one of its document's authors.

    The document's own proportions o_d count as one more author. With m_d the mean of the
    proportions of its n_d authors::

        θ_d = (n_d m_d + o_d) / (n_d + 1),  o_d ~ Dirichlet(alpha),  each author ~ Dirichlet(1.1)

    The factor 4 Σ_dk √(m_dk o_dk) ties the two parts together. β, the words and the links are as
    in `itopic`, and a second link term of the same form draws co-authors together.

    Parameters
    ----------
    net, topics, alpha, eta, potential, burstiness
        As in `itopic`.
    authors : str, optional
        The column that lists them, if it is not the one that was read as the authors.
    link_weight, balance : float or dict, optional
        A number serves both link terms, and a dict can name "coauthors" and "links". By default
        the co-authors' weight is a twentieth of an author's words in one document.

    Examples
    --------
    >>> pt.fit(pt.models.author_topic, net, topics=3).table("author_topics").index.name
    'author'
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
