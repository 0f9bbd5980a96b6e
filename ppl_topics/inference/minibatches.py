"""Minibatches, and guides whose parameters have a row for each document, the user's included."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import constraints, transform_to

from ppl_topics.data import pieces
from ppl_topics.errors import ModelError
from ppl_topics.inference import probes, tracing
from ppl_topics.inference.parts import Part, Split
from ppl_topics.inference.problem import Problem
from ppl_topics.models.settings import signature_of, takes_any_keyword

OwnGuide = Callable[..., Any]  # a user's, of (net, topics)


class Batches:
    """The documents, dealt at random into batches once. An epoch visits each batch in turn.

    Every batch is scaled by their number, so the mean over an epoch is the whole objective.
    """

    def __init__(self, split: Split, size: int, rng: np.random.Generator) -> None:
        self.split, net = split, split.problem.net
        self.groups = [
            np.sort(g) for g in np.array_split(rng.permutation(len(net)), -(-len(net) // size))
        ]
        self.edges = np.cumsum([0, *map(len, self.groups)])
        self.places = np.argsort(np.concatenate(self.groups))  # a document's row in `Rows`
        self.keep = pieces.sample_size(net) == len(net)
        self.kept: dict[int, Part] = {}

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, number: int) -> Part:
        part = self.kept.get(number) or Part(self.split, self.groups[number], float(len(self)))
        if self.keep:
            self.kept[number] = part
        return part

    def __iter__(self) -> Iterator[Part]:
        return (self[number] for number in range(len(self)))

    def span(self, number: int) -> slice:
        return slice(self.edges[number], self.edges[number + 1])


class Rows(Messenger):
    """Serves one batch its rows of each per-document `pyro.param`.

    To an optimiser each batch's rows are a parameter of their own, so a step never touches the
    rest. A gradient that reaches a halo row waits until that row's batch comes round; each row
    thus moves once an epoch, by the gradient from its words and from all its links.
    """

    def __init__(self, batches: Batches) -> None:
        super().__init__()
        self.batches = batches
        self.tables: dict[str, Tensor] = {}  # unconstrained, batch after batch
        self.waiting: dict[str, Tensor] = {}
        self.constraints: dict[str, constraints.Constraint] = {}
        self.leaves: dict[str, list[Tensor]] = {}
        self.served: dict[str, Tensor] = {}

    def add(self, name: str, table: Tensor, constraint: constraints.Constraint) -> None:
        self.tables[name], self.constraints[name] = table, constraint
        self.waiting[name] = torch.zeros_like(table)
        self.leaves[name] = []
        for number in range(len(self.batches)):
            key = f"{name}[{number}]"  # optimisers know a parameter by its name in the store
            pyro.get_param_store()[key] = table[self.batches.span(number)].detach()
            stored: Any = pyro.param(key)
            self.leaves[name].append(stored.unconstrained())

    def serving(self, part: Part) -> "Rows":
        self.places = torch.as_tensor(self.batches.places[part.rows])
        self.served = {n: x[self.places].requires_grad_() for n, x in self.tables.items()}
        return self

    def _pyro_param(self, msg: Any) -> None:
        if (name := msg["name"]) in self.served:
            msg["value"] = transform_to(self.constraints[name])(self.served[name])
            msg["done"] = msg["stop"] = True

    def due(self, number: int) -> list[Tensor]:
        """After a backward pass: this batch's parameters, with their gradients in place."""
        span = self.batches.span(number)
        for name, served in self.served.items():
            waiting = self.waiting[name]
            if served.grad is not None:
                waiting.index_add_(0, self.places, served.grad, alpha=1 / len(self.batches))
            self.leaves[name][number].grad = waiting[span].clone()
            waiting[span] = 0
        return [leaves[number] for leaves in self.leaves.values()]

    def by_document(self, name: str) -> Tensor:
        return self.tables[name][torch.as_tensor(self.batches.places)]


def call(guide: OwnGuide, problem: Problem) -> None:
    """Run the guide, with those of the model's options that it takes."""
    taken = signature_of(guide)
    takes_any = takes_any_keyword(taken)
    options = {k: v for k, v in problem.options.items() if takes_any or k in taken.parameters}
    guide(problem.net, problem.topics, **options)


def sites_drawn(guide: OwnGuide, problem: Problem, known: Mapping[str, Any]) -> set[str]:
    sites = tracing.replay(lambda: call(guide, problem), {}).sites
    drawn = {name: site for name, site in sites.items() if not site["is_observed"]}
    for name, site in drawn.items():
        if name not in known:
            if site["infer"].get("is_auxiliary"):
                continue
            raise ModelError(
                f"The guide draws {name!r}, but the model's latent sites are {', '.join(known)}."
            )
        shape = known[name].shape
        wanted = [len(problem.net), *shape[1:]] if known[name].per_document else list(shape)
        if list(site["value"].shape) != wanted:
            raise ModelError(
                f"The guide's {name!r} has shape {list(site['value'].shape)}, not {wanted}; "
                "take its sizes from `net`, which may be a minibatch."
            )
    return set(drawn)


def _fresh_params(guide: OwnGuide, problem: Problem) -> Any:
    with pyro.get_param_store().scope() as state, torch.no_grad():
        call(guide, problem)
    return state


def add_rows(guide: OwnGuide, rows: Rows) -> None:
    """Hand `rows` the guide's per-document parameters: those that grow with the network."""
    batches, whole = rows.batches, rows.batches.split.problem
    first = batches[0].own
    one, other = (
        _fresh_params(guide, probes.on_rows(whole, some, linked=False))
        for some in (first, batches.places[: len(first) + 1])
    )
    names = [n for n, x in one["params"].items() if x.shape != other["params"][n].shape]
    for name in names:
        shape = one["params"][name].shape
        if shape[0] != len(first) or other["params"][name].shape != (len(first) + 1, *shape[1:]):
            raise ModelError(f"The guide's {name!r} must have the documents as its first axis.")
    blocks: dict[str, list[Tensor]] = {name: [] for name in names}
    for part in batches if names else ():
        made = _fresh_params(guide, part.problem)["params"]
        for name in names:
            blocks[name].append(made[name].detach()[: len(part.own)].clone())
    for name in names:
        rows.add(name, torch.cat(blocks.pop(name)), one["constraints"][name])


class Trained:
    """The user's guide at its fitted parameters, then the default one for the other sites."""

    def __init__(
        self, guide: OwnGuide, problem: Problem, values: Mapping[str, Tensor], rest: OwnGuide
    ) -> None:
        self.guide, self.problem, self.values, self.rest = guide, problem, values, rest
        self.state = _fresh_params(guide, problem)

    def __call__(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        for name, leaf in self.state["params"].items():
            leaf.data.copy_(self.values[name])  # a module may have been trained again since
        with pyro.get_param_store().scope(self.state), poutine.trace() as run:
            call(self.guide, self.problem)
        own = {
            n: run.trace.nodes[n]["value"] for n in self.problem.structure.latents if n in run.trace
        }
        return own | self.rest()
