"""Link probabilities from topics alone: a model's own, or a regression on its proportions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from scipy import sparse
from scipy.special import logsumexp, softmax
from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.kernels import threads
from ppl_topics.kernels.sparse_rows import largest
from ppl_topics.models.choices import ChoiceTerm
from ppl_topics.models.links import LinkTerm
from ppl_topics.results.prediction import folds
from ppl_topics.results.prediction.folds import whole_network
from ppl_topics.results.prediction.link_rates import LinkRates, PairScores, without_own_columns

Block = Callable[[slice], np.ndarray]  # a run of sources -> a new [sources, targets] array
Best = tuple[np.ndarray, np.ndarray]  # [sources, top]: scores, and targets or -1
Result = TypeVar("Result")

_SCORES_AT_ONCE = 1 << 18  # these stay in the cache
_FEWEST_SOURCES = 8

LogProbability = Callable[[Tensor, Tensor], Tensor]  # two [pairs, topics] tensors -> [pairs]

_NUMBERS_AT_ONCE = 1 << 18
_NOT_ON_TOPICS = "The model's link probability does not act on topic proportions alone."
_SHRINKAGE = 1.0
_PRIOR_DOCUMENTS = 700
_LEAST_LOG_PROBABILITY = -700.0


@dataclass(frozen=True)
class Search:
    block: Block
    sources: int
    targets: int
    probability: Callable[[np.ndarray], np.ndarray]  # of a block's scores; it keeps their order
    known: sparse.csr_array | None = None  # [sources, targets]: pairs never to suggest
    threaded: bool = True
    shortcut: Callable[[int, Any], Best | None] | None = None  # given `top` and `known`

    def each_block(self, use: Callable[[slice, np.ndarray], Result]) -> list[Result]:
        """Call `use` on every block of scores, in which known pairs have -inf."""
        step = max(_FEWEST_SOURCES, _SCORES_AT_ONCE // self.targets)

        def work(start: int) -> Result:
            part = slice(start, min(start + step, self.sources))
            scores = self.block(part)
            if self.known is not None:
                scores[self.known[part].nonzero()] = -np.inf
            return use(part, scores)

        starts = range(0, self.sources, step)
        return threads.run(work, starts) if self.threaded else [work(start) for start in starts]

    def best(self, top: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sources, targets and probabilities of each source's `top` pairs, the best first."""
        top = min(top, self.targets)
        quick = self.shortcut and self.shortcut(top, self.known)
        found = [quick] if quick else self.each_block(lambda _, scores: largest(scores, top))
        values, places = (np.concatenate(column) for column in zip(*found, strict=True))
        filled = places >= 0
        return filled.nonzero()[0], places[filled], self.probability(values[filled].astype(float))


@dataclass(frozen=True)
class TopicLink:
    log_probability: LogProbability
    fitted: Tensor  # [documents, topics]: what it acts on; side by side, for several networks
    site: str = ""  # a hand-written site over all fitted pairs; it then acts on row numbers
    parts: int = 1

    @classmethod
    def of_model(cls, terms: Sequence[LinkTerm]) -> "TopicLink":
        """With several networks, the probability of a link in any of them."""
        if choices := [term for term in terms if isinstance(term, ChoiceTerm) and len(term.edges)]:
            return ChoiceLink.of_rates([LinkRates(x, without_own_columns(x)) for x in choices])
        each = [_without_columns(term) for term in terms]
        widths = [term.source.shape[-1] for term in terms]

        def in_any(source: Tensor, target: Tensor) -> Tensor:
            ends = zip(each, source.split(widths, -1), target.split(widths, -1), strict=True)
            in_none = sum(torch.log1p(-one(s, t).double().exp().clamp(max=1)) for one, s, t in ends)
            return torch.log(-torch.expm1(torch.as_tensor(in_none)))

        fitted = torch.cat([term.source.detach() for term in terms], -1)
        return cls(each[0] if len(each) == 1 else in_any, fitted, parts=len(terms))

    @classmethod
    def of_site(cls, names: Sequence[str], sites: Mapping[str, Any], documents: int) -> "TopicLink":
        """The chance that an observed [documents, documents] matrix of counts is not 0."""
        fn, value = sites[names[0]]["fn"], sites[names[0]]["value"]
        while isinstance(fn, torch.distributions.Independent):
            fn = fn.base_dist
        whole = value.shape == (documents, documents) and not fn.event_shape
        if len(names) > 1 or not whole or not fn.support.is_discrete:
            raise ModelError(
                f"The site {names[-1]!r} observes the links, but gives no probability for every "
                'pair; use blocks.observed_links, or leave out using="topics".'
            )
        linked = (-fn.log_prob(torch.zeros_like(value)).detach().double().expm1()).log()
        numbers = torch.arange(documents)[:, None]
        return cls(lambda source, target: linked[source[:, 0], target[:, 0]], numbers, names[0])

    @classmethod
    def by_regression(cls, theta: np.ndarray, links: sparse.csr_array) -> "TopicLink":
        """Logistic regression on theta_i * theta_j. Without links, every topic weighs the same."""

        def features(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
            return np.column_stack([np.ones(len(sources)), theta[sources] * theta[targets]])

        prior = np.r_[-np.log(len(theta)), np.full(theta.shape[1], 5.0)]
        seen = folds.examples(whole_network(links), links, features, np.random.default_rng(0))
        weights = torch.from_numpy(folds.coefficients([seen], prior, _SHRINKAGE))

        def log_probability(source: Tensor, target: Tensor) -> Tensor:
            return torch.nn.functional.logsigmoid((source * target) @ weights[1:] + weights[0])

        return cls(log_probability, torch.from_numpy(theta))

    @torch.no_grad()
    def pairs(self, left: Tensor, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Log probabilities of links from rows of `left` to fitted documents."""
        step, scores = max(1, _NUMBERS_AT_ONCE // left.shape[1]), np.empty(len(sources))
        left = left.to(self.fitted)
        for start in range(0, len(sources), step):
            part = slice(start, start + step)
            rows = [torch.as_tensor(end[part], device=left.device) for end in (sources, targets)]
            ends = left.index_select(0, rows[0]), self.fitted.index_select(0, rows[1])
            scores[part] = self.log_probability(*ends).cpu().numpy()
        return scores

    def blocks(self, left: Tensor) -> Block:
        def block(part: slice) -> np.ndarray:
            shape = part.stop - part.start, len(self.fitted)
            return self.pairs(left[part], *np.indices(shape).reshape(2, -1)).reshape(shape)

        return block

    def from_new(self, terms: Sequence[LinkTerm], theta: np.ndarray) -> Block:
        """`terms` are the model's on a network that begins with the documents of `theta`."""
        sources = [term.source[: len(theta)] for term in terms] or [torch.from_numpy(theta)]
        return self.blocks(torch.cat(sources, -1))

    def topics_given(self, linked: sparse.csr_array, theta: np.ndarray) -> np.ndarray:
        """[rows, topics]: the topic of a word in a document that has each row's links.

        By Bayes' rule for a document of one word: p(topic) Π p(link | topic), normalised.
        """
        prevalence, topics = theta.mean(axis=0), theta.shape[1]
        pure = torch.eye(topics).repeat(1, self.parts)
        if self.site or pure.shape[1] != self.fitted.shape[1]:
            raise ModelError(_NOT_ON_TOPICS)
        targets, which = np.unique(linked.indices, return_inverse=True)
        scores = self.pairs(pure, np.tile(np.arange(topics), len(targets)), targets.repeat(topics))
        ends = sparse.csr_array((np.ones(linked.nnz), which, linked.indptr))
        evidence = ends @ np.maximum(scores, _LEAST_LOG_PROBABILITY).reshape(-1, topics)
        return softmax(evidence + np.log(prevalence + 1e-30), axis=1)


@dataclass(frozen=True)
class ChoiceLink(TopicLink):
    """The chance of a link in any network that is observed as choices. It acts on row numbers."""

    rates: Sequence[LinkRates] = ()

    @classmethod
    def of_rates(cls, rates: Sequence[LinkRates], new: Sequence[PairScores] = ()) -> "ChoiceLink":
        """The sources are the fitted documents, or else those of `new`, one for each network."""
        each = [x.log_rates(new[n] if new else None) for n, x in enumerate(rates)]

        def in_any(source: Tensor, target: Tensor) -> Tensor:
            logs = np.array([f(source[:, 0].numpy(), target[:, 0].numpy()) for f in each], float)
            return torch.from_numpy(logs).exp().sum(0).neg().expm1().neg().log()

        return cls(in_any, _numbers(len(rates[0].term.net)), rates=rates)

    def from_new(self, terms: Sequence[LinkTerm], theta: np.ndarray) -> Block:
        new = {term.name: without_own_columns(term) for term in terms}
        sources = [x.scores.with_sources(new[x.term.name], len(theta)) for x in self.rates]
        return self.of_rates(self.rates, sources).blocks(_numbers(len(theta)))

    def topics_given(self, linked: sparse.csr_array, theta: np.ndarray) -> np.ndarray:
        """By Bayes' rule over a sample of the fitted documents, since a strength that was measured
        among mixed documents would make one on a single topic far too sure of its targets."""
        some = np.random.default_rng(0).permutation(len(theta))[:_PRIOR_DOCUMENTS]

        def log_chances(targets: np.ndarray) -> np.ndarray:
            logs = self.pairs(self.fitted, some.repeat(len(targets)), np.tile(targets, len(some)))
            return np.maximum(logs, _LEAST_LOG_PROBABILITY).reshape(len(some), len(targets))

        targets, which = np.unique(linked.indices, return_inverse=True)
        choices = log_chances(targets) - logsumexp(log_chances(some), axis=1, keepdims=True)
        ends = sparse.csr_array((np.ones(linked.nnz), which, linked.indptr))
        return softmax(ends @ choices.T, axis=1) @ theta[some]


def _numbers(count: int) -> Tensor:
    return torch.arange(count, device="cpu")[:, None]


def _without_columns(term: LinkTerm) -> LogProbability:
    scores = without_own_columns(term)
    if scores.columns.source or scores.columns.target:
        raise ModelError(f'{_NOT_ON_TOPICS} Use blocks.link_choice, or leave out using="topics".')
    weights = list(scores.columns.own)
    return lambda source, target: term.potential(
        source, target, **{name: source.new_ones(len(source)) for name in weights}
    )
