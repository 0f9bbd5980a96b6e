"""`ppl-topics fit`"""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics._util.processes import is_main_process
from ppl_topics.cli import arguments, reading, report, user_code
from ppl_topics.cli.printing import say
from ppl_topics.errors import InputError

if TYPE_CHECKING:
    from ppl_topics.result import Fit

_FILES = ("doc_topics.csv", "topic_words.csv", "fit.npz", "report.html")


def add(commands: Any) -> None:
    about = "fit a topic model, print its topics and write its tables and report"
    parser = commands.add_parser("fit", help=about, description=about)
    parser.add_argument("--topics", type=int, required=True, metavar="K", help="how many topics")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where results go")
    about = "keep the fit's progress in this file, and resume from it if it exists"
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help=about)
    reading.add_input(parser)
    arguments.add_model(parser)
    report.add_columns(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ppl_topics.fitting import fit
    from ppl_topics.report.grouping import groupings

    require_writable(args.out)
    for name in _FILES:
        arguments.require_not_input(args.out / name, [*args.documents, args.links])
    model, options = user_code.model(args.model), arguments.fit_options(args)
    options["checkpoint"] = args.checkpoint
    if args.checkpoint and args.checkpoint.resolve() in [(args.out / n).resolve() for n in _FILES]:
        raise InputError(f"--checkpoint cannot be {args.checkpoint}, which is one of the results.")
    net = reading.network(args)
    if args.report_by:
        groupings(net, args.report_by)  # refuses an unknown column before the fit
    publish(fit(model, net, topics=args.topics, **options), args.out, args.report_by)


def require_writable(folder: Path) -> None:
    """Fail before the fit rather than after it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"--out must be a folder that can be written to, and {nearest} is not.")


def publish(fit: "Fit", folder: Path, report_by: list[str] | None = None) -> None:
    """Print the topics and write the files. None replaces an earlier one until all are whole."""
    from ppl_topics._util import files
    from ppl_topics._util.spreadsheets import write_csv
    from ppl_topics.report import write_report
    from ppl_topics.result import display

    if fit.interrupted:
        raise KeyboardInterrupt
    if not is_main_process():
        return
    with ExitStack() as stack:
        paths = {name: stack.enter_context(files.replacing(folder / name)) for name in _FILES}
        write_csv(topic_columns(fit.doc_topics), paths["doc_topics.csv"])
        write_csv(topic_columns(fit.topic_words.T), paths["topic_words.csv"])
        fit.save(paths["fit.npz"])
        write_report(fit, paths["report.html"], by=report_by)
    print(display.as_text(fit, fit.topics))
    say(f"Wrote {', '.join(_FILES)} to {folder}.")


def topic_columns(table: Any) -> Any:
    """The index as a column, then topic_0, topic_1, ..."""
    return table.add_prefix("topic_").reset_index()
