"""Splitting text into words in any script, and joining words into phrases."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from itertools import filterfalse

Splitter = Callable[[str], list[str]]


_ASCII = frozenset(map(chr, range(128)))
_ASCII_SPACING = re.sub(rb"\W", b" ", bytes(range(256)))


@cache
def _pattern(shortest: int) -> re.Pattern[str]:
    # `\w` leaves out combining marks, which are the vowels of Devanagari and many other scripts.
    codes = range(0x300, 0xFE00)
    extra = "".join(chr(code) for code in codes if unicodedata.category(chr(code))[0] == "M")
    return re.compile(rf"\w[\w{extra}]{{{shortest - 1},}}")


def split_words(text: str, shortest: int = 2) -> list[str]:
    """scikit-learn's default words, except that a combining mark stays with its letter."""
    if not text.isascii():
        return _pattern(shortest).findall(text)
    words = text.encode().translate(_ASCII_SPACING).decode().split()  # faster than a pattern
    return words if shortest == 1 else list(filterfalse(_ASCII.__contains__, words))


def joining_phrases(split: Splitter | None, phrases: Iterable[str]) -> Splitter:
    """A splitter that keeps each phrase as one word; the longest phrase wins."""
    pieces = split or (lambda text: split_words(text, shortest=1))  # "vitamin d" needs its "d"
    spellings = {tuple(pieces(phrase)): " ".join(phrase.split()) for phrase in phrases}
    longest: dict[str, int] = {}
    for words in filter(None, spellings):
        longest[words[0]] = max(len(words), longest.get(words[0], 0))

    def split_and_join(text: str) -> list[str]:
        words, joined, start = list(pieces(text)), [], 0
        while start < len(words):
            word, used = words[start], 1
            for length in range(longest.get(word, 0), 1, -1):
                if phrase := spellings.get(tuple(words[start : start + length])):
                    word, used = phrase, length
                    break
            if split or len(word) > 1:
                joined.append(word)
            start += used
        return joined

    return split_and_join
