"""Finding a document's title inside a free-text reference, without trying every title."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate

from ppl_topics.network.names import folded, unaccented
from ppl_topics.readers.citations import DISTINCTIVE_TITLE, years_in

_BREAK = re.compile(r'[,.;()\[\]"“”?!]')
_IGNORED = re.compile(r'[^\w,.;()\[\]"“”?!]+|_')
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
        clauses = [*filter(None, _BREAK.split(_IGNORED.sub("", unaccented(reference))))]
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
        years = [] if alone else years_in(reference)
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
        near = [str(int(year) + step) for year in years_in(reference) for step in (-1, 1)]
        return _by_author([self._works[title].get(year, {}) for year in near], reference)


def _by_author(groups: list[dict[str, set[int]]], reference: str) -> set[int]:
    words = [folded(word) for word in reference[:80].split()[:4]]
    surnames = {"".join(words[start:end]) for start in range(3) for end in range(start + 1, 5)}
    return {work for group in groups for name in surnames if name for work in group.get(name, ())}
