"""The tokeniser's options: their defaults, their checks, and what is said of them."""

from collections.abc import Mapping
from numbers import Integral, Real
from types import MappingProxyType
from typing import Any

from ppl_topics._util.checks import require_count
from ppl_topics.errors import InputError
from ppl_topics.words import languages
from ppl_topics.words.lists import thesaurus_pairs, word_list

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
