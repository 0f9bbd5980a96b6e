"""What is wrong with a fit, each with a step that may put it right."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl_topics import metrics
from ppl_topics.summaries import chance
from ppl_topics.summaries.summary import Summary

DOCUMENTS_A_TOPIC = 10  # the fewest, on average, that topics can be told from

_FEW_DOCUMENTS = 5
_DOMINANT_SHARE, _DOMINANT_RATIO = 0.25, 3.5  # of the documents, and to the mean other topic
_LEAST_COHERENCE, _LEAST_LIFT = 0.05, 1.5  # a weak topic falls short of both
_NEARLY_THE_SAME = 0.9
_FEW_LINKS, _LEAST_LIKENESS = 20, 0.05
_LEAST_PATTERN = 1.25
_MOST_LISTED = 12


class Caution(NamedTuple):
    """A `serious` one puts the whole fit in doubt. Otherwise `topics`, if any, are weak."""

    finding: str
    next_step: str
    serious: bool = False
    topics: Sequence[int] = ()
    mark: str = ""  # a few words to show beside each of those topics

    def __str__(self) -> str:
        return f"{self.finding} {self.next_step}"


def cautions(fit: Summary, known: Sequence[Caution] = ()) -> list[Caution]:
    """The serious first. `known` are those of the run itself, which its tables do not show."""
    found = [*known, *_of_the_documents(fit), *_of_the_links(fit), *_of_the_topics(fit)]
    return sorted(found, key=lambda caution: not caution.serious)


def marks(found: Sequence[Caution], topics: int) -> list[str]:
    """What makes each topic weak; blank for a sound one."""
    return ["; ".join(c.mark for c in found if topic in c.topics) for topic in range(topics)]


def verdict(found: Sequence[Caution], topics: int) -> str:
    weak = sum(map(bool, marks(found, topics)))
    if any(caution.serious for caution in found):
        return "Do not rely on these topics as they are."
    if 2 * weak > topics:
        return f"Do not rely on these topics as they are: {weak} of the {topics} are weak."
    if weak:
        return (
            f"Usable with care: {weak} of the {topics} topics {'are' if weak > 1 else 'is'} weak."
        )
    return "Usable with care." if found else "The checks found nothing wrong with this fit."


def _of_the_documents(fit: Summary) -> Iterator[Caution]:
    size = len(fit.net)
    if fit.topics > 1 and size < DOCUMENTS_A_TOPIC * fit.topics:
        most = size // DOCUMENTS_A_TOPIC
        yield Caution(
            f"{size:,} documents are too few for {fit.topics} topics, which then describe single "
            "documents and not themes.",
            f"Add documents, or fit at most {most} topics."
            if most > 1
            else f"Add documents: each topic needs about {DOCUMENTS_A_TOPIC} at the least.",
            serious=True,
        )
    elif fit.topics > 1 and chance.word_pattern(fit.net.counts) < _LEAST_PATTERN:
        yield Caution(
            "The words go together in documents no more than random words do, so the topics may "
            "be noise.",
            "Check that the right column was read as the text, or add longer texts.",
            serious=True,
        )
    if empty := int((np.diff(fit.net.counts.indptr) == 0).sum()):
        yield Caution(
            f"{empty:,} {'document has' if empty == 1 else 'documents have'} no words, so no text "
            "stands behind the topics shown there.",
            "Add the missing texts, or leave those documents out.",
        )


def _of_the_links(fit: Summary) -> Iterator[Caution]:
    for name, links in fit.net.link_sets.items():
        if links.count < _FEW_LINKS:
            continue
        likeness, error = chance.link_likeness(fit.net.counts, links.matrix)
        if likeness < 0.5 + max(_LEAST_LIKENESS, 2 * error):
            which = f" in {name!r}" * (len(fit.net.link_sets) > 1)
            yield Caution(
                f"The links{which} do not follow the text: linked documents share hardly more "
                "words than documents picked at random do.",
                "Check that the links belong to these documents, and draw no conclusions from "
                "the links between topics.",
            )


def _of_the_topics(fit: Summary) -> Iterator[Caution]:
    if fit.topics == 1:
        return
    size, largest = len(fit.net), int(fit.sizes.argmax())
    share = fit.sizes[largest] / size
    others = (1 - share) / (fit.topics - 1)
    if fit.topics > 2 and share > max(_DOMINANT_SHARE, _DOMINANT_RATIO * others):
        yield Caution(
            f"Topic {largest} leads in {share:.0%} of the documents, so it may be several themes "
            "in one.",
            "Read its documents, and if they differ, fit more topics"
            + (" or lower the link weight." if fit.net.links.nnz else "."),
            topics=[largest],
            mark="very large",
        )
    if small := np.flatnonzero(fit.sizes < _FEW_DOCUMENTS).tolist():
        finding = f"{_listed(small, 'leads', 'lead')} in fewer than {_FEW_DOCUMENTS} documents."
        yield Caution(finding, _step(small), topics=small, mark="few documents")
    is_loose = chance.word_lift(fit.net.counts, fit.columns(fit.words)) < _LEAST_LIFT
    if loose := np.flatnonzero(is_loose & (fit.coherence < _LEAST_COHERENCE)).tolist():
        finding = f"{_listed(loose, 'has', 'have')} top words that seldom occur together."
        yield Caution(finding, _step(loose), topics=loose, mark="unrelated words")
    alike = np.triu(metrics.topic_similarity(fit.beta, fit.beta), 1) > _NEARLY_THE_SAME
    if twins := np.flatnonzero(alike.any(axis=0) | alike.any(axis=1)).tolist():
        other = "" if len(twins) == 2 else " as another topic"
        finding = f"{_listed(twins, 'uses', 'use')} nearly the same words{other}."
        yield Caution(finding, "Fit fewer topics.", topics=twins, mark="much like another")


def _listed(topics: list[int], singular: str, plural: str) -> str:
    *first, last = map(str, topics[:_MOST_LISTED])
    if len(topics) > _MOST_LISTED:
        first, last = [*first, last], f"{len(topics) - _MOST_LISTED} more"
    return f"Topics {', '.join(first)} and {last} {plural}" if first else f"Topic {last} {singular}"


def _step(topics: list[int]) -> str:
    them = "them" if len(topics) > 1 else "it"
    return f"Leave {them} out of your conclusions, or fit fewer topics."
