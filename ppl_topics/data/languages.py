"""The languages: their stop words, how a text's own is recognised, and their plurals."""

import re
import tomllib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from importlib import resources
from typing import Any

from ppl_topics.data.splitting import HAN, HANGUL, KANA, chinese_converter, split_words
from ppl_topics.errors import InputError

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
_BY_SCRIPT = ("ja", "ko", "zh")  # these are recognised by their letters, the rest by their words
_ANY_KANA, _ANY_HANGUL = re.compile(f"[{KANA}]"), re.compile(f"[{HANGUL}]")
_ANY_UNSPACED, _UNSPACED_TEXT = re.compile(f"[{HAN}{KANA}]"), re.compile(f"[{HAN}{KANA}]{{4}}")
_SCRIPT_RUN = re.compile(f"[{HAN}{KANA}{HANGUL}]+")
_LEAST_LETTERS = 0.05  # the share of a text that is in such a script, for it to be in that language
_JAPANESE = re.compile(f"[{KANA}]{{2}}|[{HAN}][{KANA}][{HAN}]")
# A word with one of these letters shows its language as a stop word does.
_OWN_LETTERS = {
    "uk": re.compile("[їєґ]|[а-я]і"),
    "he": re.compile("[\u05d0-\u05ea]"),
    "hy": re.compile("[\u0561-\u0586]"),
}
_LETTERS_READ = 700  # at each end of a text
_LEAST_SHARE = 0.05  # of the texts, for the first language to be recognised
_LEAST_WORDS = 0.1  # of a text's distinct words, to show that a language is in it
_CLEAR_LEAD = 4  # stop words, by which a language wins a text without a look at the dictionaries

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
_FUSED |= {"he"}  # and here the article and prepositions are prefixes
_DICTIONARIES = {"no": "nb", "hr": "hbs"}
_NO_DICTIONARY = {"af", "bn", "eu", "gu", "mr", "ur", "vi"}
_NOT_PLURALS = {"data", "media", "aids", "sars", "mars", "https", "goods", "odds", "lens", "bias"}
_SHORTEST = 4
_ONE_ALIF = str.maketrans("أإآ", "ااا")  # the hamza is often left out
_ARABIC_ARTICLE = re.compile("^[وف]?(?:[بك]?ال|لل)(?=..)")  # with a conjunction or preposition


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
def _corrections() -> dict[str, dict[str, str]]:
    return tomllib.loads(
        resources.files(__package__).joinpath("stop_words.toml").read_text("utf-8")
    )


@cache
def stop_words(code: str) -> frozenset[str]:
    """The language's function words."""
    content, added, replaced = (
        set(_corrections()[table].get(code, "").split())
        for table in ("content", "function", "replaced")
    )
    if code == "en":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return ENGLISH_STOP_WORDS - content
    from stopwordsiso import stopwords

    words = (replaced or stopwords(code) - content) | added
    words = {unicodedata.normalize("NFC", word) for word in words}
    if code == "ar":  # "and" is written as a word's first letter
        words |= {"و" + word for word in words} - content
    if code == "ro":
        words = {respelled(word, [code]) for word in words}
    if code == "zh":
        words |= {chinese_converter(to).convert(word) for word in words for to in ("s2t", "s2tw")}
    return frozenset(word for word in words if code not in _BY_SCRIPT or not word.isascii())


def _lemma(word: str, code: str) -> str:
    import simplemma

    asked = word.capitalize() if code == "de" else word  # as a noun
    return simplemma.lemmatize(
        asked, _DICTIONARIES.get(code, code), low_memory=code != "en"
    ).lower()


@lru_cache(2**17)
def _is_known(word: str, code: str) -> bool:
    import simplemma

    if code in _NO_DICTIONARY:
        return not _is_known(word, "en")
    asked = word.capitalize() if code == "de" else word
    return simplemma.is_known(asked, _DICTIONARIES.get(code, code), low_memory=code != "en")


_ELISION = [("ʼ", "'")]  # Unicode counts this apostrophe as a letter
_RESPELLINGS = {
    "ar": [("[\u0640\u064b-\u0652]", "")],  # stretches and optional vowels
    "ca": _ELISION,
    "fr": _ELISION,
    "it": _ELISION,
    "ro": [("[şŞ]", "ș"), ("[ţŢ]", "ț")],
    "tr": [(r"(?<=\w)['’‘ʼ´`]\w+", "")],  # the suffix of a name or a number
    "uk": [("(?i)(?<=[а-я])['’](?=[яюєї])", "ʼ")],  # here the apostrophe is part of the word
}


def respelled(text: str, codes: Iterable[str]) -> str:
    """With the apostrophes and optional marks of these languages settled."""
    for code in codes:
        for pattern, replacement in _RESPELLINGS.get(code, ()):
            text = re.sub(pattern, replacement, text)
    return text


def turkish_lower(text: str) -> str:
    """The capital of i is İ, and that of ı is I, except in a foreign word such as COVID."""

    def lower(match: re.Match[str]) -> str:
        dotless = match[0].replace("I", "ı").lower()
        return match[0] if match[0].isascii() and not _is_known(dotless, "tr") else dotless

    text = re.sub(r"\b\w*İ\w*", lambda match: match[0].replace("I", "ı"), text)
    return re.sub(r"\b\w*I\w*", lower, text.replace("İ", "i")).lower()


def _is_plainly_english(text: str) -> bool:
    """A quick test that most English prose passes."""
    the = text.count(" the ") if text.isascii() else 0
    return the > 1 and the + text.count(" of ") + text.count(" and ") >= max(4, len(text) / 100)


def _distinct_words(text: str) -> set[str]:
    if len(text) > 2 * _LETTERS_READ:
        text = f"{text[:_LETTERS_READ]} {text[-_LETTERS_READ:]}"
    return {word for word in split_words(text.replace("İ", "i").lower()) if not word.isdigit()}


def _signs(words: set[str], code: str, listed: Collection[str]) -> set[str]:
    """The words that suggest a language."""
    own = filter(_OWN_LETTERS[code].search, words) if code in _OWN_LETTERS else ()
    return {*filter(listed.__contains__, words), *own}


def _spaced_languages(words: set[str], lists: Mapping[str, Collection[str]]) -> list[str]:
    signs = {code: _signs(words, code, listed) for code, listed in lists.items()}
    first, second, *_ = sorted(lists, key=lambda code: -len(signs[code]))
    lead = len(signs[first]) - len(signs[second])

    def known(code: str) -> set[str]:
        return signs[code] | {word for word in words if _is_known(word, code)}

    if lead < _CLEAR_LEAD:
        # "Man at war" has more German stop words than English ones, so the dictionaries decide.
        # It takes two more known words to leave the usual language, or one and more stop words.
        # English needs less, since the other dictionaries hold many of its words.
        scores = {code: float(len(known(code))) for code in lists}
        scores[next(iter(lists))] += 1.5
        scores[first] += (lead > 0) * (2 if first == "en" else 1)
        first = max(scores, key=scores.__getitem__)
    found, least = [first], max(3, _LEAST_WORDS * len(words))
    for code in sorted(lists, key=lambda code: -len(signs[code])):
        has_signs = len(signs[code].difference(*map(signs.__getitem__, found))) >= max(3, least / 2)
        if has_signs and len(known(code).difference(*map(known, found))) >= least:
            found.append(code)
    return found


def languages_of(text: Any, lists: Mapping[str, Collection[str]]) -> tuple[str, ...]:
    """Which of a corpus's languages a text is in: two, for an abstract with its translation.

    `lists` has each language's stop words. The usual language comes first, and is taken in doubt.
    """
    if len(lists) == 1 or not isinstance(text, str):
        return (next(iter(lists)),)
    if "en" in lists and _is_plainly_english(text):
        return ("en",)
    script = []
    if "ko" in lists and _ANY_HANGUL.search(text):
        script = ["ko"]
    elif _ANY_UNSPACED.search(text):
        script = [
            c for c in (("ja", "zh") if _ANY_KANA.search(text) else ("zh", "ja")) if c in lists
        ]
    spaced = {code: listed for code, listed in lists.items() if code not in _BY_SCRIPT}
    found = _spaced_languages(_distinct_words(text), spaced) if len(spaced) > 1 else spaced
    codes = (*script[:1], *found) if script and _script_of(text) else (*found, *script[:1])
    return codes or (next(iter(lists)),)


@cache
def _languages_by_word() -> dict[str, list[str]]:
    found = defaultdict(list)
    for code in NAMES:
        for word in stop_words(code) if code not in _BY_SCRIPT else ():
            found[word].append(code)
    return dict(found)


def _next_language(texts: Sequence[set[str]], found: list[str]) -> str | None:
    """The language with the most stop words that those found so far do not account for."""
    by_word, lists = _languages_by_word(), {code: stop_words(code) for code in found}
    votes, showing = Counter[str](), defaultdict(list)
    for words in texts:
        left = words.difference(*(_signs(words, code, lists[code]) for code in found))
        signs = Counter(code for word in left & by_word.keys() for code in by_word[word])
        for code in _OWN_LETTERS if not "".join(left).isascii() else ():
            signs[code] = len(_signs(left, code, stop_words(code)))
        for code, count in signs.items():
            if count >= max(3 if found else 2, _LEAST_WORDS * len(words)):
                votes[code] += count
                showing[code].append(words)
    for code in sorted(filter(votes.__contains__, NAMES), key=lambda code: -votes[code]):
        if not found:
            return code if len(showing[code]) >= _LEAST_SHARE * len(texts) else None
        tried = {**lists, code: stop_words(code)}
        if any(code in _spaced_languages(words, tried) for words in showing[code]):
            return code
    return None


def _script_of(text: str) -> str | None:
    """None for a text that only quotes a few words in Chinese, Japanese or Korean."""
    if text.isascii() or sum(map(len, _SCRIPT_RUN.findall(text))) < _LEAST_LETTERS * len(text):
        return None
    if len(_ANY_HANGUL.findall(text)) > len(_ANY_UNSPACED.findall(text)) / 4:
        return "ko"
    return ("ja" if _JAPANESE.search(text) else "zh") if _UNSPACED_TEXT.search(text) else None


def recognise(texts: Sequence[str], sample: Sequence[str]) -> list[str]:
    """The languages of a corpus, commonest first. Those written with spaces come from a sample."""
    scripts = Counter(filter(None, map(_script_of, texts)))
    if scripts["ja"] > scripts["zh"]:  # a Japanese title may have no kana
        scripts["ja"] += scripts.pop("zh", 0)
    spaced = [text for text in sample if not _script_of(text)]
    unsure = [_distinct_words(text) for text in spaced if not _is_plainly_english(text)]
    first = "en" if len(unsure) < len(spaced) else _next_language(unsure, [])
    found = [first or "en"] if spaced else []
    while found and (code := _next_language(unsure, found)):
        found.append(code)
    if found == ["en"] and not first and not scripts:
        return []
    shares = {code: count / len(texts) for code, count in scripts.items()}
    # English is tried in any case, since its keywords and titles may have no stop words.
    lists = {code: stop_words(code) for code in ("en", *found)}
    taken, copies = Counter[str](), Counter(texts)
    for text in spaced:
        taken[languages_of(text, lists)[0]] += copies[text]
    for code in lists if taken["en"] > taken.total() / 4 else found:
        shares[code] = taken[code] / sum(map(copies.__getitem__, sample))
    return sorted(shares, key=lambda code: (-shares[code], code))


def _outline(word: str) -> str:
    """Without what a plural may change in the stem: Maus, Mäuse; boom, bomen; huis, huizen."""
    plain = unicodedata.normalize("NFD", word).encode("ascii", "ignore").decode()
    return re.sub(r"(.)\1", r"\1", plain).replace("v", "f").replace("z", "s")


@cache
def _endings(language: str, last: str) -> list[tuple[str, str]]:
    """Those that a word with this last letter may have."""
    endings = re.findall(r"(\w*)>(\w*)", _ENDINGS[language])
    return [(plural, singular) for plural, singular in endings if plural[-1:] in ("", last)]


def _singular(word: str, language: str) -> str | None:
    """The word's lemma, where only a plural ending differs: "learning" does not meet "learn".

    None if the language has nothing to say of this word.
    """
    if language in _ENDINGS:
        endings = _endings(language, word[-1])
        guesses = [word.removesuffix(a) + b for a, b in endings if word.endswith(a)]
        if not guesses:
            return None
    lemma = _lemma(word, language)
    if lemma == word:
        if _is_known(word, language):
            return word
        regular = language in _ENDINGS and language != "de" and re.search("[^s]s$", word)
        return guesses[0] if regular else None  # such as "isosurfaces"
    if language in _FUSED or _outline(lemma) in map(_outline, guesses):
        return lemma
    return word


def _arabic_base(word: str) -> str:
    """Without its article, conjunction, preposition or regular plural ending.

    The lemma itself would go too far: that of "education" is "know".
    """
    if article := _ARABIC_ARTICLE.match(word):
        bare, lemma = word[article.end() :], _lemma(word, "ar").translate(_ONE_ALIF)
        is_root = _is_known(word, "ar") and lemma.startswith(article[0])  # as in "inflammation"
        word = word if is_root and not _ARABIC_ARTICLE.match(bare.translate(_ONE_ALIF)) else bare
    lemma = _lemma(word, "ar")
    before = word.removesuffix(lemma).removesuffix(lemma.removesuffix("ة") + "ات")
    return (lemma if re.fullmatch("[وف]?[بلك]?", before) else word).translate(_ONE_ALIF)


def singulars(languages: Sequence[str]) -> Callable[[str], str]:
    """A function from a word to the form that it shares with its plural. It keeps its answers."""
    arabic, chinese = "ar" in languages, "zh" in languages
    languages = [code for code in languages if code in _ENDINGS or code in _FUSED]

    @cache
    def singular(word: str) -> str:
        if arabic and "\u0621" <= word < "\u0700":
            return _arabic_base(word)
        if chinese and word >= "\u3400":
            return chinese_converter("t2s").convert(word)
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
