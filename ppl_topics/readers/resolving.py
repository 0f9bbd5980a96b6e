"""From lists of references to the works they cite, each work numbered once."""

import re
from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.network import DocumentNetwork, References
from ppl_topics.network.matrices import compact
from ppl_topics.readers import citations
from ppl_topics.readers.citations import Place, first_author, folded
from ppl_topics.readers.duplicates import aliases_of
from ppl_topics.readers.titles import TitleIndex
from ppl_topics.tables.ids import id_key
from ppl_topics.tables.lists import cell_text, list_items

_ROLES = ["doi", "title", "authors", "cited_name", "year", "venue", "cited_venue"]


class _Works:
    """The documents are works 0 to size - 1; a work outside the collection gets the next number."""

    def __init__(self, fields: pd.DataFrame, documents: np.ndarray) -> None:
        self.size = int(documents.max()) + 1
        self.numbers = count(self.size)
        self.by_name: dict[Any, int] = {}
        self.by_place: dict[Place, set[int]] = defaultdict(set)
        self.with_doi: set[int] = set()
        self.titles = TitleIndex()
        for work, names in zip(documents.tolist(), aliases_of(fields), strict=True):
            for name in names:
                self.by_name.setdefault(name, work)
        self.ids = frozenset(self.by_name)
        described = fields.reindex(columns=[*_ROLES, "volume", "page", "article"], fill_value="")
        for work, row in zip(documents.tolist(), described.to_numpy().tolist(), strict=True):
            self._describe(work, *row)

    def _describe(self, work: int, *row: str) -> None:
        doi, title, authors, cited_name, year, venue, cited_venue, volume, pages, article = row
        author = first_author(cited_name or authors)
        if doi:
            self.with_doi.add(work)
        self.titles.add(work, title, year, author[0])
        page = re.split("[-–]", pages, maxsplit=1)[0]
        for start in {page, article or page}:
            if place := citations.place(author, year, cited_venue or venue, volume, start):
                self.by_place[place].add(work)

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

    def _at(self, place: Place | None) -> int | None:
        there = self.by_place.get(place, ()) if place else ()
        return next(iter(there)) if len(there) == 1 else None

    def _work(self, reference: str, dois: list[str]) -> int:
        place = citations.tagged_place(reference)
        prose = place is None and " " in reference
        outline = _outline(reference) if prose else None
        work = min((self.by_name[doi] for doi in dois if doi in self.by_name), default=None)
        if work is None:
            work = self._at(place)
            # "Author, A., 2001, A title" opens as Web of Science's do, but has no V12 or P34.
            if work is None and (prose or (place and not any(place[3:5]))):
                work = self.titles.find(reference)
            if work is None and prose:
                work = self._at(citations.scopus_place(reference))
            if dois and work in self.with_doi:
                work = None  # another DOI is another work
        if work is None:
            name = dois[0] if dois else place or outline or id_key(reference)
            if (work := self.by_name.get(name)) is None:
                work = self.by_name[name] = next(self.numbers)
        for doi in dois:
            self.by_name.setdefault(doi, work)
            self.with_doi.add(work)
        if dois and place and min(self.by_place[place], default=self.size) >= self.size:
            self.by_place[place].add(work)  # unless a document of the collection stands there
        elif dois and outline:
            self.by_name.setdefault(outline, work)
        return work


def _outline(reference: str) -> tuple[str, ...]:
    """First word, title and year, which stay the same when the list of authors is shortened."""
    clauses = (clause.partition(" (")[0] for clause in re.split("[,;]", reference))
    title = next((c for c in clauses if c.count(" ") > 3 and c.count(".") < 2), reference)
    return (folded(reference.split()[0]), folded(title), *citations.years_in(reference)[-1:])


def resolve(fields: pd.DataFrame, documents: np.ndarray) -> References:
    """`documents` numbers the rows of `fields`; rows that are duplicates share a number."""
    works = _Works(fields, documents)
    blank = [""] * len(fields)
    lists = [citations.split_references(c, works.ids) for c in fields.get("references", blank)]
    references = [reference for entries in lists for reference in entries]
    numbers = works.number(list(dict.fromkeys(references)))
    rows = np.repeat(documents, [len(entries) for entries in lists]).tolist()
    columns = [numbers[reference] for reference in references]
    for work, cell in zip(documents.tolist(), fields.get("cited_by", blank), strict=True):
        for name in map(id_key, list_items(cell) or ()):
            if name in works.ids:
                rows.append(works.by_name[name])
                columns.append(work)
    entries = (np.ones(len(rows), dtype=bool), (np.array(rows, int), np.array(columns, int)))
    cited = sparse.csr_array(entries, shape=(works.size, next(works.numbers)))
    return References(compact(cited.astype(np.int32)), np.arange(works.size))


def cited_earlier(fields: pd.DataFrame, ids: pd.Index, earlier: DocumentNetwork) -> pd.DataFrame:
    """Links from the rows of `fields`, which have these ids, to an earlier network's documents."""
    known = {"id": earlier.ids.tolist()}
    for role in ("doi", "title", "authors", "year"):
        if earlier.columns.get(role) in earlier.metadata:
            known[role] = list(map(cell_text, earlier.metadata[earlier.columns[role]].tolist()))
    both = pd.concat([pd.DataFrame(known, dtype=object), fields], ignore_index=True).fillna("")
    cited = resolve(both, np.arange(len(both))).cited[len(earlier) :, : len(earlier)].tocoo()
    return pd.DataFrame({"source": ids[cited.row], "target": earlier.ids[cited.col]})
