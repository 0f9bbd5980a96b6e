"""`ppl-topics transform`"""

import argparse
from typing import Any

from ppl_topics.cli import arguments, imports, reading
from ppl_topics.cli.printing import emit


def add(commands: Any) -> None:
    about = "find the topic proportions of new documents under a saved fit"
    parser = commands.add_parser("transform", help=about, description=about)
    arguments.add_saved_fit(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with imports.uncollected():
        from ppl_topics._util.spreadsheets import topic_columns

    fit = arguments.saved_fit(args)
    new = reading.network(args, like=fit.net)
    emit(topic_columns(fit.transform(new, args.links)), args.out)
