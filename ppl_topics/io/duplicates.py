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
from ppl_topics.io.roles import ID_ROLES

_SHARED_WORDS = 0.7  # of the shorter title, for two titles to be one
_MOST_COMPARED = 10  # different works under one id
_OWN_ID = "id in the same database"


class _Row(NamedTuple):
    doi: str
    title: str
    year: str
    authors: str
    volume: str
    page: str
    number: str  # its numbering's name, a line break and its number
    notice: str
    text: Any
    database: str
    id: str


class _Group(NamedTuple):
    """The rows that describe one work, and what they say of it."""

    rows: list[int]
    marks: dict[str, set[str]]

    def differences(self, other: "_Group") -> list[str]:
        """What both know, and disagree about."""
        shared = (name for name in self.marks if name in other.marks)
        return [n.partition("\n")[0] for n in shared if not self.marks[n] & other.marks[n]]

    def likeness(self, other: "_Group") -> int:
        return len(self.marks.keys() & other.marks.keys())


def _aliases_of(fields: pd.DataFrame) -> list[list[str]]:
    """For each row, the ids it goes by."""
    roles = [role for role in ID_ROLES if role in fields]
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
    if not (one.title and other.title) or folded(one.title) == folded(other.title):
        return True
    words = sorted((set(re.findall(r"\w+", unaccented(r.title))) for r in (one, other)), key=len)
    # One database may have added a subtitle since; and a key such as Wang2020 proves little.
    if one.database == other.database or not (one.doi and other.doi):
        return words[0] <= words[1] and not differ(first_page(one.page), first_page(other.page))
    authors = [first_author(row.authors)[0] for row in (one, other)]
    alike = len(words[0] & words[1]) >= _SHARED_WORDS * len(words[0])
    return alike or "" != authors[0] == authors[1]  # one database may translate the title


def _marks(row: _Row) -> dict[str, set[str]]:
    numbering, _, number = row.number.partition("\n")
    marks = {
        "DOI": id_key(row.doi),
        "year": row.year,
        "first author": first_author(row.authors)[0],
        "volume": folded(row.volume),
        "first page": first_page(row.page),
        f"{_OWN_ID}\n{numbering}": number,
        "type": "notice" if row.notice else "paper",
    }
    return {name: {value} for name, value in marks.items() if value}


def _rank(row: _Row, is_unnamed: bool) -> tuple[Any, ...]:
    """The fullest records come first. Only what a record says counts, never where it stands."""
    cells = [cell_text(cell) for cell in row]
    by_doi = bool(row.doi) and row.id == row.doi
    return is_unnamed, not by_doi, row.title.isupper(), cells.count(""), cells


class Duplicates:
    """Which records are one work. The order of files and rows makes no difference."""

    def __init__(self, records: Records) -> None:
        fields = records.fields
        self.works = [[number] for number in range(len(fields))]  # each one's rows, the best first
        self.reasons: dict[int, str] = {}  # why a row is one of several
        self._order: list[int] = []
        is_titled = records.bibliographic and "title" in fields
        if not (is_titled or records.is_export or len(records.files) > 1):
            return
        table = fields.reindex(columns=_Row._fields, fill_value="")
        self._rows = [_Row(*cells) for cells in table.to_numpy().tolist()]
        self._groups = [*map(_Group, self.works, map(_marks, self._rows))]
        unnamed = fields["id"] == fields["source"] + ":" + fields["row"].astype(str)
        ranks = list(map(_rank, self._rows, unnamed))
        self._order = sorted(range(len(ranks)), key=ranks.__getitem__)
        self._join_by_id(_aliases_of(fields), records.bibliographic)
        if records.bibliographic:
            self._join_by_title()
        # A work stands where its first record does.
        self.works = list({id(group): group.rows for group in self._groups}.values())
        metadata = records.metadata.to_numpy(object)
        for work in (work for work in self.works if len(work) > 1):
            work.sort(key=lambda n: (ranks[n], sorted(map(cell_text, metadata[n]))))

    def _join(self, one: int, other: int, reason: str) -> None:
        small, large = sorted((self._groups[n] for n in (one, other)), key=lambda g: len(g.rows))
        if small is not large:
            large.rows.extend(small.rows)
            for name, values in small.marks.items():
                large.marks.setdefault(name, set()).update(values)
            for row in small.rows:
                self._groups[row] = large
            for row in (one, other):
                self.reasons.setdefault(row, reason)

    def _join_by_id(self, aliases: list[list[str]], are_papers: bool) -> None:
        def agree(earlier: int, number: int) -> bool:
            one, other = self._rows[earlier], self._rows[number]
            if not are_papers and cell_text(one.text) != cell_text(other.text):
                raise repeated_id(one.id, "the files give it two different texts")
            apart = {"DOI", _OWN_ID} & {*self._groups[earlier].differences(self._groups[number])}
            return not are_papers or (not apart and _is_same_work(one, other))

        seen: dict[Any, list[int]] = defaultdict(list)
        for number in self._order:
            for key in dict.fromkeys(aliases[number]) if are_papers else [self._rows[number].id]:
                same = next((n for n in seen[key][:_MOST_COMPARED] if agree(n, number)), None)
                if same is None:
                    seen[key].append(number)
                else:
                    self._join(same, number, "same DOI" if key.startswith("10.") else "same id")

    def _join_by_title(self) -> None:
        """Namesakes, such as a conference paper and its journal version, differ in some mark."""
        seen: dict[Any, list[int]] = defaultdict(list)
        for number in self._order:
            row, own = self._rows[number], self._groups[number]
            title, place = folded(row.title), (folded(row.volume), first_page(row.page))
            is_distinctive = len(title) >= DISTINCTIVE_TITLE
            if not (row.year and title and (is_distinctive or all(place))):
                continue
            earlier = seen[title, row.year, first_author(row.authors)[0], is_distinctive or place]
            fitting = [n for n in earlier[:_MOST_COMPARED] if not own.differences(self._groups[n])]
            if fitting:
                best = max(fitting, key=lambda n: own.likeness(self._groups[n]))
                self._join(best, number, "same title, year and first author")
            else:
                earlier.append(number)

    def near(self) -> dict[int, tuple[int, str]]:
        """A work's best row -> that of another work that it resembles, and how they differ."""
        first: dict[str, _Group] = {}
        found: dict[int, tuple[int, str]] = {}
        for number in self._order:
            row, own = self._rows[number], self._groups[number]
            title = folded(row.title)
            shared = {"DOI": id_key(row.doi), "title": title * (len(title) >= DISTINCTIVE_TITLE)}
            for name, key in shared.items():
                if key and (other := first.setdefault(key, own)) is not own:
                    differences = own.differences(other) or ["title"] * (name == "DOI")
                    reason = f"same {name}, but " + (
                        f"another {differences[0]}" if differences else "too little else is known"
                    )
                    found.setdefault(own.rows[0], (other.rows[0], reason))
        return found


def repeated_id(id: str, cause: str) -> InputError:
    return InputError(
        f"Duplicate id {id!r}: {cause}. Remove one of the rows, name another column with id= "
        "(--id), or number the rows with id=False (--id none)."
    )


def merged(records: Records, works: list[list[int]]) -> Records:
    """Each work keeps its best row, with gaps filled from its others.

    It has the longest text, the highest citation count and all the ids of its authors.
    """
    others = {rows[0]: rows[1:] for rows in works if len(rows) > 1}
    if not others:
        return records
    keep = [rows[0] for rows in works]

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
    table = fields.reindex(columns=["accession", "key", "title", "year", "page"], fill_value="")
    cells = table.to_numpy().tolist()
    accessions = [accession or key for accession, key, *_ in cells]
    uses, numbers = Counter([*ids, *accessions]), Counter[str]()
    for row in sorted(shared, key=lambda row: (cells[row], cell_text(fields["text"].iat[row]))):
        numbers[key := id_key(ids[row])] += 1
        own = accessions[row] and uses[accessions[row]] == 1
        ids[row] = accessions[row] if own else f"{ids[row]} ({numbers[key]})"
    return ids, len(shared)
