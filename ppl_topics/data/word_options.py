"""The tokeniser's options, with the user's own lists of words: defaults, checks and notes."""

import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from os import PathLike
from types import MappingProxyType
from typing import Any

from ppl_topics.data import languages
from ppl_topics.errors import InputError, require_count
from ppl_topics.io.columns import plain_name
from ppl_topics.io.delimited import read_rows
from ppl_topics.io.files import File, format_of
from ppl_topics.io.workbooks import read_sheet

_THESAURUS_HEADER = {"label", "replaceby", "term", "word", "replacement", "from", "to"}


def word_list(given: Any, option: str) -> list[str]:
    """From a list, or from a file with one entry a line, or with commas between them."""
    if isinstance(given, str | PathLike):
        if not (file := File(given)).path.is_file():
            raise InputError(f"{option} must be a list or a file, and there is no file {given!s}.")
        text = re.sub(r"(?m)^#\s.*", "", file.text)
        given = filter(None, (entry.strip(' "') for entry in re.split("[\n\t,;]", text)))
    elif not isinstance(given, Iterable):
        raise InputError(f"{option} must be a list or a file, not {given!r}.")
    return sorted(map(str, given))


def thesaurus_pairs(given: Any) -> list[list[str]]:
    """Each term and what replaces it, from a dict or from a table such as VOSviewer's."""
    if isinstance(given, str | PathLike):
        file = File(given)
        if format_of(file) == "excel":
            rows = read_sheet(file, _THESAURUS_HEADER).cells
        else:
            rows = read_rows(file.text, file.name, _THESAURUS_HEADER, headed=False).cells
        given = rows[set(map(plain_name, filter(None, rows[0]))) <= _THESAURUS_HEADER :]
    elif not isinstance(given, Iterable):
        raise InputError(f"thesaurus must be a dict or a file, not {given!r}.")
    found: dict[str, str] = {}
    for row in given.items() if isinstance(given, Mapping) else given:
        cells = [] if isinstance(row, str) else [" ".join(str(c or "").split()) for c in row]
        if not cells or not cells[0] or any(cells[2:]):
            raise InputError(f"A thesaurus has a term and its replacement, not {row!r:.80}.")
        term, replacement = [*cells, ""][:2]
        if found.setdefault(term, replacement) != replacement:
            raise InputError(
                f"The thesaurus replaces {term!r} by both {found[term]!r} and {replacement!r}."
            )
    for term in found:  # a replacement may itself be replaced
        path, last = {term}, term
        while (following := found.get(last, last)) != last:
            if following in path:
                raise InputError(f"The thesaurus goes round in a circle from {term!r}.")
            path.add(last := following)
        found.update((each, last) for each in path - {last})
    return [[term, replacement] for term, replacement in found.items()]


OPTIONS = (
    *("analyzer", "binary", "extra_stop_words", "keep_markup", "keep_numbers", "keep_plurals"),
    *("language", "lowercase", "max_df", "max_features", "min_df", "ngram_range", "phrases"),
    *("preprocessor", "stop_words", "strip_accents", "thesaurus", "token_pattern", "tokenizer"),
)
# With these, the counts are those of `CountVectorizer(stop_words="english")`.
PLAIN_WORDS: Mapping[str, Any] = MappingProxyType(
    {"language": "english", "keep_plurals": True, "keep_numbers": True, "keep_markup": True}
)
_LISTS = ("stop_words", "extra_stop_words", "phrases")


def _is_keyword(name: str, value: Any) -> bool:
    if not isinstance(value, str) or name not in ("stop_words", "phrases"):
        return False
    return value == "auto" or (
        name == "stop_words" and value.isalpha() and bool(languages.code_of(value))
    )


def names_a_file(options: Mapping[str, Any]) -> bool:
    given = [(name, options.get(name)) for name in (*_LISTS, "thesaurus")]
    return any(isinstance(value, str) and not _is_keyword(name, value) for name, value in given)


def checked_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """With the defaults filled in and the files read."""
    if unknown := [name for name in given if name not in OPTIONS]:
        raise InputError(
            f"Unknown option {unknown[0]!r}; the tokeniser's options are {', '.join(OPTIONS)}."
        )
    # The words that the user's own splitting makes are taken as they come.
    own_code = given.get("analyzer", "word") != "word" or bool(given.get("tokenizer"))
    own_words = own_code or bool(given.get("token_pattern"))
    options = {
        "language": None,
        "stop_words": "auto",
        "keep_plurals": own_words,
        "keep_numbers": own_words,
        "keep_markup": own_code or bool(given.get("preprocessor")),
        **given,
    }
    named = options["language"]
    options["language"] = None if named in (None, "auto") else languages.codes_of(named)
    for name in _LISTS:
        if options.get(name) is not None and not _is_keyword(name, options[name]):
            options[name] = word_list(options[name], name)
    if options.get("thesaurus") is not None:
        options["thesaurus"] = thesaurus_pairs(options["thesaurus"])
    if isinstance(options.get("ngram_range"), list):
        options["ngram_range"] = tuple(options["ngram_range"])
    if options.get("max_features") is not None:
        require_count("max_features", options["max_features"], 1)
    for name in ("min_df", "max_df"):
        value = options.get(name, 1)
        is_share = isinstance(value, Real) and 0 <= float(value) <= 1
        if not (int(value) >= 1 if isinstance(value, Integral) else is_share):
            raise InputError(f"{name} must be a number of documents or a share, not {value!r}.")
    return options


def language_note(options: Mapping[str, Any], shares: Mapping[str, float] | None) -> str:
    """`shares` are those of the recognised languages, or None if the user named them."""
    names = " and ".join(languages.NAMES[code] for code in options["language"])
    if shares is None:
        note = f"The texts are read as {names}"
    elif len(shares) > 1:
        each = [f"{languages.NAMES[c]} ({max(s, 0.001):.1%})" for c, s in shares.items()]
        note = f"The texts are in {', '.join(each[:-1])} and {each[-1]}"
    else:
        note = (
            f"The texts are in {names}" if shares else "No language was recognised: using English"
        )
    stop_words = options["stop_words"]
    if isinstance(stop_words, list):
        return (
            f"{note}. The {len(stop_words):,} stop words given replace the usual ones; "
            "extra_stop_words= (--extra-stop-words) would add to them."
        )
    return f"{note}, whose stop words are left out." if stop_words == "auto" else f"{note}."
