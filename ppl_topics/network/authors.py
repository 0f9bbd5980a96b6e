"""Which mentions of authors are one person: by id where there is one, and otherwise by name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise, permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.network.matrices import compact
from ppl_topics.network.names import Name, is_somebody, parsed_name, split_names
from ppl_topics.tables.columns import plain_name
from ppl_topics.tables.ids import id_text
from ppl_topics.tables.lists import list_items

_SCOPUS_ID = re.compile(r"(.*?)\s*\((\d{6,})\)")
_AUTHOR_COLUMN = re.compile(r"a[uf]|authors?(?:fullnames|names)?|authorships.*name")
_NOBODYS_IDS = ("A9999999999", "A5317838346")  # OpenAlex's unknown author, and its deleted one
_LARGEST_TEAM = 20  # a paper's first authors, who are compared as co-authors
_MOST_SPELLINGS = 50  # that are compared under one surname and initial


class _Members(NamedTuple):
    members: sparse.csr_array  # [documents, authors], ones
    names: pd.Index  # to show; namesakes are told apart by an id or a number in brackets


class Authorship(_Members):
    # Each document's authors in the order that it lists them, as a CSR matrix's indptr and indices.
    bylines: tuple[np.ndarray, np.ndarray]


class Mention(NamedTuple):
    name: str
    ids: tuple[str, ...]  # such as "scopus:7004" and "orcid:0000-0002-1825-0097"


def _split_ids(cell: Any, names: int) -> list[tuple[str, ...]]:
    """An entry for each author, with blanks keeping their places."""
    entries = list_items(cell) or re.split(r"[;|,]", id_text(cell))
    if len(entries) > names and not entries[-1].strip():
        entries.pop()
    entries = [
        e if is_somebody(e) and not e.strip().endswith(_NOBODYS_IDS) else "" for e in entries
    ]
    return [tuple(entry.split()) for entry in entries]


def lists_every_author(column: Any) -> bool:
    """Whether a column of this name is the one that a column of authors' ids goes with."""
    return bool(_AUTHOR_COLUMN.fullmatch(plain_name(column)))


def mentions_in(
    names: Iterable[Any], ids: Iterable[Any] | None, *, trusted: bool = False
) -> Iterator[list[Mention]]:
    """Each document's authors.

    Where its ids and its names do not pair off, a database's ids (`trusted`, or marked with their
    scheme) are taken without the names; otherwise whichever list is the longer.
    """
    lists = split_names(names, anonymous=True)
    for people, cell in zip(lists, [""] * len(lists) if ids is None else ids, strict=True):
        entries = _split_ids(cell, len(people))
        is_marked = any(":" in id for entry in entries for id in entry)
        if not any(entries) or (len(entries) < len(people) and not (trusted or is_marked)):
            bracketed = [_SCOPUS_ID.fullmatch(person) for person in people]
            entries = [(f"scopus:{match[2]}",) if match else () for match in bracketed]
        if len(entries) != len(people):
            people = [""] * len(entries)
        yield [
            Mention(match[1] if (match := _SCOPUS_ID.fullmatch(person)) else person, entry)
            for person, entry in zip(people, entries, strict=True)
            if is_somebody(person) or (entry and not person)
        ]


class _People:
    """Sets of mentions. Two sets are never joined by name if one scheme gives them other ids."""

    def __init__(self, mentions: list[Mention]) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # slow to import

        self.sets = DisjointSet(range(len(mentions)))
        first: dict[str, int] = {}
        for number, mention in enumerate(mentions):
            for id in mention.ids:
                self.sets.merge(first.setdefault(id, number), number)
        self._schemes: dict[int, set[str]] = defaultdict(set)
        for id, number in first.items():
            self._schemes[self.sets[number]].add(id.rpartition(":")[0])

    def join(self, numbers: Iterable[int]) -> bool:
        """Make these one person, unless their ids show them to be several."""
        roots = list({self.sets[number] for number in numbers})
        # Web of Science often gives one person several of its own ids, so those do not part them.
        schemes = [s for root in roots for s in self._schemes.get(root, ()) if s != "researcherid"]
        if len(schemes) > len(set(schemes)):
            return False
        for root in roots[1:]:
            self.sets.merge(roots[0], root)
        if schemes:
            self._schemes[self.sets[roots[0]]] = set(schemes)
        return True

    def is_identified(self, number: int) -> bool:
        return bool(self._schemes.get(self.sets[number]))


def _join_by_coauthors(people: _People, names: list[Name], papers: list[range]) -> None:
    """Namesakes who wrote with the same other person are one."""
    # Surnames and initials of two authors -> such pairs of mentions, each spelled another way.
    seen: dict[tuple[str, ...], list[tuple[int, int]]] = defaultdict(list)
    for paper in papers:
        team = [number for number in paper[:_LARGEST_TEAM] if names[number].surname]
        for one, other in permutations(team, 2):
            name, partner = names[one], names[other]
            if name.is_ambiguous and partner.is_ambiguous:  # they may well meet twice by chance
                continue
            earlier = seen[name.surname, name.initial, partner.surname, partner.initial]
            for first, second in earlier:
                if (
                    first < paper.start
                    and name.could_be(names[first])
                    and partner.could_be(names[second])
                ):
                    people.join([first, one])
                    break
            else:
                earlier += [(one, other)] * (len(earlier) < _MOST_SPELLINGS)


def _join_by_name(people: _People, spellings: dict[Name, list[int]]) -> None:
    """Within one surname and initial: equal names, and then a shorter with the one that it fits."""
    for name, numbers in spellings.items():
        if not name.is_ambiguous and not people.join(numbers):
            people.join([number for number in numbers if not people.is_identified(number)])
    for name in spellings if len(spellings) <= _MOST_SPELLINGS else ():
        fitting = [other for other in spellings if name.could_be(other)]
        if not name.is_common and all(a.could_be(b) for a, b in combinations(fitting, 2)):
            letters = len("".join(name.given))
            fuller = [other for other in fitting if len("".join(other.given)) >= letters]
            people.join([number for other in fuller for number in spellings[other]])


def _shown(mentions: list[Mention]) -> str:
    """The fullest spelling, and of those the commonest."""
    counts = Counter(mention.name for mention in mentions if mention.name)
    if not counts:
        return _bare_id(mentions)
    return max(counts, key=lambda n: (parsed_name(n).is_full, not n.isupper(), counts[n]))


def _bare_id(mentions: list[Mention]) -> str:
    return next((re.split("[:/]", m.ids[0])[-1] for m in mentions if m.ids), "")


def authorship(names: Iterable[Any], ids: Iterable[Any] | None = None) -> Authorship:
    """From each document's cell of names, and of ids in the same order."""
    lists = list(mentions_in(names, ids))
    mentions = [mention for each in lists for mention in each]
    starts = np.cumsum([0, *map(len, lists)])
    people, parsed = _People(mentions), [parsed_name(mention.name) for mention in mentions]
    schemes = {tuple(id.rpartition(":")[0] for id in mention.ids) for mention in mentions}
    if len(schemes) > 1 or not all(schemes):  # one scheme's ids for everyone leave nothing open
        _join_by_coauthors(people, parsed, [range(a, b) for a, b in pairwise(starts.tolist())])
    blocks: dict[tuple[str, str], dict[Name, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, name in enumerate(parsed):
        if mentions[number].name:
            blocks[name.surname or mentions[number].name, name.initial][name].append(number)
    for spellings in blocks.values():
        _join_by_name(people, spellings)
    columns, _ = pd.factorize(np.array([people.sets[n] for n in range(len(mentions))], int))
    grouped: list[list[Mention]] = [[] for _ in range(columns.max(initial=-1) + 1)]
    for column, mention in zip(columns.tolist(), mentions, strict=True):
        grouped[column].append(mention)
    entries = np.ones(len(columns), np.int32), columns.copy(), starts.copy()
    members = compact(sparse.csr_array(entries, (len(lists), len(grouped)))).sign()
    found = Authorship(members, _distinct_names(grouped))
    found.bylines = starts, columns
    return found


def _distinct_names(people: list[list[Mention]]) -> pd.Index:
    shown = [_shown(mentions) for mentions in people]
    bearers, seen = Counter(shown), Counter[str]()
    unidentified = Counter(name for name, m in zip(shown, people, strict=True) if not _bare_id(m))
    for number, (name, mentions) in enumerate(zip(list(shown), people, strict=True)):
        if bearers[name] > 1:
            seen[name] += not (id := _bare_id(mentions))
            shown[number] = f"{name} ({id or (seen[name] if unidentified[name] > 1 else 'no id')})"
    index = pd.Index(shown, dtype=str)
    return index.where(~index.duplicated(), index + " #" + pd.RangeIndex(len(index)).astype(str))
