"""Links as observations: each link's target is a choice among a few alternatives.

Let a link from i to j have the rate activity_i * popularity_j * exp(potential(i, j)). Deal the
links into small sets at random, and ask only how each set's targets are paired with its sources.
Every pairing has the same activities and popularities in it, so they cancel, and so does any
normaliser:

    P(the observed pairing) = exp(Σ_a f(i_a, j_a)) / Σ_π exp(Σ_a f(i_a, j_π(a)))

The links may be dealt several times, and the deals' log probabilities are then averaged.

Where the popularity is known, a set is one link with alternatives drawn by popularity, and the same
formula is McFadden's (1978) conditional logit.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import permutations

import numpy as np
import torch
from pandas.util import hash_array
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, ModelError, name_of
from ppl_topics.kernels.links import Edges, link_sum
from ppl_topics.models import priors, tensors
from ppl_topics.models.links import Columns, LinkTerm, check_shape, document_column

MOST_SWAPPED = 5  # alternatives; a set of n links has n! pairings
_MOST_REPEATS = 10  # of one heavy link
_IMPOSSIBLE = -1e9  # and not -inf, which a product with 0 would turn into NaN

Possible = Callable[..., Tensor]

# Under a posterior, theta bends to the luck of one deal, and a strong strength comes out too large.
# A second deal removes that bias. More would make the interval wider than the estimate's error.
default_deals = priors.ByPurpose(lambda: 1, posterior=lambda: 2, integrated=lambda: 1)


@dataclass(frozen=True, eq=False)
class ChoiceSets:
    """Arrays are [sets, size]. The first `choosers` places of a set are links, each from its source
    to the target in the same place."""

    entries: np.ndarray  # where each link is stored; -1 where a set is padded
    sources: np.ndarray
    targets: np.ndarray
    choosers: int
    allowed: np.ndarray  # [sets, choosers, size]

    def first(self, links: int) -> "ChoiceSets":
        """A random sample of about so many links."""
        some = slice(max(1, links // self.choosers))
        arrays = self.entries[some], self.sources[some], self.targets[some]
        return ChoiceSets(*arrays, self.choosers, self.allowed[some])

    def pairs(self, part: slice = slice(None)) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The entry, source and target of each pair to score, as [sets, choosers, size].

        A pair that is not allowed is given the link's own target, on which a potential is finite.
        """
        allowed, targets = self.allowed[part], self.targets[part]
        own = (x[part, : self.choosers, None] for x in (self.entries, self.sources, self.targets))
        entries, sources, chosen = (np.broadcast_to(x, allowed.shape) for x in own)
        return entries, sources, np.where(allowed, targets[:, None], chosen)


@lru_cache(16)
def pairings(choosers: int, size: int) -> np.ndarray:
    """[choosers * size, pairings]: 1 where a pairing uses a pair. The observed one is first."""
    orders = np.array(list(permutations(range(size), choosers)))
    return np.eye(size)[orders].reshape(len(orders), -1).T


def pairing_log_probabilities(scores: Tensor, allowed: Tensor) -> Tensor:
    """[..., sets, pairings], from [..., sets, choosers, size]."""
    scores = scores.where(allowed, _IMPOSSIBLE).clamp(min=_IMPOSSIBLE)
    used = torch.tensor(pairings(*map(int, scores.shape[-2:]))).to(scores)
    return (scores.flatten(-2) @ used).log_softmax(-1)


def _hashes(net: DocumentNetwork) -> np.ndarray:
    """Random numbers that go by id, so that neither the rows' order nor a seed changes the sets."""
    return tensors.cached(
        net, "hashes", lambda: hash_array(net.ids.to_numpy(object), categorize=False)
    )


def are_possible(
    possible: Possible | None, net: DocumentNetwork, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Which of these pairs could have been linked. The two arrays broadcast."""
    sources, targets = np.broadcast_arrays(sources, targets)
    if possible is None:
        return sources != targets
    if not callable(possible):
        raise InputError(f"possible must be a function of two ends' columns, not {possible!r}.")
    like = torch.zeros((), dtype=torch.float64, device="cpu")
    columns = Columns.of(possible, net, None, like, skipped=0).at(None, sources, targets)
    found = np.asarray(possible(**columns))
    if found.dtype != bool or found.shape != sources.shape:
        raise ModelError(
            f"possible={name_of(possible)} must return True or False for each pair, as "
            "`lambda source_year, target_year: target_year <= source_year` does."
        )
    return found & (sources != targets)


def observed_entries(net: DocumentNetwork, network: str, possible: Possible | None) -> np.ndarray:
    """Each possible link once. An undirected one goes the way that is possible, or else either."""
    links = net.link_sets[network]

    def at_random() -> np.ndarray:
        one, other = _hashes(net)[links.sources], _hashes(net)[links.matrix.indices]
        return (one < other) ^ (hash_array(one ^ other) % 2 == 1)

    ends = links.sources, links.matrix.indices
    taken = are_possible(possible, net, *ends)
    if not links.directed:
        is_chosen = tensors.cached(net, ("one way", network), at_random)
        taken &= is_chosen | ~are_possible(possible, net, *ends[::-1])
    return np.flatnonzero(taken)


def require_mostly_possible(net: DocumentNetwork, network: str, possible: Possible | None) -> None:
    """A few links may break the rule, as citations of preprints do, and they are left out."""
    count = net.link_sets[network].count
    if (broken := count - len(observed_entries(net, network, possible))) > count / 2:
        raise InputError(
            f"possible={name_of(possible)} rules out {broken:,} of the {count:,} links in "
            f"{network!r}. Are its source and target, or those of the links, the wrong way round?"
        )


def _unit_weight(net: DocumentNetwork, network: str) -> float:
    """A link is observed once for each of these in its weight, whatever the weights' units."""
    weights = net.link_sets[network].matrix.data
    return float(np.quantile(weights, 0.25, method="lower")) if len(weights) else 1.0


def _keyed_links(
    net: DocumentNetwork, network: str, entries: np.ndarray, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """The entries, a heavy one several times; and a random number for each."""
    links = net.link_sets[network]
    repeats = (links.matrix.data[entries] / unit).round().clip(1, _MOST_REPEATS).astype(int)
    entries = np.repeat(entries, repeats)
    copy = np.arange(len(entries)) - np.repeat(repeats.cumsum() - repeats, repeats)
    sources, targets = (
        _hashes(net)[links.sources[entries]],
        _hashes(net)[links.matrix.indices[entries]],
    )
    return entries, hash_array(hash_array(sources + copy.astype(np.uint64)) + targets)


def choice_sets(
    net: DocumentNetwork,
    network: str,
    size: int,
    possible: Possible | None = None,
    popularity: np.ndarray | None = None,
    deals: int = 1,
) -> ChoiceSets:
    """`popularity` has a number for each document, if it is known."""
    once = observed_entries(net, network, possible)
    unit = priors.default(f"weight:{network}", _unit_weight, net, network)
    links = net.link_sets[network]

    def deal() -> ChoiceSets:
        entries, keys = _keyed_links(net, network, once, unit)
        is_repeated = len(entries) > len(once)
        each = [_dealt(net, network, entries, keys, size, popularity, n) for n in range(deals)]
        entries, targets = (np.concatenate(x) for x in zip(*each, strict=True))
        choosers = size if popularity is None else 1
        sources = links.sources[entries]
        rows, columns = np.broadcast_arrays(sources[:, :choosers, None], targets[:, None])
        allowed = (entries[:, :choosers, None] >= 0) & (entries[:, None] >= 0)
        if not is_repeated and rows.size:  # then no pair could have been linked a second time
            pairs = rows.astype(np.int64) * len(net) + columns
            is_own = (pairs[..., None] == pairs.diagonal(0, 1, 2)[:, None, None]).any(-1)
            allowed &= is_own | (links.matrix[rows.ravel(), columns.ravel()] == 0).reshape(
                rows.shape
            )
        return ChoiceSets(entries, sources, targets, choosers, allowed)

    marks = [zlib.crc32(x.tobytes()) for x in (once, popularity) if x is not None]
    dealt = tensors.cached(net, ("choices", network, size, deals, unit, *marks), deal)
    allowed = are_possible(
        possible, net, dealt.sources[:, : dealt.choosers, None], dealt.targets[:, None]
    )
    allowed = (allowed & dealt.allowed) | np.eye(dealt.choosers, size, dtype=bool)
    key = "possible", dealt, zlib.crc32(allowed.tobytes())
    return tensors.cached(net, key, lambda: replace(dealt, allowed=allowed))


def _dealt(
    net: DocumentNetwork,
    network: str,
    entries: np.ndarray,
    keys: np.ndarray,
    size: int,
    popularity: np.ndarray | None,
    deal: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The entries and the targets of one deal's sets, as [sets, size]."""
    for _ in range(deal):
        keys = hash_array(keys)
    order, stored = keys.argsort(kind="stable"), net.link_sets[network].matrix.indices
    if popularity is None:
        entries = np.pad(entries[order], (0, -len(entries) % size), constant_values=-1)
        return entries.reshape(-1, size), stored[entries].reshape(-1, size)
    entries = np.repeat(entries[order, None], size, 1)
    targets = stored[entries]
    targets[:, 1:] = _drawn(net, popularity, keys[order], size - 1)
    return entries, targets


def _drawn(
    net: DocumentNetwork, popularity: np.ndarray, keys: np.ndarray, count: int
) -> np.ndarray:
    order = _hashes(net).argsort(kind="stable")
    bounds = popularity[order].cumsum(dtype=float)
    numbers = hash_array((keys[:, None] + np.arange(count, dtype=np.uint64)).ravel()) / 2.0**64
    return order[bounds.searchsorted(numbers * bounds[-1])].reshape(-1, count)


@dataclass
class ChoiceTerm(LinkTerm):
    """The log probability of one network's links, under `weight` times the potential."""

    alternatives: int = 4
    possible: Possible | None = None
    popularity: bool | str = True  # unknown, or all alike, or a column
    deals: int = 1
    is_sum: bool = field(default=False, init=False)

    def known_popularity(self) -> np.ndarray | None:
        if self.popularity is True:
            return None
        known = np.ones(len(self.net))
        if isinstance(self.popularity, str):
            column = document_column(self.net, self.popularity, torch.zeros((), device="cpu"))
            if not column.is_floating_point() or not column.min() >= 0 < column.sum():
                raise InputError(f"popularity={self.popularity!r} must hold numbers of 0 or more.")
            known = column.numpy()
        return known * (np.arange(len(known)) < (self.owned or len(known)))

    @cached_property
    def sets(self) -> ChoiceSets:
        size, popularity = self.alternatives + 1, self.known_popularity()
        return choice_sets(self.net, self.network, size, self.possible, popularity, self.deals)

    def total(self) -> Tensor:
        if self.is_sum or not len(self.edges):
            return super().total()
        sets, like, size = self.sets, self.source, self.alternatives + 1
        if not len(sets.entries):  # no link is possible
            return like.new_zeros(())

        def ends() -> Edges:
            return Edges.of_pairs(sets.sources.ravel(), sets.targets.ravel(), like, group=size)

        source, target, scores = self._scorer()

        def pairwise(sources: Tensor, targets: Tensor, part: slice) -> Tensor:
            found = self._log_probabilities(scores, sources, targets, part)[..., 0]
            return (found / (size * self.deals)).repeat_interleave(size, -1)

        edges = tensors.cached(self.net, ("ends", sets, like.dtype, like.device), ends)
        return link_sum(edges, source, target, pairwise, self.most_chunks)

    def by_entry(self) -> Tensor:
        """A set's log probability is shared among its links as their own log probabilities are."""
        sets, (source, target, scores) = self.sets, self._scorer()
        rows = source[sets.sources.ravel()], target[sets.targets.ravel()]
        logs = self._log_probabilities(scores, *rows, slice(None)).double().cpu()
        used = torch.tensor(pairings(*sets.allowed.shape[1:]), device="cpu")
        own = (logs.exp() @ used.T).reshape(sets.allowed.shape).diagonal(0, 1, 2)
        own = own.clamp(1e-300, 1).log()
        shares = own * logs[:, :1] / self.deals / own.sum(1, keepdim=True).clamp(max=-1e-300)
        entries = torch.tensor(sets.entries[:, : sets.choosers], device="cpu")
        return shares.new_zeros(len(self.edges)).index_add_(
            0, entries[entries >= 0], shares[entries >= 0]
        )

    def _log_probabilities(
        self, scores: Callable[..., Tensor], sources: Tensor, targets: Tensor, part: slice
    ) -> Tensor:
        """`part` is a run of the sets' places, and the two tensors have a row for each."""
        sets, size = self.sets, self.alternatives + 1
        some = slice(*(end and end // size for end in (part.start, part.stop)))
        sources, targets = (x.unflatten(-2, (-1, size)) for x in (sources, targets))
        values = scores(sources[..., : sets.choosers, :], targets, some)
        if self.weight is not None:
            weight = torch.as_tensor(self.weight)
            values = values * weight.reshape(weight.shape + (1, 1) * (weight.dim() > 0))
        return pairing_log_probabilities(
            values, torch.from_numpy(sets.allowed[some]).to(values.device)
        )

    def _scorer(self) -> tuple[Tensor, Tensor, Callable[..., Tensor]]:
        """Rows for the two ends, and a function from the sets' rows to [sets, choosers, size]."""
        source, target, potential = self.features()
        columns = self.columns()
        if getattr(potential, "bilinear", False) and not columns and source.dim() == 2:
            # It is then source @ M @ target, which needs no row for each pair.
            corners = torch.eye(source.shape[-1]).to(source)
            return source @ potential(corners[:, None], corners), target, _inner_products

        def scores(sources: Tensor, targets: Tensor, part: slice) -> Tensor:
            both = torch.broadcast_tensors(sources.unsqueeze(-2), targets.unsqueeze(-3))
            ends = [x.flatten(-4, -2) for x in both]
            given = columns.at(*(x.ravel() for x in self.sets.pairs(part))) if columns else {}
            check_shape(potential, values := potential(*ends, **given), ends[0])
            return values.reshape(both[0].shape[:-1])

        return source, target, scores


def _inner_products(sources: Tensor, targets: Tensor, _: slice) -> Tensor:
    if sources.shape[-2] == 1:  # a batch of products with one row is slow
        return (sources * targets).sum(-1).unsqueeze(-2)
    return sources @ targets.mT
