"""Splitting a text into words in any script, and joining the words of phrases."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from importlib import import_module
from itertools import filterfalse
from typing import Any

from ppl_topics.errors import InputError

Splitter = Callable[[str], list[str]]

HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
KANA = "\u3041-\u3096\u30a1-\u30fa\u30fc\uff66-\uff9f"
HANGUL = "\uac00-\ud7a3"
NUMERAL = re.compile(r"[\d〇零一二三四五六七八九十百千万萬億亿兆]+")
KOREAN_EXTRA = 'the extra "korean" (pip install kiwipiepy)'

_UNSPACED = re.compile(f"([{HAN}{KANA}]+)")
# With the number before it, and short enough for Sudachi, which takes 49,149 bytes.
_UNSPACED_RUN = re.compile(rf"((?:(?<![A-Za-z\d])\d{{1,20}})?[〇{HAN}{KANA}]{{1,10000}})")
_ANY_KANA = re.compile(f"[{KANA}]")
_JAPANESE_CONTENT = {"名詞", "動詞", "形容詞", "形状詞"}  # nouns, verbs and two kinds of adjective
_JAPANESE_AUXILIARY = {"非自立可能", "助動詞語幹"}
# The affixes that are left out mean "et al.", "each" and the like.
_JAPANESE_AFFIX = re.compile(f"(?![等達様氏御第約各全本同当])[{HAN}]+")
_KOREAN_CONTENT = {"NNG", "NNP", "VV", "VA", "XR"}  # nouns, verbs, adjectives and roots
_FEW_BYTES = 60  # a text with more bytes outside ASCII is split by the pattern alone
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


def _library(name: str, need: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"These texts must be split into words by {need}.") from error


@cache
def chinese_converter(direction: str) -> Any:
    """Between traditional (t) and simplified (s) characters."""
    return import_module("opencc").OpenCC(direction)


def _is_chinese_word(word: str, tag: str) -> bool:
    return len(word) > 1 or tag.startswith("n")  # other single characters are mostly grammar


def _chinese(run: str) -> list[str]:
    # jieba knows simplified characters. The words are returned as they were written.
    simplified, words, end = chinese_converter("t2s").convert(run), [], 0
    for word, tag in import_module("rjieba").tag(simplified):
        end += len(word)
        is_quantity = tag in ("m", "t") and NUMERAL.match(word) and not NUMERAL.fullmatch(word)
        if _is_chinese_word(word, tag) and not is_quantity:
            words.append(run[end - len(word) : end] if len(run) == len(simplified) else word)
    return words


@cache
def _sudachi() -> Any:
    return import_module("sudachipy").Dictionary(dict="small").tokenizer()


def _japanese(run: str) -> list[str]:
    """Content words in their dictionary forms. A noun keeps its affixes: 図書館, not 図書."""
    words: list[str] = []
    previous = prefix = ""
    for morpheme in _sudachi().tokenize(run):
        word, (kind, subkind, detail, *_) = morpheme.dictionary_form(), morpheme.part_of_speech()
        is_affix = kind in ("接頭辞", "接尾辞") and _JAPANESE_AFFIX.fullmatch(word)
        is_counter = previous == "number" and detail.startswith("助数詞") and len(word) == 1
        if NUMERAL.fullmatch(morpheme.surface()):
            kind = "number"
            words.append(morpheme.surface())
        elif is_affix and (kind, subkind, previous) == ("接尾辞", "名詞的", "名詞"):
            words[-1] += word
        elif kind in _JAPANESE_CONTENT and subkind not in _JAPANESE_AUXILIARY and not is_counter:
            words.append(prefix + word)
        elif kind != "接頭辞":
            kind = ""
        previous, prefix = kind, word if is_affix and kind == "接頭辞" else ""
    return words


@cache
def _kiwi() -> Any:
    return _library("kiwipiepy", KOREAN_EXTRA).Kiwi(num_workers=1)


def _korean(text: str, shortest: int) -> list[str]:
    """Content words without their particles and endings, and the words of other scripts."""
    text = unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    words, end = [], 0
    for token in _kiwi().tokenize(text):
        if re.search(f"[{HANGUL}\u1100-\u11ff]", token.form):
            words += split_words(re.sub(f"[{HANGUL}]", " ", text[end : token.start]), shortest)
            end = max(end, token.end)
            if token.tag.partition("-")[0] in _KOREAN_CONTENT:
                words += token.lemma.split()
    return words + split_words(text[end:], shortest)


@cache
def _tiny_segmenter() -> Any:
    need = "the splitter that version 0.2 read them with (pip install tinysegmenter)"
    return _library("tinysegmenter", need).TinySegmenter()


def _chinese_as_in_0_2(run: str) -> list[str]:
    return [word for word, tag in import_module("rjieba").tag(run) if _is_chinese_word(word, tag)]


def _japanese_as_in_0_2(run: str) -> list[str]:
    return [
        word for word in _tiny_segmenter().tokenize(run) if re.search("[^\u3041-\u3096ー]", word)
    ]


def splitter(languages: Collection[str], rules: int, shortest: int = 2) -> Splitter:
    """Chinese, Japanese and Korean have splitters of their own."""
    if "ko" in languages:
        return partial(_korean, shortest=shortest)
    if "zh" not in languages and "ja" not in languages:
        return partial(split_words, shortest=shortest)
    runs, chinese, japanese = (
        (_UNSPACED_RUN, _chinese, _japanese)
        if rules > 1
        else (_UNSPACED, _chinese_as_in_0_2, _japanese_as_in_0_2)
    )

    def split(text: str) -> list[str]:
        if text.isascii() or not _UNSPACED.search(text):
            return split_words(text, shortest)
        text = unicodedata.normalize("NFKC", text)  # full-width letters, and half-width kana
        is_japanese = "ja" in languages and ("zh" not in languages or _ANY_KANA.search(text))
        words = []
        for number, part in enumerate(runs.split(text)):
            if number % 2:
                words += japanese(part) if is_japanese else chinese(part)
            else:
                words += split_words(part, shortest)
        return words

    return split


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
