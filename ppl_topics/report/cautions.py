"""What is wrong with a fit, each with a step that may put it right."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ppl_topics import metrics
from ppl_topics.data.matrices import entry_rows, idf
from ppl_topics.report import linking
from ppl_topics.report.names import listed
from ppl_topics.report.summary import Summary

_COMMON_WORDS, _WORDS_SHUFFLED, _SHUFFLES = 300, 200_000, 3
_LINKS_COMPARED = 2000

DOCUMENTS_A_TOPIC = 10  # the fewest, on average, that topics can be told from

_FEW_DOCUMENTS = 5
_DOMINANT_SHARE, _DOMINANT_RATIO = 0.25, 3.5  # of the documents, and to the mean other topic
LEAST_ASSOCIATION = 0.06  # benchmarks/cautions.py compares it with ratings of real topics
LEAST_BURSTINESS = 0.8
_USUAL_RESIDUAL_IDF = 0.1, 0.3  # below this range texts repeat too little to tell; above, it is cut
_ONE_SOURCE = 0.8  # of a word's uses
_MOST_COPIES = 0.05  # of the documents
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
    changes: dict[str, list[Any]] | None  # the columns of `tables.changes`, without the names
    link_strength: Sequence[str] = ()  # a sentence for each network

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return replace(cls(**saved), cautions=[Caution(*each) for each in saved["cautions"]])


def cautions(fit: Summary, known: Sequence[Caution] = ()) -> list[Caution]:
    """The serious first. `known` are those of the run itself, which its tables do not show."""
    counts = fit.net.counts
    distinct = counts if len(fit.distinct) == len(fit.net) else counts[fit.distinct]
    found = [*known, *_of_the_documents(fit, distinct), *_of_the_links(fit)]
    found += _of_the_topics(fit, distinct) if fit.topics > 1 else ()
    return sorted(found, key=lambda caution: not caution.serious)


def marks(found: Sequence[Caution], topics: int) -> list[str]:
    """What makes each topic weak; blank for a sound one."""
    return ["; ".join(c.mark for c in found if topic in c.topics) for topic in range(topics)]


def verdict(found: Sequence[Caution], topics: int) -> str:
    """`topics` counts those that are not set aside."""
    weak = len({topic for caution in found for topic in caution.topics})
    if any(caution.serious for caution in found):
        return "Do not rely on these topics as they are."
    if 2 * weak > topics:
        return f"Do not rely on these topics as they are: {weak} of the {topics} are weak."
    if weak:
        return (
            f"Usable with care: {weak} of the {topics} topics {'are' if weak > 1 else 'is'} weak."
        )
    return "Usable with care." if found else "The checks found nothing wrong with this fit."


def _of_the_documents(fit: Summary, distinct: sparse.csr_array) -> Iterator[Caution]:
    size, copies = len(fit.distinct), len(fit.net) - len(fit.distinct)
    if fit.topics > 1 and size < DOCUMENTS_A_TOPIC * fit.topics:
        most = size // DOCUMENTS_A_TOPIC
        yield Caution(
            f"{size:,} {'distinct ' * bool(copies)}documents are too few for {fit.topics} topics, "
            "which then describe single documents and not themes.",
            f"Add documents, or fit at most {most} topics."
            if most > 1
            else f"Add documents: each topic needs about {DOCUMENTS_A_TOPIC} at the least.",
            serious=True,
        )
    elif fit.topics > 1 and word_pattern(distinct) < _LEAST_PATTERN:
        yield Caution(
            "The words go together in documents no more than random words do, so the topics may "
            "be noise.",
            "Check that the right column was read as the text, or add longer texts.",
            serious=True,
        )
    if copies > _MOST_COPIES * len(fit.net):
        yield Caution(
            f"{copies:,} of the {len(fit.net):,} documents are copies or near copies of another, "
            "so their texts count several times in the topics and the shares.",
            "Leave them out, unless they are meant to count; the results' duplicates.csv has them.",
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


def _of_the_topics(fit: Summary, distinct: sparse.csr_array) -> Iterator[Caution]:
    is_shown = np.isin(range(fit.topics), fit.shown)

    def weak(faulty: np.ndarray, mark: str, finding: str, step: str) -> Iterator[Caution]:
        """In `finding`, {s} is the verb's singular ending. In `step`, {it} is "it" or "them"."""
        if topics := np.flatnonzero(faulty & is_shown).tolist():
            s, it = ("s", "it") if len(topics) == 1 else ("", "them")
            said = f"{_subject(topics)} {finding.replace('{s}', s)}."
            yield Caution(said, step.format(it=it), topics=topics, mark=mark)

    share = fit.sizes.max() / len(fit.net)
    others = (1 - share) / (fit.topics - 1)
    if fit.topics > 2 and share > max(_DOMINANT_SHARE, _DOMINANT_RATIO * others):
        yield from weak(
            np.arange(fit.topics) == fit.sizes.argmax(),
            "very large",
            f"leads in {share:.0%} of the documents, so it may be several themes in one",
            "Read its documents, and if they differ, split it"
            + (" or lower the link weight." if fit.net.links.nnz else "."),
        )
    yield from weak(
        np.bincount(fit.main[fit.distinct], minlength=fit.topics + 1)[:-1] < _FEW_DOCUMENTS,
        "few documents",
        f"lead{{s}} in fewer than {_FEW_DOCUMENTS} distinct documents",
        "Set {it} aside, or fit fewer topics.",
    )
    columns = fit.columns(fit.words)
    yield from weak(
        association(distinct, columns) < LEAST_ASSOCIATION,
        "unrelated words",
        "list{s} top words that occur together hardly more than by chance",
        "Read the typical documents, and if they share no theme, set {it} aside.",
    )
    yield from weak(
        burstiness(distinct, columns) < LEAST_BURSTINESS,
        "stock phrases",
        "list{s} top words that texts use only in passing, as in a licence, a greeting or filler",
        "Read the typical documents, and if they share no theme, set {it} aside.",
    )
    is_private = words_of_one_document(distinct, columns) & is_shown[:, None]
    is_private[is_private.sum(axis=1) < 2] = False
    for column in columns[is_private][:1]:
        word, source = fit.net.vocabulary[column], fit.net.counts[:, [column]].argmax()
        yield from weak(
            is_private.any(axis=1),
            "one document's words",
            "owe{s} several top words to a single document "
            f"(such as {word!r:.40}, from {fit.net.ids[source]!r:.80})",
            "Leave out such a document, or add those words to the stop words.",
        )
    alike = metrics.topic_similarity(fit.beta, fit.beta) - np.eye(fit.topics) > _NEARLY_THE_SAME
    yield from weak(
        alike[is_shown].any(axis=0),
        "much like another",
        "use{s} nearly the same words as another topic",
        "Merge those that are one theme, or fit fewer topics.",
    )
    yield from weak(
        fit.does_not_recur,
        "does not recur",
        "seldom come{s} back when half of the documents are fitted afresh",
        "Do not report {it} as a finding without other evidence; fewer topics may hold better.",
    )
    if np.isnan(fit.reproducibility).all():
        yield Caution(
            "It is not known whether these topics would come back in another fit.",
            "Open the fit with its model in pt.load, and pass it to pt.write_results.",
        )


def _subject(topics: list[int]) -> str:
    rest = [f"{len(topics) - _MOST_LISTED} more"] if len(topics) > _MOST_LISTED else []
    return f"Topic{'s' * (len(topics) > 1)} {listed([*topics[:_MOST_LISTED], *rest])}"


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


def association(counts: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """For each row of words, the median over pairs of log(meetings / those by chance) / rarity.

    It is NPMI with three changes. Chance deals the words out to documents of their real lengths, as
    any two words meet in long documents. Half a meeting is added to both counts, as two rare words
    that never meet say little. And it is a median, as a few fixed pairs, such as the parts of an
    address, would lift a mean. The rarity is -log(share of documents with both), at least 1.
    """
    lengths = counts.sum(axis=1)
    weights, half = 1 / np.maximum(lengths, 1), 0.5 / max(np.median(lengths[lengths > 0]), 1)
    words, places = np.unique(columns, return_inverse=True)
    uses, pairs, found = counts[:, words].tocsc(), np.triu_indices(columns.shape[1], 1), []
    shared = metrics.shared_documents(counts, columns)
    for chosen, both in zip(places.reshape(columns.shape), shared, strict=True):
        own = uses[:, chosen].astype(float)
        meetings, frequency = (own.T @ (own * weights[:, None])).toarray(), own.sum(axis=0)
        chance = np.outer(frequency, frequency) * (lengths - 1).clip(0).sum() / lengths.sum() ** 2
        rarity = np.log((np.count_nonzero(lengths) + 1) / (both + 0.5)).clip(1)
        scores = (np.log((meetings + half) / (chance + half)) / rarity)[pairs]
        found.append(np.median(scores) if len(scores) else 0.0)
    return np.array(found)


def burstiness(counts: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """For each row of words, their median residual IDF over that of the commonest words.

    Residual IDF (Church and Gale, 1995) is log(documents with a word by chance / those with it). A
    text repeats what it is about, but uses a set phrase or a filler once. The result is NaN where
    texts hardly repeat any word, as in titles.
    """
    totals, found_in = counts.sum(axis=0), np.bincount(counts.indices, minlength=counts.shape[1])
    lengths, documents = np.unique(counts.sum(axis=1), return_counts=True)

    def median(words: np.ndarray) -> float:
        by_chance = documents @ -np.expm1(-np.outer(lengths, totals[words] / totals.sum()))
        return float(np.median(np.log(by_chance.clip(1) / found_in[words].clip(1))))

    usual = median(np.argsort(-totals, kind="stable")[:_COMMON_WORDS])
    least, most = _USUAL_RESIDUAL_IDF
    return np.array(list(map(median, columns))) / (min(usual, most) if usual > least else np.nan)


def words_of_one_document(counts: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """For each of these words, whether it has nearly all of its uses in a single document."""
    uses = counts[:, columns.ravel()]
    is_private = uses.max(axis=0).toarray().ravel() > _ONE_SOURCE * uses.sum(axis=0)
    return is_private.reshape(columns.shape)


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
