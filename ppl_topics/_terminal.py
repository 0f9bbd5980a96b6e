"""What is shown while work goes on, and by which process."""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm


def bar(label: str, total: int | None, show: bool | None, unit: str = "step") -> "tqdm":
    if show is None:
        show = "ipykernel" in sys.modules or sys.stderr.isatty()
    from tqdm import tqdm  # `--help` does not wait for it

    return tqdm(desc=label, total=total, unit=unit, disable=not show, delay=1.0, leave=False)


def printable(text: str, filler: str) -> str:
    return "".join(c if c.isprintable() else filler for c in text)


def count() -> int:
    launched = {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys()
    return int(os.environ["WORLD_SIZE"]) if launched else 1


def rank() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def is_main_process() -> bool:
    """Whether this is the process of a job that should print and write files.

    Returns
    -------
    bool
        True in the first process under `torchrun`, and in any ordinary program.

    Examples
    --------
    >>> pt.is_main_process()
    True
    """
    return rank() == 0
