"""Topics' names: those made from their words, and those that a user gives. Also lists in prose."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.data.ids import id_text
from ppl_topics.errors import InputError
from ppl_topics.io.columns import column_named
from ppl_topics.io.spreadsheets import read_back

LONGEST = 200

_TERMS = 3
_LONGEST_TERM = 40
_TITLES_READ = 500
_LEAST_TITLES, _LEAST_SHARE = 3, 0.4  # of the titles with a pair's rarer word, that hold the pair


def automatic(
    words: np.ndarray, titles: pd.Series | None, members: list[np.ndarray], kept: Mapping[int, str]
) -> list[str]:
    """The `kept` name, or else the first few top words, and more where another has the same."""
    found: list[str] = []
    for top, rows in zip(words.tolist(), members, strict=True):
        rows = rows[:: len(rows) // _TITLES_READ + 1]
        terms = _terms(top, [] if titles is None else titles.iloc[rows].tolist())
        terms = [term[:_LONGEST_TERM] for term in terms]
        longer = (", ".join(terms[:n])[:LONGEST] for n in range(_TERMS, len(terms) + 1))
        free = (name for name in longer if name not in found and name not in kept.values())
        found.append(kept.get(len(found)) or next(free, ", ".join(terms[:_TERMS])))
    return found


def _terms(words: list[str], titles: list[str]) -> list[str]:
    """The words in order, but "volume" and "rendering" as one term if the titles have it so."""
    spellings = {word + ending: word for ending in ("es", "s", "") for word in words}
    alone: Counter[str | None] = Counter()
    together: Counter[tuple[Any, Any]] = Counter()
    for title in titles:
        tokens = [spellings.get(token) for token in re.findall(r"\w+|[^\w\s-]", title.lower())]
        alone.update(set(tokens))
        together.update(sorted({(a, b) for a, b in pairwise(tokens) if a and b and a != b}))
    pairs = [
        pair
        for pair, count in together.most_common()
        if count >= max(_LEAST_TITLES, _LEAST_SHARE * min(alone[word] for word in pair))
    ]
    terms: list[str] = []
    used: list[str] = []
    for word in words:
        if not any(_same_stem(word, other) for other in used):
            term = next((p for p in pairs if word in p and not set(p) & set(used)), (word,))
            used += term
            terms.append(" ".join(term))
    return terms


def _same_stem(one: str, other: str) -> bool:
    """Such as "render" and "rendering"."""
    short, long = sorted([one, other], key=len)
    ending = long[len(short) :]
    return short == long or (len(short) > 3 and long.startswith(short) and ending.isalpha())


def topic_numbers(given: Any, topics: int) -> list[int]:
    """Each once, in order."""
    keys = given if pd.api.types.is_list_like(given) else [given]
    return sorted({_number(key, topics) for key in keys})


def _number(key: Any, topics: int) -> int:
    number = re.fullmatch(r"(?:topic[ _]?)?([0-9]{1,9})(?:[.,]0*)?", id_text(key).lower())
    if not number or int(number[1]) >= topics:
        raise InputError(f"There is no topic {key!r:.60}: they run from 0 to {topics - 1}.")
    return int(number[1])


def checked(given: Any, topics: int) -> dict[int, str]:
    """Topic -> name, from a mapping, a list in the topics' order, or a table or its file."""
    found: dict[int, str] = {}
    for key, value in _pairs(given, topics):
        topic = _number(key, topics)
        if not pd.api.types.is_scalar(value):
            raise InputError(f"The name of topic {topic} must be text, not {value!r:.60}.")
        name = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", id_text(value)).split())
        if len(name) > LONGEST:
            raise InputError(f"The name of topic {topic} is longer than {LONGEST} characters.")
        if found.setdefault(topic, name) != name:
            raise InputError(f"Topic {topic} has two names, {found[topic]!r} and {name!r}.")
    return found


def _pairs(given: Any, topics: int) -> Iterable[tuple[Any, Any]]:
    if isinstance(given, str | PathLike):
        given = _read(given)
    if isinstance(given, pd.DataFrame):
        table = given.reset_index() if given.index.name == "topic" else given
        numbers, texts = (table[column_named(table, column)] for column in ("topic", "name"))
        return [pair for pair in zip(numbers, texts, strict=True) if any(map(id_text, pair))]
    if isinstance(given, Mapping | pd.Series):
        return given.items()
    if not isinstance(given, Iterable):
        raise InputError(f'Give names by topic number, as in {{0: "Flow"}}, not {given!r:.60}.')
    if len(given := list(given)) != topics:
        raise InputError(f"There are {len(given):,} names for {topics:,} topics.")
    return enumerate(given)


def _read(path: str | PathLike[str]) -> pd.DataFrame:
    table = read_back(path, ["topic", "name"])
    try:
        return table[[column_named(table, column) for column in ("topic", "name")]]
    except InputError as error:
        message = f"{Path(path).name} must have the columns topic and name. {error}"
        raise InputError(message) from None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last
