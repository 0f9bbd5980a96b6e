"""The few collective operations that a fit needs, over gloo."""

import atexit
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ppl_topics.errors import InputError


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
