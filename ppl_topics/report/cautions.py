"""What is wrong with a fit, each with a step that may put it right."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ppl_topics import metrics
from ppl_topics.data.matrices import entry_rows, idf
from ppl_topics.metrics import shared_documents
from ppl_topics.report import linking
from ppl_topics.report.summary import Summary

_COMMON_WORDS, _WORDS_SHUFFLED, _SHUFFLES = 300, 200_000, 3
_LINKS_COMPARED = 2000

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


@dataclass(frozen=True)
class Record:
    model: str
    headline: str
    settings: str  # without paths, since it goes into the page
    history: list[tuple[int, float]]  # the objective at some of the steps
    perplexity: float | str  # of the fitted words, or why the model gives none
    cautions: list[Caution]
    notes: list[str]  # how the number of topics was chosen, and what changed since another fit
    changes: dict[str, list[Any]] | None  # the columns of `changes.changes`, without the names

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return replace(cls(**saved), cautions=[Caution(*each) for each in saved["cautions"]])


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
    elif fit.topics > 1 and word_pattern(fit.net.counts) < _LEAST_PATTERN:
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
    for name, label, _, links in linking.networks(fit.net):
        if links.count < _FEW_LINKS:
            continue
        likeness, error = link_likeness(fit.net.counts, links.matrix)
        if likeness < 0.5 + max(_LEAST_LIKENESS, 2 * error):
            which = f"links in {name!r}" if label == name else f"{label} links"
            which = which if len(fit.net.link_sets) > 1 else "links"
            yield Caution(
                f"The {which} do not follow the text: linked documents share hardly more "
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
    is_loose = word_lift(fit.net.counts, fit.columns(fit.words)) < _LEAST_LIFT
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


# These compare the data with chance. They read no fit, since a fit finds topics in noise too.


def link_likeness(counts: sparse.csr_array, links: sparse.csr_array) -> tuple[float, float]:
    """How often a link's ends are more alike, by tf-idf, than the ends of two different links.

    Chance gives 0.5. The second number is the standard error.
    """
    rng = np.random.default_rng(0)
    entries = rng.choice(links.nnz, _LINKS_COMPARED)
    ends = np.searchsorted(links.indptr, entries, "right") - 1, links.indices[entries]
    found_in = np.bincount(counts.indices, minlength=counts.shape[1])
    rarity = idf(found_in, counts.shape[0])
    one, other = (sparse.csr_array(counts[rows] * rarity) for rows in ends)
    lengths = [np.sqrt((each * each).sum(axis=1)) + 1e-300 for each in (one, other)]
    moved = rng.permutation(len(entries))
    linked = (one * other).sum(axis=1) / lengths[0] / lengths[1]
    strangers = (one * other[moved]).sum(axis=1) / lengths[0] / lengths[1][moved]
    strangers = np.sort(strangers[ends[0] != ends[1][moved]])
    ranks = np.searchsorted(strangers, linked) + np.searchsorted(strangers, linked, "right")
    error = np.sqrt((2 / links.nnz + 2 / _LINKS_COMPARED) / 12)
    return float(ranks.mean() / max(2 * len(strangers), 1)), float(error)


def word_lift(counts: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """For each row of words, how many times more often than by chance two share a document.

    It is a geometric mean. Unlike NPMI, it is smoothed: rare words that never meet say little.
    """
    pairs, lifts = np.triu_indices(columns.shape[1], 1), []
    for both in shared_documents(counts, columns):
        expected = np.outer(both.diagonal(), both.diagonal()) / counts.shape[0]
        logs = np.log((both + 0.5) / (expected + 0.5))[pairs]
        lifts.append(np.exp(logs.sum() / max(len(logs), 1)))
    return np.array(lifts)


def word_pattern(counts: sparse.csr_array) -> float:
    """How much stronger the common words' co-occurrence is than after shuffling them.

    This is Horn's parallel analysis: chance gives 1.
    """
    rng = np.random.default_rng(0)
    rows = np.arange(counts.shape[0])
    if (words := counts.data.sum(dtype=float)) > _WORDS_SHUFFLED:
        kept = max(int(len(rows) * _WORDS_SHUFFLED / words), min(len(rows), _COMMON_WORDS))
        rows = np.sort(rng.choice(rows, kept, replace=False))
    counts = sparse.csr_array(counts[rows])
    found_in = np.bincount(counts.indices, minlength=counts.shape[1])
    counts = sparse.csr_array(counts[:, np.argsort(-found_in, kind="stable")[:_COMMON_WORDS]])
    scale = min(1.0, 10 * _WORDS_SHUFFLED / max(counts.data.sum(dtype=float), 1))
    repeats = np.ceil(counts.data * scale).astype(np.int64)
    documents, tokens = np.repeat(entry_rows(counts), repeats), np.repeat(counts.indices, repeats)
    shuffled = (rng.permutation(tokens) for _ in range(_SHUFFLES))
    chance = np.mean([_leading_eigenvalue(documents, each) for each in shuffled])
    return _leading_eigenvalue(documents, tokens) / chance if chance > 0 else 1.0


def _leading_eigenvalue(documents: np.ndarray, tokens: np.ndarray) -> float:
    """Of the Pearson residuals of how often two different words share a document."""
    if not len(tokens):
        return 0.0
    counts = sparse.csr_array((np.ones(len(tokens)), (documents, tokens)))
    lengths, frequency = counts.sum(axis=1), counts.sum(axis=0) / len(tokens)
    weights = 1 / np.maximum(lengths, 1)
    pairs = (counts.T @ (counts * weights[:, None])).toarray()
    expected = np.outer(frequency, frequency) * (weights @ (lengths * (lengths - 1)))
    residuals = (pairs - expected) / np.sqrt(expected + 1e-12)
    np.fill_diagonal(residuals, 0)
    return float(np.abs(np.linalg.eigvalsh(residuals)).max())
