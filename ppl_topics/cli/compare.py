"""`ppl-topics compare`"""

import argparse
from pathlib import Path
from typing import Any

from ppl_topics._util import files
from ppl_topics.cli import arguments, imports, reading, user_code
from ppl_topics.cli.printing import emit, show
from ppl_topics.errors import InputError

_FIT_SETTINGS = ("method", "seed", "init", "device")


def add(commands: Any) -> None:
    about = "rank models and potentials by how well they predict held-out words"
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
    parser.add_argument("--out", type=Path, metavar="FILE", help="also write the table as CSV")
    reading.add_input(parser)
    arguments.add_model(parser, choose=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with imports.uncollected():
        from ppl_topics.models import itopic
        from ppl_topics.models.signatures import signature_of
        from ppl_topics.selection.comparison import compare

    if args.out:
        files.require_file("--out", args.out)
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
    table = compare(entries, reading.network(args), topics=args.topics, **settings)
    show(table.round(4).to_string())
    if args.out:
        emit(table.reset_index(), args.out)
