"""Texts to word counts."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data import languages
from ppl_topics.data.ids import is_missing
from ppl_topics.data.matrices import checked_vocabulary, compact
from ppl_topics.data.terms import Steps, composed, find_phrases
from ppl_topics.data.word_options import PLAIN_WORDS, checked_options, language_note, names_a_file
from ppl_topics.errors import InputError
from ppl_topics.io.markup import without_addresses, without_markup

_ALL_NUMBERS = 0.9  # past this share of the tokens, numbers stand for words


def merged_forms(
    counts: sparse.csr_array, terms: list[str], steps: Steps, keep_numbers: bool
) -> tuple[sparse.csr_array, list[str]]:
    """Without bare numbers, and with the forms of a word under the commonest of them."""
    totals = counts.sum(axis=0)
    phrases = set(steps.replacements.values())
    is_number = [term not in phrases and any(map(str.isdigit, term.split(" "))) for term in terms]
    keep_numbers = keep_numbers or totals[is_number].sum() > _ALL_NUMBERS * totals.sum()
    stopped = set(map(steps.key, steps.own_stop_words))
    shown: dict[str, str] = {}
    merged_into = {}
    for column in np.lexsort(([*map(len, terms)], -totals)).tolist():
        key = steps.key(terms[column])
        if key not in stopped and (keep_numbers or not is_number[column]):
            merged_into[column] = shown.setdefault(key, terms[column])
    words = {word: column for column, word in enumerate(sorted(shown.values()))}
    places = np.array([list(merged_into), [words[w] for w in merged_into.values()]], np.int32)
    ones = np.ones(len(merged_into), counts.dtype)
    return counts @ sparse.csr_array((ones, tuple(places)), (len(terms), len(words))), list(words)


def frequent_enough(counts: sparse.csr_array, options: Mapping[str, Any]) -> np.ndarray:
    """The words within `min_df`, `max_df` and `max_features`, as `CountVectorizer` chooses them."""
    least, most = (
        float(limit) * (1 if isinstance(limit, Integral) else counts.shape[0])
        for limit in (options.get("min_df", 1), options.get("max_df", 1.0))
    )
    holding = np.bincount(counts.indices, minlength=counts.shape[1])
    kept = (holding >= least) & (holding <= most)
    if (room := options.get("max_features")) is not None and kept.sum() > room:
        order = (-counts.sum(axis=0)[kept]).argsort()
        kept[np.flatnonzero(kept)[order[room:]]] = False
    return kept


_NO_WORDS = (
    "No words are left after tokenising: check the text column, and the options stop_words, "
    "min_df and max_df."
)


class _Unsaved:
    """Stands where a saved tokeniser had a function."""

    def __init__(self, name: str) -> None:
        self.__qualname__ = name


class Tokeniser:
    """scikit-learn's `CountVectorizer` and its options, with these besides.

    language: a name or code, or several; by default it is recognised.
    stop_words, extra_stop_words: a list or file that replaces the language's, or adds to them.
    keep_plurals, keep_numbers, keep_markup: leave these as the texts have them.
    phrases: "auto", or a list or file of runs of words that count as one.
    thesaurus: a dict or file of terms and their replacements.

    The first texts that it counts settle the language and the phrases, in `options`.
    """

    def __init__(self, **options: Any) -> None:
        self.options = checked_options(options)
        self.notes: list[str] = []  # sentences on what was settled
        self.usual_stop_words: list[str] | None = None  # as they were when it was saved

    def count(self, texts: Iterable[Any]) -> tuple[sparse.csr_array, pd.Index]:
        """Counts [texts, words] and their vocabulary, in alphabetical order."""
        with _tokenising():
            prepared, vectoriser = self._ready(texts), self._steps.vectoriser()
            counts = sparse.csr_array(vectoriser.fit_transform(prepared))
        words = vectoriser.get_feature_names_out().tolist()
        if not (self.options["keep_plurals"] and self.options["keep_numbers"]):
            counts, words = merged_forms(counts, words, self._steps, self.options["keep_numbers"])
        counts = compact(counts)
        if self.options.get("binary"):
            counts.data[:] = 1
        kept = frequent_enough(counts, self.options)
        if not kept.any():
            raise InputError(_NO_WORDS)
        vocabulary = checked_vocabulary(words)
        return (counts, vocabulary) if kept.all() else (compact(counts[:, kept]), vocabulary[kept])

    def count_known(self, texts: Iterable[Any], vocabulary: Any) -> sparse.csr_array:
        """Counts over a given vocabulary; other words are left out."""
        vocabulary = checked_vocabulary(vocabulary)
        indices, values, starts = array("i"), array("i"), [0]
        with _tokenising():
            prepared = self._ready(texts)
            analyse, column = self._steps.analyser(), self._lookup(vocabulary)
            for text in prepared:
                found = Counter(map(column, analyse(text)))
                found.pop(-1, None)
                indices.extend(found)
                values.extend([1] * len(found) if self.options.get("binary") else found.values())
                starts.append(len(indices))
        shape = (len(starts) - 1, len(vocabulary))
        return compact(sparse.csr_array((np.array(values), np.array(indices), starts), shape))

    def columns(self, terms: Iterable[str], vocabulary: pd.Index) -> np.ndarray:
        """The column that each word or phrase would be counted in, or -1."""
        terms = list(terms)
        if self._unsaved() or not self._steps.has_words:
            return np.full(len(terms), -1)
        split, column = self._steps.words, self._lookup(vocabulary)
        return np.array([column(" ".join(split(self._steps.prepare(t)))) for t in terms], int)

    def to_json(self) -> dict[str, Any]:
        """The options as plain data. A function is stored by its name only."""

        def plain(value: Any) -> Any:
            if callable(value) or isinstance(value, _Unsaved):
                return {"function": getattr(value, "__qualname__", type(value).__name__)}
            return np.asarray(value).tolist() if isinstance(value, tuple | np.generic) else value

        saved = {name: plain(value) for name, value in self.options.items()}
        if self.options["language"]:
            saved["usual_stop_words"] = sorted(self._steps.usual_stop_words)
        return saved

    @classmethod
    def from_json(cls, saved: dict[str, Any], **supplied: Any) -> "Tokeniser":
        """The tokeniser that `to_json` described; `supplied` gives its functions again."""
        if names_a_file(saved):
            raise ValueError("a saved tokeniser holds its lists of words itself")
        options = {
            name: _Unsaved(str(value.get("function"))) if isinstance(value, dict) else value
            for name, value in saved.items()
        }
        usual: Any = options.pop("usual_stop_words", None)
        tokeniser = cls(**{**PLAIN_WORDS, **options, **supplied})  # format 1 had only plain steps
        if usual is not None and not supplied.keys() & {"language", "stop_words"}:
            tokeniser.usual_stop_words = [str(word) for word in usual]
        return tokeniser

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("options", "notes", "usual_stop_words")}

    def __repr__(self) -> str:
        saved = self.to_json()
        shown = ", ".join(f"{name}={saved[name]!r:.60}" for name in self.options)
        return f"Tokeniser({shown})"

    @cached_property
    def _steps(self) -> Steps:
        return Steps(self.options, self.usual_stop_words)

    def _unsaved(self) -> list[str]:
        return [name for name, value in self.options.items() if isinstance(value, _Unsaved)]

    def _ready(self, texts: Iterable[Any]) -> list[Any]:
        """The texts to split, with what the options leave open settled."""
        options = self.options
        for name in self._unsaved():
            raise InputError(
                f"The texts were read with {name}={options[name].__qualname__}, a function that is "
                f"not saved: pass it again, as in pt.load(path, {name}=...)."
            )
        prepared = list(self._prepared(texts))
        shares = None
        if options["language"] is None:
            shares = languages.recognise(prepared)
            options["language"] = list(shares) or ["en"]
        if not self.notes:
            self.notes.append(language_note(options, shares))
        if options.get("phrases") == "auto" and (steps := Steps(options)).has_words:
            prose = [text for text in prepared if isinstance(text, str)]
            found = find_phrases(
                prose, steps.prepare, steps.pieces, steps.stop_words, steps.singular
            )
            options["phrases"] = found
            self.notes.append(f"Found {len(found):,} phrases, which count as one word each.")
        return prepared

    def _prepared(self, texts: Iterable[Any]) -> Iterator[Any]:
        own_analyser = callable(self.options.get("analyzer"))
        for text in as_texts(texts):
            if isinstance(text, list | tuple | np.ndarray) and not own_analyser:
                text = " ".join(map(str, text))
            if isinstance(text, str):
                plain = self.options["keep_markup"]
                yield composed(text if plain else without_addresses(without_markup(text)))
            elif isinstance(text, list | tuple | np.ndarray | bytes):
                yield text
            else:
                yield "" if is_missing(text) else str(text)

    def _lookup(self, vocabulary: pd.Index) -> Callable[[str], int]:
        """A term's column: that of its own spelling, or else of another form of it."""
        if vars(self).get("_known", (None,))[0] is not vocabulary:
            key, words = self._steps.key, vocabulary.tolist()
            spelled = {word: column for column, word in enumerate(words)}
            by_key = cache(lambda: {key(word): spelled[word] for word in reversed(words)})

            @cache
            def column(term: str) -> int:
                return spelled[term] if term in spelled else by_key().get(key(term), -1)

            self._known = vocabulary, column
        return self._known[1]


@contextmanager
def _tokenising() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, re.error) as error:
        if "empty vocab" in str(error):
            raise InputError(_NO_WORDS) from error
        raise InputError(f"The texts cannot be tokenised: {error}") from error


def as_texts(texts: Any) -> Iterable[Any]:
    if isinstance(texts, str | bytes | pd.DataFrame) or not isinstance(texts, Iterable):
        raise InputError(f"Texts must be a list of strings, not one {type(texts).__name__}.")
    return texts
