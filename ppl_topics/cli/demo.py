"""`ppl-topics demo`"""

import argparse
from pathlib import Path
from typing import Any

from ppl_topics.cli import arguments, imports, publishing
from ppl_topics.cli.printing import say
from ppl_topics.errors import InputError


def add(commands: Any) -> None:
    about = 'fit the installed SciPy\'s docstrings, linked by "See Also"; needs no network'
    parser = commands.add_parser("demo", help=about, description=about)
    parser.add_argument("--topics", type=int, default=12, metavar="K", help="default 12")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="default 0")
    parser.add_argument(
        "--out", type=Path, default=Path("out/demo"), metavar="DIR", help="default out/demo"
    )
    publishing.add_page(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with imports.uncollected():
        from ppl_topics.datasets import scipy_docs
        from ppl_topics.fitting import fit
        from ppl_topics.models import itopic
        from ppl_topics.readers import read_network
        from ppl_topics.report.folder import require_replaceable

    arguments.require_writable(args.out)
    require_replaceable(args.out)
    documents, links = scipy_docs()
    tables = {"documents.csv": documents, "links.csv": links}
    for name, table in tables.items():
        if (path := args.out / name).exists() and not _is_earlier_demo(path, table):
            raise InputError(f"The demo would overwrite {path}; choose another --out.")
    say(f'Read {len(documents):,} SciPy docstrings and {len(links):,} "See Also" links.')
    net = read_network(documents, links, min_df=2)
    publishing.publish(fit(itopic, net, topics=args.topics, seed=args.seed), args, tables=tables)


def _is_earlier_demo(path: Path, table: Any) -> bool:
    header, package = ",".join(table.columns), table.iloc[0, 0].split(".")[0]
    with path.open("rb") as file:
        return file.read(200).replace(b'"', b"").startswith(f"{header}\n{package}.".encode())
