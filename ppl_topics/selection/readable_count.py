"""`pt.suggest_topics`: a number of topics that is worth reading, for the cost of a few fits.

It fits `lda` with twice as many topics each time, and reaches the counts in between by merging
the most alike topics. Each count is scored on held-out words.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics import _terminal as bars
from ppl_topics.data import DocumentNetwork
from ppl_topics.data.repeats import copy_groups
from ppl_topics.errors import ConvergenceWarning, require_count
from ppl_topics.fitting import check_data
from ppl_topics.inference import EM
from ppl_topics.models import lda
from ppl_topics.report.cautions import DOCUMENTS_A_TOPIC
from ppl_topics.results.scores import split_words
from ppl_topics.selection import trials
from ppl_topics.selection.topic_count import TopicChoice

_FRESH_COUNTS = (6, 12, 24, 48)
_REFITTED = 0.7  # of each of those: where the merged topics get a few more steps
_FRESH_STEPS, _WARM_STEPS = 20, 10
_LEAST_GAIN = 0.015  # that a further topic must add, as a share of the gain so far
_DOCUMENTS_WORTH_A_TOPIC = 20  # among few documents, topics also gain by learning single ones
_LEAST_NATS = 0.01  # a word, for topics to beat plain word frequencies
_NEAR = 1.5  # the factor within which another count is named as an alternative
_MOST_DOCUMENTS, _WORDS_COMPARED = 30_000, 2000

Tables = tuple[np.ndarray, np.ndarray]  # theta and beta


def suggest_topics(
    net: DocumentNetwork, *, seed: int = 0, progress: bool | None = None
) -> TopicChoice:
    """The count, from 2 to 48, past which further topics add little.

    Parameters
    ----------
    net : DocumentNetwork
        The documents. Copies and near copies of one count once.
    seed : int
        For the held-out words and the fits.
    progress : bool, optional
        Whether to show a bar. By default it shows in a terminal or a notebook.

    Returns
    -------
    TopicChoice
        Its table has each count's `gain`: the nats a held-out word by which the topics beat plain
        word frequencies. Its message also names the counts for a broader and a finer view.

    Examples
    --------
    >>> choice = pt.suggest_topics(net)
    >>> chosen = pt.fit(pt.models.itopic, net, topics=choice.best)
    """
    check_data(net, 1)
    require_count("seed", seed, 0)
    net = _distinct_documents(net)
    size, gains = len(net), dict[int, float]()
    most = min(size // DOCUMENTS_A_TOPIC, _FRESH_COUNTS[-1])
    price = max(_LEAST_GAIN, _DOCUMENTS_WORTH_A_TOPIC / size)
    if most > 2 and (search := _Search.of(net, seed)):
        counts = sorted({min(count, most) for count in _FRESH_COUNTS})
        with bars.bar("choose topics", len(counts), progress, "round") as bar:
            for fewest, count in zip([1, *counts], counts, strict=False):
                bar.set_postfix_str(f"up to {count}")
                gains |= dict(search.gains(count, fewest + 1))
                bar.update()
                is_past = _best(gains, price / 2) < round(_REFITTED * count)
                if is_past or _level_from(gains, price):
                    break
    return _choice(gains, price, size, most)


def _distinct_documents(net: DocumentNetwork) -> DocumentNetwork:
    """One of each group of copies, up to a limit, in an order that their words decide.

    A copy would give away the held-out words of its original, and so reward every further topic.
    """
    marks = net.counts @ np.random.default_rng(0).random(len(net.vocabulary)) % 1
    by_id = net.ids.argsort()
    rows = by_id[np.unique(marks[by_id], return_index=True)[1][:_MOST_DOCUMENTS]]
    return net.subset(rows[np.unique(copy_groups(net.counts[rows]))])


def _best(gains: dict[int, float], price: float) -> int:
    """The count whose gain is highest once each topic is paid for; 0 if there is none."""
    scores = {k: np.log(max(gains[k], _LEAST_NATS)) - price * k for k in sorted(gains)}
    return max(scores, key=scores.__getitem__, default=0)


def _level_from(gains: dict[int, float], price: float) -> int:
    """The count past which the gain stops rising, as where there is a true one; or 0."""
    count = _best(gains, price / 2)
    beyond = [gain for k, gain in gains.items() if k > count]
    return count if len(beyond) > 1 and max(beyond) < (1 + _LEAST_GAIN) * gains[count] else 0


def _choice(gains: dict[int, float], price: float, size: int, most: int) -> TopicChoice:
    table = pd.DataFrame({"gain": pd.Series(gains, dtype=float)}).sort_index().rename_axis("topics")
    level = _level_from(gains, price)
    best = level or _best(gains, price) or min(2, size)
    if not gains or gains[best] <= _LEAST_NATS:
        reason = (
            "no count predicts held-out words better than plain word frequencies do"
            if gains
            else "there are too few documents or words to compare counts"
        )
        message = f"Took {best} topic{'s' * (best > 1)}, since {reason}."
        return TopicChoice(best, False, "gain", message, table)
    near = {k: gain for k, gain in gains.items() if max(k, best) <= _NEAR * min(k, best)}
    broader = _best({k: gain for k, gain in near.items() if k < best}, 0 if level else 2 * price)
    finer = _best({k: gain for k, gain in near.items() if k > best}, price / 2)
    reason = (
        f"more are not tried for {size:,} distinct documents"
        if best == most
        else "more topics predict held-out words no better"
        if level
        else f"past that, each further topic adds under {price:.1%} to how well the topics "
        "predict held-out words, on average"
    )
    nearest = [
        f"{count} {kind} topics ({gains[count] / gains[best] - 1:+.0%})"
        for count, kind in ((broader, "broader"), (finer, "finer"))
        if count in gains
    ]
    are = "alternatives are" if len(nearest) > 1 else "alternative is"
    message = f"Chose {best} topics: {reason}. The nearest {are} {' and '.join(nearest)}."
    return TopicChoice(best, bool(level), "gain", message, table)


class _Search:
    def __init__(self, train: DocumentNetwork, held: sparse.coo_array, seed: int) -> None:
        self.train, self.held, self.seed = train.with_links(None), held, seed
        self.lengths = train.counts.sum(axis=1)
        self.frequency = (train.counts.sum(axis=0) / self.lengths.sum())[held.col]
        self.links = train.links + train.links.T

    @classmethod
    def of(cls, net: DocumentNetwork, seed: int) -> "_Search | None":
        train, held = split_words(net, 0.1, seed)
        # A word of one document says nothing of what documents share.
        shared = np.bincount(train.counts.indices, minlength=len(net.vocabulary)) > 1
        held = sparse.coo_array(held[:, shared])
        return cls(train.with_vocabulary(net.vocabulary[shared]), held, seed) if held.nnz else None

    def gains(self, most: int, fewest: int) -> Iterator[tuple[int, float]]:
        tables = self._fit(most, _FRESH_STEPS, None)
        yield most, self._gain(*tables)
        for count in range(most - 1, fewest - 1, -1):
            tables = self._merged(*tables)
            if count == round(_REFITTED * most):
                tables = self._fit(count, _WARM_STEPS, {"theta": tables[0], "beta": tables[1]})
            yield count, self._gain(*tables)

    def _fit(self, topics: int, steps: int, init: dict[str, np.ndarray] | None) -> Tables:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            settings = {"method": EM(steps), "init": init, "seed": self.seed, "progress": False}
            fit = trials.whole_fit(lda, self.train, topics=topics, **settings)
        return fit.theta, fit.beta

    def _merged(self, theta: np.ndarray, beta: np.ndarray) -> Tables:
        """With the two topics made one whose words lose the least likelihood by it."""
        uses = (self.lengths @ theta)[:, None] * beta
        common = uses[:, np.argsort(-uses.sum(axis=0), kind="stable")[:_WORDS_COMPARED]] + 1e-9
        alone = _log_likelihood(common)
        losses = alone + alone[:, None] - [_log_likelihood(row + common) for row in common]
        np.fill_diagonal(losses, np.inf)
        kept, gone = np.unravel_index(losses.argmin(), losses.shape)
        merge = np.eye(len(beta))
        merge[kept, gone] = 1
        merge = np.delete(merge, gone, axis=0)
        uses = merge @ uses
        return theta @ merge.T, uses / uses.sum(axis=1, keepdims=True)

    def _gain(self, theta: np.ndarray, beta: np.ndarray) -> float:
        """Under the best blend of word frequencies, a document's topics and its neighbours'.

        A short document's own topics are overfitted, and alone would count against every topic.
        """
        held, sources = self.held, [theta]
        if self.links.nnz:
            around = self.links @ theta + 1e-9 * theta
            sources.append(around / around.sum(axis=1, keepdims=True))
        words = np.ascontiguousarray(beta.T)[held.col]
        chances = [np.einsum("ik,ik->i", each[held.row], words) for each in sources]
        ratios = np.array([self.frequency, *chances]) / self.frequency
        shares, weights = held.data / held.data.sum(), np.full(len(ratios), 1 / len(ratios))
        for _ in range(20):
            weights *= ratios @ (shares / (weights @ ratios))
        return float(shares @ np.log(weights @ ratios))


def _log_likelihood(counts: np.ndarray) -> np.ndarray:
    """Of each row of word counts under its own frequencies."""
    totals = counts.sum(axis=-1)
    return np.vecdot(counts, np.log(counts)) - totals * np.log(totals)
