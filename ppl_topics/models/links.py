"""One link factor, as a Pyro effect of type "links" that handlers can read and change."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyro
import torch
from pyro.nn import PyroModule
from pyro.params.param_store import param_with_module_name
from pyro.poutine.runtime import effectful
from torch import Tensor

from ppl_topics import _compat
from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, ModelError, name_of
from ppl_topics.kernels import layout
from ppl_topics.kernels.layout import weighted_total
from ppl_topics.kernels.links import Edges, Neighbours, link_sum
from ppl_topics.models import priors, tensors
from ppl_topics.models.encodings import covariate, groups, times
from ppl_topics.models.enumeration import SummedPotential
from ppl_topics.models.settings import signature_of

# What a balanced link factor takes off for links that join one topic by chance.
#
# A potential that rewards likeness is highest when one topic holds every document. If links fell at
# random, the share that stayed within a topic would be Σ_k vol_k², where vol_k is topic k's share
# of the ends of links. Subtracting that leaves modularity (Newman, 2006), which is 0 for one topic.


def chance_agreement(name: str, rows: Tensor, ends: Tensor) -> Tensor:
    """(Σ w) Σ_k vol_k², in float64. `ends` is each row's part of the links' total weight Σ w.

    Under `vb` it is the expectation, if the rows carry their moments.
    """
    moments = getattr(rows, "moments", None)
    total = ends.sum(dtype=torch.float64)
    sums = weighted_total(rows if moments is None else moments.mean, ends)
    volume = whole_volume(name, sums.detach(), total)
    if volume is not None:  # the tangent at the whole network's value, which adds up over parts
        return (volume * (2 * sums - total * volume)).sum(-1, keepdim=sums.dim() > 1)
    squares = sums.square().sum(-1, keepdim=sums.dim() > 1)
    if moments is not None:
        squares = squares + ends.double().square() @ (moments.square - moments.mean**2).sum(-1)
    return squares / total.clamp(min=1e-300)


@effectful(type="volume")
def whole_volume(name: str, sums: Tensor, total: Tensor) -> Tensor | None:
    """A handler answers with vol when the model runs on only some of a network's links."""
    return None


Potential = Callable[..., Tensor]


def link_arguments(potential: Potential, skipped: int = 2) -> dict[str, bool]:
    """The link columns that a potential asks for, and whether each is required."""
    if isinstance(potential, SummedPotential):
        potential = potential.potential
    if hasattr(potential, "link_arguments"):
        return potential.link_arguments()
    try:
        parameters = list(signature_of(potential).parameters.values())[skipped:]
    except ValueError:  # torch's compiled functions have no signature
        return {}
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    bound = potential.keywords if isinstance(potential, partial) else {}
    return {p.name: p.default is p.empty for p in named if p.name not in bound}


def document_column(net: DocumentNetwork, name: str, like: Tensor) -> Tensor:
    """Metadata as a potential gets it: numbers, dates in years, and text as `groups` codes it."""

    def convert() -> Tensor:
        years, values = times(net, name), covariate(net, name).infer_objects()
        if years is None and not pd.api.types.is_numeric_dtype(values):
            return torch.tensor(groups(net, name).codes, dtype=torch.int64, device=like.device)
        numbers = values.to_numpy(float) if years is None else years
        if values.dtype.kind in "iu" and np.abs(numbers).max() > 2**24:  # float32 would merge ids
            return torch.tensor(values.to_numpy(np.int64), device=like.device)
        return torch.tensor(numbers).to(like)

    fit = priors.default(f"ends:{name}", list)  # one for each fit, which must record its encodings
    return tensors.cached_for(net, ("metadata", name, like.dtype, like.device), fit, convert)


@dataclass(frozen=True)
class Columns:
    """What a potential asks for by name, beside the two ends' rows.

    An argument names a column of the links; or as source_NAME or target_NAME, of the documents.
    """

    own: dict[str, Tensor]  # by stored link
    source: dict[str, Tensor]  # by document
    target: dict[str, Tensor]

    @classmethod
    def of(
        cls, function: Potential, net: DocumentNetwork, network: Any, like: Tensor, skipped: int = 2
    ) -> "Columns":
        found = cls({}, {}, {})
        present = ["weight", *net.link_sets[network].attributes] if network else []
        for name, required in link_arguments(function, skipped).items():
            end, _, column = name.partition("_")
            if name in present:
                found.own[name] = tensors.link_column(net, network, name, like)
            elif end in ("source", "target") and (required or net.column(column) is not None):
                getattr(found, end)[name] = document_column(net, column, like)
            elif required:
                asks = f"possible={name_of(function)} asks for {name!r}"
                if network:
                    asks = (
                        f"The potential {name_of(function)} asks for a link column {name!r}, "
                        f"but the links have only {', '.join(present)}"
                    )
                raise ModelError(
                    f"{asks}. For a column of the documents, write source_{name} or target_{name}."
                )
        return found

    def __bool__(self) -> bool:
        return bool(self.own or self.source or self.target)

    def at(self, entries: Any, sources: Any, targets: Any) -> dict[str, Tensor]:
        """For these pairs of documents, each with the columns of one stored link."""
        parts = (self.own, entries), (self.source, sources), (self.target, targets)
        return {name: x[np.array(rows)] for each, rows in parts for name, x in each.items()}

    def of_links(self, edges: Edges, part: slice) -> dict[str, Tensor]:
        ends = Columns({}, self.source, self.target).at(
            None, edges.sources[part], edges.targets[part]
        )
        return ends | {name: x[part] for name, x in self.own.items()}


@contextmanager
def registered(name: str, potential: Any) -> Iterator[Potential]:
    """The potential, ready to call: a module's parameters are known to Pyro, its sites are
    sampled once for all calls, and discrete sites are summed out."""
    if not callable(potential):
        raise InputError(f"A potential must be a function or a module, not {potential!r}.")
    with ExitStack() as stack:
        if isinstance(potential, PyroModule):
            stack.enter_context(_compat.sampled_once(potential))
        elif isinstance(potential, torch.nn.Module):
            stack.enter_context(_at_stored_values(name, potential))
        else:
            for number, part in enumerate(getattr(potential, "summands", ()), 1):
                stack.enter_context(registered(f"{name}.{number}", part))
        yield potential if hasattr(potential, "link_arguments") else SummedPotential(potential)


@contextmanager
def _at_stored_values(name: str, module: torch.nn.Module) -> Iterator[None]:
    """`pyro.module`, but inside, the module runs on what the parameter store holds for it."""
    with ExitStack() as stack:
        for path, own in list(module.named_parameters()):
            if own.requires_grad:
                stored = _module_param(param_with_module_name(name, path), own)
                if stored is not own and isinstance(stored, torch.nn.Parameter):
                    holder, _, attribute = path.rpartition(".")
                    stack.callback(setattr, module.get_submodule(holder), attribute, own)
                    setattr(module.get_submodule(holder), attribute, stored)
        yield


@effectful(type="module_param")
def _module_param(name: str, own: Tensor) -> Tensor:
    """A value that a fit's guide has stored, if it has; or else the module's own."""
    return pyro.param(name, own)


@dataclass
class LinkTerm:
    """weight * Σ w_ij potential(source_i, target_j), over one of a network's sets of links.

    With a `balance`, the weights w are normalised by degree, and `balance` times the weight of the
    links that would join one topic by chance is taken off the sum.
    """

    name: str
    net: DocumentNetwork
    network: str
    source: Tensor
    target: Tensor
    potential: Potential
    weight: float | Tensor | None  # None counts as 1
    likelihood: bool = False  # `potential` is then the log probability of an observed link
    balance: float | Tensor | None = None
    is_sum: bool = field(default=True, init=False)  # of one term for each link

    def __post_init__(self) -> None:
        self.rows = self.source  # for the balance, whatever a handler makes of the two ends
        self.most_chunks: int | None = None  # for a run whose value is not wanted
        self.owned: int | None = None  # in a part of a network, the documents before its halo

    @property
    def edges(self) -> Edges:
        return tensors.edges(self.net, self.network, self.source, self.balance is not None)

    def columns(self) -> Columns:
        return Columns.of(self.potential, self.net, self.network, self.source)

    def features(self) -> tuple[Tensor, Tensor, Potential]:
        """The two ends' rows and their potential, with what is done to each row done already."""
        if self.source.dim() < 2 or self.source.shape[-2] != len(self.net):
            raise ModelError(
                f"The link factor {self.name!r} needs a row for each of {len(self.net)} "
                f"documents, but got a tensor of shape {list(self.source.shape)}."
            )
        potential: Any = self.potential
        if not hasattr(potential, "features"):
            return self.source, self.target, potential
        source = potential.features(self.source)
        target = source if self.target is self.source else potential.features(self.target)
        return source, target, potential.of_features

    def by_entry(self) -> Tensor:
        """Each stored link's part of the total, but for any balance."""
        edges, every = self.edges, slice(None)
        ends = (edges.fetch(x, end, every) for end, x in enumerate((self.source, self.target)))
        values = self.potential(*ends, **self.columns().of_links(edges, every)) * edges.weights
        return (values if self.weight is None else values * self.weight).cpu()

    def total(self) -> Tensor:
        edges, columns, (source, target, potential) = self.edges, self.columns(), self.features()
        rows = self.rows if potential is self.potential else source

        def pairwise(source: Tensor, target: Tensor, part: slice) -> Tensor:
            values = potential(source, target, **columns.of_links(edges, part))
            check_shape(potential, values, source)
            return values

        linear = getattr(potential, "bilinear", False) and not (columns or self.most_chunks)
        if linear and (layout.is_fusable(source, target) or layout.on_gpu(source, target)):
            key = "neighbours", edges
            neighbours = tensors.cached(self.net, key, lambda: Neighbours(edges.matrix, source))
            total = neighbours.link_sum(source, target, potential)
        else:
            most_chunks = None if columns else self.most_chunks  # columns make the links differ
            total = link_sum(edges, source, target, pairwise, most_chunks)
        if self.balance:
            ends = tensors.link_ends(self.net, self.network, source)
            total = total - self.balance * chance_agreement(self.name, rows, ends)
        return total if self.weight is None else total * self.weight


def check_shape(potential: Potential, values: Any, rows: Tensor) -> None:
    if not isinstance(values, Tensor) or values.shape != rows.shape[:-1]:
        got = f"shape {list(values.shape)}" if isinstance(values, Tensor) else name_of(values)
        raise ModelError(
            f"The potential {name_of(potential)} must return a tensor of shape "
            f"{list(rows.shape[:-1])}, one value for each row it is given, but it returned {got}."
        )


@effectful(type="links")
def evaluate(term: LinkTerm) -> Tensor:
    """A handler's `_pyro_links(msg)` finds the term in `msg["args"][0]`."""
    total = term.total()
    if term.net.link_sets[term.network].attributes and total.isnan().any():
        for name, values in term.columns().own.items():
            if values.isnan().any():
                raise InputError(
                    f"The potential {name_of(term.potential)} reads the link column {name!r}, "
                    f"which is blank for some of the links in {term.network!r}: fill it in, or "
                    "leave those links out."
                )
    return total
