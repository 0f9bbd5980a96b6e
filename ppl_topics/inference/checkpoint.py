"""What a method sees of a checkpoint: a state to resume from, and somewhere to put the next."""

from collections.abc import Callable
from typing import Any

# Numbers, text and tensors, in dicts, lists and tuples.
Saved = dict[str, Any]


class Checkpoint:
    """This one keeps nothing. `ppl_topics.checkpoints` has the one that writes a file."""

    saved: Saved | None = None

    def offer(self, state: Callable[[], Saved], *, last: bool = False) -> None:
        """Call it between steps. `state()` is asked for only when it is time to write."""


NOWHERE = Checkpoint()
