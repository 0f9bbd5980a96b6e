"""Running a method on shards. Its start, checkpoints and result are those of one process."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference.checkpoint import Checkpoint, Saved
from ppl_topics.inference.method import Estimate, Starts
from ppl_topics.inference.partition import splitting
from ppl_topics.inference.partition.group import Group
from ppl_topics.inference.partition.shard import Shard
from ppl_topics.inference.problem import Point, Problem


def run(
    method: Any, problem: Problem, starts: Starts, checkpoint: Checkpoint | None, group: Group
) -> Estimate:
    """Only the first process uses `starts` and `checkpoint`. Every one gets the whole estimate."""
    if len(problem.net) < group.size:
        raise InputError(f"There are more processes ({group.size}) than documents.")
    try:
        shard = Shard.of(splitting.split(problem), group)
    except splitting.CannotSplitError as error:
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
