"""`ppl-topics hierarchy`"""

import argparse
from pathlib import Path
from typing import Any

from ppl_topics.cli import arguments, imports, reading, user_code
from ppl_topics.cli.printing import emit_together, show

_TABLES = ("hierarchy.csv", "hierarchy_members.csv")


def add(commands: Any) -> None:
    about = "find topics within topics"
    parser = commands.add_parser("hierarchy", help=about, description=about)
    levels = "a depth (default 2), or what to fit at each, such as venues,authors,papers"
    parser.add_argument("--levels", "--depth", default="2", help=levels)
    arguments.add_candidates(parser, "2-8")
    smallest = "leave smaller branches whole; default 30"
    parser.add_argument("--min-documents", type=int, default=30, metavar="N", help=smallest)
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write tables and a plot")
    reading.add_input(parser)
    arguments.add_model(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with imports.uncollected():
        import pandas as pd

        from ppl_topics.selection.hierarchies import hierarchy

    if args.out:
        arguments.require_writable(args.out)
        for name in _TABLES:
            arguments.require_not_input(args.out / name, [*args.documents, args.links])
    model, options = user_code.model(args.model), arguments.fit_options(args)
    levels = int(args.levels) if args.levels.isdecimal() else args.levels.replace(",", " ").split()
    net = reading.network(args)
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
