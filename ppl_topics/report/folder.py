"""`write_results` and `write_report`: the folder that `ppl-topics fit` writes, and its page alone.

The folder outlasts any one run. It remembers the user's choices about the page, and for as long as
it holds the same fit, their names for the topics and the columns that they added to its tables.
`choices` go by the names of `write_results`'s options, and None among them is no new choice.
"""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from pandas.api.types import is_list_like

from ppl_topics._version import __version__
from ppl_topics.data import DocumentNetwork
from ppl_topics.data.ids import id_text
from ppl_topics.errors import InputError, name_of
from ppl_topics.io import writing
from ppl_topics.io.columns import column_named, plain_name
from ppl_topics.io.spreadsheets import read_back, topic_columns, write_csv
from ppl_topics.report import methods, page, tables
from ppl_topics.report.cautions import Caution, cautions
from ppl_topics.report.documents import groupings
from ppl_topics.report.summary import Summary
from ppl_topics.results.rankings import by_document
from ppl_topics.results.storage import archives, findings
from ppl_topics.results.storage.findings import Findings

if TYPE_CHECKING:
    from ppl_topics.results.fit import Fit
    from ppl_topics.selection.topic_count import TopicChoice

_PAGE, _FIT = page.NAME_IN_FOLDER, archives.NAME_IN_FOLDER
_METHODS, _FIGURE = "methods.md", "figure_"
_FORMATS = ("pdf", "svg", "png")
FILES = (_PAGE, _METHODS, *(f"{name}.csv" for name in tables.KEYS), _FIT)
# Release 0.2.0 kept no ledger. It wrote none of `_LATER_FILES`, and it gave `_EARLIER_COLUMNS` to
# documents that are not papers, so those are not taken for columns that the user added.
_LATER_FILES = {_METHODS, "duplicates.csv", "excluded.csv", "flow.csv", "trends_pooled.csv"}
_EARLIER_COLUMNS = ["year", "doi", "citations", *tables.WITHOUT_CITATIONS]


def write_results(
    fit: "Fit",
    folder: str | PathLike[str],
    *,
    by: Any = None,
    title: str | None = None,
    authors: bool | None = None,
    figures: str | Sequence[str] | None = None,
    choice: "TopicChoice | None" = None,
) -> Path:
    """Write the folder that `ppl-topics fit` does: tables, report, methods and the saved fit.

    Either all of the files are written, or none. A file that you edited is first copied into a
    subfolder. If the folder holds this same fit with names that `fit` never had, `fit` takes them.
    The folder remembers `by`, `title`, `authors` and `figures` until you change them.

    Parameters
    ----------
    fit : Fit
        The fitted model.
    folder : str or path
        It is made if it does not exist.
    by, title, authors : optional
        The choices about the page, as in `write_report`.
    figures : str or list of str, optional
        The formats in which to write the figures for print: "pdf", "svg" or "png". `[]` is none.
    choice : TopicChoice, optional
        What `suggest_topics` or `choose_topics` returned, so that the methods can say how the
        number of topics was chosen.

    Returns
    -------
    pathlib.Path
        The folder.

    Examples
    --------
    >>> folder = pt.write_results(fit, "results")
    >>> len(pd.read_csv(folder / "topics.csv"))
    3
    """
    found, folder = _findings_of(fit), Path(folder)
    if choice is not None and getattr(choice, "best", None) != fit.topics:
        raise InputError(f"choice must be the TopicChoice that gave the fit's {fit.topics} topics.")
    require_replaceable(folder)
    choices = {"by": by, "title": title, "authors": authors, "figures": figures}
    origin = {"count": methods.of_the_count(choice)} if choice else {}
    with writing.updating(folder) as update:
        write(found, update, choices, origin)
    return folder


def write_report(
    fit: "Fit",
    path: str | PathLike[str],
    *,
    by: Any = None,
    title: str | None = None,
    authors: bool | None = None,
) -> Path:
    """Write the report, one HTML page that works offline.

    An option that is left out stays as it was for the page that is replaced. If the file at `path`
    is not as this package wrote it, a copy of it is kept, with a warning.

    Parameters
    ----------
    fit : Fit
        The fitted model.
    path : str or path
        The file, or an existing folder in which to write report.html.
    by : str or list of str, optional
        The columns to show the topics' shares by, or `[]` for none. At first it is "auto": the
        year, and columns with names such as venue or label.
    title : str, optional
        The page's heading, or "" for the usual one.
    authors : bool, optional
        Whether the page holds the authors' names, as at first it does.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> pt.write_report(fit, "page.html", title="Three subjects", by="venue").name
    'page.html'
    """
    found, file = _findings_of(fit), page.file_at(path)
    choices = {"by": by, "title": title, "authors": authors}
    if file.name == _PAGE and (file.parent / _FIT).is_file():
        with writing.updating(file.parent) as update:
            write_page(found, update, choices)
    else:
        write_alone(found, file, choices)
    return file


def _findings_of(fit: "Fit") -> Findings:
    from ppl_topics.results import describing  # needs torch, which the rest of this file does not
    from ppl_topics.results.fit import Fit

    if not isinstance(fit, Fit):
        raise InputError(f"Expected a Fit, as from pt.fit or pt.load, not {name_of(fit)}.")
    return describing.findings_of(fit)


def write(
    found: Findings,
    update: writing.Update,
    choices: Mapping[str, Any],
    origin: Mapping[str, str],
    inherited: Mapping[str, Any] = {},
) -> list[Caution]:
    """Every file of the folder. `origin` is for the methods. Returns the fit's cautions."""
    fit, record = found.summary, found.record
    update.outdated |= _earlier_results(update.folder)
    ledger = update.ledger
    if not ledger.vouches_for(update.folder / _FIT):
        ledger.origin = {}  # it was of a fit that has since been replaced by other means
    is_same_fit = _keep_work(fit, update)
    faults = write_page(found, update, choices, inherited)
    write_figures(fit, update)
    ledger.origin = {**(ledger.origin if is_same_fit else {"version": __version__}), **origin}
    text = methods.methods(fit, record, faults, ledger.origin)
    (update.new / _METHODS).write_bytes(text.encode(errors="replace"))
    made = tables.tables(fit, faults) | {
        "doc_topics": topic_columns(by_document(fit.theta, fit.net.ids)),
        "topic_words": topic_columns(pd.DataFrame(fit.beta.T, fit.net.vocabulary.rename("word"))),
    }
    if screened := tables.screening_tables(fit):
        made |= screened | {"flow": methods.flow(fit.net)}
    if record.changes:
        made["topic_changes"] = fit.named(record.changes)
    for name, table in made.items():
        old = update.folder / f"{name}.csv"
        if is_same_fit and writing.is_plain_file(old) and not ledger.vouches_for(old):
            added = _added_columns(old, table, tables.KEYS[name])
            if old.name not in ledger.checksums:
                added = added.drop(columns=_EARLIER_COLUMNS, errors="ignore")
            if not added.empty:
                table = pd.concat([table, added], axis=1)
                update.with_users_work.add(old.name)
        write_csv(table, update.new / old.name)
    found.save(update.new / _FIT)
    return faults


def write_page(
    found: Findings,
    update: writing.Update,
    choices: Mapping[str, Any],
    inherited: Mapping[str, Any] = {},
) -> list[Caution]:
    """The folder's own page. Its choices go into the ledger, so they outlast the page itself."""
    before = remembered(update.folder) or inherited
    update.ledger.choices = chosen(found.summary.net, choices, before)
    return _write_page(found, update.new / _PAGE, update.ledger.choices)


def write_figures(fit: Summary, update: writing.Update) -> None:
    """In the formats that the folder has been asked for, if any. They follow the page's choices."""
    choices = update.ledger.choices
    update.outdated |= {name for name in update.ledger.checksums if name.startswith(_FIGURE)}
    if choices["figures"]:
        from ppl_topics import plots

        plots.save_for_print(fit, choices["by"], choices["figures"], update.new / _FIGURE)


def write_alone(
    found: Findings,
    path: Path,
    choices: Mapping[str, Any],
    inherited: Mapping[str, Any] = {},
) -> list[Caution]:
    """A page outside a folder of results."""
    writing.require_file("The output", path)
    before = _choices_in(path)
    # The old page's choices override its folder's, but authors stay out if either left them out.
    authors = all(each.get("authors", True) for each in (inherited, before))
    choices = chosen(found.summary.net, choices, {**inherited, **_made(before), "authors": authors})
    with writing.replacing(path) as scratch:
        return _write_page(found, scratch, choices)


def _write_page(found: Findings, path: Path, choices: Mapping[str, Any]) -> list[Caution]:
    faults = cautions(found.summary, found.record.cautions)
    options = page.Options(*(choices[name] for name in page.Options._fields))
    path.write_bytes(page.render(found.summary, found.record, faults, options))
    return faults


def remembered(folder: Path) -> dict[str, Any]:
    """The choices in force. A folder without a ledger has them in its page."""
    return writing.Ledger.of(folder).choices or _choices_in(folder / _PAGE)


def origin_of(saved: Path) -> dict[str, str]:
    """How a saved fit came about, if its folder knows."""
    ledger = writing.Ledger.of(saved.parent)
    return ledger.origin if ledger.vouches_for(saved) else {}


def _choices_in(path: Path) -> dict[str, Any]:
    options = page.Options.of_page(path) if path.is_file() else None
    return options._asdict() if options else {}


def _made(choices: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in choices.items() if value is not None}


def chosen(
    net: DocumentNetwork, asked: Mapping[str, Any], before: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """The choices that are `asked` for now, and otherwise those from `before`."""
    choices = page.Options()._asdict() | dict(before) | _made(asked)
    if (by := choices["by"]) is not None:
        by = list(by) if is_list_like(by) else [by]
        if by in (["auto"], ["none"]) and not _has_column(net, by[0]):
            by = None if by == ["auto"] else []
        elif asked.get("by") is not None:
            groupings(net, by)  # refuses an unknown column
        elif gone := [name for name in by if not _has_column(net, name)]:
            warnings.warn(
                f"The page leaves out {gone[0]!r}, which these documents lack.", stacklevel=5
            )
            by = [name for name in by if name not in gone]
    return choices | {
        "by": by,
        "figures": _formats(choices.get("figures") or []),
        "title": choices["title"] or None,
        "authors": bool(choices["authors"]),
    }


def _formats(given: Any) -> list[str]:
    parts = given if is_list_like(given) else str(given).split(",")
    formats = [part for part in (str(each).strip().lower() for each in parts) if part != "none"]
    if not set(formats) <= set(_FORMATS):
        raise InputError(f"Figures are written as {', '.join(_FORMATS)} or none, not {given!r}.")
    return formats


def _has_column(net: DocumentNetwork, name: Any) -> bool:
    try:
        return bool(groupings(net, [name]))
    except InputError:
        return False


def _keep_work(fit: Summary, update: writing.Update) -> bool:
    """Give `fit` the names and set-aside topics of the folder's fit, if the two are the same.

    Work that cannot be taken over makes the earlier fit count as edited, so that a copy is kept.
    Returns whether they are the same.
    """
    if not writing.is_plain_file(update.folder / _FIT):
        return False
    is_same, names, aside, corrections = findings.compare(update.folder / _FIT, fit)
    fit.names_seen |= fit.own_names.items()
    unseen = {topic: name for topic, name in names.items() if (topic, name) not in fit.names_seen}
    taken = {k: name for k, name in unseen.items() if is_same and k not in fit.own_names}
    fit.rename(taken)
    if is_same and aside and fit.set_aside is None:
        fit.set_aside = aside
    is_undone = corrections != fit.corrections[: len(corrections)]
    if taken != unseen or is_undone or (aside and fit.set_aside is None):
        update.ledger.checksums |= {_FIT: "", "topics.csv": ""}
        work = "names for" if taken != unseen else "corrections of"
        update.warnings.append(
            f"Your {work} the earlier fit's topics were not taken over. To go on with those "
            "topics and names, start from the kept fit with --init."
        )
    return is_same


def _added_columns(path: Path, table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The columns that the user added to this file, in the rows of the table that replaces it."""
    try:
        theirs = read_back(path, keys)
        theirs = theirs.set_index([column_named(theirs, key) for key in keys])
    except InputError:
        return pd.DataFrame()
    ours = set(map(plain_name, table))
    added = theirs.loc[~theirs.index.duplicated(), [plain_name(x) not in ours for x in theirs]]
    return added.reindex(table[keys].map(id_text).set_index(keys).index).set_axis(table.index)


def _earlier_results(folder: Path) -> set[str]:
    """Those of `FILES` that a run wrote, whether or not they were edited since."""
    found = set(writing.Ledger.of(folder).checksums)
    if _FIT not in found and (folder / _FIT).is_file():
        found |= set(FILES) - _LATER_FILES
    if _choices_in(folder / _PAGE):
        found.add(_PAGE)
    return found & set(FILES)


def require_replaceable(folder: Path, known: Sequence[Path] = ()) -> None:
    """A user's own file may well be called topics.csv. Those in `known` may be replaced."""
    for name in sorted(set(FILES) - _earlier_results(folder)):
        if (path := folder / name).exists() and not any(map(path.samefile, known)):
            raise InputError(
                f"{path} is not from an earlier fit, and would be overwritten; move it, or "
                "choose another folder."
            )
