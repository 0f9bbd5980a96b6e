"""What a tokeniser's options do to one text, and to one word."""

import unicodedata
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import filterfalse
from typing import Any

import numpy as np

from ppl_topics.errors import InputError
from ppl_topics.words import languages
from ppl_topics.words.phrases import joining
from ppl_topics.words.plurals import singulars
from ppl_topics.words.splitting import Splitter, splitter

_PASSED_ON = (
    *("analyzer", "lowercase", "ngram_range", "preprocessor", "strip_accents"),
    *("token_pattern", "tokenizer"),
)


def composed(text: str) -> str:
    """One spelling for an accented letter, whether it came as one character or two."""
    return unicodedata.normalize("NFC", text)


def _vectoriser(options: Mapping[str, Any]) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(**options)


class Steps:
    """`options` are a `Tokeniser`'s, with the language and the phrases settled.

    scikit-learn takes long to import, so it is left out where saved `usual_stop_words` allow.
    """

    def __init__(self, options: Mapping[str, Any], usual_stop_words: Any = None) -> None:
        self._options, self._usual_stop_words = options, usual_stop_words
        self._passed_on = {name: options[name] for name in _PASSED_ON if name in options}
        self._languages = options["language"] or ["en"]
        self.has_words = options.get("analyzer", "word") == "word"
        self._own_splitting = bool(options.get("tokenizer") or options.get("token_pattern"))
        self.singular: Callable[[str], str] = (
            str if options["keep_plurals"] else singulars(self._languages)
        )

    @cached_property
    def _preprocess(self) -> Callable[[str], str]:
        return _vectoriser(self._passed_on).build_preprocessor() if self._passed_on else str.lower

    def prepare(self, text: str) -> str:
        return self._preprocess(composed(text))

    @cached_property
    def pieces(self) -> Splitter:
        """Splits into what a phrase is made of: "vitamin d" needs its "d"."""
        if self._own_splitting:
            return _vectoriser(self._passed_on).build_tokenizer()
        return splitter(self._languages, shortest=1)

    @cached_property
    def own_stop_words(self) -> set[str]:
        lists = (self._options.get(name) for name in ("stop_words", "extra_stop_words"))
        words = [word for each in lists if isinstance(each, list) for word in each]
        return {*map(composed, words), *map(self.prepare, words)}

    @cached_property
    def usual_stop_words(self) -> set[str]:
        """Those of the languages."""
        choice = self._options["stop_words"]
        if self._usual_stop_words is not None or not isinstance(choice, str):
            return set(self._usual_stop_words or ())
        codes = self._languages if choice == "auto" else languages.codes_of(choice)
        return {word for code in codes for word in languages.stop_words(code)}

    @cached_property
    def stop_words(self) -> set[str]:
        listed, folded = self.usual_stop_words, self._options.get("strip_accents")
        return self.own_stop_words | listed | set(map(self.prepare, listed) if folded else ())

    @cached_property
    def replacements(self) -> dict[str, str]:
        """A run of words -> the one word that stands for it."""
        pairs = [*(self._options.get("thesaurus") or ())]
        phrases = [*(self._options.get("phrases") or ())]
        phrases += [replacement for _, replacement in pairs if " " in replacement]
        pairs = [*zip(phrases, phrases, strict=True), *pairs]
        return {self.prepare(a): " ".join(self.prepare(b).split()) for a, b in pairs}

    def vectoriser(self) -> Any:
        """A `CountVectorizer` that leaves out no word for being rare or common."""
        options = {**self._passed_on, "dtype": np.int32}
        if self.has_words:
            return _vectoriser({**options, "tokenizer": self.words, "token_pattern": None})
        if self._options.get("phrases") or self._options.get("thesaurus"):
            raise InputError("phrases cannot be used with an analyzer; give a tokenizer.")
        return _vectoriser(options)

    def analyser(self) -> Callable[[Any], list[str]]:
        """What `vectoriser` makes of one text."""
        if self._passed_on:
            return self.vectoriser().build_analyzer()
        return lambda text: self.words((text.decode() if isinstance(text, bytes) else text).lower())

    @cached_property
    def words(self) -> Callable[[str], list[str]]:
        """From a prepared text to its words and phrases."""
        split = self.pieces if self._own_splitting else splitter(self._languages)
        if self.replacements:
            split = joining(self.pieces, self.replacements, self.singular, self._is_word)
        is_stop_word = self.stop_words.__contains__
        return lambda text: list(filterfalse(is_stop_word, split(text)))

    def _is_word(self, piece: str) -> bool:
        unspaced = {"zh", "ja"}.intersection(self._languages)
        return len(piece) > 1 or self._own_splitting or bool(unspaced and piece >= "\u3400")

    def key(self, term: str) -> str:
        """What the forms of one term share."""
        return " ".join(map(self.singular, term.split(" "))) if " " in term else self.singular(term)
