"""An export's cells in one form, whichever database wrote them."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ppl_topics.network.authors import Mention, mentions_in
from ppl_topics.network.metadata import YEAR
from ppl_topics.network.names import parsed_name
from ppl_topics.readers.exports import Export, columns_for
from ppl_topics.tables.lists import cell_text, is_list
from ppl_topics.tables.markup import without_markup

_ORCID = re.compile(r"(?:.*orcid\.org/)?(\d{4})-?(\d{4})-?(\d{4})-?(\d{3}[\dX])")
_MOST_COMPARED = 200  # authors of one paper


def tidied(table: pd.DataFrame, export: Export, roles: dict[str, Any], chosen: Any) -> pd.DataFrame:
    """The table with each role's column filled, plain and in the common form.

    The column of authors' ids is entered in `roles`, if it is new.
    """
    cells: dict[str, list[Any]] = {}
    for role in (role for role in export.columns if role in roles and role not in chosen):
        columns = [table[name].tolist() for name in columns_for(table, export, role)]
        if role == "year":
            columns = [[_year(cell) for cell in column] for column in columns]
        if columns:
            cells[role] = [next(filter(_filled, row), row[0]) for row in zip(*columns, strict=True)]
    for role in cells.keys() & {"abstract", "authors", "references"}:
        cells[role] = [_plain(cell) for cell in cells[role]]
    if "authors" in cells:
        teams = [
            [Mention(name, _with_scheme(ids, export.id_scheme)) for name, ids in team]
            for team in mentions_in(cells["authors"], cells.get("author_ids"), trusted=True)
        ]
        for role, scheme in [("orcids", "orcid"), ("researcher_ids", "researcherid")]:
            for number, cell in enumerate(cells.get(role, ())):
                teams[number] = with_ids(teams[number], _signed_ids(cell, scheme))
        written = zip(teams, cells["authors"], strict=True)
        cells["authors"] = [names_cell(team) or cell_text(cell) for team, cell in written]
        if any(ids := [ids_cell(team) for team in teams]):
            cells["author_ids"], roles["author_ids"] = ids, "author_ids"
    kept = {"id", "cited_name", "cited_venue", "orcids", "researcher_ids"}
    return table.assign(
        **{
            str(roles[role]): pd.Series(values, table.index, object)
            for role, values in cells.items()
            if role not in kept
        }
    )


def _filled(cell: Any) -> bool:
    return bool(len(cell) if is_list(cell) else cell_text(cell))


def _year(cell: Any) -> str:
    return match[1] if (match := re.search(YEAR, cell_text(cell))) else ""


def _plain(cell: Any) -> Any:
    if is_list(cell):
        return [_plain(item) for item in cell]
    return without_markup(cell) if isinstance(cell, str) else cell


def _with_scheme(ids: Iterable[str], scheme: str) -> tuple[str, ...]:
    def named(id: str) -> str:
        if orcid := _ORCID.fullmatch(id):
            return "orcid:" + "-".join(orcid.groups())
        return id if re.match(r"[a-z]+:(?!/)", id) else f"{scheme}:{id.rpartition('/')[2]}"

    return tuple(map(named, ids))


def _signed_ids(cell: Any, scheme: str) -> list[Mention]:
    """Web of Science lists "Name/id" for the authors who have one, in any order."""
    entries = (entry.rpartition("/") for entry in cell_text(cell).split(";"))
    return [Mention(n.strip(), _with_scheme(id.split(), scheme)) for n, _, id in entries if n]


def with_ids(team: list[Mention], others: list[Mention]) -> list[Mention]:
    """A paper's authors, each with the ids of those `others` whose name fits theirs alone."""
    team, names = list(team), [parsed_name(name) for name, _ in team[:_MOST_COMPARED]]
    for other in others[: 2 * _MOST_COMPARED]:
        wanted = parsed_name(other.name)
        fitting = [place for place, name in enumerate(names) if name.could_be(wanted)]
        if other.name and len(fitting) == 1:
            name, ids = team[fitting[0]]
            fuller = wanted.is_full and not names[fitting[0]].is_full
            team[fitting[0]] = Mention(
                other.name if fuller else name, tuple(dict.fromkeys(ids + other.ids))
            )
    return team


def names_cell(team: list[Mention]) -> str:
    return "; ".join(name for name, _ in team if name)


def ids_cell(team: list[Mention]) -> str:
    return "; ".join(" ".join(ids) for _, ids in team) if any(ids for _, ids in team) else ""
