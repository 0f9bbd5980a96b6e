"""The commands that query a saved fit: `effects`, `predict`, `suggest-links`, `transform`."""

import argparse
from pathlib import Path
from typing import Any

from ppl_topics.cli import arguments, printing
from ppl_topics.cli.arguments import network
from ppl_topics.cli.printing import emit, say
from ppl_topics.errors import InputError
from ppl_topics.io import writing


def add_effects(commands: Any) -> None:
    about = "estimate how each topic's share varies with columns such as year or venue"
    parser = commands.add_parser("effects", help=about, description=about)
    arguments.add_saved_fit(parser, documents=None)
    parser.add_argument("formula", help='the terms, such as "year + venue" or "s(year)"')
    group = parser.add_argument_group("effects")
    group.add_argument("--level", type=float, default=0.9, help="of the intervals; default 0.9")
    about = "the share at one value of a column, less that at another"
    group.add_argument("--contrast", nargs=3, metavar=("COLUMN", "ONE", "OTHER"), help=about)
    group.add_argument("--over", metavar="COLUMN", help="the expected share at each of its values")
    about = "which documents may depend on each other: links (default), a column, or none"
    group.add_argument("--cluster", default="links", metavar="BY", help=about)
    about = "sample the posterior, with chains of at most N steps, and give its effects instead"
    group.add_argument("--max-steps", type=int, metavar="N", help=about)
    group.add_argument(
        "--plot", type=Path, metavar="FILE", help="also draw them, as PNG, PDF or SVG"
    )
    parser.set_defaults(run=run_effects)


def run_effects(args: argparse.Namespace) -> None:
    if args.plot and args.plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--plot must end in .png, .pdf or .svg, not {args.plot.name!r}.")
    if args.plot:
        writing.require_file("--plot", args.plot)
    fit = arguments.saved_fit(args)
    if args.max_steps is not None:
        from ppl_topics.inference import Langevin

        fit = fit.posterior(Langevin(max_steps=args.max_steps))
    cluster = None if args.cluster.lower() == "none" else args.cluster
    table = fit.effects(
        args.formula, args.level, contrast=args.contrast, over=args.over, cluster=cluster
    )
    if args.plot:
        import matplotlib

        from ppl_topics.results.figures import plot_effects

        matplotlib.use("agg")  # no window, with or without a screen
        figure = plot_effects(table, fit.topic_names, args.over is not None)
        with writing.replacing(args.plot) as scratch:
            figure.savefig(scratch, dpi=150, format=args.plot.suffix[1:].lower())
        say(f"Wrote {args.plot}.")
    table.insert(1, "name", table.pop("name"))
    emit(table, args.out)


def add_predict(commands: Any) -> None:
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
    parser.set_defaults(run=run_predict)


def run_predict(args: argparse.Namespace) -> None:
    fit = arguments.saved_fit(args)
    new = network(args, like=fit.net)
    predicted: Any = fit.predict(
        new, args.links, response=args.column, family=args.kind, using=args.using
    )
    if predicted.ndim == 2:
        name, likeliest = predicted.columns.name, predicted.idxmax(axis=1)
        predicted.columns = [f"P({name} = {label})" for label in predicted.columns]
        predicted.insert(0, name, likeliest)
    emit(predicted.reset_index(), args.out)


def add_suggest_links(commands: Any) -> None:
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
    parser.set_defaults(run=run_suggest_links)


def run_suggest_links(args: argparse.Namespace) -> None:
    fit = arguments.saved_fit(args)
    new = network(args, like=fit.net) if args.documents else None
    table = fit.suggest_links(
        new, args.top, using=args.using, links=args.links, sources=args.fitted
    )
    emit(table, args.out)


def add_transform(commands: Any) -> None:
    about = "find the topic proportions of new documents under a saved fit"
    parser = commands.add_parser("transform", help=about, description=about)
    arguments.add_saved_fit(parser)
    parser.set_defaults(run=run_transform)


def run_transform(args: argparse.Namespace) -> None:
    with printing.uncollected():
        from ppl_topics.io.spreadsheets import topic_columns

    fit = arguments.saved_fit(args)
    new = network(args, like=fit.net)
    emit(topic_columns(fit.transform(new, args.links)), args.out)
