"""`ppl-topics report`"""

import argparse
from pathlib import Path
from typing import Any

from ppl_topics.cli import arguments
from ppl_topics.cli.printing import say


def add(commands: Any) -> None:
    about = "write a saved fit's report again, with another title or other columns"
    parser = commands.add_parser("report", help=about, description=about)
    parser.add_argument("fit", type=Path, help="the folder that `fit` wrote, or a saved fit")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default report.html, by the fit")
    parser.add_argument("--title", help="the page's heading")
    add_columns(parser)
    parser.set_defaults(run=run)


def add_columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report-by",
        action="append",
        metavar="COLUMN",
        help="show prevalence by this column; may be repeated (default: year, venue and the like)",
    )


def run(args: argparse.Namespace) -> None:
    from ppl_topics.report import write_report
    from ppl_topics.result import load
    from ppl_topics.storage.fits import file_at

    saved = file_at(args.fit)
    out = args.out or saved.parent
    arguments.require_not_input(out, [saved])
    say(f"Wrote {write_report(load(saved), out, by=args.report_by, title=args.title)}.")
