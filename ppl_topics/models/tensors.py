"""A network's counts and links as kernels and torch want them, converted once."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import pandas as pd
import torch
from torch import Tensor

from ppl_topics.data import DocumentNetwork, links
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.links import Edges

Value = TypeVar("Value")

_converted: WeakKeyDictionary[DocumentNetwork, dict[Hashable, Any]] = WeakKeyDictionary()


def cached(net: DocumentNetwork, key: Hashable, make: Callable[[], Value]) -> Value:
    """`make()`, kept for as long as the network lives."""
    known = _converted.setdefault(net, {})
    if key not in known:
        known[key] = make()
    return known[key]


def cached_for(
    net: DocumentNetwork, key: Hashable, source: Any, make: Callable[[], Value]
) -> Value:
    """`make()`, kept until it is asked for with another `source`, which need not be hashable."""
    held: list[Any] = cached(net, key, lambda: [cached_for, None])
    if held[0] is not source:
        held[:] = source, make()
    return held[1]


def counts(net: DocumentNetwork, like: Tensor) -> Counts:
    kind = like.dtype, like.device
    return cached(net, ("counts", *kind), lambda: Counts(net.counts, *kind))


def edges(net: DocumentNetwork, network: str, like: Tensor, normalised: bool = False) -> Edges:
    kind, given = (like.dtype, like.device), net.link_sets[network]

    def convert() -> Edges:
        return Edges(given.normalised() if normalised else given.matrix, *kind)

    return cached(net, ("edges", network, normalised, *kind), convert)


def link_ends(net: DocumentNetwork, network: str, like: Tensor) -> Tensor:
    """Each document's part of the normalised links' total weight."""

    def convert() -> Tensor:
        return torch.tensor(links.link_ends(edges(net, network, like, True).matrix)).to(like)

    return cached(net, ("ends", network, like.dtype, like.device), convert)


def embeddings(net: DocumentNetwork, like: Tensor) -> tuple[Tensor, Tensor]:
    """The documents' vectors, and 1 for each that is not missing."""

    def convert() -> tuple[Tensor, Tensor]:
        assert net.embeddings is not None
        vectors = torch.tensor(net.embeddings.vectors).to(like)
        return vectors, vectors.any(-1).to(like)

    return cached(net, ("embeddings", like.dtype, like.device), convert)


def link_column(net: DocumentNetwork, network: str, name: str, like: Tensor) -> Tensor:
    """A link attribute. Text becomes integer codes, in sorted order; missing text is -1."""

    def convert() -> Tensor:
        values = net.link_sets[network].attributes[name]
        if values.dtype.kind in "biuf":
            return torch.tensor(values, dtype=like.dtype, device=like.device)
        codes = pd.Categorical(values).codes  # a part of a network keeps the whole one's
        return torch.tensor(codes, dtype=torch.int64, device=like.device)

    if name == "weight":
        return edges(net, network, like).weights
    return cached(net, ("column", network, name, like.dtype, like.device), convert)


def shared(value: Tensor, dimensions: int) -> Tensor:
    """A site outside the documents' plate, less the axis of size 1 that Pyro adds for it.

    Its last `dimensions` are its own. Any that stay before them are a sampler's.
    """
    return value.squeeze(-dimensions - 1) if value.dim() > dimensions else value


def weighted_sum(rows: Tensor, weights: Tensor) -> Tensor:
    """[..., rows], from [..., rows, n] and [..., n]."""
    return rows @ weights if weights.dim() == 1 else (rows @ weights[..., None])[..., 0]
