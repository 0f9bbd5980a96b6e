"""The commands that write a folder of results: `fit`, `report` and `demo`."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics._terminal import is_main_process
from ppl_topics.cli import arguments, printing, user_code
from ppl_topics.cli.arguments import add_input, network
from ppl_topics.cli.printing import say, say_written, show
from ppl_topics.errors import InputError
from ppl_topics.io import writing
from ppl_topics.io.writing import held, replacing_together

if TYPE_CHECKING:
    from ppl_topics.report.page import Options
    from ppl_topics.results.fit import Fit


def add_page(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the report")
    group.add_argument("--title", help="the page's heading")
    about = "show the topics' shares by this column; may repeat (default: year, venue and the like)"
    group.add_argument("--report-by", action="append", metavar="COLUMN", help=about)
    group.add_argument("--no-authors", action="store_true", help="keep authors out of the page")


def page_options(args: argparse.Namespace) -> "Options":
    from ppl_topics.report.page import Options

    return Options(args.report_by, args.title, not args.no_authors)


def publish(
    fit: "Fit",
    args: argparse.Namespace,
    notes: Sequence[str] = (),
    earlier: "Fit | None" = None,
    tables: Mapping[str, Any] = {},
) -> None:
    """Write the results and any further `tables`, all or none, and print the topics."""
    from ppl_topics.io.spreadsheets import write_csv
    from ppl_topics.report import folder
    from ppl_topics.report.cautions import verdict
    from ppl_topics.results import describing
    from ppl_topics.results.fit import as_text

    if fit.interrupted:
        raise KeyboardInterrupt
    if not is_main_process():
        return
    found = describing.findings_of(fit, notes, earlier)

    def announce() -> None:
        show("\n".join([as_text(fit, fit.topics, ()), *found.record.notes[len(notes) :]]))
        for caution in cautions:
            say(f"caution: {caution}")
        say(verdict(cautions, fit.topics))
        say_written(written, args.out)

    with writing.replacing_together(args.out, folder.is_table, announce) as new:
        cautions = folder.write(found, new, page_options(args))
        for name, table in tables.items():
            write_csv(table, new / name)
        written = [name for name in (*folder.FILES, *tables) if (new / name).exists()]


if TYPE_CHECKING:
    from ppl_topics.results.fit import Fit


def add_fit(commands: Any) -> None:
    about = "fit a topic model, print its topics and write its tables and report"
    parser = commands.add_parser("fit", help=about, description=about)
    about = "how many topics; by default, as many as are worth reading"
    parser.add_argument("--topics", type=int, metavar="K", help=about)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where results go")
    about = "keep the fit's progress in this file, and resume from it if it exists"
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help=about)
    add_input(parser)
    arguments.add_model(parser, refit=True)
    add_page(parser)
    parser.set_defaults(run=run_fit)


def run_fit(args: argparse.Namespace) -> None:
    with printing.uncollected():
        from ppl_topics.fitting import fit
        from ppl_topics.report import folder
        from ppl_topics.report.documents import groupings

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
    net = network(args)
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
    publish(result, args, notes, earlier)


def _earlier_fit(init: str | None) -> "Fit | None":
    from ppl_topics.inference.init.initialiser import KINDS
    from ppl_topics.results.storage.loading import load

    if init in (None, *KINDS):
        return None
    if not (path := Path(str(init))).exists():
        raise InputError(
            f"--init takes {', '.join(KINDS)} or an earlier fit's folder, not {init!r}."
        )
    with arguments.holding(path):
        return load(path)


if TYPE_CHECKING:
    from ppl_topics.results.storage.findings import Findings


def add_report(commands: Any) -> None:
    about = "name a saved fit's topics, or write its report again with another title or columns"
    parser = commands.add_parser("report", help=about, description=about)
    parser.add_argument("fit", type=Path, help="the folder that `fit` wrote, or a saved fit")
    about = "a table with the columns topic and name; the fit, its tables and its page take them"
    parser.add_argument("--names", type=Path, metavar="FILE", help=about)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default report.html, by the fit")
    add_page(parser)
    parser.set_defaults(run=run_report)


def run_report(args: argparse.Namespace) -> None:
    with printing.uncollected():
        from ppl_topics.report import folder, page
        from ppl_topics.report.cautions import cautions, verdict
        from ppl_topics.results.storage.archives import NAME_IN_FOLDER, file_at

    saved, options = file_at(args.fit), page_options(args)
    if not args.fit.exists():
        raise InputError(f"There is no saved fit at {saved}.")
    home = saved.parent
    out = page.file_at(args.out or home)
    writing.require_file("--out", out)
    arguments.require_not_input(out, [saved, args.names])
    if args.names is not None:  # new names must not bring back authors who were left out
        by, title, authors = page.Options.of_page(page.file_at(home))
        options = page.Options(
            options.by or by, options.title or title, options.authors and authors
        )
    is_whole_folder = args.names is not None and saved.name == NAME_IN_FOLDER
    target = writing.behind_links(out)
    is_in_home = target.parent.resolve() == home.resolve()
    written = [f"the tables, the page and {saved.name} in {home}"] if is_whole_folder else []

    def announce() -> None:
        for fault in faults:
            say(f"caution: {fault}")
        say(verdict(faults, fit.topics))
        say(f"Wrote {' and '.join(written)}.")

    if args.names is None and not is_in_home:  # the fit's folder need not be writable
        with held(home):
            fit, record, _ = _findings(saved)
        faults, written = cautions(fit, record.cautions), [str(out)]
        page.write(page.render(fit, record, faults, options), out)
        announce()
        return
    # The fit is read while its folder is held, so that no other fit can come in between.
    with replacing_together(
        home, lambda path: is_whole_folder and folder.is_table(path), announce
    ) as new:
        fit, record, save = found = _findings(saved)
        if args.names is not None:
            fit.rename(args.names)
        if is_whole_folder:
            folder.require_replaceable(home, [args.names])
            faults = folder.write(found, new, options)
        else:
            faults = cautions(fit, record.cautions)
            if args.names is not None:
                save(new / saved.name)
                written.append(str(saved))
        if args.out or not is_whole_folder:
            page.write(
                page.render(fit, record, faults, options), new / target.name if is_in_home else out
            )
            written.append(str(out))


def _findings(saved: Path) -> "Findings":
    from ppl_topics.results.storage import findings

    if found := findings.read(saved):
        return found
    from ppl_topics.results import describing
    from ppl_topics.results.storage.loading import load

    return describing.findings_of(load(saved))


def add_demo(commands: Any) -> None:
    about = 'fit the installed SciPy\'s docstrings, linked by "See Also"; needs no network'
    parser = commands.add_parser("demo", help=about, description=about)
    parser.add_argument("--topics", type=int, default=12, metavar="K", help="default 12")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="default 0")
    parser.add_argument(
        "--out", type=Path, default=Path("out/demo"), metavar="DIR", help="default out/demo"
    )
    add_page(parser)
    parser.set_defaults(run=run_demo)


def run_demo(args: argparse.Namespace) -> None:
    with printing.uncollected():
        from ppl_topics.datasets import scipy_docs
        from ppl_topics.fitting import fit
        from ppl_topics.io.read import read_network
        from ppl_topics.models import itopic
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
    publish(fit(itopic, net, topics=args.topics, seed=args.seed), args, tables=tables)


def _is_earlier_demo(path: Path, table: Any) -> bool:
    header, package = ",".join(table.columns), table.iloc[0, 0].split(".")[0]
    with path.open("rb") as file:
        return file.read(200).replace(b'"', b"").startswith(f"{header}\n{package}.".encode())
