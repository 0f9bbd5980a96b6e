"""Words in each language: splitting any script, recognising languages, stop words and plurals."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial
from itertools import filterfalse
from typing import Any

import numpy as np

from ppl_topics.errors import InputError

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


NAMES = dict(
    re.findall(
        r"(\w+) (\w+)",
        """en English, af Afrikaans, ar Arabic, bg Bulgarian, bn Bengali, ca Catalan, cs Czech,
        da Danish, de German, el Greek, eo Esperanto, es Spanish, et Estonian, eu Basque,
        fa Persian, fi Finnish, fr French, ga Irish, gl Galician, gu Gujarati, he Hebrew, hi Hindi,
        hr Croatian, hu Hungarian, hy Armenian, id Indonesian, it Italian, ja Japanese, ko Korean,
        la Latin, lt Lithuanian, lv Latvian, mr Marathi, ms Malay, nl Dutch, no Norwegian,
        pl Polish, pt Portuguese, ro Romanian, ru Russian, sk Slovak, sl Slovenian, sv Swedish,
        sw Swahili, tl Tagalog, tr Turkish, uk Ukrainian, ur Urdu, vi Vietnamese, zh Chinese""",
    )
)
# The Stopwords ISO lists hold these too, although they can be what a text is about.
_CONTENT_WORDS = {
    "de": "dasein gott jahr jahre jahren mann mensch menschen mittel ordnung recht rechte suche "
    "zeit",
    "es": "acuerdo empleo estado estados medio pais poder tiempo trabajo valor verdad",
    "fr": "droite effet essai état force mine naturel naturelle naturelles parole personne "
    "personnes pièce sein sujet valeur voie",
    "it": "caso citta consiglio forza futuro gruppo lavoro luogo mondo paese persone stato tempo "
    "uomo vita",
    "pt": "apoio caminho conselho corrente estado forma grupo local meio obra pessoas poder povo "
    "sistema tempo trabalho valor verdade área",
    "ru": "белый вода война время времени глаз голова голос город дверь деньги дорога душа жена "
    "женщина жизнь земля книга комната лицо люди мать машина мир мира москва народ нога ночь "
    "окно отец плечо работа ребенок россия рука русский свет сила слово советский стол страна "
    "улица человек дом",
}
# The Chinese list is in simplified characters.
_TRADITIONAL = str.maketrans(
    "们这个为么与于从会来对时还没说过后进关并将无论虽让给吗样种里经应该当则却尽仅总别处"
    "几开紧较据连难宁凭况亲确设属随万问许业诸着边达带点尔归换极继见结觉满内实显现",
    "們這個為麼與於從會來對時還沒說過後進關並將無論雖讓給嗎樣種裡經應該當則卻儘僅總別處"
    "幾開緊較據連難寧憑況親確設屬隨萬問許業諸著邊達帶點爾歸換極繼見結覺滿內實顯現",
)
_SAMPLE_TEXTS, _SAMPLE_LETTERS = 500, 1000
_LEAST_SHARE = 0.05  # of the texts, for a language to count
_LEAST_STOP_WORDS = 0.1  # of a text's distinct words, for it to count as in a language
_NEARLY = 0.7  # a list that finds this share of the best list's words explains a text as well
_UNSPACED_TEXT = re.compile(f"[{HAN}{KANA}]{{4}}")
_JAPANESE = re.compile(f"[{KANA}]{{2}}|[{HAN}][{KANA}][{HAN}]")
# Their stop words are too few, or are joined to other words, but their letters are their own.
_OWN_LETTERS = {
    "uk": re.compile("[іїєґ]"),
    "ko": re.compile("[\uac00-\ud7a3]"),
    "he": re.compile("[\u05d0-\u05ea]"),
    "hy": re.compile("[\u0561-\u0586]"),
}


def code_of(name: Any) -> str | None:
    """`de` for "German", "DE" or "de-AT"."""
    plain = re.split("[-_]", str(name).strip().lower())[0]
    return next((code for code, full in NAMES.items() if plain in (code, full.lower())), None)


def codes_of(names: Any) -> list[str]:
    several = isinstance(names, Iterable) and not isinstance(names, str)
    codes = []
    for name in names if several else str(names).split(","):
        if (code := code_of(name)) is None:
            known = ", ".join(sorted(NAMES.values()))
            raise InputError(f"Unknown language {name!r}; the languages are {known}.")
        codes.append(code)
    return codes


@cache
def stop_words(code: str) -> frozenset[str]:
    if code == "en":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return ENGLISH_STOP_WORDS
    from stopwordsiso import stopwords

    words = stopwords(code) - set(_CONTENT_WORDS.get(code, "").split())
    words |= {word.translate(_TRADITIONAL) for word in words if code == "zh"}
    return frozenset(word for word in words if code not in ("zh", "ja") or not word.isascii())


@cache
def _languages_by_word() -> dict[str, list[int]]:
    found = defaultdict(list)
    for number, code in enumerate(NAMES):
        for word in stop_words(code) if code not in ("zh", "ja") else ():
            found[word].append(number)
    return dict(found)


def _spaced_languages(texts: Sequence[str]) -> dict[str, float]:
    """The stop list that explains the most texts, then the one that explains most of the rest."""
    codes, by_word = list(NAMES), _languages_by_word()
    hits, sizes = np.zeros((len(texts), len(codes))), np.zeros(len(texts))
    for row, text in enumerate(texts):
        words = {word for word in split_words(text[:_SAMPLE_LETTERS].lower()) if not word.isdigit()}
        sizes[row] = len(words)
        for word in words & by_word.keys():
            hits[row, by_word[word]] += 1
        for code, letters in _OWN_LETTERS.items() if not text.isascii() else ():
            hits[row, codes.index(code)] += sum(map(bool, map(letters.search, words)))
    least = np.maximum(2, np.maximum(_LEAST_STOP_WORDS * sizes, _NEARLY * hits.max(axis=1)))
    explains, left = hits >= least[:, None], sizes > 0
    shares: dict[str, float] = {}
    while left.any():
        best = (hits * explains)[left].sum(axis=0).argmax()
        if (share := (left & explains[:, best]).mean()) < _LEAST_SHARE:
            break
        shares[codes[best]] = float(share)
        left &= hits[:, best] < np.maximum(1, _NEARLY * hits.max(axis=1))
    # Titles have too few stop words to be judged one by one.
    if shares and left.mean() > 0.25 and hits[left].any() and hits[left].sum(axis=0).argmax() == 0:
        shares.setdefault("en", float(left.mean()))
    return shares


def recognise(texts: Sequence[Any]) -> dict[str, float]:
    """Language -> the share of the texts that are plainly in it, commonest first."""
    texts = [text for text in texts if isinstance(text, str) and text]
    if not texts:
        return {}
    shares = _spaced_languages(texts[:: -(-len(texts) // _SAMPLE_TEXTS)])
    unspaced = Counter(
        "ja" if _JAPANESE.search(text) else "zh"
        for text in texts
        if not text.isascii() and _UNSPACED_TEXT.search(text)
    )
    if unspaced["ja"] > unspaced["zh"]:  # a Japanese title may have no kana
        unspaced["ja"] += unspaced.pop("zh", 0)
    if unspaced and not shares and unspaced.total() < len(texts):
        shares["en"] = 1 - unspaced.total() / len(texts)
    shares.update((code, count / len(texts)) for code, count in unspaced.items())
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


# The singular that a word shares with its plural.
#
# The dictionaries of `simplemma` give a word's base form. That is taken only where the difference
# is a plural ending, so "models" meets "model", and "learning" does not meet "learn".

_ROMANCE = "s> es> "
# Plural ending > singular ending. A guess at an unknown word takes the first that fits.
_ENDINGS = {
    "en": "ies>y sses>ss shes>sh ches>ch xes>x s> es> es>is ices>ex ices>ix ves>f ves>fe men>man "
    "ren> ice>ouse eet>oot eeth>ooth eese>oose i>us ae>a a>on a>um ora>us",
    "fr": "s> aux>al aux>ail x>",
    "es": _ROMANCE + "ces>z",
    "pt": _ROMANCE + "ões>ão ães>ão is>l eis>il ns>m",
    "gl": _ROMANCE + "is>l",
    "ca": _ROMANCE + "es>a ns> os> ques>ca gues>ga",
    "it": "i>o i>e i>a i>io e>a chi>co ghi>go che>ca ghe>ga ce>cia ge>gia",
    "de": "> e> n> en> er> s> en>um en>a ien> en>us",
    "nl": "en> s> n> eren> heden>heid a>um",
    "sv": "ar> er> or>a ar>e r> n> lar>el",
    "da": "er> r> e>",
    "no": "er> r> ere>er",
}
# Here an ending marks number and case at once, so all the forms of a word count as one.
_FUSED = {"bg", "cs", "el", "hr", "pl", "ro", "ru", "sk", "sl", "uk", "fi", "hu", "tr", "lt", "lv"}
_DICTIONARIES = {"no": "nb", "hr": "hbs"}
_NOT_PLURALS = {"data", "media", "aids", "sars", "mars", "https", "goods", "odds", "lens", "bias"}
_SHORTEST = 4


def _outline(word: str) -> str:
    """Without what a plural may change in the stem: Maus, Mäuse; boom, bomen; huis, huizen."""
    plain = unicodedata.normalize("NFD", word).encode("ascii", "ignore").decode()
    return re.sub(r"(.)\1", r"\1", plain).replace("v", "f").replace("z", "s")


@cache
def _endings(language: str) -> list[tuple[str, str]]:
    return re.findall(r"(\w*)>(\w*)", _ENDINGS[language])


def _singular(word: str, language: str) -> str | None:
    """None if the language has nothing to say of this word."""
    if language in _ENDINGS:
        guesses = [word.removesuffix(a) + b for a, b in _endings(language) if word.endswith(a)]
        if not guesses:
            return None
    import simplemma

    dictionary = _DICTIONARIES.get(language, language)
    asked = word.capitalize() if language == "de" else word  # as a noun
    lemma = simplemma.lemmatize(asked, dictionary, low_memory=language != "en").lower()
    if lemma == word:
        if simplemma.is_known(asked, dictionary, low_memory=language != "en"):
            return word
        regular = language in _ENDINGS and language != "de" and re.search("[^s]s$", word)
        return guesses[0] if regular else None  # such as "isosurfaces"
    if language in _FUSED or _outline(lemma) in map(_outline, guesses):
        return lemma
    return word


def singulars(languages: Sequence[str]) -> Callable[[str], str]:
    """A function from a word to its singular, which remembers its answers."""
    languages = [code for code in languages if code in _ENDINGS or code in _FUSED]

    @cache
    def singular(word: str) -> str:
        lower = word.lower()
        if len(word) < _SHORTEST or lower in _NOT_PLURALS or not word[-2:].isalpha():
            return word
        answers = (_singular(lower, language) for language in languages)
        found = next((answer for answer in answers if answer not in (None, lower)), None)
        if found is None:
            return word
        if word == lower:
            return found
        return "".join(
            a if a.lower() == b else b for a, b in zip(word.ljust(len(found)), found, strict=False)
        )

    return singular
