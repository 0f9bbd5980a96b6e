"""Minibatches, and guide parameters with a row for each document."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyro
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import constraints, transform_to

from ppl_topics.inference.partition.parts import Part, Split
from ppl_topics.network import pieces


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
