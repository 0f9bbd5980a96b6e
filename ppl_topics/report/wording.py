"""The page's sentences that depend on the data."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppl_topics import metrics
from ppl_topics.network import DocumentNetwork, Links
from ppl_topics.summaries import linking
from ppl_topics.summaries.record import Record
from ppl_topics.summaries.summary import Summary

_BUILT = {
    "coupling": "they cite the same works",
    "co-citation": "another document cites both",
    "authors": "they share an author",
    "words": "they use many of the same words",
}
_LINKS_LOOKED_AT = 200


class Figure(NamedTuple):
    name: str
    value: str
    meaning: str


def link_meaning(net: DocumentNetwork) -> str:
    """What ends the sentence "A link joins two documents when"."""
    meanings = (_meaning(net, name, links) for name, links in net.link_sets.items() if links.count)
    return ", or when ".join(dict.fromkeys(meanings))


def _meaning(net: DocumentNetwork, name: str, links: Links) -> str:
    """A network that is only called "links" is known by what its ends have in common."""
    if name in _BUILT:
        return _BUILT[name]
    step = links.matrix.nnz // _LINKS_LOOKED_AT + 1
    one, other = links.sources[::step], links.matrix.indices[::step]
    if net.references is not None and (cites := net.citations) is not None:
        if (cites[one, other] + cites[other, one]).all():
            return "one cites the other" if is_bibliography(net) else "one refers to the other"
    elif links.as_listed() is None and (authors := net.authors):
        members = sparse.csr_array(authors.members)
        if (members[one] * members[other]).sum(axis=1).all():
            return _BUILT["authors"]
    given = "the list of links" if name == "links" else f"the list of links named {name!r}"
    return f"{given} that came with them pairs them"


def is_bibliography(net: DocumentNetwork) -> bool:
    """Whether the directions are known to be citations, and not hyperlinks or replies."""
    return net.references is not None and "references" in net.columns


def figures(fit: Summary, record: Record, by_words: np.ndarray) -> list[Figure]:
    perplexity = record.perplexity
    found = [
        Figure(
            "Coherence",
            _number(fit.coherence.mean()),
            "How often a topic's ten top words occur in the same documents (mean NPMI): 0 is "
            "chance and 1 is always. Short texts and small collections score lower.",
        ),
        Figure(
            "Leading share",
            f"{np.median(fit.theta.max(axis=1)):.0%}",
            "How much of the median document its leading topic takes. It is low where documents "
            "mix many topics, and the lists by leading topic then say less.",
        ),
        Figure("Perplexity", "–", perplexity)
        if isinstance(perplexity, str)
        else Figure(
            "Perplexity",
            f"{perplexity:,.0f}",
            "The fit is as unsure of each word as a choice among this many. More topics always "
            "lower it, so it cannot choose their number.",
        ),
    ]
    if not fit.links.nnz:
        return found
    alone = np.diff(fit.links.indptr) == 0
    share, chance = linking.agreement(fit, by_words)
    return [
        *found,
        Figure(
            "Modularity",
            _number(metrics.modularity(fit.net, fit.main)),
            "How far links stay inside topics: 0 is chance, and above 0.3 is a clear division.",
        ),
        Figure(
            "Links that match the text",
            f"{share:.0%}",
            "These join documents that have the same topic by their words alone. Chance would "
            f"give {chance:.0%}.",
        ),
        Figure(
            "Without links",
            f"{alone.mean():.0%}",
            f"{alone.sum():,} of the documents have no link, so their topics rest on their words.",
        ),
    ]


def _number(value: float) -> str:
    return f"{value:.2f}" if np.isfinite(value) else "–"
