"""Splits that do not leak, and scores of a fit on what they hold out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats

from ppl_topics.data import DocumentNetwork, Links
from ppl_topics.data.matrices import compact, entry_rows, kept_entries, ones_off_diagonal
from ppl_topics.errors import InputError, require_choice, require_count, require_share
from ppl_topics.results import new_documents
from ppl_topics.results.fit import Fit
from ppl_topics.results.prediction import suggesting
from ppl_topics.results.prediction.suggesting import word_probabilities
from ppl_topics.results.prediction.topic_links import Search
from ppl_topics.results.scores import completion, perplexity, split_words, word_log_likelihood

__all__ = [
    "Split",
    "auc",
    "completion_perplexity",
    "correlation",
    "folds",
    "held_out_perplexity",
    "link_scores",
    "perplexity",
    "predictive_r2",
    "predictive_rank",
    "recall_at",
    "split_documents",
    "split_links",
    "split_words",
    "word_rank",
]


class Standings(NamedTuple):
    """For each true entry: how many in its row score higher, how many the same, and its weight."""

    higher: np.ndarray
    level: np.ndarray  # itself included
    weight: np.ndarray

    @classmethod
    def of(cls, scores: Any, truth: Any) -> "Standings":
        scores, truth = np.atleast_2d(_numbers(scores)), _as_rows(truth)
        if scores.shape != truth.shape:
            raise InputError(f"The scores have shape {scores.shape}, but the truth {truth.shape}.")
        below, upto = np.empty((2, truth.nnz), int)
        for row in np.flatnonzero(np.diff(truth.indptr)):
            part = slice(*truth.indptr[row : row + 2])
            ordered, own = np.sort(scores[row]), scores[row, truth.indices[part]]
            below[part], upto[part] = (ordered.searchsorted(own, s) for s in ("left", "right"))
        return cls(scores.shape[1] - upto, upto - below, truth.data.astype(float))

    @classmethod
    def joined(cls, parts: list["Standings"]) -> "Standings":
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def rank(self) -> float:
        return self._mean(self.higher + (self.level + 1) / 2)

    def recall(self, k: int) -> float:
        require_count("k", k, 1)
        return self._mean(np.clip((k - self.higher) / self.level, 0, 1))

    def _mean(self, values: np.ndarray) -> float:
        if not len(values):
            raise InputError("There is nothing held out to score.")
        return float(np.average(values, weights=self.weight))


def predictive_rank(scores: Any, truth: Any) -> float:
    """The mean place of the true entries within their rows, when those are ranked by score.

    Parameters
    ----------
    scores : array
        [rows, candidates]. Ties count as if they were broken at random.
    truth : array or sparse matrix
        Of the same shape, and not 0 at the true entries. An entry of 2 counts twice.

    Returns
    -------
    float
        From 1; lower is better.

    Examples
    --------
    >>> pt.evaluation.predictive_rank([[0.9, 0.5, 0.1]], [[1, 0, 1]])
    2.0
    """
    return Standings.of(scores, truth).rank()


def recall_at(scores: Any, truth: Any, k: int = 20) -> float:
    """The share of the true entries that are among their row's highest scores.

    Parameters
    ----------
    scores, truth
        As in `predictive_rank`.
    k : int
        How many of each row's highest scores count.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> pt.evaluation.recall_at([[0.9, 0.5, 0.1]], [[1, 0, 1]], k=2)
    0.5
    """
    return Standings.of(scores, truth).recall(k)


def auc(positives: Any, negatives: Any) -> float:
    """The area under the ROC curve: the chance that a positive outscores a negative.

    Parameters
    ----------
    positives, negatives : array
        The scores of the true cases, and of the others.

    Returns
    -------
    float
        0.5 by chance, and 1 at best. A tie counts half.

    Examples
    --------
    >>> pt.evaluation.auc([0.9, 0.4], [0.5, 0.1])
    0.75
    """
    positives, negatives = np.sort(_numbers(positives), axis=None), _numbers(negatives).ravel()
    if not (len(positives) and len(negatives)):
        raise InputError("AUC needs at least one positive and one negative.")
    return wins(positives, negatives) / len(positives) / len(negatives)


def wins(ordered: np.ndarray, negatives: np.ndarray) -> float:
    """In how many pairs the sorted positive is the higher; a tie is half."""
    negatives = np.sort(negatives)
    return sum(int(negatives.searchsorted(ordered, s).sum()) for s in ("left", "right")) / 2


def predictive_r2(observed: Any, predicted: Any) -> float:
    """The share of a response's variance that predictions explain, 1 - Σ(y - ŷ)² / Σ(y - ȳ)².

    With folds, pool their predictions and call this once.

    Parameters
    ----------
    observed, predicted : Series or array
        Two Series are matched by id. Missing observations are left out.

    Returns
    -------
    float
        1 at best, and below 0 for predictions that are worse than the mean.

    Examples
    --------
    >>> pt.evaluation.predictive_r2([0, 2], [0.5, 1.5])
    0.75
    """
    observed, predicted = _paired(observed, predicted)
    return float(1 - ((observed - predicted) ** 2).mean() / observed.var())


def correlation(observed: Any, predicted: Any) -> float:
    """Pearson's correlation between a response and its predictions.

    Parameters
    ----------
    observed, predicted : Series or array
        As in `predictive_r2`.

    Returns
    -------
    float
        From -1 to 1, and 0 for a constant prediction.

    Examples
    --------
    >>> round(pt.evaluation.correlation([1, 2, 3], [10, 30, 20]), 2)
    0.5
    """
    observed, predicted = _paired(observed, predicted)
    return float(np.corrcoef(observed, predicted)[0, 1]) if np.ptp(predicted) else 0.0


def _paired(observed: Any, predicted: Any) -> tuple[np.ndarray, np.ndarray]:
    """Two Series are matched by id. Missing observations are left out."""
    if isinstance(observed, pd.Series) and isinstance(predicted, pd.Series):
        if not predicted.index.isin(observed.index).all():
            raise InputError("The predictions have ids that the observations do not have.")
        observed = observed.loc[predicted.index]
    observed, predicted = _numbers(observed, missing=True), _numbers(predicted)
    if observed.shape != predicted.shape or observed.ndim != 1:
        raise InputError(f"There are {observed.shape} observations for {predicted.shape} values.")
    known = ~np.isnan(observed)
    if len(np.unique(observed[known])) < 2:
        raise InputError("The observations must take at least two different values.")
    return observed[known], predicted[known]


def _numbers(values: Any, missing: bool = False) -> np.ndarray:
    try:
        values = np.asarray(values.toarray() if sparse.issparse(values) else values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected numbers ({error}).") from None
    if not missing and np.isnan(values).any():
        raise InputError("The scores hold NaN.")
    return values


def _as_rows(truth: Any) -> sparse.csr_array:
    truth = truth if sparse.issparse(truth) else np.atleast_2d(_numbers(truth))
    rows = sparse.csr_array(truth, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


@dataclass(frozen=True, eq=False)
class Split:
    """A network to fit on, and what was held out of it.

    Attributes
    ----------
    train : DocumentNetwork
        What to fit on.
    test : DocumentNetwork or None
        The unseen documents, without their links; None if only links were held out.
    hidden : sparse matrix
        [sources, training documents]: the links to predict.

    Examples
    --------
    >>> list(pt.evaluation.split_links(net).links.columns)
    ['source', 'target', 'weight']
    """

    train: DocumentNetwork
    test: DocumentNetwork | None
    hidden: sparse.csr_array

    @property
    def links(self) -> pd.DataFrame:
        """The links to predict: source, target and weight. An undirected one is listed once."""
        entries = self.hidden.tocoo()
        if self.test is None and not self.train.directed:
            entries = sparse.triu(entries)
        sources = (self.train if self.test is None else self.test).ids
        ends = {"source": sources[entries.row], "target": self.train.ids[entries.col]}
        return pd.DataFrame({**ends, "weight": entries.data})


def split_documents(net: DocumentNetwork, share: float = 0.2, seed: int = 0) -> Split:
    """Hold out some documents, with their links and the words that only they use.

    The tokeniser's `min_df` and `max_df` are applied again to the training documents. As in
    `split_links`, further networks lose the pairs that a hidden link could have given rise to.

    Parameters
    ----------
    net : DocumentNetwork
        The whole network.
    share : float
        The share of the documents to hold out.
    seed : int
        The same seed gives the same split.

    Returns
    -------
    Split
        With the unseen documents as `test`.

    Examples
    --------
    >>> split = pt.evaluation.split_documents(net, share=0.2)
    >>> len(split.train), len(split.test)
    (48, 12)
    """
    order = np.random.default_rng(seed).permutation(len(net))
    return _without_documents(net, order[: _how_many(share, len(net), "documents")])


def folds(net: DocumentNetwork, k: int = 5, seed: int = 0) -> Iterator[Split]:
    """Split by document several times, so that each document is held out once.

    Parameters
    ----------
    net : DocumentNetwork
        The whole network.
    k : int
        How many folds.
    seed : int
        The same seed gives the same folds.

    Returns
    -------
    iterator of Split
        Each as from `split_documents`.

    Examples
    --------
    >>> [len(split.test) for split in pt.evaluation.folds(net, k=3)]
    [20, 20, 20]
    """
    require_count("k", k, 2)
    if k > len(net):
        raise InputError(f"There are more folds ({k}) than documents ({len(net)}).")
    order = np.random.default_rng(seed).permutation(len(net))
    return (_without_documents(net, part) for part in np.array_split(order, k))


def split_links(
    net: DocumentNetwork, share: float = 0.15, seed: int = 0, *, network: str | None = None
) -> Split:
    """Hide some linked pairs, in both directions and in every network.

    The other networks may have been derived from the first, as coupling is from citations. So they
    also lose each pair that a hidden link and one more link would join.

    Parameters
    ----------
    net : DocumentNetwork
        The whole network.
    share : float
        The share of the linked pairs to hide.
    seed : int
        The same seed gives the same split.
    network : str, optional
        The one whose pairs are drawn, and which the others may derive from. By default pairs are
        drawn from all, and the citations are the first network that was given as a list of pairs.

    Returns
    -------
    Split
        With all the documents in `train`, and no `test`.

    Examples
    --------
    >>> split = pt.evaluation.split_links(net, share=0.1)
    >>> len(split.train), len(split.links)
    (60, 19)
    """
    if network is not None:
        require_choice("network", network, *net.link_sets)
    scored = net.links if network is None else net.link_sets[network].matrix
    pairs = np.unique(_pair_numbers(scored))
    size = _how_many(share, len(pairs), "links")
    hidden = np.random.default_rng(seed).choice(pairs, size, replace=False)
    first, sets = network or primary_first(net)[0], {}
    for name, links in net.link_sets.items():
        lost = np.isin(_pair_numbers(links.matrix), hidden)
        if name != first:
            lost |= _joined_through(net.link_sets[first], hidden, links)
        sets[name] = _keeping(links, ~lost)
    # Lists of references are left behind: links could be built from them again.
    parts = net.counts, sets, net.ids, net.vocabulary, net.metadata, net.tokeniser, net.columns
    train = DocumentNetwork(*parts, embeddings=net.embeddings)
    held = _keeping(Links(scored), np.isin(_pair_numbers(scored), hidden))
    return Split(train, None, held.matrix)


def primary_first(net: DocumentNetwork) -> list[str]:
    """The networks with links. Those given as pairs come before those built, such as coupling."""
    filled = {name: links for name, links in net.link_sets.items() if links.count}
    return sorted(filled, key=lambda name: filled[name].as_listed() is None)


def _joined_through(base: Links, hidden: np.ndarray, links: Links) -> np.ndarray:
    """For each stored link, whether its ends have a neighbour in `base` by way of a hidden link."""
    graph = ones_off_diagonal(sparse.csr_array(base.matrix + base.matrix.T))
    unseen = kept_entries(graph, np.isin(_pair_numbers(graph), hidden))
    found = np.zeros(links.matrix.nnz, bool)
    sources = links.sources
    for first in range(0, len(found), _LINKS_AT_ONCE):
        part = slice(first, first + _LINKS_AT_ONCE)
        one, other = sources[part], links.matrix.indices[part]
        found[part] = (unseen[one] * graph[other] + graph[one] * unseen[other]).sum(axis=1) > 0
    return found


def _how_many(share: float, size: int, things: str) -> int:
    require_share(f"The share of {things} to hold out", share)
    if size < 2:
        raise InputError(f"There are too few {things} to split: {size}.")
    return int(np.clip(round(share * size), 1, size - 1))


def _without_documents(net: DocumentNetwork, rows: np.ndarray) -> Split:
    held = np.isin(np.arange(len(net)), rows)
    train = _without_traces(net, held).subset(~held)
    vocabulary = _own_vocabulary(train)
    test = net.subset(held).with_links(None).with_vocabulary(vocabulary)
    return Split(train.with_vocabulary(vocabulary), test, compact(net.links[held][:, ~held]))


def _without_traces(net: DocumentNetwork, held: np.ndarray) -> DocumentNetwork:
    """The further networks lose the pairs that a held-out document's links could have made."""
    names, sets = primary_first(net), dict(net.link_sets)
    for name in (name for name in names[1:] if not sets[name].rebuild):
        base = sets[names[0]]
        hidden = _pair_numbers(base.matrix)[held[base.sources] | held[base.matrix.indices]]
        sets[name] = _keeping(sets[name], ~_joined_through(base, hidden, sets[name]))
    return net.with_links(sets) if names[1:] else net


def _own_vocabulary(train: DocumentNetwork) -> pd.Index:
    """The words that these documents use, within the tokeniser's `min_df` and `max_df`."""
    options = train.tokeniser.options if train.tokeniser else {}
    limits = options.get("min_df", 1), options.get("max_df", 1.0)
    least, most = (x * len(train) if isinstance(x, float) else x for x in limits)
    holding = np.bincount(train.counts.indices, minlength=len(train.vocabulary))
    return train.vocabulary[(holding > 0) & (holding >= least) & (holding <= most)]


def _pair_numbers(matrix: sparse.csr_array) -> np.ndarray:
    """A number for each stored entry, which its mirror image shares."""
    ends = entry_rows(matrix), matrix.indices
    return np.minimum(*ends).astype(np.int64) * matrix.shape[0] + np.maximum(*ends)


def _keeping(links: Links, kept: np.ndarray) -> Links:
    return links.at(compact(kept_entries(links.matrix, kept)), kept)


_DOCUMENTS_AT_ONCE, _LINKS_AT_ONCE = 64, 2**14
_TELLING_WORDS = 20
_SURELY_SOME = 10  # an expected count that comes out as none once in 20,000 times


def link_scores(
    fit: Fit | np.ndarray, split: Split, top: int = 20, *, using: str = "combined"
) -> pd.Series:
    """Score how well a fit predicts the links that a split holds out.

    Every pair that is not a training link is a candidate, so nothing is sampled.

    Parameters
    ----------
    fit : Fit or array
        A fit of `split.train`; or another method's [sources, training documents] scores.
    split : Split
        By links or by documents.
    top : int
        How many of each source's best candidates count for the recall.
    using : {"combined", "topics"}
        As in `fit.suggest_links`. To compare models, use "topics", or `pt.compare`.

    Returns
    -------
    Series
        `auc` is the chance that a held-out link outscores a pair without a link. `recall` is the
        share of them in their source's `top`, and `rank` is their mean place, from 1.

    Examples
    --------
    >>> split = pt.evaluation.split_links(net)
    >>> trained = pt.fit(pt.models.itopic, split.train, topics=3)
    >>> pt.evaluation.link_scores(trained, split).index.tolist()
    ['auc', 'recall', 'rank']
    """
    if not split.hidden.nnz:
        raise InputError("The split holds out no links to score.")
    if not isinstance(fit, Fit):
        return _measured(_given_scores(np.asarray(fit, float), split), split.hidden, top)
    _require_fitted_on(fit, split)
    if split.test is None:
        asked = suggesting.among_fitted(fit, np.arange(len(fit.net)), using)
    else:
        asked = suggesting.from_new(fit, split.test, using, None, {})
    with asked as query:
        return _measured(query.search, split.hidden, top)


def word_rank(fit: Fit, split: Split, *, using: str = "combined") -> float:
    """Score how well a fit predicts unseen documents' words from their links alone.

    Parameters
    ----------
    fit : Fit
        A fit of `split.train`.
    split : Split
        By documents.
    using : {"combined", "topics"}
        As in `fit.suggest_words`.

    Returns
    -------
    float
        The mean place of those words in the vocabulary, from 1; lower is better.

    Examples
    --------
    >>> split = pt.evaluation.split_documents(net)
    >>> pt.evaluation.word_rank(pt.fit(pt.models.itopic, split.train, topics=3), split) < 15
    True
    """
    if split.test is None:
        raise InputError("word_rank needs a split by document.")
    _require_fitted_on(fit, split)
    rows = np.flatnonzero(np.diff(split.hidden.indptr))
    if not len(rows):
        raise InputError("No held-out document links to a training one.")
    parts = []
    with suggesting.predicting(fit, using) as link:
        for some in np.array_split(rows, -(-len(rows) // _DOCUMENTS_AT_ONCE)):
            chances = word_probabilities(fit, link, split.hidden[some] > 0)
            parts.append(Standings.of(chances, split.test.counts[some]))
    return Standings.joined(parts).rank()


def held_out_perplexity(fit: Fit, held: Any) -> float:
    """The perplexity of words that were kept from a fit, under the model's own likelihood.

    Parameters
    ----------
    fit : Fit
        A fit of the network that `split_words` returned. One that has seen the words is refused.
    held : sparse matrix
        The counts that `split_words` held out.

    Returns
    -------
    float
        Lower is better. Guessing evenly gives the size of the vocabulary.

    Examples
    --------
    >>> train, held = pt.evaluation.split_words(net)
    >>> pt.evaluation.held_out_perplexity(pt.fit(pt.models.lda, train, topics=3), held) < 30
    True
    """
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
    return float(np.exp(-word_log_likelihood(fit, held).sum() / held.sum()))


def completion_perplexity(
    fit: Fit, new: Any, share: float = 0.5, seed: int = 0, **options: Any
) -> float:
    """The perplexity of part of each unseen document, with its topics found from the rest.

    Parameters
    ----------
    fit : Fit
        Any fit. Words that it does not know are left out.
    new : DocumentNetwork, table or texts
        Whatever `fit.transform` takes. Documents that the fit has seen are refused.
    share : float
        The share of each document's words to predict.
    seed : int
        Decides which words those are.
    **options
        As in `fit.transform`.

    Returns
    -------
    float
        Lower is better.

    Examples
    --------
    >>> split = pt.evaluation.split_documents(net)
    >>> trained = pt.fit(pt.models.lda, split.train, topics=3)
    >>> pt.evaluation.completion_perplexity(trained, split.test) < 30
    True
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
