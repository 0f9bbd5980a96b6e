"""`write_results`: the folder that `ppl-topics fit` writes."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.io import writing
from ppl_topics.io.spreadsheets import topic_columns, write_csv
from ppl_topics.report import page, tables
from ppl_topics.report.cautions import Caution, cautions
from ppl_topics.results.rankings import by_document
from ppl_topics.results.storage import archives
from ppl_topics.results.storage.findings import Findings

if TYPE_CHECKING:
    from ppl_topics.results.fit import Fit

_OPENINGS = {f"{name}.csv": opening for name, opening in tables.OPENINGS.items()}
FILES = (
    page.NAME_IN_FOLDER,
    *_OPENINGS,
    "doc_topics.csv",
    "topic_words.csv",
    archives.NAME_IN_FOLDER,
)


def write_results(
    fit: "Fit",
    folder: str | PathLike[str],
    *,
    by: Any = None,
    title: str | None = None,
    authors: bool = True,
) -> Path:
    """Write the tables, the report and the saved fit into a folder, all or none of them.

    The options are those of `write_report`. Returns the folder.
    """
    found, folder = page.findings_of(fit), Path(folder)
    require_replaceable(folder)
    with writing.replacing_together(folder, is_table) as new:
        write(found, new, page.Options(by, title, authors))
    return folder


def write(found: Findings, folder: Path, options: page.Options) -> list[Caution]:
    """Every file, into an empty folder. Returns the fit's cautions."""
    fit, record = found.summary, found.record
    faults = cautions(fit, record.cautions)
    made = tables.tables(fit, faults) | {
        "doc_topics": topic_columns(by_document(fit.theta, fit.net.ids)),
        "topic_words": topic_columns(pd.DataFrame(fit.beta.T, fit.net.vocabulary.rename("word"))),
    }
    if record.changes:
        made["topic_changes"] = fit.named(record.changes)
    for name, table in made.items():
        write_csv(table, folder / f"{name}.csv")
    (folder / page.NAME_IN_FOLDER).write_bytes(page.render(fit, record, faults, options))
    found.save(folder / archives.NAME_IN_FOLDER)
    return faults


def is_table(path: Path) -> bool:
    """Whether this is one of the tables that a fit may have, even after a spreadsheet saved it."""
    if path.name not in _OPENINGS or not path.is_file():
        return False
    with path.open("rb") as file:
        header = re.findall(rb"\w+", file.read(200).replace(b"\0", b""))
    return b",".join(header).decode().startswith(_OPENINGS[path.name])


def require_replaceable(folder: Path, known: Sequence[Path] = ()) -> None:
    """A user's own file may well be called topics.csv. Those in `known` may be replaced."""
    for path in (folder / name for name in _OPENINGS):
        if path.exists() and not is_table(path) and not any(map(path.samefile, known)):
            raise InputError(
                f"{path} is not a table of an earlier fit, and would be overwritten; move it, or "
                "choose another folder."
            )
