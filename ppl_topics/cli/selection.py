"""The commands that choose among fits: `compare`, `choose-topics` and `hierarchy`."""

import argparse
from pathlib import Path
from typing import Any

from ppl_topics.cli import arguments, printing, user_code
from ppl_topics.cli.arguments import add_input, network
from ppl_topics.cli.printing import emit, emit_together, show
from ppl_topics.errors import InputError
from ppl_topics.io import writing

_FIT_SETTINGS = ("method", "seed", "init", "device")


def add_compare(commands: Any) -> None:
    about = "rank models and potentials by how well they predict held-out words and links"
    parser = commands.add_parser("compare", help=about, description=about)
    parser.add_argument("--topics", type=int, required=True, metavar="K", help="how many topics")
    many: dict[str, Any] = {
        "nargs": "+",
        "action": "extend",
        "default": [],
        "metavar": "NAME|FILE.py",
    }
    parser.add_argument("--models", "--model", help="default plsa lda netplsa itopic", **many)
    parser.add_argument("--potentials", help="also compare itopic with each of these", **many)
    parser.add_argument("--on", choices=["words", "links"], default="words", help="what ranks them")
    parser.add_argument("--baseline", metavar="NAME", help="what to compare with; default the best")
    parser.add_argument("--splits", type=int, metavar="N", help="default 3 with links, else 1")
    parser.add_argument(
        "--scored-network", metavar="NAME", help="whose links to hide; default the first"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="also write the table as CSV")
    add_input(parser)
    arguments.add_model(parser, choose=False)
    parser.set_defaults(run=run_compare)


def run_compare(args: argparse.Namespace) -> None:
    with printing.uncollected():
        from ppl_topics.models import itopic
        from ppl_topics.models.settings import signature_of
        from ppl_topics.selection.comparison import compare

    if args.out:
        writing.require_file("--out", args.out)
        arguments.require_not_input(args.out, [*args.documents, args.links])
    options = arguments.fit_options(args)
    settings = {name: options.pop(name) for name in _FIT_SETTINGS if name in options}
    names = args.models or ([] if args.potentials else ["plsa", "lda", "netplsa", "itopic"])
    entries: dict[str, Any] = {name: (user_code.model(name), {}) for name in names}
    for name in args.potentials:
        entries[f"itopic + {name}"] = itopic, {"potential": user_code.potential(name)}
    # A model option goes to the models that have it.
    for name, value in options.items():
        takers = [own for model, own in entries.values() if name in signature_of(model).parameters]
        if not takers:
            raise InputError(f"None of the models has an option {name!r}.")
        for own in takers:
            own.setdefault(name, value)
    baseline = f"itopic + {args.baseline}" if args.baseline in args.potentials else args.baseline
    settings |= {"on": args.on, "baseline": baseline, "splits": args.splits}
    table = compare(
        entries, network(args), topics=args.topics, network=args.scored_network, **settings
    )
    show(table.round(4).to_string())
    for name, kinds in table.get("best_on", {}).items():
        if kinds:
            show(f"{name} is best on held-out {kinds}.")
    if args.out:
        emit(table.reset_index(), args.out)


def add_choose_topics(commands: Any) -> None:
    about = "find how many topics suit the documents"
    parser = commands.add_parser("choose-topics", help=about, description=about)
    arguments.add_candidates(parser, "2-12")
    parser.add_argument("--criterion", choices=["modularity", "perplexity"], help="what decides")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="fits of each; default 3")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write a table and a plot")
    add_input(parser)
    arguments.add_model(parser)
    parser.set_defaults(run=run_choose_topics)


def run_choose_topics(args: argparse.Namespace) -> None:
    with printing.uncollected():
        from ppl_topics.selection.topic_count import choose_topics

    if args.out:
        arguments.require_writable(args.out)
        arguments.require_not_input(args.out / "topic_counts.csv", [*args.documents, args.links])
    model, options = user_code.model(args.model), arguments.fit_options(args)
    net = network(args)
    choice = choose_topics(
        model, net, args.candidates, criterion=args.criterion, runs=args.runs, **options
    )
    show(choice)
    if args.out:
        table = choice.table.reset_index()
        emit_together(args.out, {"topic_counts.csv": table, "topic_counts.png": choice.plot})


_TABLES = ("hierarchy.csv", "hierarchy_members.csv")


def add_hierarchy(commands: Any) -> None:
    about = "find topics within topics"
    parser = commands.add_parser("hierarchy", help=about, description=about)
    levels = "a depth (default 2), or what to fit at each, such as venues,authors,papers"
    parser.add_argument("--levels", "--depth", default="2", help=levels)
    arguments.add_candidates(parser, "2-8")
    smallest = "leave smaller branches whole; default 30"
    parser.add_argument("--min-documents", type=int, default=30, metavar="N", help=smallest)
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write tables and a plot")
    add_input(parser)
    arguments.add_model(parser)
    parser.set_defaults(run=run_hierarchy)


def run_hierarchy(args: argparse.Namespace) -> None:
    with printing.uncollected():
        import pandas as pd

        from ppl_topics.selection.hierarchies import hierarchy

    if args.out:
        arguments.require_writable(args.out)
        for name in _TABLES:
            arguments.require_not_input(args.out / name, [*args.documents, args.links])
    model, options = user_code.model(args.model), arguments.fit_options(args)
    levels = int(args.levels) if args.levels.isdecimal() else args.levels.replace(",", " ").split()
    net = network(args)
    tree = hierarchy(
        model, net, levels, args.candidates, min_documents=args.min_documents, **options
    )
    show(tree)
    if args.out:
        # "topic 1.10" stays text in a spreadsheet, where 1.10 would become 1.1.
        nodes = [
            (
                f"topic {node}",
                f"topic {parent}",
                *map(tree.nodes[node].get, ("kind", "words", "documents")),
            )
            for parent, node in tree.edges
        ]
        table = pd.DataFrame(nodes, columns=["topic", "parent", "kind", "words", "id"])
        topics = table.assign(words=table["words"].map(", ".join), size=table["id"].map(len))
        tables = topics.drop(columns="id"), table[["topic", "kind", "id"]].explode("id")
        contents = dict(zip(_TABLES, tables, strict=True))
        emit_together(args.out, contents | {"hierarchy.png": tree.plot})
