"""Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics._util.processes import is_main_process
from ppl_topics.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def say(sentence: str) -> None:
    if not is_main_process() and not sentence.startswith("error:"):
        return  # under torchrun, every process would say the same
    # Sentences quote users' text, which could hold a terminal's control characters.
    print("".join(c if c.isprintable() else " " for c in sentence), file=sys.stderr)


def emit(table: "pd.DataFrame", out: Path | None) -> None:
    """Write a table's columns as CSV, to a file or to standard output."""
    from ppl_topics._util import files, spreadsheets

    if not is_main_process():
        return
    if out is None:
        spreadsheets.write_csv(table, sys.stdout)
        return
    if out.is_dir():
        raise InputError(f"--out must name a file, and {out} is a folder.")
    with files.replacing(out) as scratch:
        spreadsheets.write_csv(table, scratch)
    say(f"Wrote {len(table):,} rows to {out}.")


def emit_figure(draw: Callable[[], Any], out: Path) -> None:
    import matplotlib

    from ppl_topics._util import files

    matplotlib.use("agg")  # no window, with or without a screen
    with files.replacing(out) as scratch:
        draw().savefig(scratch, dpi=150)
    say(f"Wrote {out}.")
