"""Texts to word counts."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data import languages, repeats, word_options
from ppl_topics.data.ids import is_missing
from ppl_topics.data.matrices import checked_vocabulary, compact
from ppl_topics.data.splitting import KOREAN_EXTRA, NUMERAL
from ppl_topics.data.word_options import Steps, composed
from ppl_topics.errors import InputError
from ppl_topics.io.markup import without_addresses, without_markup

Languages = tuple[str, ...]  # of one text

_SAMPLE_TEXTS = 2000  # in which the languages and the boilerplate are found
_ALL_NUMBERS = 0.9  # past this share of the tokens, numbers stand for words
_NO_WORDS = (
    "No words are left after tokenising: check the text column, and the options stop_words, "
    "min_df and max_df."
)


class _Unsaved:
    """Stands where a saved tokeniser had a function."""

    def __init__(self, name: str) -> None:
        self.__qualname__ = name


class Tokeniser:
    """Counts words, with the options that `DocumentNetwork.from_texts` describes.

    `rules=1` gives the steps of version 0.2, where every language's apply to every text.
    The first texts that it counts settle `language`, `boilerplate` and `phrases`, in `options`.
    """

    _known: tuple[Any, Any] = None, None  # the last vocabulary, and its `_lookup`

    def __init__(self, **options: Any) -> None:
        self.options = word_options.checked_options(options)
        self.notes: list[str] = []  # sentences on what was settled
        self.stop_lists: dict[str, frozenset[str]] = {}  # by language; they are saved with it
        # With several languages, a word's spelling does not tell which forms it stands for.
        self.shown: dict[str, str] | None = None  # key -> word, where they differ

    def count(self, texts: Iterable[Any]) -> tuple[sparse.csr_array, pd.Index]:
        """Counts [texts, words] and their vocabulary, in alphabetical order."""
        with _tokenising():
            texts, codes = self._ready(texts)
            order, numbers = self.options["language"].index, count()
            found: dict[Steps, dict[str, int]] = {
                self._steps(each): defaultdict(numbers.__next__)
                for each in sorted(set(codes), key=lambda each: [*map(order, each)])
            }
            entries = self._entries(texts, codes, lambda each: found[self._steps(each)].__getitem__)
        counts = sparse.csr_array(entries, (len(texts), next(numbers)))
        shown, merged_into = merged_forms(found, counts.sum(axis=0), self.options["keep_numbers"])
        if len(self.options["language"]) > 1 and self.options["rules"] > 1:
            self.shown = {key: word for key, word in shown.items() if key != word}
        words = {word: column for column, word in enumerate(sorted(set(shown.values())))}
        places = np.array([list(merged_into), [words[w] for w in merged_into.values()]], np.int32)
        ones = np.ones(len(merged_into), counts.dtype)
        counts = counts @ sparse.csr_array((ones, tuple(places)), (counts.shape[1], len(words)))
        counts = self._finished(counts)
        kept = frequent_enough(counts, self.options)
        if not kept.any():
            raise InputError(_NO_WORDS)
        vocabulary = checked_vocabulary(list(words))
        return (counts, vocabulary) if kept.all() else (compact(counts[:, kept]), vocabulary[kept])

    def count_known(self, texts: Iterable[Any], vocabulary: Any) -> sparse.csr_array:
        """Counts over a given vocabulary; other words are left out."""
        vocabulary = checked_vocabulary(vocabulary)
        with _tokenising():
            texts, codes = self._ready(texts)
            values, columns, starts = self._entries(texts, codes, self._lookup(vocabulary))
        counts = sparse.csr_array((values, columns + 1, starts), (len(texts), len(vocabulary) + 1))
        return self._finished(counts[:, 1:])

    def columns(self, terms: Iterable[str], vocabulary: pd.Index) -> np.ndarray:
        """The column that each word or phrase would be counted in, in any language; or -1."""
        lookup = self._lookup(vocabulary)
        found = (
            (lookup(codes)(" ".join(words)) for codes, words in self._readings(term))
            for term in terms
        )
        return np.array([next((c for c in columns if c >= 0), -1) for columns in found], int)

    def words_of(self, phrase: str) -> list[str]:
        """The words that a phrase would be counted as."""
        return next((words for _, words in self._readings(phrase)), phrase.split())

    def to_json(self) -> dict[str, Any]:
        """The options as plain data. A function is stored by its name only."""

        def plain(value: Any) -> Any:
            if callable(value) or isinstance(value, _Unsaved):
                return {"function": getattr(value, "__qualname__", type(value).__name__)}
            return np.asarray(value).tolist() if isinstance(value, tuple | np.generic) else value

        saved = {name: plain(value) for name, value in self.options.items()}
        if self.options["language"]:
            saved["stop_lists"] = {code: sorted(self._stop_list(code)) for code in self._listed()}
        if self.shown is not None:
            saved["shown"] = self.shown
        return saved

    @classmethod
    def from_json(cls, saved: dict[str, Any], **supplied: Any) -> "Tokeniser":
        """The tokeniser that `to_json` described; `supplied` gives its functions again."""
        if word_options.names_a_file(saved):
            raise ValueError("a saved tokeniser holds its lists of words itself")
        saved = dict(saved)
        lists, shown = saved.pop("stop_lists", {}), saved.pop("shown", None)
        usual = saved.pop("usual_stop_words", None)  # format 2 had one list for all its languages
        options = {
            name: _Unsaved(str(value.get("function"))) if isinstance(value, dict) else value
            for name, value in saved.items()
        }
        # Formats 1 and 2 name no rules, and format 1 had only plain steps.
        tokeniser = cls(**{**word_options.PLAIN_WORDS, **options, **supplied})
        if not supplied.keys() & {"language", "stop_words"}:
            lists = dict(lists) if usual is None else dict.fromkeys(tokeniser._listed(), usual)
            tokeniser.stop_lists = {code: frozenset(map(str, lists[code])) for code in lists}
        if shown is not None:
            tokeniser.shown = {key: str(word) for key, word in dict(shown).items()}
        return tokeniser

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("options", "notes", "stop_lists", "shown")}

    def __repr__(self) -> str:
        saved = self.to_json()
        shown = ", ".join(f"{name}={saved[name]!r:.60}" for name in self.options)
        return f"Tokeniser({shown})"

    def _stop_list(self, code: str) -> frozenset[str]:
        if code in self.stop_lists:
            return self.stop_lists[code]
        if code == "en" and self.options["rules"] == 1:
            from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

            return ENGLISH_STOP_WORDS
        return languages.stop_words(code)

    def _stopped(self, codes: Iterable[str]) -> list[str]:
        """The languages whose stop words a text in these languages loses."""
        choice = self.options["stop_words"]
        if not isinstance(choice, str):
            return []
        return list(codes) if choice == "auto" else languages.codes_of(choice)

    def _listed(self) -> list[str]:
        codes = self.options["language"] or ["en"]
        return codes + self._stopped(codes)

    @cached_property
    def _steps(self) -> Callable[[Languages], Steps]:
        @cache
        def steps(codes: Languages) -> Steps:
            return Steps(
                self.options, codes, set().union(*map(self._stop_list, self._stopped(codes)))
            )

        return steps

    def _unsaved(self) -> list[str]:
        return [name for name, value in self.options.items() if isinstance(value, _Unsaved)]

    def _readings(self, term: str) -> Iterator[tuple[Languages, list[str]]]:
        """A term's words in each language. A lone word is too short to tell which it is in."""
        codes = self.options["language"] or ["en"]
        for each in zip(codes) if self.options["rules"] > 1 else [tuple(codes)]:
            if not self._unsaved() and (steps := self._steps(each)).has_words:
                yield each, steps.words(steps.prepare(term))

    def _ready(self, texts: Iterable[Any]) -> tuple[list[Any], list[Languages]]:
        """The texts to split and their languages, with what the options leave open settled."""
        options = self.options
        for name in self._unsaved():
            raise InputError(
                f"The texts were read with {name}={options[name].__qualname__}, a function that is "
                f"not saved: pass it again, as in pt.load(path, {name}=...)."
            )
        texts, is_first = list(self._prepared(texts)), not self.notes
        how, notes = "named", list[str]()
        if not options["keep_boilerplate"]:
            texts, notes = self._without_boilerplate(texts)
        if options["language"] is None:
            prose = [text for text in texts if isinstance(text, str) and text]
            found = (
                languages.recognise(prose, repeats.sample_of(prose, _SAMPLE_TEXTS)) if prose else []
            )
            options["language"], how = found or ["en"], "recognised" if found else "assumed"
        if options["rules"] == 1 or len(options["language"]) == 1:
            codes = [tuple(options["language"])] * len(texts)
        else:
            lists = {code: self._stop_list(code) for code in options["language"]}
            codes = [languages.languages_of(text, lists) for text in texts]
        if "ko" in options["language"] and options["rules"] > 1 and "keep_particles" not in options:
            options["keep_particles"] = find_spec("kiwipiepy") is None
            if options["keep_particles"]:
                notes.append(f"Korean words keep their particles, for want of {KOREAN_EXTRA}.")
        if options.get("phrases") == "auto":
            options["phrases"] = self._phrases(texts, codes)
            notes.append(
                f"Found {len(options['phrases']):,} phrases, which count as one word each."
            )
        if is_first:
            sizes = Counter(each[0] for each in codes)
            self.notes = [_language_note(options, sizes, how), *notes]
        return texts, codes

    def _without_boilerplate(self, texts: list[Any]) -> tuple[list[Any], list[str]]:
        if "boilerplate" not in self.options:
            sample = repeats.sample_of((t for t in texts if isinstance(t, str)), _SAMPLE_TEXTS)
            self.options["boilerplate"] = repeats.find_boilerplate(sample)
        if not (sentences := list(map(str, self.options["boilerplate"]))):
            return texts, []
        remove = repeats.sentence_remover(sentences)
        left = [remove(text) if isinstance(text, str) else text for text in texts]
        changed = sum(after is not before for before, after in zip(texts, left, strict=True))
        return left, [repeats.boilerplate_note(sentences, changed)]

    def _phrases(self, texts: list[Any], codes: list[Languages]) -> list[str]:
        groups = defaultdict(list)
        for text, each in zip(texts, codes, strict=True):
            if isinstance(text, str) and self._steps(each).has_words:
                groups[self._steps(each)].append(text)
        return sorted({p for steps in groups for p in repeats.find_phrases(groups[steps], steps)})

    def _entries(
        self, texts: list[Any], codes: list[Languages], column_of: Callable[[Languages], Any]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, columns and row starts of a matrix of the texts' terms."""
        steps = {each: (self._steps(each).analyser(), column_of(each)) for each in set(codes)}
        values, columns, starts = array("i"), array("i"), [0]
        for text, each in zip(texts, codes, strict=True):
            analyse, column = steps[each]
            found = Counter(analyse(text))
            columns.fromlist([*map(column, found)])
            values.fromlist([*found.values()])
            starts.append(len(columns))
        index = np.int32 if len(columns) < 2**31 else np.int64
        return np.asarray(values), np.asarray(columns), np.array(starts, index)

    def _finished(self, counts: sparse.csr_array) -> sparse.csr_array:
        counts = compact(counts)
        if self.options.get("binary"):
            counts.data[:] = 1
        return counts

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

    def _lookup(self, vocabulary: pd.Index) -> Callable[[Languages], Callable[[str], int]]:
        """A term's column in each language: that of its own spelling, or of another form of it."""
        if self._known[0] is not vocabulary:
            words = vocabulary.tolist()
            spelled = {word: column for column, word in enumerate(words)}

            @cache
            def lookup(codes: Languages) -> Callable[[str], int]:
                key, shown = self._steps(codes).key, self.shown
                if shown is not None:
                    return cache(lambda term: spelled.get(shown.get(key(term), key(term)), -1))
                by_key = cache(lambda: {key(word): spelled[word] for word in reversed(words)})
                return cache(lambda t: spelled[t] if t in spelled else by_key().get(key(t), -1))

            self._known = vocabulary, lookup
        return self._known[1]


def merged_forms(
    found: Mapping[Steps, Mapping[str, int]], totals: np.ndarray, keep_numbers: bool
) -> tuple[dict[str, str], dict[int, str]]:
    """The word that is shown for each key, and the word that each term's column joins.

    `found` has the columns of each language's terms, the usual language first. A word is shown in
    its commonest form. Bare numbers, and forms of the user's stop words, join no word.
    """
    numbers = set()
    for steps, columns in found.items() if not keep_numbers else ():
        phrases = set(steps.replacements.values())
        numbers |= {c for term, c in columns.items() if _has_number(term) and term not in phrases}
    if totals[list(numbers)].sum() > _ALL_NUMBERS * totals.sum():
        numbers = set()
    shown: dict[str, str] = {}
    taken, merged_into, uses = set(), {}, totals.tolist()
    for steps, columns in found.items():
        stopped = set(map(steps.key, steps.own_stop_words)) if steps.has_words else set()
        for term in sorted(columns, key=lambda term: (-uses[columns[term]], len(term), term)):
            if columns[term] in numbers or (key := steps.key(term)) in stopped:
                continue
            if key not in shown:  # Spanish "planes" is shown as "plan" if English has "planes"
                shown[key] = key if term in taken else term
                taken.add(shown[key])
            merged_into[columns[term]] = shown[key]
    return shown, merged_into


def _has_number(term: str) -> bool:
    if term.isascii() and term.isalpha():
        return False
    return any(word.isdigit() or NUMERAL.fullmatch(word) for word in term.split(" "))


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


def _language_note(options: Mapping[str, Any], texts: Counter[str], how: str) -> str:
    """`texts` counts those in each language, which were "named", "recognised" or "assumed"."""
    each = [languages.NAMES[code] for code in options["language"]]
    if len(each) > 1 and options["rules"] > 1:
        shares = (max(texts[code] / (texts.total() or 1), 0.001) for code in options["language"])
        each = [f"{name} ({share:.1%})" for name, share in zip(each, shares, strict=True)]
    names = " and ".join(filter(None, [", ".join(each[:-1]), each[-1]]))
    note = {
        "named": f"The texts are read as {names}",
        "recognised": f"The texts are in {names}",
        "assumed": "No language was recognised: using English",
    }[how]
    stop_words = options["stop_words"]
    if isinstance(stop_words, list):
        return (
            f"{note}. The {len(stop_words):,} stop words given replace the usual ones; "
            "extra_stop_words= (--extra-stop-words) would add to them."
        )
    if stop_words != "auto":
        return f"{note}."
    own = len(each) > 1 and options["rules"] > 1
    return (
        f"{note}; each loses its own stop words."
        if own
        else f"{note}, whose stop words are left out."
    )


@contextmanager
def _tokenising() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, re.error) as error:
        raise InputError(f"The texts cannot be tokenised: {error}") from error


def as_texts(texts: Any) -> Iterable[Any]:
    if isinstance(texts, str | bytes | pd.DataFrame) or not isinstance(texts, Iterable):
        raise InputError(f"Texts must be a list of strings, not one {type(texts).__name__}.")
    return texts
