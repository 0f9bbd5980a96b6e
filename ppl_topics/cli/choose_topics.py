"""`ppl-topics choose-topics`"""

import argparse
from pathlib import Path
from typing import Any

from ppl_topics.cli import arguments, imports, reading, user_code
from ppl_topics.cli.printing import emit_together, show


def add(commands: Any) -> None:
    about = "find how many topics suit the documents"
    parser = commands.add_parser("choose-topics", help=about, description=about)
    arguments.add_candidates(parser, "2-12")
    parser.add_argument("--criterion", choices=["modularity", "perplexity"], help="what decides")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="fits of each; default 3")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write a table and a plot")
    reading.add_input(parser)
    arguments.add_model(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with imports.uncollected():
        from ppl_topics.selection.topic_count import choose_topics

    if args.out:
        arguments.require_writable(args.out)
        arguments.require_not_input(args.out / "topic_counts.csv", [*args.documents, args.links])
    model, options = user_code.model(args.model), arguments.fit_options(args)
    net = reading.network(args)
    choice = choose_topics(
        model, net, args.candidates, criterion=args.criterion, runs=args.runs, **options
    )
    show(choice)
    if args.out:
        table = choice.table.reset_index()
        emit_together(args.out, {"topic_counts.csv": table, "topic_counts.png": choice.plot})
