"""The cited works, each numbered once however its references spell it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.network.names import folded
from ppl_topics.readers import citations
from ppl_topics.readers.citations import Citation, citation_of, differ, first_author
from ppl_topics.readers.duplicates import bearers_of
from ppl_topics.readers.titles import TitleIndex
from ppl_topics.tables.ids import id_key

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


class Works:
    """The documents are works 0 to size - 1; a work outside the collection gets the next number."""

    def __init__(self, fields: pd.DataFrame, documents: np.ndarray) -> None:
        self.size = int(documents.max()) + 1
        self.numbers = count(self.size)
        self._filed: dict[Any, list[tuple[int, Citation]]] = defaultdict(list)
        self._described: dict[int, list[Citation]] = defaultdict(list)
        self._with_doi: set[int] = set()
        self._titles = TitleIndex()
        bearers = bearers_of(fields, documents.tolist())
        self.by_name = {name: min(works) for name, works in bearers.items() if len(works) == 1}
        self._shared = {name: works for name, works in bearers.items() if len(works) > 1}
        self.ids = frozenset(self.by_name)
        described = fields.reindex(columns=_DESCRIBING, fill_value="")
        for work, row in zip(documents.tolist(), described.to_numpy().tolist(), strict=True):
            self._describe(work, *row)

    def _describe(self, work: int, *row: str) -> None:
        doi, title, authors, cited_name, year, venue, cited_venue, volume, pages, article = row
        author = first_author(cited_name or authors)
        if doi:
            self._with_doi.add(work)
        self._titles.add(work, title, year, author[0])
        second = citations.second_author(authors)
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

    def number(self, references: list[str]) -> dict[str, int]:
        """The work that each distinct reference cites."""
        found, described = {}, []
        for reference in references:
            if (work := self.by_name.get(id_key(reference))) is not None:
                found[reference] = work
            else:
                described.append((reference, citations.dois_in(reference)))
        # Those with DOIs go first: they tell which work the same reference without one means.
        for reference, dois in sorted(described, key=lambda entry: -len(entry[1])):
            found[reference] = self._work(reference[: citations.LONGEST_REFERENCE], dois)
        return found

    def _work(self, reference: str, dois: list[str]) -> int:
        tagged = citations.tagged_citation(reference)
        citation = tagged or (citations.prose_citation(reference) if " " in reference else None)
        work = min((self.by_name[doi] for doi in dois if doi in self.by_name), default=None)
        sharing = {work for doi in dois for work in self._shared.get(doi, ())}

        def may_be(work: int) -> bool:  # another DOI is another work
            return not dois or work not in self._with_doi or work in sharing

        if work is None and citation:
            # "Author, A., 2001, A title" opens as Web of Science's do, but has no V12 or P34.
            if not (tagged and (tagged.volume or tagged.page)):
                work = self._by_title(reference, citation)
            if work is None or not may_be(work):
                work = self._by_description(citation, may_be)
        if work is None:
            name = (
                dois[0]
                if dois and not sharing
                else folded(reference)
                if citation
                else id_key(reference)
            )
            if (work := self.by_name.get(name)) is None:
                work = self.by_name[name] = next(self.numbers)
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
            filed = self._filed.get(key, ())
            found = [(work, own) for work, own in filed if may_be(work) and agree(citation, own)]
            works = {work for work, _ in found}
            outside = {work for work in works if work >= self.size}
            inside = {w for w, own in found if w < self.size and _is_enough(citation, own, agree)}
            if agree is _same_volume and (len(works) > 1 or len(filed) > _MOST_COMPARED):
                return None
            if len(chosen := inside or outside) == 1:
                return chosen.pop()
        return None
