"""Progress bars that appear only on long work, and only where someone is watching."""

import sys

from tqdm import tqdm


def bar(label: str, total: int | None, show: bool | None, unit: str = "step") -> tqdm:
    if show is None:
        show = "ipykernel" in sys.modules or sys.stderr.isatty()
    return tqdm(desc=label, total=total, unit=unit, disable=not show, delay=1.0, leave=False)
