"""`ppl-topics report`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics._util import files, folders
from ppl_topics.cli import arguments, imports, publishing
from ppl_topics.cli.printing import say
from ppl_topics.errors import InputError

if TYPE_CHECKING:
    from ppl_topics.storage.findings import Findings


def add(commands: Any) -> None:
    about = "name a saved fit's topics, or write its report again with another title or columns"
    parser = commands.add_parser("report", help=about, description=about)
    parser.add_argument("fit", type=Path, help="the folder that `fit` wrote, or a saved fit")
    about = "a table with the columns topic and name; the fit, its tables and its page take them"
    parser.add_argument("--names", type=Path, metavar="FILE", help=about)
    parser.add_argument("--out", type=Path, metavar="FILE", help="default report.html, by the fit")
    publishing.add_page(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with imports.uncollected():
        from ppl_topics.report import folder, page
        from ppl_topics.storage.archives import NAME_IN_FOLDER, file_at
        from ppl_topics.summaries.cautions import cautions, verdict

    saved, options = file_at(args.fit), publishing.page_options(args)
    if not args.fit.exists():
        raise InputError(f"There is no saved fit at {saved}.")
    home = saved.parent
    out = page.file_at(args.out or home)
    files.require_file("--out", out)
    arguments.require_not_input(out, [saved, args.names])
    if args.names is not None:  # new names must not bring back authors who were left out
        by, title, authors = page.Options.of_page(page.file_at(home))
        options = page.Options(
            options.by or by, options.title or title, options.authors and authors
        )
    is_whole_folder = args.names is not None and saved.name == NAME_IN_FOLDER
    target = files.behind_links(out)
    is_in_home = target.parent.resolve() == home.resolve()
    written = [f"the tables, the page and {saved.name} in {home}"] if is_whole_folder else []

    def announce() -> None:
        for fault in faults:
            say(f"caution: {fault}")
        say(verdict(faults, fit.topics))
        say(f"Wrote {' and '.join(written)}.")

    if args.names is None and not is_in_home:  # the fit's folder need not be writable
        with folders.held(home):
            fit, record, _ = _findings(saved)
        faults, written = cautions(fit, record.cautions), [str(out)]
        page.write(page.render(fit, record, faults, options), out)
        announce()
        return
    # The fit is read while its folder is held, so that no other fit can come in between.
    with folders.replacing(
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
    from ppl_topics.storage import findings

    if found := findings.read(saved):
        return found
    from ppl_topics.result import describing, load

    return describing.findings_of(load(saved))
