"""`ppl-topics effects`"""

import argparse
from pathlib import Path
from typing import Any

from ppl_topics._util import files
from ppl_topics.cli import arguments, imports
from ppl_topics.cli.printing import emit, say
from ppl_topics.errors import InputError


def add(commands: Any) -> None:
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
    about = "how long each chain of the sampler may run"
    group.add_argument("--max-steps", type=int, metavar="N", help=about)
    group.add_argument(
        "--plot", type=Path, metavar="FILE", help="also draw them, as PNG, PDF or SVG"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with imports.uncollected():
        from ppl_topics.inference import Langevin
        from ppl_topics.posterior.effects.table import effect_names, effects

    if args.plot and args.plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--plot must end in .png, .pdf or .svg, not {args.plot.name!r}.")
    if args.plot:
        files.require_file("--plot", args.plot)
    fit = arguments.saved_fit(args)
    sampler = None if args.max_steps is None else Langevin(max_steps=args.max_steps)
    cluster = None if args.cluster.lower() == "none" else args.cluster
    table = effects(fit, args.formula, args.level, args.contrast, args.over, cluster, sampler)
    names = effect_names(fit)
    if args.plot:
        import matplotlib

        from ppl_topics.posterior.effects.plot import plot

        matplotlib.use("agg")  # no window, with or without a screen
        figure = plot(table, names, args.over is not None)
        with files.replacing(args.plot) as scratch:
            figure.savefig(scratch, dpi=150, format=args.plot.suffix[1:].lower())
        say(f"Wrote {args.plot}.")
    table.insert(1, "name", table["topic"].map(names))
    emit(table, args.out)
