"""Results go to standard output, and everything else to standard error."""

import io
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics._util import files, folders
from ppl_topics._util.processes import is_main_process
from ppl_topics._util.text import printable

if TYPE_CHECKING:
    import pandas as pd

# What a terminal would obey, apart from tabs and line feeds.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def set_encodings() -> None:
    """Windows would give a file or a pipe its own code page, which lacks most characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


class _Output(io.StringIO):
    """Standard output, with control characters spelled out: a pipe too may end in a terminal."""

    escaped = 0

    def write(self, text: str) -> int:
        text, count = _CONTROLS.subn(lambda match: ascii(match[0])[1:-1], text)
        self.escaped += count
        return sys.stdout.write(text)


def show(result: object) -> None:
    if is_main_process():
        print(result, file=_Output())


def say(sentence: str) -> None:
    if not is_main_process() and not sentence.startswith("error:"):
        return  # under torchrun, every process would say the same
    # Sentences quote users' text, which could hold a terminal's control characters.
    print(printable(sentence, " "), file=sys.stderr)


def say_written(names: Iterable[str], folder: Path) -> None:
    say(f"Wrote {', '.join(names)} to {folder}.")


def emit(table: "pd.DataFrame", out: Path | None) -> None:
    """Write a table's columns as CSV, to a file or to standard output."""
    from ppl_topics._util import spreadsheets

    if not is_main_process():
        return
    if out is None:
        spreadsheets.write_csv(table, output := _Output())
        if output.escaped:
            say("Control characters are spelled out here; --out FILE keeps them as they are.")
        return
    with files.replacing(out) as scratch:
        spreadsheets.write_csv(table, scratch)
    say(f"Wrote {len(table):,} rows to {out}.")


def emit_together(folder: Path, contents: Mapping[str, "pd.DataFrame | Callable[[], Any]"]) -> None:
    """Write all or none of these files: tables, and the figures that functions draw."""
    import matplotlib

    from ppl_topics._util import spreadsheets

    if not is_main_process():
        return
    matplotlib.use("agg")  # no window, with or without a screen
    with folders.replacing(folder, done=partial(say_written, contents, folder)) as new:
        for name, content in contents.items():
            if callable(content):
                content().savefig(new / name, dpi=150)
            else:
                spreadsheets.write_csv(content, new / name)
