"""What each document cites: the cited works, each numbered once however it is spelt."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from ppl_topics.data import DocumentNetwork, References
from ppl_topics.data.authors import folded, unaccented
from ppl_topics.data.ids import id_key
from ppl_topics.data.matrices import compact
from ppl_topics.io.citations import (
    DISTINCTIVE_TITLE,
    LONGEST_REFERENCE,
    NO_WORK,
    Citation,
    citation_of,
    cited_years,
    differ,
    dois_in,
    first_author,
    parsed_citation,
    plain_references,
    second_author,
    split_references,
)
from ppl_topics.io.columns import cell_text, list_items
from ppl_topics.io.duplicates import bearers_of
from ppl_topics.io.markup import without_markup
from ppl_topics.io.roles import answered

_BREAK = re.compile(r'[,.;()\[\]"“”?!]')
_OPENING = 4  # letters by which a title is first looked up
_MOST_CLAUSES = 200


class TitleIndex:
    """A title must fill whole clauses of the reference, so one title never matches in a longer."""

    def __init__(self) -> None:
        # title -> year -> first author's surname -> works
        self._works: dict[str, dict[str, dict[str, set[int]]]] = {}
        self._lengths: dict[str, set[int]] = defaultdict(set)

    def add(self, work: int, title: str, year: str, surname: str) -> None:
        # Scopus appends a translated title in square brackets.
        for key in {folded(title), folded(title.partition(" [")[0])}:
            if len(key) >= _OPENING:
                self._lengths[key[:_OPENING]].add(len(key))
                by_author = self._works.setdefault(key, {}).setdefault(year, {})
                by_author.setdefault(surname, set()).add(work)

    def find(self, reference: str, fits: Callable[[int], bool]) -> int | None:
        """The one work with this title. If its year is off by one, it must also pass `fits`."""
        clauses = [*filter(None, map(folded, _BREAK.split(unaccented(reference))))]
        letters = "".join(clauses)
        breaks = [0, *accumulate(map(len, clauses))][-_MOST_CLAUSES:]
        titles = [
            (letters[start:end], start == 0 and end == len(letters))
            for number, start in enumerate(breaks)
            if (lengths := self._lengths.get(letters[start : start + _OPENING]))
            for end in breaks[number + 1 :]
            if end - start in lengths and letters[start:end] in self._works
        ]
        for title, alone in sorted(titles, key=lambda found: -len(found[0])):
            works = self._candidates(title, reference, alone)
            if len(works := works or set(filter(fits, self._a_year_off(title, reference)))) == 1:
                return works.pop()
        return None

    def _candidates(self, title: str, reference: str, alone: bool) -> set[int]:
        by_year = self._works[title]
        years = [] if alone else cited_years(reference)
        groups = [by_year[year] for year in ([*years, ""] if years else by_year) if year in by_year]
        by_author = _by_author(groups, reference)
        if by_author or any(len(group) > 1 for group in groups):
            return by_author
        unsigned = all("" in group for group in groups) and bool(years)
        # With neither a year nor its author, a title may be just a phrase in another.
        anchored = years or 2 * len(title) > len(reference) or all("" in group for group in groups)
        if alone or unsigned or (anchored and len(title) >= DISTINCTIVE_TITLE):
            return {work for group in groups for works in group.values() for work in works}
        return set()

    def _a_year_off(self, title: str, reference: str) -> set[int]:
        near = [str(int(year) + step) for year in cited_years(reference) for step in (-1, 1)]
        return _by_author([self._works[title].get(year, {}) for year in near], reference)


def _by_author(groups: list[dict[str, set[int]]], reference: str) -> set[int]:
    words = [folded(word) for word in reference[:80].split()[:4]]
    surnames = {"".join(words[start:end]) for start in range(3) for end in range(start + 1, 5)}
    return {work for group in groups for name in surnames if name for work in group.get(name, ())}


_DESCRIBING = (
    *("doi", "title", "authors", "cited_name", "year", "venue", "cited_venue"),
    *("volume", "page", "article"),
)
_MOST_COMPARED = 30  # descriptions under one key

Agreement = Callable[[Citation, Citation], bool]


def _same_place(one: Citation, other: Citation) -> bool:
    """With one surname, volume and page. The venue decides if less than all else agrees."""
    if abs(one.year - other.year) > 1:
        return False
    if one.has_venue_of(other):
        return True
    sure = not differ(one.initial, other.initial) and one.page != "1"
    return one.year == other.year and (sure or not (one.venue and other.venue))


def _same_title(one: Citation, other: Citation) -> bool:
    """A year apart, one title may also be a conference paper and its journal version."""
    if differ(one.volume, other.volume) or abs(one.year - other.year) > 1:
        return False
    return one.year == other.year or one.has_venue_of(other) or bool(one.volume and other.volume)


def _same_volume(one: Citation, other: Citation) -> bool:
    """With one author, year and volume, where a page is missing or was never given."""
    if differ(one.page, other.page) or differ(one.initial, other.initial):
        return False
    if differ(one.second_author, other.second_author):
        return False
    short, long = sorted([one.title, other.title], key=len)
    whole = (
        one.volume or len(one.venue) == len(other.venue) or len(one.venue) > 2 < len(other.venue)
    )
    return short in long and bool(whole) and one.has_venue_of(other)


def _keys(work: Citation) -> Iterator[tuple[tuple[Any, ...], Agreement]]:
    """Where others that may be this work are filed, and how to tell; the surest first."""
    if work.surname and work.year and work.volume and work.page:
        yield (work.surname, work.volume, work.page), _same_place
    if work.surname and work.title:
        yield (work.surname, work.title), _same_title
    if work.surname and work.year and work.venue:
        yield (work.surname, work.year, work.volume, work.venue[0][0]), _same_volume


def _is_enough(citation: Citation, document: Citation, agreed: Agreement) -> bool:
    """A link between two documents asks for more than counting two references as one work."""
    if agreed is _same_volume:
        return citation.page == document.page or bool(
            citation.second_author and document.second_author
        )
    return agreed is _same_place  # a title clause may be a part; documents are found by the whole


def _places(texts: pa.Array, among: Iterable[str]) -> np.ndarray:
    """Where each text stands among the others, or -1."""
    return compute.index_in(texts, pa.array([*among], texts.type)).fill_null(-1).to_numpy()


class Works:
    """The documents are works 0 to size - 1; a work outside the collection gets the next number."""

    def __init__(self, fields: pd.DataFrame, documents: np.ndarray) -> None:
        self.size = int(documents.max()) + 1
        self.count = self.size  # of all the works
        self._filed: dict[Any, list[tuple[int, Citation]]] = defaultdict(list)
        self._described: dict[int, list[Citation]] = defaultdict(list)
        self._with_doi: set[int] = set()
        self._titles = TitleIndex()
        bearers = bearers_of(fields, documents.tolist())
        self.by_name = {name: min(works) for name, works in bearers.items() if len(works) == 1}
        self._shared = {name: works for name, works in bearers.items() if len(works) > 1}
        self.ids = frozenset(self.by_name)
        described = fields.reindex(columns=_DESCRIBING, fill_value="")
        for row, work in sorted(
            zip(described.to_numpy().tolist(), documents.tolist(), strict=True)
        ):
            self._describe(work, *row)

    def _describe(self, work: int, *row: str) -> None:
        doi, title, authors, cited_name, year, venue, cited_venue, volume, pages, article = row
        author = first_author(cited_name or authors)
        if doi:
            self._with_doi.add(work)
        self._titles.add(work, title, year, author[0])
        second = second_author(authors)
        for start in {pages, article or pages}:
            for source in {venue, cited_venue} - {""} or {""}:
                citation = citation_of(author, year, volume, start, source, title, second)
                self._described[work].append(citation)
                self._file(work, citation)

    def _file(self, work: int, citation: Citation) -> None:
        for key, _ in _keys(citation):
            filed = self._filed[key]
            if len(filed) <= _MOST_COMPARED and (work, citation) not in filed:
                filed.append((work, citation))

    def number(self, references: pa.Array) -> np.ndarray:
        """The work that each of these distinct references cites; -1 where it names none."""
        found = np.full(len(references), -1)
        unresolved = []

        def parse(chosen: np.ndarray) -> None:
            texts = references.filter(chosen).to_pylist()
            for place, written in zip(np.flatnonzero(chosen).tolist(), texts, strict=True):
                text = without_markup(written).strip()
                if (work := self.by_name.get(id_key(written))) is not None:
                    found[place] = work
                elif text and not NO_WORK.fullmatch(text):
                    opening = text[:LONGEST_REFERENCE]
                    unresolved.append((place, opening, dois_in(text), parsed_citation(opening)))

        is_plain, keys, dois = plain_references(references)
        is_plain = is_plain & (_places(references, self.ids) < 0)
        parse(~is_plain)
        # A plain reference's DOI says all, unless a document or a reference without a DOI has its
        # surname and volume, and so may be the same work. Most references are thus never parsed.
        others = (citation for *_, named, citation in unresolved if citation and not named)
        sought = {f"{c.surname} {c.volume}" for c in chain(others, *self._described.values())}
        is_sought = is_plain & ((_places(keys, sought) >= 0) | (_places(dois, self._shared) >= 0))
        parse(is_sought)
        # Those with DOIs go first: they tell which work the same reference without one means.
        for place, text, named, citation in sorted(unresolved, key=lambda entry: -len(entry[2])):
            found[place] = self._work(text, named, citation)
        found[is_plain & ~is_sought] = self._by_doi(dois.filter(is_plain & ~is_sought))
        return found

    def _by_doi(self, dois: pa.Array) -> np.ndarray:
        """The last step: the works that are new here are not entered in `by_name`."""
        works = np.array([*self.by_name.values(), -1])[_places(dois, self.by_name)]
        new = dois.filter(works < 0).dictionary_encode()
        works[works < 0] = self.count + new.indices.to_numpy()
        self.count += len(new.dictionary)
        return works

    def _work(self, reference: str, dois: list[str], citation: Citation | None) -> int:
        work, sharing = None, set[int]()
        for doi in dois:
            sharing.update(self._shared.get(doi, ()))
            named = self.by_name.get(doi)
            if work is None or (named is not None and named < self.size <= work):
                work = named  # a document comes before a work outside

        def may_be(work: int) -> bool:  # another DOI is another work
            return not dois or work not in self._with_doi or work in sharing

        if work is None and citation:
            if citation.may_have_title:
                work = self._by_title(reference, citation)
            if work is None or not may_be(work):
                work = self._by_description(citation, may_be)
        if work is None:
            spelling = folded if citation else id_key
            name = dois[0] if dois and not sharing else spelling(reference)
            work = self.by_name.setdefault(name, self.count)
            self.count += work == self.count
        for doi in dois if not sharing else ():
            self.by_name.setdefault(doi, work)
            self._with_doi.add(work)
        if citation and work >= self.size:
            self._file(work, citation)
        return work

    def _by_title(self, reference: str, citation: Citation) -> int | None:
        def fits(work: int) -> bool:
            return any(_same_title(citation, own) for own in self._described[work])

        return self._titles.find(reference, fits)

    def _by_description(self, citation: Citation, may_be: Callable[[int], bool]) -> int | None:
        for key, agree in _keys(citation):
            if not (filed := self._filed.get(key)):
                continue
            found = [(work, own) for work, own in filed if may_be(work) and agree(citation, own)]
            works = {work for work, _ in found}
            outside = {work for work in works if work >= self.size}
            inside = {w for w, own in found if w < self.size and _is_enough(citation, own, agree)}
            if agree is _same_volume and (len(works) > 1 or len(filed) > _MOST_COMPARED):
                return None
            if len(chosen := inside or outside) == 1:
                return chosen.pop()
        return None


def resolve(fields: pd.DataFrame, documents: np.ndarray) -> References:
    """`documents` numbers the rows of `fields`; rows that are duplicates share a number."""
    works = Works(fields, documents)
    blank = [""] * len(fields)
    lists = [split_references(cell, works.ids) for cell in fields.get("references", blank)]
    parents = answered(fields["parent"], fields["id"]) if "parent" in fields else blank
    for own, *more in zip(lists, parents, fields.get("hyperlinks", blank), strict=True):
        own += [id for ids in more for id in ids]
    encoded = pa.array([*chain(*lists)], pa.large_string()).dictionary_encode()
    order = compute.sort_indices(encoded.dictionary)  # so that the rows' order decides nothing
    numbers = works.number(encoded.dictionary.take(order))[np.argsort(order)][encoded.indices]
    rows = np.repeat(documents, [len(entries) for entries in lists])[numbers >= 0].tolist()
    columns = numbers[numbers >= 0].tolist()
    for work, cell in zip(documents.tolist(), fields.get("cited_by", blank), strict=True):
        for name in map(id_key, list_items(cell) or ()):
            if name in works.ids:
                rows.append(works.by_name[name])
                columns.append(work)
    entries = (np.ones(len(rows), dtype=bool), (np.array(rows, int), np.array(columns, int)))
    cited = sparse.csr_array(entries, shape=(works.size, works.count))
    return References(compact(cited.astype(np.int32)), np.arange(works.size))


def cited_earlier(fields: pd.DataFrame, ids: pd.Index, earlier: DocumentNetwork) -> pd.DataFrame:
    """Links from the rows of `fields`, which have these ids, to an earlier network's documents."""
    known = {"id": earlier.ids.tolist()}
    for role in ("doi", "accession", "title", "authors", "year", "venue", "volume", "page"):
        if (column := earlier.column(role)) is not None:
            known[role] = list(map(cell_text, column.tolist()))
    both = pd.concat(
        [pd.DataFrame(known, dtype=object), fields.astype(object)], ignore_index=True
    ).fillna("")
    # A new row may be an earlier document again.
    again = earlier.ids.get_indexer(ids)
    numbers = np.where(again < 0, len(earlier) + np.arange(len(ids)), again)
    cited = resolve(both, np.r_[np.arange(len(earlier)), numbers]).cited
    cited = cited[numbers][:, : len(earlier)].tocoo()
    return pd.DataFrame({"source": ids[cited.row], "target": earlier.ids[cited.col]})
