"""The folder of results, and what is printed with it."""

import argparse
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ppl_topics._util import folders
from ppl_topics._util.processes import is_main_process
from ppl_topics.cli.printing import say, say_written, show

if TYPE_CHECKING:
    from ppl_topics.report.page import Options
    from ppl_topics.result import Fit


def add_page(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the report")
    group.add_argument("--title", help="the page's heading")
    about = "show the topics' shares by this column; may repeat (default: year, venue and the like)"
    group.add_argument("--report-by", action="append", metavar="COLUMN", help=about)
    group.add_argument("--no-authors", action="store_true", help="keep authors out of the page")


def page_options(args: argparse.Namespace) -> "Options":
    from ppl_topics.report.page import Options

    return Options(args.report_by, args.title, not args.no_authors)


def publish(
    fit: "Fit",
    args: argparse.Namespace,
    notes: Sequence[str] = (),
    earlier: "Fit | None" = None,
    tables: Mapping[str, Any] = {},
) -> None:
    """Write the results and any further `tables`, all or none, and print the topics."""
    from ppl_topics._util.spreadsheets import write_csv
    from ppl_topics.report import folder
    from ppl_topics.result import describing, display
    from ppl_topics.summaries.cautions import verdict

    if fit.interrupted:
        raise KeyboardInterrupt
    if not is_main_process():
        return
    found = describing.findings_of(fit, notes, earlier)

    def announce() -> None:
        show("\n".join([display.as_text(fit, fit.topics, ()), *found.record.notes[len(notes) :]]))
        for caution in cautions:
            say(f"caution: {caution}")
        say(verdict(cautions, fit.topics))
        say_written(written, args.out)

    with folders.replacing(args.out, folder.is_table, announce) as new:
        cautions = folder.write(found, new, page_options(args))
        for name, table in tables.items():
            write_csv(table, new / name)
        written = [name for name in (*folder.FILES, *tables) if (new / name).exists()]
