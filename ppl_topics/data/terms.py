"""From one text to its terms: what the tokeniser's options do, phrases included."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from itertools import filterfalse
from typing import Any

import numpy as np

from ppl_topics.data import languages
from ppl_topics.data.languages import Splitter, singulars, splitter
from ppl_topics.errors import InputError

_CLAUSE_END = re.compile(r"[,.;:!?()\[\]\"“”/\n，。；：！？、（）]")
_SAMPLE_LETTERS = 10_000_000
_FEWEST_TEXTS = 3
_LEAST_SHARE = 0.001  # of the texts
_LEAST_NPMI = 0.45


def joining(
    pieces: Splitter,
    replacements: Mapping[str, str],
    singular: Callable[[str], str],
    is_word: Callable[[str], bool],
) -> Splitter:
    """A splitter that replaces each listed run of words by one word, or by none if that is empty.

    The longest run wins, and its last word may be singular or plural.
    """
    runs = {}
    longest: dict[str, int] = {}
    for spelling, replacement in replacements.items():
        if words := list(pieces(spelling)):
            runs[(*words[:-1], singular(words[-1]))] = replacement
            longest[words[0]] = max(len(words), longest.get(words[0], 0))
    alone = {run[0]: replacement for run, replacement in runs.items() if len(run) == 1}

    def split_and_join(text: str) -> list[str]:
        words, joined, start = list(pieces(text)), [], 0
        while start < len(words):
            word, found, used = words[start], None, 1
            for length in range(min(longest.get(word, 0), len(words) - start), 1, -1):
                end = start + length - 1
                if (found := runs.get((*words[start:end], singular(words[end])))) is not None:
                    used = length
                    break
            if found is None and alone:
                found = alone.get(singular(word))
            if found or (found is None and is_word(word)):
                joined.append(found or word)
            start += used
        return joined

    return split_and_join


def find_phrases(
    texts: Sequence[str],
    prepare: Callable[[str], str],
    split: Splitter,
    stop_words: Container[str],
    singular: Callable[[str], str],
) -> list[str]:
    """Two or three words that stand together far more often than by chance, as mostly spelled."""
    texts = texts[:: sum(map(len, texts)) // _SAMPLE_LETTERS + 1]
    counts: Counter[tuple[str, ...]] = Counter()
    holding: Counter[tuple[str, ...]] = Counter()
    total = 0
    for text in texts:
        seen = []
        for clause in _CLAUSE_END.split(prepare(text)):
            run: tuple[str, ...] = ()
            for word in split(clause):
                total += 1
                is_content = len(word) > 1 and word not in stop_words and not word.isdigit()
                run = (*run[-2:], word) if is_content else ()
                seen += [run[start:] for start in range(len(run))]
        counts.update(seen)
        holding.update({run for run in seen if len(run) > 1})
    spellings = defaultdict(list)
    for run in counts:
        spellings[(*run[:-1], singular(run[-1]))].append(run)

    def count(run: tuple[str, ...], table: Counter[tuple[str, ...]] = counts) -> int:
        return sum(table[each] for each in spellings.get((*run[:-1], singular(run[-1])), ()))

    def holds_together(pair: tuple[str, ...]) -> bool:
        both, one, other = (count(run) / (total + 1) for run in (pair, pair[:1], pair[1:]))
        return math.log(both / (one * other)) >= _LEAST_NPMI * -math.log(both)

    def is_phrase(run: tuple[str, ...]) -> bool:
        if len(run) == 2:
            return holds_together(run)
        # Three words, if one of their pairs is hardly used without the third.
        pairs = run[:2], run[1:]
        return all(map(holds_together, pairs)) and 2 * count(run) > min(map(count, pairs))

    fewest = max(_FEWEST_TEXTS, _LEAST_SHARE * len(texts))
    common = (run for run in spellings if len(run) > 1 and count(run, holding) >= fewest)
    found = (max(spellings[run], key=counts.__getitem__) for run in common if is_phrase(run))
    return sorted(map(" ".join, found))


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
