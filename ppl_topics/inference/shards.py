"""Running a method on shards in several processes, with the result of one process."""

import atexit
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np
import pyro
import torch
import torch.distributed as dist
from pyro import poutine
from torch import Tensor

from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference import parts, tracing
from ppl_topics.inference.method import Checkpoint, Estimate, Saved, Starts
from ppl_topics.inference.parts import Part, Split
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.tracing import Volumes


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ConnectionError(
            "Another process of this job has stopped or cannot be reached, so the fit cannot go "
            "on; a fit with a checkpoint resumes from it when the job is run again"
        ) from error


class Group:
    """Every process must make the same calls in the same order. Tensors go by way of the CPU."""

    def __init__(self, handle: Any) -> None:
        self.handle, self.rank, self.size = handle, dist.get_rank(), dist.get_world_size()

    def sum(self, values: Tensor) -> Tensor:
        total = values.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        with _together():
            dist.all_reduce(total, group=self.handle)
        return total.to(values.device)

    def swap(self, rows: Tensor, giving: Sequence[int], getting: Sequence[int]) -> Tensor:
        """Send `giving[p]` rows to each process p in turn, and receive `getting[p]` from it."""
        received = torch.empty(sum(getting), *rows.shape[1:], dtype=rows.dtype, device="cpu")
        with _together():
            sending = rows.detach().cpu().contiguous()
            dist.all_to_all_single(received, sending, [*getting], [*giving], group=self.handle)
        return received.to(rows.device)

    def each(self, numbers: Sequence[float]) -> Tensor:
        """[processes, numbers] in float64."""
        table = torch.zeros(self.size, len(numbers), dtype=torch.float64, device="cpu")
        table[self.rank] = table.new_tensor(numbers)
        return self.sum(table)

    def from_first(self, values: Tensor) -> Tensor:
        """The first process's values; the others pass a tensor of the same shape."""
        shared = values.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        with _together():
            dist.broadcast(shared, 0, group=self.handle)
        return shared.to(values.device)

    def first_says(self, work: Callable[[], Any]) -> Any:
        """JSON data that only the first process works out. Its refusal reaches them all."""
        try:
            answer = {"value": work() if self.rank == 0 else None}
        except InputError as error:
            answer = {"refusal": str(error)}
        text = torch.tensor(list(json.dumps(answer).encode()), dtype=torch.uint8, device="cpu")
        size = int(self.from_first(torch.tensor(len(text))))
        answer = json.loads(self.from_first(text.resize_(size)).numpy().tobytes())
        if "refusal" in answer:
            raise InputError(answer["refusal"])
        return answer["value"]


@cache
def joined() -> Group:
    with _together():
        if dist.is_initialized():  # the script has a group of its own, perhaps not on gloo
            return Group(dist.new_group(backend="gloo"))
        dist.init_process_group("gloo")
    atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return Group(None)


class Boundary:
    """Who owns which run of documents, and which rows each process needs from the others."""

    def __init__(self, split: Split, group: Group) -> None:
        net, size = split.problem.net, group.size
        work = net.counts.indptr + np.arange(len(net) + 1)
        inner = np.searchsorted(work, np.arange(1, size) * float(work[-1]) / size)
        # Nobody is left without a document, however long one of them is.
        spare = np.maximum.accumulate((inner - np.arange(1, size)).clip(0, len(net) - size))
        self.edges = np.array([0, *(spare + np.arange(1, size)), len(net)])
        self.group, self.span = group, slice(*self.edges[group.rank : group.rank + 2])
        self.part = Part(split, np.arange(self.span.start, self.span.stop), shared=1 / size)
        halo = self.part.rows[len(self.part.own) :]
        self.getting = np.diff(np.searchsorted(halo, self.edges)).tolist()
        self.giving = group.each(self.getting)[:, group.rank].long().tolist()
        self.wanted = group.swap(torch.tensor(halo), self.getting, self.giving) - self.span.start

    def with_halo(self, own: Tensor) -> Tensor:
        return torch.cat([own, self.group.swap(own[self.wanted], self.giving, self.getting)])

    def returned(self, rows: Tensor) -> Tensor:
        """The owned rows, plus what the other processes hold for them in their halos."""
        own, halo = rows[: len(self.part.own)], rows[len(self.part.own) :]
        return own.index_add(0, self.wanted, self.group.swap(halo, self.getting, self.giving))

    def volume(self, name: str, sums: Tensor, total: Tensor) -> Tensor:
        pooled = self.group.sum(torch.cat([sums, total[None]]))
        return pooled[:-1] / pooled[-1].clamp(min=1e-300)

    def collected(self, own: Tensor) -> Tensor:
        """All the documents' rows on the first process, and none on the others."""
        nothing = [0] * self.group.size
        getting = np.diff(self.edges).tolist() if self.group.rank == 0 else nothing
        rows = own.unflatten(0, (len(self.part.own), -1))  # a document may have several
        return self.group.swap(rows, [len(rows), *nothing[1:]], getting).flatten(0, 1)

    def dealt(self, whole: Tensor) -> Tensor:
        """The reverse of `collected`, for a row for each document."""
        nothing = [0] * self.group.size
        giving = np.diff(self.edges).tolist() if self.group.rank == 0 else nothing
        return self.group.swap(whole, giving, [len(self.part.own), *nothing[1:]])


@dataclass(frozen=True, eq=False, kw_only=True)
class Shard(Problem):
    """A problem of which this process holds some documents, and which scores like the whole one.

    A method sees only the owned rows of each per-document simplex site. Replaying it fetches the
    halo's rows, runs the model on the part, and sums each site's log density over the processes.
    Differentiating that returns the halo's gradients to their owners and sums all the others.
    """

    boundary: Boundary
    sharded: frozenset[str]  # any other per-document site is held whole by every process

    @classmethod
    def of(cls, split: Split, group: Group) -> "Shard":
        whole, boundary = split.problem, Boundary(split, group)
        latents = dict(whole.structure.latents)
        sharded = frozenset(
            n for n, site in latents.items() if site.per_document and site.is_simplex
        )
        for name in sharded:
            site, span = latents[name], boundary.span
            prior = None if site.concentration is None else site.concentration[span]
            latents[name] = replace(site, initial=site.initial[span], concentration=prior)
        given = {field.name: getattr(whole, field.name) for field in fields(whole)}
        given["progress"] = whole.progress if group.rank == 0 else False
        shard = cls(**given, boundary=boundary, sharded=sharded)
        return shard.with_structure(replace(whole.structure, latents=latents))

    def pooled(self, site: str, numbers: Sequence[float]) -> np.ndarray:
        if site not in self.sharded:
            return super().pooled(site, numbers)
        return self.boundary.group.each(numbers).numpy()

    def replay(self, point: Point) -> tracing.Replay:
        self.set_params(point.params)
        names = sorted(self.structure.latents)
        inputs = [*(point.latents[name] for name in names), *self.structure.params.values()]
        scored: list[str] = []
        # A method must see only the pooled terms, or the processes would take different steps.
        with poutine.block(hide_fn=lambda msg: msg["type"] == "sample"):
            totals = _Summed.apply(self, names, scored, torch.is_grad_enabled(), *inputs)
        with tracing.Replay(point.latents) as run:
            for name, total in zip(scored, totals, strict=True):
                pyro.factor(name, total)
        return run


class _Summed(torch.autograd.Function):
    """All of a step's communication is in this one node, so its order is the same everywhere."""

    @staticmethod
    def forward(
        ctx: Any,
        shard: Shard,
        names: list[str],
        scored: list[str],
        track: bool,
        *inputs: Tensor,
    ) -> Any:
        boundary, latents = shard.boundary, shard.structure.latents
        leaves, values = {}, {}
        with torch.set_grad_enabled(track):
            for name, x in zip(names, inputs, strict=False):
                held = boundary.with_halo(x.detach()) if name in shard.sharded else x.detach()
                leaves[name] = values[name] = held.requires_grad_(x.requires_grad)
                if latents[name].per_document and name not in shard.sharded:
                    values[name] = held[boundary.part.rows]
            with Volumes(boundary.volume):
                run = tracing.replay(boundary.part, values)
            # The method adds constant Dirichlet priors itself.
            known = {name for name, site in latents.items() if site.concentration is not None}
            ctx.terms = []
            for name, site in sorted(run.scored.items()):
                if name not in known:
                    scored.append(name)
                    ctx.terms.append(tracing.log_density(site))
        ctx.shard, ctx.names, ctx.leaves = shard, names, [*leaves.values(), *inputs[len(names) :]]
        ctx.set_materialize_grads(False)
        local = [[term.item(), term.requires_grad] for term in ctx.terms]
        totals, moving = boundary.group.sum(torch.tensor(local, dtype=torch.float64)).T
        results = [total.clone() for total in totals]
        ctx.mark_non_differentiable(*(x for x, on in zip(results, moving, strict=True) if not on))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> Any:
        boundary = ctx.shard.boundary
        pairs = zip(ctx.terms, upstream, strict=True)
        used = [(term, up) for term, up in pairs if up is not None and term.requires_grad]
        wanted = [leaf for leaf in ctx.leaves if leaf.requires_grad]
        found = iter(
            torch.autograd.grad(
                [t for t, _ in used], wanted, [up for _, up in used], True, materialize_grads=True
            )
            if used
            else map(torch.zeros_like, wanted)
        )
        gradients: list[Tensor | None] = []
        for name, leaf in zip([*ctx.names, *[None] * len(ctx.leaves)], ctx.leaves, strict=False):
            if not leaf.requires_grad:
                gradients.append(None)
            elif name in ctx.shard.sharded:
                gradients.append(boundary.returned(next(found)))
            elif name == ctx.shard.structure.beta:  # stays word-major, as the kernels hold it
                gradients.append(boundary.group.sum(next(found).T).T)
            else:
                gradients.append(boundary.group.sum(next(found)))
        return None, None, None, None, *gradients


def run(
    method: Any, problem: Problem, starts: Starts, checkpoint: Checkpoint | None, group: Group
) -> Estimate:
    """Only the first process uses `starts` and `checkpoint`. Every one gets the whole estimate."""
    if len(problem.net) < group.size:
        raise InputError(f"There are more processes ({group.size}) than documents.")
    try:
        shard = Shard.of(parts.split(problem), group)
    except parts.CannotSplitError as error:
        raise ModelError(
            f"{error}, so it cannot be fitted on several processes."
        ) from error.__cause__

    def dealt_start(number: int) -> Point:
        return Point(**_from_first(shard, lambda: starts(number)._asdict()))

    more = () if checkpoint is None else (_SharedCheckpoint(shard, checkpoint),)
    estimate = method.run(shard, dealt_start, *more)
    if estimate.interrupted:  # the processes have stopped at different places
        raise KeyboardInterrupt
    latents = dict(estimate.point.latents)
    for name in sorted(shard.sharded):
        rows = shard.boundary.collected(latents[name])
        whole = rows if group.rank == 0 else rows.new_empty(len(problem.net), *rows.shape[1:])
        latents[name] = group.from_first(whole)
    estimate.point = Point(latents, estimate.point.params)
    return estimate


def _each_leaf(
    tree: Any, change: Callable[[Any, bool], Any], shard: Shard, sharded: bool = False
) -> Any:
    """`tree` with each leaf changed. Whatever lies under a sharded site's name is sharded."""
    if isinstance(tree, dict):
        return {
            k: _each_leaf(x, change, shard, sharded or k in shard.sharded) for k, x in tree.items()
        }
    if isinstance(tree, list | tuple):
        return [_each_leaf(x, change, shard, sharded) for x in tree]
    return change(tree, sharded)


def _from_first(shard: Shard, make: Callable[[], Any]) -> Any:
    """What the first process makes, with each process given its own rows of the sharded sites."""
    group, arrays = shard.boundary.group, []

    def describe(leaf: Any, sharded: bool) -> Any:
        if not isinstance(leaf, Tensor | np.ndarray):
            return f"text {leaf}" if isinstance(leaf, str) else leaf
        tensor = torch.as_tensor(leaf)
        arrays.append(tensor := tensor.unflatten(0, (len(shard.net), -1)) if sharded else tensor)
        kind = "tensor" if isinstance(leaf, Tensor) else "array"
        shape = (0, *tensor.shape[1:]) if sharded else tensor.shape
        return " ".join(map(str, [kind, str(tensor.dtype).removeprefix("torch."), *shape]))

    def receive(leaf: Any, sharded: bool) -> Any:
        if not isinstance(leaf, str) or leaf.startswith("text "):
            return leaf.removeprefix("text ") if isinstance(leaf, str) else leaf
        kind, dtype, *shape = leaf.split()
        held = (
            arrays.pop(0) if arrays else torch.empty([*map(int, shape)], dtype=vars(torch)[dtype])
        )
        mine = shard.boundary.dealt(held).flatten(0, 1) if sharded else group.from_first(held)
        return mine if kind == "tensor" else mine.cpu().numpy()

    return _each_leaf(group.first_says(lambda: _each_leaf(make(), describe, shard)), receive, shard)


class _SharedCheckpoint(Checkpoint):
    """One file, as a single process would write it, so any number of processes can resume it."""

    def __init__(self, shard: Shard, file: Checkpoint) -> None:
        self.shard, self.file = shard, file
        self.saved, file.saved = _from_first(shard, lambda: file.saved), None

    def is_due(self) -> bool:
        return bool(self.shard.boundary.group.from_first(torch.tensor(self.file.is_due())))

    def write(self, state: Saved) -> None:
        def collect(leaf: Any, sharded: bool) -> Any:
            if not sharded or not isinstance(leaf, Tensor | np.ndarray):
                return leaf
            whole = self.shard.boundary.collected(torch.as_tensor(leaf))
            return whole if isinstance(leaf, Tensor) else whole.cpu().numpy()

        self.file.write(_each_leaf(state, collect, self.shard))
