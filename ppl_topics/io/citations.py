"""A cell of references, and what each says about the cited work, in any database's style."""

import re
from collections.abc import Container
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ppl_topics.data.authors import folded, parsed_name, unaccented
from ppl_topics.data.ids import id_key, id_text
from ppl_topics.io.columns import list_items

DISTINCTIVE_TITLE = 25  # letters; a shorter title, such as "Editorial", identifies nothing alone
LONGEST_REFERENCE = 3000

DOI = re.compile(r"10\.(?<!\w10\.)\d+/[^\s,]+")
BRACKETED_YEAR = re.compile(r"\((1[5-9]\d\d|20\d\d)[a-z]?\)")
_AUTHOR = r"[^,]*+(?:, [A-Z][A-Z. -]{0,7})?|[^,.]*, [A-Z][^,\d]{1,24}(?=, \d{4}, [^,a-z]+(?:,|$))"
TAGGED = re.compile(rf"(?:({_AUTHOR}), )?(\d{{4}}), ([^,]*)(.*)")
_YEAR = re.compile(r"\b(1[5-9]\d\d|20\d\d)[a-z]?\b")
_TAGGED_VOLUME = re.compile(r", [Vv](\w*\d[^,]*)")
_TAGGED_PAGE = re.compile(r", [Pp](\w*\d[^,]*)|\bARTN (\w+)")
# "12, 3, pp. 34-56" before a year, or "12 (3), pp. 34-56" after it.
_NUMBERS = re.compile(
    r", (?:(\d[\w-]{0,9})(?: ?\([^()]{0,30}\)|, (?!pp?\. )[^,]{0,20}\d[^,]{0,9}(?=,|$))?"
    r"(?=[,.;]|$))?"
    r"(?:(?:(?<=, )|, )(?:pp?\. (\w+)|(\d+)[-–]\d))?(?<!, )"
)
_PLAIN_NAME = re.compile(r"([A-Za-z]++) ([A-Z])(?:[A-Z]{0,2}|\.(?:[A-Z]\.){0,2})")
_PLAIN_REFERENCE = (  # for Arrow, which is quick if no choice needs more than the next character
    r"^(?P<surname>[A-Za-z]+) [A-Z](?:[A-Z]{1,2}|\.(?:[A-Z]\.){0,2})?, \d{4}, [^,/]*, "
    r"V(?P<volume>\d+), (?:[Pp]\w+, )?(?:DOI )+(?P<doi>10\.\d+/[\w.:/()-]+)$"
)
_SECOND_AUTHOR = re.compile(r"[^,.]++,? ?[^,]{0,12}\., ([^,.]+?),? \w\.")
_MINOR_WORDS = {"of", "the", "and", "for", "in", "on", "de", "la", "fur", "und", "der", "et", "an"}


class Citation(NamedTuple):
    """Each part is without case or punctuation, and empty if it is not known."""

    surname: str
    initial: str
    year: int
    volume: str
    page: str
    venue: tuple[str, ...]  # its words
    title: str
    second_author: str  # the surname
    may_have_title: bool = True

    def has_venue_of(self, other: "Citation") -> bool:
        """Whether one could abbreviate the other, as "J APPL PHYS" does."""
        return _are_alike(self.venue, other.venue)


def is_abbreviation(one: str, other: str) -> bool:
    return _are_alike(venue_words(one), venue_words(other))


def _are_alike(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    short, long = sorted([one, other], key=len)
    if not short or (len(short) == 1 < len(long)):  # Science is not Science Advances
        return False
    return all(_abbreviates(*sorted(pair, key=len)) for pair in zip(short, long, strict=False))


def differ(one: str, other: str) -> bool:
    """Whether both are known, and are not the same."""
    return bool(one and other and one != other)


def _abbreviates(short: str, long: str) -> bool:
    letters = iter(long)
    return short[0] == long[0] and all(letter in letters for letter in short)


@lru_cache(maxsize=2**16)
def venue_words(venue: str) -> tuple[str, ...]:
    return tuple(w for w in re.findall(r"[^\W_]+", unaccented(venue)) if w not in _MINOR_WORDS)


def first_author(authors: str, surname_first: bool = False) -> tuple[str, str]:
    """The surname and the first initial."""
    if plain := _PLAIN_NAME.fullmatch(authors):  # most cited names, and several times as quick
        return plain[1].lower(), plain[2].lower()
    first = re.split(r"[;|(]", authors[:200], maxsplit=1)[0]
    name = parsed_name(",".join(first.split(",")[:2]), surname_first)
    return name.surname, name.initial


@lru_cache(maxsize=2**14)
def first_page(pages: str) -> str:
    return folded(re.split("[-–]", pages, maxsplit=1)[0])


def second_author(authors: str) -> str:
    """From a list of names that have initials, or that semicolons separate."""
    if ";" in authors:
        return first_author(authors.split(";")[1].strip())[0]
    match = _SECOND_AUTHOR.match(authors)
    return folded(match[1]) if match else ""


def citation_of(
    author: tuple[str, str],
    year: str,
    volume: str,
    pages: str,
    venue: str,
    title: str = "",
    second: str = "",
    may_have_title: bool = True,
) -> Citation:
    number = int(year) if len(year) == 4 and year.isdecimal() else 0
    volume, page = folded(volume), first_page(pages).lstrip("0")
    title = title and folded(title)
    return Citation(
        *author, number, volume, page, venue_words(venue), title, second, may_have_title
    )


def plain_references(references: pa.Array) -> tuple[np.ndarray, pa.Array, pa.Array]:
    """Which run "Author A, 2001, VENUE, V12, P34, DOI 10.1/x"; their "author 12"; their DOIs."""
    parts = compute.extract_regex(references, _PLAIN_REFERENCE).flatten()
    surname, volume, doi = map(compute.ascii_lower, parts)
    is_plain = compute.ascii_is_alnum(compute.utf8_slice_codeunits(doi, -1)).fill_null(False)
    key = compute.binary_join_element_wise(surname, volume, pa.scalar(" ", surname.type))
    return np.asarray(is_plain), key, doi


def parsed_citation(reference: str) -> Citation | None:
    """From Web of Science's "Author A, 2001, VENUE, V12, P34", or from prose. None for an id."""
    if (match := TAGGED.match(reference)) is None:
        return _prose_citation(reference) if " " in reference else None
    author, year, venue, rest = match.groups("")
    volume, page = _TAGGED_VOLUME.search(rest), _TAGGED_PAGE.search(rest)
    return citation_of(
        first_author(author, surname_first=True),
        year,
        volume[1] if volume else "",
        (page[1] or page[2]) if page else "",
        venue,
        # "Author, A., 2001, A title" opens in the same way, but has no V12 or P34.
        may_have_title=not (volume or page),
    )


def _prose_citation(reference: str) -> Citation:
    """From Scopus's "Author A., Title, Venue, 12, 3, pp. 34-56, (2001)" and its relatives.

    Its older style is "Author, A., Title (2001) Venue, 12 (3), pp. 34-56".
    """
    year, before, after = "", reference, ""
    for match in BRACKETED_YEAR.finditer(reference):
        year, before, after = match[1], reference[: match.start()], reference[match.end() :]
    follows = re.match(r"\.? (?!https?:|doi)\w", after, re.IGNORECASE)
    source = after if follows else before.rstrip(", ")
    numbers = _NUMBERS.search(source)
    volume, page, other_page = numbers.groups("") if numbers else ("", "", "")
    source = source[: numbers.start()] if numbers else source
    if follows:
        venue = source.partition(",")[0]
    else:
        before, _, venue = source.rpartition(", ")
    # The first long clause stays the same when the list of authors is shortened.
    clauses = (clause.partition(" (")[0] for clause in re.split("[,;]", before))
    title = next((c for c in clauses if c.count(" ") > 3 and c.count(".") < 2), "")
    year = year or "".join(_YEAR.findall(reference)[-1:])
    author, second = first_author(reference), second_author(before[:200])
    return citation_of(author, year, volume, page or other_page, venue, title, second)


def dois_in(reference: str) -> list[str]:
    found = []
    for doi in DOI.findall(reference):
        doi = doi.rstrip(".;")
        for opening, closing in ("[]", "()") if doi[-1] in "])" else ():
            if doi.endswith(closing) and doi.count(closing) > doi.count(opening):
                doi = doi[:-1]
        found.append(doi.lower())
    return found if len(found) < 2 else list(dict.fromkeys(found))


def cited_years(reference: str) -> list[str]:
    """The years that may be the work's own: those in brackets, if any are."""
    return BRACKETED_YEAR.findall(reference) or _YEAR.findall(reference)


_SEPARATOR = re.compile(r"[;|\n](?<![Cc][Oo];(?=2-))")  # old Wiley DOIs end in ".CO;2-X"
_STARTS_WITH_NAME = re.compile(r"[^\d,]{2,40},? (?:[A-Z]\.-? ?){1,4}(?:,|$)")
# Dimensions writes [authors]|[their ids]|source|year|volume|issue|pages|DOI|id|times cited;
_DIMENSIONS = re.compile(r"\|(10\.\d+/[^|]*)?\|(pub\.\d+)")
# What a database writes for a work that it could not make out. Many different works share it.
_UNKNOWN = r"\[(?i:anonymous|no title captured|no author name available)\]|undefined"
NO_WORK = re.compile(rf"(?:{_UNKNOWN})(?:, \(?\d{{4}}\)?)?(?:, [A-Z]+)?|\(\d{{4}}\)")


def split_references(cell: Any, ids: Container[str]) -> list[str]:
    """The references in one cell. `ids` holds the `id_key` of each document."""
    if isinstance(cell, str) and "|pub." in cell and (found := _DIMENSIONS.findall(cell)):
        return [id if id in ids else doi or id for doi, id in found]
    if (items := list_items(cell)) is not None:
        return items
    text = id_text(cell)
    if len(text) < LONGEST_REFERENCE and id_key(text) in ids:
        return [text]
    pieces = [piece for piece in map(str.strip, _SEPARATOR.split(text)) if piece]
    if BRACKETED_YEAR.search(text) and not any(map(TAGGED.match, pieces[:3])):
        return _rejoined([piece for piece in pieces if piece != "undefined"])
    if len(pieces) == 1 and not (TAGGED.match(text) and re.match("[^,]* |[^,]*, [A-Z]", text)):
        text = pieces[0]
        parts = [part for part in map(str.strip, text.split(",")) if part]
        if all(" " not in part or id_key(part) in ids for part in parts):
            return parts
        if all(id_key(word) in ids or re.search(r"\d", word) for word in text.split()):
            return text.split()
    return pieces


def _rejoined(pieces: list[str]) -> list[str]:
    """Scopus puts a semicolon between the authors of a reference, as well as after it."""
    references: list[list[str]] = []
    previous = ""
    for piece in pieces:
        ended = not previous or BRACKETED_YEAR.search(previous) or DOI.search(previous)
        if ended or (previous.count(" ") > 4 and _STARTS_WITH_NAME.match(piece)):
            references.append([])
        references[-1].append(piece)
        previous = piece
    return ["; ".join(reference) for reference in references]
