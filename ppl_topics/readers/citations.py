"""Reading a list of references, and what each reference says about the work it cites."""

import re
import unicodedata
from collections.abc import Container
from typing import Any

from ppl_topics.tables.ids import id_key, id_text
from ppl_topics.tables.lists import list_items

DISTINCTIVE_TITLE = 25  # letters; a shorter title, such as "Editorial", identifies nothing alone
LONGEST_REFERENCE = 3000

Place = tuple[str, ...]  # first author, year, volume, page, and the venue if one of them is missing

_DOI = re.compile(r"10\.(?<!\w10\.)\d+/[^\s,]+")
_SEPARATOR = re.compile(r"[;|\n](?<![Cc][Oo];(?=2-))")  # old Wiley DOIs end in ".CO;2-X"
_BRACKETED_YEAR = re.compile(r"\((1[5-9]\d\d|20\d\d)[a-z]?\)")
_YEAR = re.compile(r"\b(1[5-9]\d\d|20\d\d)[a-z]?\b")
_STARTS_WITH_NAME = re.compile(r"[^\d,]{2,40},? (?:[A-Z]\.-? ?){1,4}(?:,|$)")
_INITIALS = re.compile(r"(?:[^\W\d_]\.-?)+[^\W\d_]?|[A-Z]{1,3}(?:-[A-Z])?\.?")
_PARTICLES = {"van", "von", "der", "den", "de", "del", "della", "di", "da", "dos", "la", "le", "el"}
_NOT_LETTERS = re.compile(r"[\W_]+")
_TAGGED = re.compile(r"(?:([^,]*(?:, [A-Z][A-Z. -]{0,7})?), )?(\d{4}), ([^,]*)(.*)")
_VOLUME = re.compile(r", [Vv](\w*\d[^,]*)")
_VOLUME_AND_PAGE = re.compile(r", (\d+)(?: \([^()]*\)|, [^,]*)?, pp?\. (\w+)")
_PAGE = re.compile(r", [Pp](\w*\d[^,]*)|\bARTN (\w+)")


def unaccented(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def folded(text: str) -> str:
    """Letters and digits only, without case or accents."""
    return _NOT_LETTERS.sub("", unaccented(text))


def first_author(authors: str, surname_first: bool = False) -> tuple[str, str]:
    """Surname and first initial from "Eck, Nees", "Eck NJ", "Eck N.J." or "Nees Eck"."""
    name = re.split(r"[;|(]", authors[:200], maxsplit=1)[0]
    surname, comma, given = name.partition(",")
    words = surname.split()
    initials = []
    while len(words) > 1 and _INITIALS.fullmatch(words[-1]) and not (comma and words[-1].isalpha()):
        initials.append(words.pop())
    if initials:
        given = initials[-1]
    elif not comma and len(words) > 1:
        if surname_first:
            given = words.pop()
        else:
            particles = (n for n, word in enumerate(words) if n and word.lower() in _PARTICLES)
            given, words = words[0], words[next(particles, -1) :]
    return folded("".join(words)), folded(given)[:1]


def place(author: tuple[str, str], year: str, venue: str, volume: str, page: str) -> Place | None:
    if not (author[0] and year and (venue or (volume and page))):
        return None
    return (*author, year, folded(volume), folded(page), "" if volume and page else folded(venue))


def tagged_place(reference: str) -> Place | None:
    """From Web of Science's "Author A, 2001, VENUE, V12, P34"."""
    if (match := _TAGGED.match(reference)) is None:
        return None
    author, year, venue, rest = match.groups("")
    volume, page = _VOLUME.search(rest), _PAGE.search(rest)
    return place(
        first_author(author, surname_first=True),
        year,
        venue,
        volume[1] if volume else "",
        (page[1] or page[2]) if page else "",
    )


def scopus_place(reference: str) -> Place | None:
    """From "Author, A., (2001) Venue, 12 (3), pp. 34-56", which has no title to go by."""
    match, years = _VOLUME_AND_PAGE.search(reference), _BRACKETED_YEAR.findall(reference)
    if not (match and years):
        return None
    return place(first_author(reference), years[-1], "", match[1], match[2])


def dois_in(reference: str) -> list[str]:
    found = []
    for doi in _DOI.findall(reference):
        doi = doi.rstrip(".;")
        for opening, closing in ("[]", "()"):
            if doi.endswith(closing) and doi.count(closing) > doi.count(opening):
                doi = doi[:-1]
        found.append(doi.lower())
    return list(dict.fromkeys(found))


def years_in(reference: str) -> list[str]:
    """The years that may be the work's own: those in brackets, if any are."""
    return _BRACKETED_YEAR.findall(reference) or _YEAR.findall(reference)


def split_references(cell: Any, ids: Container[str]) -> list[str]:
    """The references in one cell. `ids` holds the `id_key` of each document."""
    if (items := list_items(cell)) is not None:
        return items
    text = id_text(cell)
    if len(text) < LONGEST_REFERENCE and id_key(text) in ids:
        return [text]
    pieces = [piece for piece in map(str.strip, _SEPARATOR.split(text)) if piece]
    if _BRACKETED_YEAR.search(text) and not any(map(_TAGGED.match, pieces[:3])):
        return _rejoined(pieces)
    if len(pieces) == 1 and not (_TAGGED.match(text) and re.match("[^,]* |[^,]*, [A-Z]", text)):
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
        ended = not previous or _BRACKETED_YEAR.search(previous) or _DOI.search(previous)
        if ended or (previous.count(" ") > 4 and _STARTS_WITH_NAME.match(piece)):
            references.append([])
        references[-1].append(piece)
        previous = piece
    return ["; ".join(reference) for reference in references]
