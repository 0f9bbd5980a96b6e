"""What a method sees of a checkpoint: a state to resume from, and somewhere to put the next."""

from collections.abc import Callable
from typing import Any

# Numbers, text and tensors, in dicts, lists and tuples. Under "point" are the current values.
Saved = dict[str, Any]


class Checkpoint:
    """This one keeps nothing. `ppl_topics.storage.checkpoints` has the one that writes a file."""

    saved: Saved | None = None

    def is_due(self) -> bool:
        return False

    def write(self, state: Saved) -> None:
        """Replace the saved state, all or nothing."""

    def offer(self, state: Callable[[], Saved], *, last: bool = False) -> None:
        """Call it between steps. `state()` is asked for only when it is time to write."""
        if self.is_due() or (last and self is not NOWHERE):
            self.write(state())


NOWHERE = Checkpoint()
