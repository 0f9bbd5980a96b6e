"""Splitting text into words in any script."""

import re
import unicodedata
from collections.abc import Callable, Collection
from functools import cache, partial
from itertools import filterfalse
from typing import Any

Splitter = Callable[[str], list[str]]

HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
KANA = "\u3041-\u3096\u30a1-\u30fa\u30fc\uff66-\uff9f"

_UNSPACED = re.compile(f"([{HAN}{KANA}]+)")
_ANY_KANA = re.compile(f"[{KANA}]")
_FEW_BYTES = 60  # beyond ASCII
_ASCII = frozenset(map(chr, range(128)))
_ASCII_SPACING = re.sub(rb"\W", b" ", bytes(range(128))) + bytes(range(128, 256))


@cache
def _pattern(shortest: int) -> re.Pattern[str]:
    # `\w` leaves out combining marks, which are the vowels of Devanagari and many other scripts.
    codes = range(0x300, 0xFE00)
    extra = "".join(chr(code) for code in codes if unicodedata.category(chr(code))[0] == "M")
    return re.compile(rf"\w[\w{extra}]{{{shortest - 1},}}")


def split_words(text: str, shortest: int = 2) -> list[str]:
    """scikit-learn's default words, except that a combining mark stays with its letter."""
    data = text.encode(errors="replace")
    if len(data) > len(text) + _FEW_BYTES:
        return _pattern(shortest).findall(text)
    # Splitting at ASCII's punctuation is faster than the pattern, and leaves it little to do.
    words, place = data.translate(_ASCII_SPACING).decode().split(), 0
    for word in [*filterfalse(str.isascii, words)] if len(data) > len(text) else ():
        place = words.index(word, place)
        words[place : place + 1] = parts = _pattern(shortest).findall(word)
        place += len(parts)
    return words if shortest == 1 else list(filterfalse(_ASCII.__contains__, words))


def _chinese(run: str) -> list[str]:
    import rjieba

    # A single character is a word only as a noun; the rest are mostly grammar.
    return [word for word, tag in rjieba.tag(run) if len(word) > 1 or tag.startswith("n")]


@cache
def _segmenter() -> Any:
    from tinysegmenter import TinySegmenter

    return TinySegmenter()


def _japanese(run: str) -> list[str]:
    # Words in hiragana alone are nearly all particles and endings.
    return [word for word in _segmenter().tokenize(run) if re.search("[^\u3041-\u3096ー]", word)]


def splitter(languages: Collection[str], shortest: int = 2) -> Splitter:
    """Chinese and Japanese, which have no spaces, are split if they are among the languages."""
    if "zh" not in languages and "ja" not in languages:
        return partial(split_words, shortest=shortest)

    def split(text: str) -> list[str]:
        if text.isascii() or not _UNSPACED.search(text):
            return split_words(text, shortest)
        text = unicodedata.normalize("NFKC", text)  # full-width letters, and half-width kana
        japanese = "ja" in languages and ("zh" not in languages or _ANY_KANA.search(text))
        words = []
        for number, part in enumerate(_UNSPACED.split(text)):
            if number % 2:
                words += _japanese(part) if japanese else _chinese(part)
            else:
                words += split_words(part, shortest)
        return words

    return split
