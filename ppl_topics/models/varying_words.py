"""Topics whose frequent words differ by group or by period, tied so that they stay the same topics.

A rare word's few mentions say nothing about a group, so it keeps its topic's own probability. That
also bounds the groups' tables by the corpus's tokens, however many groups there are.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyro
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import require_amount
from ppl_topics.kernels import mixture
from ppl_topics.kernels.counts import Counts
from ppl_topics.limits import require_memory
from ppl_topics.models import priors, tensors
from ppl_topics.models.encodings import Groups
from ppl_topics.models.likelihoods import WordLikelihood, WordMixture
from ppl_topics.models.priors import default_eta
from ppl_topics.models.settings import chosen

_LEAST_MENTIONS = 4  # for each group
_LEAST_WORDS = 100
_TIE_PER_WORD = 6.0
_USUAL_PERIODS = 4  # more of them take shorter steps, and so are tied more
_TIE_PER_TOKEN = 1.5  # with less, the groups can come to number their topics differently
_CHAIN = 0.9  # of a period's tie, which goes to its neighbours
_COPIES = 12  # of the tables, that a fit holds at once


class VaryingWords(WordLikelihood):
    """The mixture, with the share that beta gives the `words` divided by each group's `shares`."""

    def __init__(
        self,
        net: DocumentNetwork,
        theta: Tensor,
        beta: Tensor,
        groups: Groups,
        words: np.ndarray,
        shares: Tensor,
    ) -> None:
        super().__init__(net, theta, beta)
        self.groups, self.words, self.shares = groups, words, shares

    def _probabilities(self) -> Tensor:
        return self.shares * _columns(self.beta, self.words).sum(-1)[..., None, :, None]

    def kernel_arguments(self, counts: Counts) -> tuple[Counts, Tensor, Tensor]:
        longer = torch.cat([self.beta.mT, self._probabilities().mT.flatten(-3, -2)], -2)
        return self.groups.spread(counts, self.words), self.theta, longer.mT

    def log_density(self, counts: Counts) -> Tensor:
        return mixture.log_likelihood(*self.kernel_arguments(counts))

    def held_out_log_density(self, held: Counts) -> Tensor:
        return self.log_density(held)

    def mean_field(self, geometric: Callable[[Tensor], Tensor]) -> "VaryingWords":
        theta, beta, shares = map(geometric, (self.theta, self.beta, self.shares))
        return VaryingWords(self.net, theta, beta, self.groups, self.words, shares)

    def as_mixture(self) -> WordMixture:
        """With beta written out as [groups, topics, words]."""
        varying = self._probabilities()
        beta = self.beta.unsqueeze(-3).expand(*varying.shape[:-1], -1)
        beta = beta.index_copy(-1, torch.tensor(self.words), varying)
        return WordMixture(self.net, self.theta, beta, self.groups)

    def draw(self, rng: np.random.Generator, at: tuple[int, ...] = ()) -> sparse.csr_array:
        return self.as_mixture().draw(rng, at)


Mixture = WordMixture | VaryingWords  # those with `kernel_arguments`


def varying(
    net: DocumentNetwork,
    theta: Tensor,
    beta: Tensor,
    groups: Groups,
    tie: float | None,
    eta: float | None,
    name: str,
) -> VaryingWords:
    """Samples the site "NAME_by_group", and adds the factor "NAME_tie"."""
    count, topics, site = len(groups.labels), beta.shape[-2], f"{name}_by_group"
    words = priors.default(f"{site}.words", _frequent, net, count)
    size = _COPIES * beta.itemsize * count * topics * len(words)
    require_memory(size, f"Topics for each of the {count:,} values of {groups.column!r}")
    prefix = "" if name == "words" else f"{name}."
    if eta is None:
        eta = chosen(f"{prefix}group_eta", default_eta, net, topics)
    require_amount("group_eta", eta, finite=True)
    eta = 1 + (eta - 1) / count if eta > 1 else eta  # the groups share one smoothing
    if tie is None:
        tie = chosen(f"{prefix}tie", _usual_tie, net, topics, groups, len(words))
    require_amount("tie", tie, finite=True)

    def declared() -> Any:
        labels = {f"{name}_group": pd.Index(groups.labels), "word": net.vocabulary[words]}
        return {"axes": (f"{name}_group", "topic", "word"), "labels": labels}

    infer: Any = dict(tensors.cached_for(net, (site, groups), words, declared))
    prior = priors.dirichlet("eta", eta, (topics, len(words))).expand((count, topics)).to_event(2)
    shares = tensors.shared(pyro.sample(site, prior, infer=infer), 3)
    pyro.factor(f"{name}_tie", tie * _likeness(_columns(beta, words), shares, groups))
    return VaryingWords(net, theta, beta, groups, words, shares)


def _usual_tie(net: DocumentNetwork, topics: int, groups: Groups, words: int) -> float:
    count = len(groups.labels)
    smoothing = _TIE_PER_WORD * words * (1 if groups.times is None else count / _USUAL_PERIODS)
    return float(round(max(smoothing, _TIE_PER_TOKEN * net.counts.sum() / (count * topics))))


def _columns(beta: Tensor, words: np.ndarray) -> Tensor:
    return beta.mT.index_select(-2, torch.tensor(words)).mT  # as the kernel stores it


def _frequent(net: DocumentNetwork, groups: int) -> np.ndarray:
    totals = net.counts.sum(axis=0)
    count = max(_LEAST_WORDS, np.count_nonzero(totals >= _LEAST_MENTIONS * groups))
    return np.sort(np.argsort(-totals, kind="stable")[:count])


def _likeness(common: Tensor, shares: Tensor, groups: Groups) -> Tensor:
    """Minus the squared Hellinger distances from each group's topics to the common ones, and from
    each period's to the next one's. Periods that lie far apart are tied less.

    Periods leave the common topic nearly free, and its prior would flatten it. So it is also held
    to their mean, which does not restrain the drift."""
    roots = shares.sqrt()
    common = (common / common.sum(-1, keepdim=True)).sqrt()
    total = ((roots.sum(-3) * common).sum(-1) - len(groups.labels)).sum(-1)
    if groups.times is not None and len(gaps := np.diff(groups.times)):
        weights = torch.tensor((np.median(gaps) / gaps).clip(max=4)).to(roots)
        steps = ((roots[..., 1:, :, :] * roots[..., :-1, :, :]).sum(-1) - 1).sum(-1)
        centred = ((shares.mean(-3).sqrt() * common).sum(-1) - 1).sum(-1)
        total = (1 - _CHAIN) * total + _CHAIN * (steps @ weights + len(groups.labels) * centred)
    return total[..., None] if total.dim() else total
