"""`ppl-topics predict`"""

import argparse
from typing import Any

from ppl_topics.cli import arguments, reading
from ppl_topics.cli.printing import emit


def add(commands: Any) -> None:
    about = "predict the response of new documents under a saved fit"
    parser = commands.add_parser("predict", help=about, description=about)
    arguments.add_saved_fit(parser)
    about = "topics gives the model's own expectation; combined (default) also weighs single words"
    parser.add_argument("--using", choices=["combined", "topics"], default="combined", help=about)
    # Under their usual names these two would be taken for the saved model's options.
    group = parser.add_argument_group("a regression on the topics, for a fit without a response")
    group.add_argument(
        "--response", dest="column", metavar="COLUMN", help="a column of the fitted documents"
    )
    group.add_argument("--family", dest="kind", help="gaussian, binary, categorical or count")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    fit = arguments.saved_fit(args)
    new = reading.network(args, like=fit.net)
    predicted: Any = fit.predict(
        new, args.links, response=args.column, family=args.kind, using=args.using
    )
    if predicted.ndim == 2:
        name, likeliest = predicted.columns.name, predicted.idxmax(axis=1)
        predicted.columns = [f"P({name} = {label})" for label in predicted.columns]
        predicted.insert(0, name, likeliest)
    emit(predicted.reset_index(), args.out)
