"""The commands that write a folder of results: `fit`, `correct`, `report` and `demo`."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics._terminal import is_main_process
from ppl_topics._version import __version__
from ppl_topics.cli import arguments, printing, user_code
from ppl_topics.cli.arguments import add_input, network
from ppl_topics.cli.printing import say, say_written, show
from ppl_topics.errors import InputError
from ppl_topics.io import writing

if TYPE_CHECKING:
    from ppl_topics.report.cautions import Caution
    from ppl_topics.results.fit import Fit
    from ppl_topics.results.storage.findings import Findings
    from ppl_topics.selection.topic_count import TopicChoice


def add_page(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "the report and the figures (the folder remembers each choice)"
    )
    group.add_argument("--title", help='the page\'s heading; "" for the usual one')
    about = "show the topics' shares by this column; may repeat; auto (year, venue, ...) or none"
    group.add_argument("--report-by", action="append", metavar="COLUMN", help=about)
    either = group.add_mutually_exclusive_group()
    for flag, shown, about in [
        ("--no-authors", False, "keep authors out of the page"),
        ("--with-authors", True, "put them back"),
    ]:
        either.add_argument(
            flag, dest="page_authors", action="store_const", const=shown, help=about
        )
    about = "also write the figures for print: any of pdf,svg,png; or none"
    group.add_argument("--figures", metavar="FORMATS", help=about)


def _choices(args: argparse.Namespace) -> dict[str, Any]:
    return {
        "by": args.report_by,
        "title": args.title,
        "authors": args.page_authors,
        "figures": args.figures,
    }


def _say_cautions(cautions: Sequence["Caution"], topics: int) -> None:
    from ppl_topics.report.cautions import verdict

    for caution in cautions:
        say(f"caution: {caution}")
    say(verdict(cautions, topics))


def publish(
    fit: "Fit",
    args: argparse.Namespace,
    choice: "TopicChoice | None" = None,
    earlier: "Fit | None" = None,
    tables: Mapping[str, Any] = {},
    corrects: Path | None = None,
) -> None:
    """Write the results and any further `tables`, all or none, and print the topics.

    `corrects` is the saved fit in which topics were merged or split to give this one.
    """
    from ppl_topics.io.spreadsheets import write_csv
    from ppl_topics.report import folder, linking, methods
    from ppl_topics.report.cautions import marks
    from ppl_topics.results import describing
    from ppl_topics.results.fit import as_text

    if fit.interrupted:
        raise KeyboardInterrupt
    if not is_main_process():
        return
    notes, count = [], "We set that number ourselves."
    if choice:
        notes, count = [choice.message], methods.of_the_count(choice)
    elif earlier:
        count = "It started from the topics of an earlier fit, and kept their number."
    found = describing.findings_of(fit, notes, earlier)
    origin = {"command": methods.command_line(args.typed), "count": count, "version": __version__}
    source = Path(args.init) if earlier else None
    if corrects:
        before, source = folder.origin_of(corrects), corrects.parent
        origin |= {"count": before.get("count", ""), **_continued(before, args)}

    def announce() -> None:
        lines = as_text(fit, fit.topics, ()).split("\n")
        for place, mark in enumerate(marks(cautions, fit.topics), -fit.topics):
            lines[place] += f"  (weak: {mark})" * bool(mark)
        if len(networks := linking.networks(fit.net)) > 1:
            each = (f"{network.links.count:,} {network.label} links" for network in networks)
            lines.insert(1, f"The links are {' and '.join(each)}.")
        show("\n".join([*lines, *found.record.link_strength, *found.record.notes[len(notes) :]]))
        _say_cautions(cautions, len(found.summary.shown))
        say_written(written, args.out)

    with writing.updating(args.out, announce) as update:
        inherited = folder.remembered(source) if source else {}
        cautions = folder.write(found, update, _choices(args), origin, inherited)
        for name, table in tables.items():
            write_csv(table, update.new / name)
        names = {path.name for path in update.new.iterdir()}
        written = [name for name in folder.FILES if name in names] + sorted(names - {*folder.FILES})


def _continued(origin: Mapping[str, str], args: argparse.Namespace) -> dict[str, str]:
    """The commands that led to a fit, and this one after them."""
    from ppl_topics.report.methods import command_line

    commands = filter(None, [origin.get("command"), command_line(args.typed)])
    return {"command": "\n".join(commands)}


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

    arguments.require_writable(args.out)
    results = [(args.out / name).resolve() for name in folder.FILES]
    for path in results:
        arguments.require_not_input(path, [*args.documents, args.links])
    folder.require_replaceable(args.out)
    if args.checkpoint and args.checkpoint.resolve() in results:
        raise InputError(f"--checkpoint cannot be {args.checkpoint}, which is one of the results.")
    model = user_code.model(args.model)
    options = arguments.fit_options(args) | {"checkpoint": args.checkpoint}
    topics, choice = args.topics, None
    if earlier := _earlier_fit(args.init):
        if topics not in (None, earlier.topics):
            raise InputError(
                f"--init keeps the {earlier.topics} topics of {args.init}, so leave out --topics."
            )
        topics, options["init"] = earlier.topics, earlier
    net = network(args)
    folder.chosen(net, _choices(args))  # refuses an unknown column before the fit
    if topics is None:
        from ppl_topics.selection.readable_count import suggest_topics

        say("Choosing the number of topics...")
        choice = suggest_topics(net, seed=args.seed)
        topics = choice.best
        say(f"{choice.message} --topics sets another number.")
        say(f"Fitting {topics} topic{'s' * (topics > 1)}...")
    result = fit(model, net, topics=topics, **options)
    if earlier:
        result.topic_names = earlier.topic_names
        if earlier.model_name != result.model_name:
            say(f"The earlier fit was of {earlier.model_name}; this is of {result.model_name}.")
    publish(result, args, choice, earlier)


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


def add_correct(commands: Any) -> None:
    about = "merge some of a saved fit's topics, or split one, and keep the others"
    parser = commands.add_parser("correct", help=about, description=about)
    arguments.add_fit_path(parser)
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("--merge", nargs="+", metavar="TOPICS", help="their numbers, as in 3,7")
    either.add_argument("--split", metavar="TOPIC", help="its number")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where results go")
    about = "a model option as it should be for the new topics; may repeat"
    parser.add_argument(
        "--new-option", action="append", default=[], metavar="NAME=VALUE", help=about
    )
    arguments.add_own_code(parser)
    add_page(parser)
    parser.set_defaults(run=run_correct)


def run_correct(args: argparse.Namespace) -> None:
    with printing.uncollected():
        from ppl_topics.report import folder
        from ppl_topics.results.storage.archives import file_at

    arguments.require_writable(args.out)
    folder.require_replaceable(args.out)
    fit, options = arguments.loaded(args), arguments.named_options(args.new_option)
    folder.chosen(fit.net, _choices(args))  # refuses an unknown column before the fit
    if args.merge:
        result = fit.merge_topics(_numbers(args.merge), **options)
    else:
        result = fit.split_topic(args.split, **options)
    publish(result, args, corrects=file_at(args.fit))


def _numbers(typed: Sequence[str]) -> list[Any]:
    return " ".join(typed).replace(",", " ").split()


def add_report(commands: Any) -> None:
    about = "name a saved fit's topics or set some aside, and write its report or figures again"
    parser = commands.add_parser("report", help=about, description=about)
    arguments.add_fit_path(parser)
    about = "a table of topic and name, for the fit, its tables and its page; may repeat"
    parser.add_argument(
        "--names", type=Path, action="append", default=[], metavar="FILE", help=about
    )
    about = (
        "all the topics to leave out of the tables, the page and the figures, as in 3,7; or none"
    )
    parser.add_argument("--set-aside", nargs="+", metavar="TOPICS", help=about)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default report.html, by the fit")
    add_page(parser)
    parser.set_defaults(run=run_report)


def run_report(args: argparse.Namespace) -> None:
    with printing.uncollected():
        from ppl_topics.report import folder, page
        from ppl_topics.results.storage.archives import NAME_IN_FOLDER, file_at

    saved, choices = file_at(args.fit), _choices(args)
    if not args.fit.exists():
        raise InputError(f"There is no saved fit at {saved}.")
    home = saved.parent
    out = page.file_at(args.out or home)
    writing.require_file("--out", out)
    arguments.require_not_input(out, [saved, *args.names])
    is_folder = saved.name == NAME_IN_FOLDER
    is_own_page = is_folder and out.resolve() == page.file_at(home).resolve()
    if args.figures and not is_folder:
        raise InputError(f"--figures needs a folder of results, and {saved} is a fit on its own.")
    written: list[str] = []
    is_edited = args.names or args.set_aside

    def announce() -> None:
        for sentence in edits:
            say(sentence)
        _say_cautions(cautions, len(found.summary.shown))
        say(f"Wrote {', and '.join(written)}.")

    # The fit is read while its folder is held, so that no other fit can come in between.
    if is_folder and (is_own_page or is_edited or args.figures):
        with writing.updating(home, announce if is_own_page else lambda: None) as update:
            found = _findings(saved, choices)
            edits = _edit(found, args)
            for_folder = choices if is_own_page else {"figures": args.figures}
            if is_edited:
                folder.require_replaceable(home, known=args.names)
                before = folder.origin_of(saved)
                origin = _continued(before, args) if "command" in before else {}
                cautions = folder.write(found, update, for_folder, origin)
                written.append(f"the tables, the page and {saved.name} in {home}")
            else:
                cautions = folder.write_page(found, update, for_folder)
                folder.write_figures(found.summary, update)
                written.append(str(page.file_at(home)))
            if update.ledger.choices["figures"]:
                written.insert(0, "the figures")
        if is_own_page:
            return
    else:
        with writing.held(home):  # the fit's folder need not be writable
            found = _findings(saved, choices)
            edits = _edit(found, args)
            if is_edited:
                found.save(saved)
                written.append(str(saved))
    cautions = folder.write_alone(found, out, choices, folder.remembered(home))
    written.append(str(out))
    announce()


def _edit(found: "Findings", args: argparse.Namespace) -> list[str]:
    """Take each file's names in turn, and the topics to set aside. Returns what changed."""
    fit, said = found.summary, []
    for file in args.names:
        before = fit.names
        fit.rename(file)
        said += [
            f"{file.name} renames topic {topic} from {old!r} to {new!r}."
            for topic, (old, new) in enumerate(zip(before, fit.names, strict=True))
            if old != new
        ] or [f"{file.name} changes no name."]
    if args.set_aside:
        hidden = fit.set_aside or ()
        fit.put_aside([] if args.set_aside == ["none"] else _numbers(args.set_aside))
        said += [f"Topic {k} ({fit.names[k]}) is back." for k in hidden if k in fit.shown]
        said += [f"Topic {k} ({fit.names[k]}) is set aside." for k in fit.set_aside or ()]
    return said


def _findings(saved: Path, choices: dict[str, Any]) -> "Findings":
    from ppl_topics.report import folder
    from ppl_topics.results.storage import findings

    if not (found := findings.read(saved)):
        from ppl_topics.results import describing
        from ppl_topics.results.storage.loading import load

        found = describing.findings_of(load(saved))
    folder.chosen(found.summary.net, choices)  # refuses an unknown column before any writing
    return found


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
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(200).replace('"', "").startswith(f"{header}\n{package}.")
