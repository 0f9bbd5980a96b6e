"""Results go to standard output, and everything else to standard error."""

import gc
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics._terminal import is_main_process, printable
from ppl_topics.io import writing

if TYPE_CHECKING:
    import pandas as pd

# What a terminal would obey, apart from tabs and line feeds.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@contextmanager
def uncollected() -> Iterator[None]:
    """Modules live until the end, so the garbage collector need not search them, now or later."""
    was_enabled, loaded = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > loaded:
            gc.freeze()
        if was_enabled:
            gc.enable()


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
    from ppl_topics.io.spreadsheets import write_csv

    if not is_main_process():
        return
    if out is None:
        write_csv(table, output := _Output())
        if output.escaped:
            say("Control characters are spelled out here; --out FILE keeps them as they are.")
        return
    with writing.replacing(out) as scratch:
        write_csv(table, scratch)
    say(f"Wrote {len(table):,} rows to {out}.")


def emit_together(folder: Path, contents: Mapping[str, "pd.DataFrame | Callable[[], Any]"]) -> None:
    """Write all or none of these files: tables, and the figures that functions draw."""
    import matplotlib

    from ppl_topics.io.spreadsheets import write_csv

    if not is_main_process():
        return
    matplotlib.use("agg")  # no window, with or without a screen
    with writing.updating(folder, partial(say_written, contents, folder)) as update:
        for name, content in contents.items():
            if callable(content):
                content().savefig(update.new / name, dpi=150)
            else:
                write_csv(content, update.new / name)
