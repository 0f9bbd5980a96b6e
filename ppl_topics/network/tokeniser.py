"""Texts to word counts, with scikit-learn's `CountVectorizer`."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.network.matrices import checked_vocabulary, compact
from ppl_topics.network.words import joining_phrases, split_words
from ppl_topics.tables.ids import is_missing

OPTIONS = (
    *("analyzer", "binary", "lowercase", "max_df", "max_features", "min_df", "ngram_range"),
    *("phrases", "preprocessor", "stop_words", "strip_accents", "token_pattern", "tokenizer"),
)


class _Unsaved:
    """Stands where a saved tokeniser had a function."""

    def __init__(self, name: str) -> None:
        self.__qualname__ = name


class Tokeniser:
    """`CountVectorizer`'s options, with English stop words by default, and `phrases`.

    `phrases` lists runs of words that count as one word, such as "bag of words".
    """

    def __init__(self, **options: Any) -> None:
        if unknown := [name for name in options if name not in OPTIONS]:
            raise InputError(
                f"Unknown option {unknown[0]!r}; the tokeniser's options are {', '.join(OPTIONS)}."
            )
        self.options: dict[str, Any] = {"stop_words": "english", **options}
        for name in ("stop_words", "phrases"):
            words = self.options.get(name)
            if isinstance(words, Iterable) and not isinstance(words, str):
                self.options[name] = sorted(map(str, words))
            elif words is not None and (name, words) != ("stop_words", "english"):
                raise InputError(f"{name} must be a list, not {words!r}.")
        if isinstance(options.get("ngram_range"), list):
            self.options["ngram_range"] = tuple(options["ngram_range"])
        self._lookup: tuple[Any, dict[str, int]] = (None, {})

    def count(self, texts: Iterable[Any]) -> tuple[sparse.csr_array, pd.Index]:
        """Counts [texts, words] and their vocabulary, in alphabetical order."""
        try:
            vectoriser = self._vectoriser()
            counts = vectoriser.fit_transform(self._prepared(texts))
        except InputError:
            raise
        except (ValueError, re.error) as error:
            if any(
                sign in str(error) for sign in ("empty vocab", "no terms remain", "< documents")
            ):
                raise InputError(
                    "No words are left after tokenising: check the text column, and the options "
                    "stop_words, min_df and max_df."
                ) from error
            raise InputError(f"The texts cannot be tokenised: {error}") from error
        return compact(counts), checked_vocabulary(vectoriser.vocabulary_)

    def count_known(self, texts: Iterable[Any], vocabulary: Any) -> sparse.csr_array:
        """Counts over a given vocabulary; other words are left out."""
        known, columns = self._lookup
        if known is not vocabulary:
            known = checked_vocabulary(vocabulary)
            columns = {word: column for column, word in enumerate(known.tolist())}
            self._lookup = (known, columns)
        indices, values, starts = array("i"), array("i"), [0]
        for text in self._prepared(texts):
            found = Counter(map(columns.get, self._analyse(text)))
            found.pop(None, None)
            indices.extend(found)  # type: ignore[arg-type]
            values.extend([1] * len(found) if self.options.get("binary") else found.values())
            starts.append(len(indices))
        shape = (len(starts) - 1, len(columns))
        return compact(sparse.csr_array((np.array(values), np.array(indices), starts), shape))

    def to_json(self) -> dict[str, Any]:
        """The options as plain data. A function is stored by its name only."""

        def plain(value: Any) -> Any:
            if callable(value) or isinstance(value, _Unsaved):
                return {"function": getattr(value, "__qualname__", type(value).__name__)}
            return np.asarray(value).tolist() if isinstance(value, tuple | np.generic) else value

        return {name: plain(value) for name, value in self.options.items()}

    @classmethod
    def from_json(cls, saved: dict[str, Any], **supplied: Any) -> "Tokeniser":
        """The tokeniser that `to_json` described; `supplied` gives its functions again."""
        options = {
            name: _Unsaved(str(value.get("function"))) if isinstance(value, dict) else value
            for name, value in saved.items()
        }
        return cls(**{**options, **supplied})

    def __getstate__(self) -> dict[str, Any]:
        return {"options": self.options, "_lookup": (None, {})}

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r:.60}" for name, value in self.to_json().items())
        return f"Tokeniser({shown})"

    @cached_property
    def _analyse(self) -> Callable[[Any], list[str]]:
        return self._vectoriser().build_analyzer()

    def _vectoriser(self) -> Any:
        from sklearn.feature_extraction.text import CountVectorizer

        for name, value in self.options.items():
            if isinstance(value, _Unsaved):
                raise InputError(
                    f"The texts were read with {name}={value.__qualname__}, a function that is "
                    f"not saved: pass it again, as in pt.load(path, {name}=...)."
                )
        options = {**self.options, "dtype": np.int32}
        phrases = options.pop("phrases", None)
        if options.get("analyzer", "word") != "word":
            if phrases:
                raise InputError("phrases cannot be used with an analyzer; give a tokenizer.")
            if options["stop_words"] == "english":
                options["stop_words"] = None
            return CountVectorizer(**options)
        given = CountVectorizer(**options)
        prepare = given.build_preprocessor()
        if isinstance(options["stop_words"], list):
            words = [_composed(word) for word in options["stop_words"]]
            options["stop_words"] = [*words, *map(prepare, words)]
        custom = options.get("tokenizer") or options.get("token_pattern")
        split = given.build_tokenizer() if custom else None
        if phrases:
            split = joining_phrases(split, [prepare(_composed(phrase)) for phrase in phrases])
        options.update(tokenizer=split or split_words, token_pattern=None)
        return CountVectorizer(**options)

    def _prepared(self, texts: Iterable[Any]) -> Iterator[Any]:
        own_analyser = callable(self.options.get("analyzer"))
        for text in as_texts(texts):
            if isinstance(text, str):
                yield _composed(text)
            elif isinstance(text, list | tuple | np.ndarray):
                yield text if own_analyser else _composed(" ".join(map(str, text)))
            elif isinstance(text, bytes):
                yield text
            else:
                yield "" if is_missing(text) else str(text)


def as_texts(texts: Any) -> Iterable[Any]:
    if isinstance(texts, str | bytes | pd.DataFrame) or not isinstance(texts, Iterable):
        raise InputError(f"Texts must be a list of strings, not one {type(texts).__name__}.")
    return texts


def _composed(text: str) -> str:
    """One spelling for an accented letter, whether it came as one character or two."""
    return unicodedata.normalize("NFC", text)
