"""The tokeniser's options: their defaults and checks, and what they do to a text."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import filterfalse
from numbers import Integral, Real
from os import PathLike
from types import MappingProxyType
from typing import Any

from ppl_topics.data import languages
from ppl_topics.data.languages import respelled, singulars, turkish_lower
from ppl_topics.data.splitting import Splitter, joining, splitter
from ppl_topics.errors import InputError, require_count
from ppl_topics.io.columns import plain_name
from ppl_topics.io.files import File, format_of
from ppl_topics.io.tables import read_rows, read_sheet

_PASSED_ON = (  # to scikit-learn
    *("analyzer", "lowercase", "ngram_range", "preprocessor", "strip_accents"),
    *("token_pattern", "tokenizer"),
)
OPTIONS = (
    *("language", "stop_words", "extra_stop_words", "phrases", "thesaurus", "boilerplate", "rules"),
    *("keep_boilerplate", "keep_markup", "keep_numbers", "keep_particles", "keep_plurals"),
    *("binary", "max_df", "max_features", "min_df", *_PASSED_ON),
)
# With these, the counts are those of `CountVectorizer(stop_words="english")`.
PLAIN_WORDS: Mapping[str, Any] = MappingProxyType(
    {"language": "english", "rules": 1}
    | {"keep_plurals": True, "keep_numbers": True, "keep_markup": True}
)
_LISTS = ("stop_words", "extra_stop_words", "phrases")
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
        "rules": 2,
        "stop_words": "auto",
        "keep_boilerplate": own_code or given.get("rules") == 1,
        "keep_plurals": own_words,
        "keep_numbers": own_words,
        "keep_markup": own_code or bool(given.get("preprocessor")),
        **given,
    }
    if options["rules"] not in (1, 2):
        raise InputError(f"rules must be 1 or 2, not {options['rules']!r}.")
    if not isinstance(options.get("boilerplate", []), list):
        raise InputError("boilerplate must be a list of sentences.")
    named = options["language"]
    options["language"] = None if named in (None, "auto") else languages.codes_of(named)
    for name in _LISTS:
        if options.get(name) is not None and not _is_keyword(name, options[name]):
            options[name] = word_list(options[name], name)
    if options.get("thesaurus") is not None:
        options["thesaurus"] = thesaurus_pairs(options["thesaurus"])
    if isinstance(options.get("ngram_range"), list):
        options["ngram_range"] = tuple(options["ngram_range"])
    match options.get("ngram_range", (1, 1)):
        case (Integral() as least, Integral() as most) if 0 < int(least) <= int(most):
            pass
        case other:
            raise InputError(f"ngram_range must be the fewest and the most words, not {other!r}.")
    if options.get("max_features") is not None:
        require_count("max_features", options["max_features"], 1)
    for name in ("min_df", "max_df"):
        value = options.get(name, 1)
        is_share = isinstance(value, Real) and 0 <= float(value) <= 1
        if not (int(value) >= 1 if isinstance(value, Integral) else is_share):
            raise InputError(f"{name} must be a number of documents or a share, not {value!r}.")
    return options


def composed(text: str) -> str:
    """One spelling for an accented letter, whether it came as one character or two."""
    return unicodedata.normalize("NFC", text)


def _vectoriser(options: Mapping[str, Any]) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(**options)


class Steps:
    """What a `Tokeniser`'s options do to the texts of one language, or of a set of languages.

    scikit-learn takes long to import, so only the options that need it do so.
    """

    def __init__(
        self, options: Mapping[str, Any], codes: Sequence[str], usual_stop_words: set[str]
    ) -> None:
        self._options, self._usual_stop_words = options, usual_stop_words
        self._passed_on = {name: options[name] for name in _PASSED_ON if name in options}
        self.has_words = options.get("analyzer", "word") == "word"
        self._own_splitting = bool(options.get("tokenizer") or options.get("token_pattern"))
        as_in_0_2 = options["rules"] == 1
        keep_particles = as_in_0_2 or options.get("keep_particles")
        self._split_as = [code for code in codes if code != "ko" or not keep_particles]
        as_written = as_in_0_2 or not self.has_words or options.get("preprocessor")
        self._spelled_as = () if as_written or self._own_splitting else codes
        self._turkish_case = "tr" in codes and not as_written and options.get("lowercase", True)
        codes = [code for code in codes if not as_in_0_2 or code not in ("ar", "he", "zh")]
        self.singular: Callable[[str], str] = str if options["keep_plurals"] else singulars(codes)

    @cached_property
    def _preprocess(self) -> Callable[[str], str]:
        usual = _vectoriser(self._passed_on).build_preprocessor() if self._passed_on else str.lower
        codes = self._spelled_as
        if self._turkish_case:
            return lambda text: usual(turkish_lower(respelled(text, codes)))
        return lambda text: usual(respelled(text, codes))

    def prepare(self, text: str) -> str:
        return self._preprocess(composed(text))

    @cached_property
    def pieces(self) -> Splitter:
        """Splits into what a phrase is made of: "vitamin d" needs its "d"."""
        if self._own_splitting:
            return _vectoriser(self._passed_on).build_tokenizer()
        return splitter(self._split_as, self._options["rules"], shortest=1)

    @cached_property
    def own_stop_words(self) -> set[str]:
        lists = (self._options.get(name) for name in ("stop_words", "extra_stop_words"))
        words = [word for each in lists if isinstance(each, list) for word in each]
        return {*map(composed, words), *map(self.prepare, words)}

    @cached_property
    def stop_words(self) -> set[str]:
        listed, folded = self._usual_stop_words, self._options.get("strip_accents")
        return self.own_stop_words | listed | set(map(self.prepare, listed) if folded else ())

    @cached_property
    def replacements(self) -> dict[str, str]:
        """A run of words -> the one word that stands for it."""
        pairs = [*(self._options.get("thesaurus") or ())]
        phrases = [*(self._options.get("phrases") or ())]
        phrases += [replacement for _, replacement in pairs if " " in replacement]
        pairs = [*zip(phrases, phrases, strict=True), *pairs]
        return {self.prepare(a): " ".join(self.prepare(b).split()) for a, b in pairs}

    def analyser(self) -> Callable[[Any], list[str]]:
        """From a composed text to its terms."""
        options, words, preprocess = self._passed_on, self.words, self._preprocess
        if not options:
            return lambda text: words(
                preprocess(text.decode() if isinstance(text, bytes) else text)
            )
        if self.has_words:
            options = {**options, "preprocessor": preprocess, "tokenizer": words}
        elif self.replacements:
            raise InputError("phrases cannot be used with an analyzer; give a tokenizer.")
        return _vectoriser(options).build_analyzer()

    @cached_property
    def words(self) -> Callable[[str], list[str]]:
        """From a prepared text to its words and phrases."""
        rules = self._options["rules"]
        split = self.pieces if self._own_splitting else splitter(self._split_as, rules)
        if self.replacements:
            split = joining(self.pieces, self.replacements, self.singular, self._is_word)
        is_stop_word = self.stop_words.__contains__
        return lambda text: list(filterfalse(is_stop_word, split(text)))

    def _is_word(self, piece: str) -> bool:
        unspaced = {"zh", "ja", "ko"}.intersection(self._split_as)
        return len(piece) > 1 or self._own_splitting or bool(unspaced and piece >= "\u3400")

    def key(self, term: str) -> str:
        """What the forms of one term share."""
        return " ".join(map(self.singular, term.split(" "))) if " " in term else self.singular(term)
