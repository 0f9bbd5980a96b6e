"""`ppl-topics suggest-links`"""

import argparse
from typing import Any

from ppl_topics.cli import arguments, reading
from ppl_topics.cli.printing import emit


def add(commands: Any) -> None:
    about = "suggest links for new documents or, without any, missing links among the fitted ones"
    parser = commands.add_parser("suggest-links", help=about, description=about)
    arguments.add_saved_fit(parser, documents="*")
    group = parser.add_argument_group("suggestions")
    group.add_argument("--top", type=int, default=20, metavar="N", help="for each; default 20")
    group.add_argument(
        "--using",
        choices=["combined", "topics"],
        default="combined",
        help="topics, popularity, words and the graph combined (default), or the topics alone",
    )
    group.add_argument(
        "--for", dest="fitted", action="append", metavar="ID", help="a fitted document; may repeat"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    fit = arguments.saved_fit(args)
    new = reading.network(args, like=fit.net) if args.documents else None
    table = fit.suggest_links(
        new, args.top, using=args.using, links=args.links, sources=args.fitted
    )
    emit(table, args.out)
