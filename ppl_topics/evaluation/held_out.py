"""A fit's scores on held-out links, words and documents."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from ppl_topics.errors import InputError
from ppl_topics.evaluation.measures import Standings, wins
from ppl_topics.evaluation.splits import Split
from ppl_topics.fitted import new_documents
from ppl_topics.fitted.scores import completion, log_likelihood
from ppl_topics.network import DocumentNetwork
from ppl_topics.prediction import searching
from ppl_topics.prediction.search import Search
from ppl_topics.prediction.suggesting import word_probabilities
from ppl_topics.result import Fit

_DOCUMENTS_AT_ONCE = 64
_TELLING_WORDS = 20
_SURELY_SOME = 10  # an expected count that comes out as none once in 20,000 times


def link_scores(
    fit: Fit | np.ndarray, split: Split, top: int = 20, *, using: str = "combined"
) -> pd.Series:
    """`auc`, `recall` in each source's `top`, and predictive `rank` of the held-out links.

    Every pair that is not a training link is a candidate, so nothing is sampled. In place of a
    fit, another method may give its [sources, training documents] scores.
    """
    if not split.hidden.nnz:
        raise InputError("The split holds out no links to score.")
    if not isinstance(fit, Fit):
        return _measured(_given_scores(np.asarray(fit, float), split), split.hidden, top)
    _require_fitted_on(fit, split)
    if split.test is None:
        asked = searching.among_fitted(fit, np.arange(len(fit.net)), using)
    else:
        asked = searching.from_new(fit, split.test, using, None, {})
    with asked as asking:
        return _measured(asking.search, split.hidden, top)


def word_rank(fit: Fit, split: Split, *, using: str = "combined") -> float:
    """The predictive rank of unseen documents' words, given their links alone."""
    if split.test is None:
        raise InputError("word_rank needs a split by document.")
    _require_fitted_on(fit, split)
    rows = np.flatnonzero(np.diff(split.hidden.indptr))
    if not len(rows):
        raise InputError("No held-out document links to a training one.")
    parts = []
    with searching.predicting(fit, using) as link:
        for some in np.array_split(rows, -(-len(rows) // _DOCUMENTS_AT_ONCE)):
            chances = word_probabilities(fit, link, split.hidden[some] > 0)
            parts.append(Standings.of(chances, split.test.counts[some]))
    return Standings.joined(parts).rank()


def held_out_perplexity(fit: Fit, held: Any) -> float:
    """The perplexity of the counts that `split_words` kept from a fit, by its own likelihood."""
    if held.shape != fit.net.counts.shape or not held.sum():
        raise InputError("Give the counts that split_words held out of the fitted documents.")
    held, counts = sparse.csr_array(held), fit.net.counts
    # By Good and Turing's estimate, so many of the held words should be new to their documents.
    new_words = (counts.data == 1).sum() * held.sum() / counts.sum()
    if new_words > _SURELY_SOME and not (held > counts).nnz:
        raise InputError(
            "The fit has seen these words, so their perplexity would be too low: fit the model on "
            "the network that split_words returns."
        )
    return float(np.exp(-log_likelihood(fit, held).sum() / held.sum()))


def completion_perplexity(
    fit: Fit, new: Any, share: float = 0.5, seed: int = 0, **options: Any
) -> float:
    """The perplexity of a share of unseen documents' words, with topics found from the rest.

    Words that the fit does not know are left out. `options` are as in `transform`.
    """
    new = new_documents.as_network(new, fit.net)
    _require_unseen(new, fit.net)
    return float(np.exp(-completion(fit, new, share, seed, **options)))


def _require_unseen(new: DocumentNetwork, fitted: DocumentNetwork) -> None:
    """By id and words; or under other ids, by more copies than duplicates would explain."""
    weights = np.random.default_rng(0).random(len(fitted.vocabulary))
    marks, known = (
        pd.Series(net.counts @ weights, net.ids).loc[lambda x: x > 0] for net in (new, fitted)
    )
    same = marks.index[marks == known.reindex(marks.index)]
    same = same if len(same) else _seen_in_part(new, fitted, marks.index.intersection(known.index))
    copies, chance = marks.index[marks.isin(known)], known.duplicated(keep=False).mean()
    usual = stats.binom.ppf(0.999, len(marks), min(1, 2 * chance + 1 / len(known)))
    if len(seen := same if len(same) or len(copies) <= min(usual, len(marks) - 1) else copies):
        raise InputError(
            f"The fit has seen {len(seen):,} of these documents, such as {seen[0]!r}, so their "
            "perplexity would be too low: fit the model on split.train, and score split.test."
        )


def _seen_in_part(new: DocumentNetwork, fitted: DocumentNetwork, ids: pd.Index) -> pd.Index:
    """The shared ids, if the fit has a part of each one's words, as after `split_words`."""
    parts, wholes = (net.counts[net.ids.get_indexer(ids)] for net in (fitted, new))
    is_by_chance = parts.nnz < _TELLING_WORDS  # ids such as 0, 1, 2 can name other documents
    return ids[:0] if is_by_chance or (parts > wholes).nnz else ids


def _require_fitted_on(fit: Fit, split: Split) -> None:
    fitted, train = fit.net, split.train
    same = fitted.ids.equals(train.ids) and fitted.vocabulary.equals(train.vocabulary)
    if not same or (split.test is None and fitted.links.multiply(split.hidden).sum()):
        raise InputError("Fit the model on split.train: this fit may have seen what is held out.")


def _given_scores(scores: np.ndarray, split: Split) -> Search:
    if scores.shape != split.hidden.shape or not np.isfinite(scores).all():
        raise InputError(f"The scores must be finite numbers of shape {split.hidden.shape}.")
    known = None if split.test is not None else _with_selves(split.train)
    sources, targets = scores.shape
    return Search(lambda part: scores[part].copy(), sources, targets, np.asarray, known)


def _with_selves(net: DocumentNetwork) -> sparse.csr_array:
    return net.links + sparse.eye_array(len(net), format="csr")


def _measured(search: Search, hidden: sparse.csr_array, top: int) -> pd.Series:
    """Two passes: one finds the links' scores, and one counts the other pairs that they beat."""
    truth = hidden > 0

    def each(use: Callable[[np.ndarray, sparse.csr_array], Any]) -> Any:
        return zip(*search.each_block(lambda part, scores: use(scores, truth[part])), strict=True)

    standings, found = each(lambda s, true: (Standings.of(s, true), s[true.nonzero()]))
    positives = np.sort(np.concatenate(found))

    def beaten(scores: np.ndarray, true: sparse.csr_array) -> tuple[float, int]:
        scores[true.nonzero()] = -np.inf
        negatives = scores[scores > -np.inf]
        return wins(positives, negatives), len(negatives)

    won, negatives = map(sum, each(beaten))
    standing = Standings.joined(list(standings))
    area = won / len(positives) / negatives if negatives else np.nan
    return pd.Series({"auc": area, "recall": standing.recall(top), "rank": standing.rank()})
