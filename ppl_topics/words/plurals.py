"""The singular that a word shares with its plural.

The dictionaries of `simplemma` give a word's base form. That is taken only where the difference
is a plural ending, so "models" meets "model", and "learning" does not meet "learn".
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache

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
