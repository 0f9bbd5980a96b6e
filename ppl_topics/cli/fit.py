"""`ppl-topics fit`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics.cli import arguments, imports, publishing, reading, user_code
from ppl_topics.cli.printing import say
from ppl_topics.errors import InputError

if TYPE_CHECKING:
    from ppl_topics.result import Fit


def add(commands: Any) -> None:
    about = "fit a topic model, print its topics and write its tables and report"
    parser = commands.add_parser("fit", help=about, description=about)
    about = "how many topics; by default, as many as are worth reading"
    parser.add_argument("--topics", type=int, metavar="K", help=about)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where results go")
    about = "keep the fit's progress in this file, and resume from it if it exists"
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help=about)
    reading.add_input(parser)
    arguments.add_model(parser, refit=True)
    publishing.add_page(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with imports.uncollected():
        from ppl_topics.fitting import fit
        from ppl_topics.report import folder
        from ppl_topics.summaries.grouping import groupings

    arguments.require_writable(args.out)
    results = [(args.out / name).resolve() for name in folder.FILES]
    for path in results:
        arguments.require_not_input(path, [*args.documents, args.links])
    folder.require_replaceable(args.out)
    if args.checkpoint and args.checkpoint.resolve() in results:
        raise InputError(f"--checkpoint cannot be {args.checkpoint}, which is one of the results.")
    model = user_code.model(args.model)
    options = arguments.fit_options(args) | {"checkpoint": args.checkpoint}
    topics, notes = args.topics, []
    if earlier := _earlier_fit(args.init):
        if topics not in (None, earlier.topics):
            raise InputError(
                f"--init keeps the {earlier.topics} topics of {args.init}, so leave out --topics."
            )
        topics, options["init"] = earlier.topics, earlier
    net = reading.network(args)
    if args.report_by:
        groupings(net, args.report_by)  # refuses an unknown column before the fit
    if topics is None:
        from ppl_topics.selection.readable_count import suggest_topics

        say("Choosing the number of topics...")
        choice = suggest_topics(net, seed=args.seed)
        topics, notes = choice.best, [choice.message]
        say(f"{choice.message} --topics sets another number.")
        say(f"Fitting {topics} topic{'s' * (topics > 1)}...")
    result = fit(model, net, topics=topics, **options)
    if earlier:
        result.topic_names = earlier.topic_names
        if earlier.model_name != result.model_name:
            say(f"The earlier fit was of {earlier.model_name}; this is of {result.model_name}.")
    publishing.publish(result, args, notes, earlier)


def _earlier_fit(init: str | None) -> "Fit | None":
    from ppl_topics.inference.init.initialiser import KINDS
    from ppl_topics.result import load

    if init in (None, *KINDS):
        return None
    if not (path := Path(str(init))).exists():
        raise InputError(
            f"--init takes {', '.join(KINDS)} or an earlier fit's folder, not {init!r}."
        )
    with arguments.holding(path):
        return load(path)
