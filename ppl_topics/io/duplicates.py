"""The same work, exported twice or by two databases, becomes one document."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from ppl_topics.data.authors import folded, mentions_in, unaccented
from ppl_topics.data.ids import id_key
from ppl_topics.errors import InputError
from ppl_topics.io.citations import DISTINCTIVE_TITLE, differ, first_author, first_page
from ppl_topics.io.columns import cell_text
from ppl_topics.io.exports import ids_cell, names_cell, with_ids
from ppl_topics.io.records import Records

_SHARED_WORDS = 0.7  # of the shorter title, for two titles to be one
_MOST_COMPARED = 10  # different works under one id


class _Row(NamedTuple):
    id: str
    text: Any
    doi: str
    title: str
    year: str
    authors: str
    volume: str
    page: str
    database: str


def _aliases_of(fields: pd.DataFrame) -> list[list[str]]:
    """For each row, the ids it goes by."""
    roles = [role for role in ("id", "doi", "accession") if role in fields]
    return [[id_key(name) for name in row if name] for row in fields[roles].to_numpy().tolist()]


def bearers_of(fields: pd.DataFrame, documents: Iterable[Any]) -> dict[str, set[Any]]:
    """Each id that a row goes by -> the documents that have it. `documents` names each row's."""
    bearers = defaultdict(set)
    for document, aliases in zip(documents, _aliases_of(fields), strict=True):
        for alias in aliases:
            bearers[alias].add(document)
    return dict(bearers)


def _is_same_work(one: _Row, other: _Row) -> bool:
    """Whether two records with one id agree. Meeting abstracts, for one, often share a DOI."""
    if differ(id_key(one.doi), id_key(other.doi)):
        return False
    if not (one.title and other.title) or folded(one.title) == folded(other.title):
        return True
    words = sorted((set(re.findall(r"\w+", unaccented(r.title))) for r in (one, other)), key=len)
    # One database may have added a subtitle since; and a key such as Wang2020 proves little.
    if one.database == other.database or not (one.doi and other.doi):
        return words[0] <= words[1] and not differ(first_page(one.page), first_page(other.page))
    authors = [first_author(row.authors)[0] for row in (one, other)]
    alike = len(words[0] & words[1]) >= _SHARED_WORDS * len(words[0])
    return alike or "" != authors[0] == authors[1]  # one database may translate the title


def first_rows(records: Records) -> list[int]:
    """For each row, the first row that describes the same work."""
    table = records.fields.reindex(columns=_Row._fields, fill_value="")
    rows = [_Row(*cells) for cells in table.to_numpy().tolist()]
    first = list(range(len(rows)))
    dois = [id_key(row.doi) for row in rows]
    pages = [first_page(row.page) for row in rows]
    volumes = [folded(row.volume) for row in rows]
    seen: dict[Any, list[int]] = defaultdict(list)

    def root(number: int) -> int:
        while first[number] != number:
            first[number] = first[first[number]]
            number = first[number]
        return number

    def agree(key: Any, earlier: int, number: int) -> bool:
        if isinstance(key, tuple):  # namesakes, such as a conference paper and its journal version
            one, other = root(earlier), root(number)
            return not any(differ(m[one], m[other]) for m in (dois, volumes, pages))
        if records.bibliographic:
            return _is_same_work(rows[earlier], rows[number])
        if cell_text(rows[earlier].text) != cell_text(rows[number].text):
            raise InputError(f"Duplicate id {key!r}: the files give it two different texts.")
        return True

    for number, (row, names) in enumerate(zip(rows, _aliases_of(records.fields), strict=True)):
        keys: list[Any] = list(dict.fromkeys(names)) if records.bibliographic else [row.id]
        if records.bibliographic and row.year and (title := folded(row.title)):
            work = (title, row.year, first_author(row.authors)[0])
            if len(title) >= DISTINCTIVE_TITLE:
                keys.append(work)
            elif volumes[number] and pages[number]:
                keys.append((*work, volumes[number], pages[number]))
        for key in keys:
            same = next((n for n in seen[key][:_MOST_COMPARED] if agree(key, n, number)), None)
            if same is None:
                seen[key].append(number)
            else:
                low, high = sorted([root(same), root(number)])
                first[high], dois[low] = low, dois[low] or dois[high]
    return [root(number) for number in range(len(rows))]


def merged(records: Records, first: list[int]) -> Records:
    """Each work keeps its first row, with gaps filled from its others.

    It has the longest text, the highest citation count and all the ids of its authors.
    """
    others = defaultdict(list)
    for row, kept in enumerate(first):
        if row != kept:
            others[kept].append(row)
    if not others:
        return records
    keep = [row for row, kept in enumerate(first) if row == kept]

    def combined(table: pd.DataFrame, names: dict[str, Any]) -> pd.DataFrame:
        columns = {name: table[name].tolist() for name in table}
        for kept, rows in others.items():
            found = {name: [cells[row] for row in [kept, *rows]] for name, cells in columns.items()}
            best = {
                name: next((cell for cell in cells if cell_text(cell)), cells[0])
                for name, cells in found.items()
            }
            for role, size in [("text", _length), ("citation_count", _count)]:
                if names.get(role) in found:
                    best[names[role]] = max(found[names[role]], key=size)
            if (people := names.get("authors")) in found and (
                ids := names.get("author_ids")
            ) in found:
                best[people], best[ids] = _one_team(found[people], found[ids])
            for name, cell in best.items():
                columns[name][kept] = cell
        return pd.DataFrame(
            {n: pd.Series([c[row] for row in keep], dtype=object) for n, c in columns.items()},
            index=range(len(keep)),
        )

    return replace(
        records,
        fields=combined(records.fields, {"text": "text"}),
        metadata=combined(records.metadata, {**records.columns, "text": None}),
    )


def _length(cell: Any) -> int:
    return len(cell_text(cell))


def _count(cell: Any) -> int:
    return int(text) if (text := cell_text(cell)).isdecimal() else -1


def _one_team(names: list[Any], ids: list[Any]) -> tuple[str, str]:
    teams = list(mentions_in([f"{cell_text(cell)};" for cell in names], ids))
    team = max(teams, key=lambda team: sum(bool(name) + len(ids) for name, ids in team))
    for other in teams:
        team = with_ids(team, other)
    return names_cell(team) or cell_text(names[0]), ids_cell(team)


def distinct_ids(fields: pd.DataFrame) -> tuple[list[str], int]:
    """Works that share an id go by their accession numbers, or are numbered; and how many do."""
    ids = fields["id"].tolist()
    shared = pd.Index([id_key(id) for id in ids]).duplicated(keep=False).nonzero()[0].tolist()
    accessions = fields.get("accession", pd.Series("", fields.index)).tolist()
    uses, numbers = Counter([*ids, *accessions]), Counter[str]()
    for row in shared:
        numbers[key := id_key(ids[row])] += 1
        own = accessions[row] and uses[accessions[row]] == 1
        ids[row] = accessions[row] if own else f"{ids[row]} ({numbers[key]})"
    return ids, len(shared)
