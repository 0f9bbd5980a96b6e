"""People's names: lists of them, their parts, and whether two could be one person's."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from ppl_topics.tables.ids import id_text
from ppl_topics.tables.lists import list_items

_INITIALS = re.compile(r"(?:[^\W\d_]\.[- ]?)+|[A-Z]{1,2}|Jr\.?|Sr\.?|III")
_TRAILING_INITIALS = re.compile(r"(?:[^\W\d_]\.-?)+[^\W\d_]?|[A-Z]{1,3}(?:-[A-Z])?\.?")
_PARTICLES = {"van", "von", "der", "den", "de", "del", "della", "di", "da", "dos", "la", "le", "el"}
_NOT_LETTERS = re.compile(r"[\W_]+")
_NOBODY = {
    *("anonymous", "anon", "unknown", "etal", "na", "none", "others", "deleted", "removed"),
    *("noauthornameavailable", "noauthoridavailable", "noauthoridfound", "automoderator", "null"),
}
# Each is borne by millions, so that it identifies nobody with an initial alone.
_COMMON_SURNAMES = frozenset(
    """wang li zhang liu chen yang huang zhao wu zhou xu sun ma zhu hu guo he gao lin luo zheng
    liang xie song tang han feng deng cao peng zeng xiao tian dong yuan pan yu jiang cai du ye
    cheng su wei lu lv ding ren shen yao cui zhong tan fan jin shi liao jia xia fu fang bai zou
    meng xiong qin qiu yin xue yan duan lei hou long tao gu mao hao gong shao wan qian dai mo kong
    xiang chang wen kang qi ji hong chan wong lee ng leung lau lam ho cheung chow chiu hsu tsai kuo
    chou hsieh chu lai chung lo lim kim park choi jung jeong cho yoon jang shin oh seo kwon hwang
    ahn yoo jeon nguyen tran le pham hoang sato suzuki takahashi tanaka watanabe ito yamamoto
    nakamura kobayashi kato yoshida yamada sasaki yamaguchi matsumoto inoue kimura singh kumar
    sharma gupta patel das shah jain kaur devi yadav verma mishra reddy rao khan ali ahmed ahmad
    hussain rahman islam hassan mohamed ibrahim smith johnson williams brown jones miller davis
    wilson taylor anderson thomas martin garcia rodriguez martinez hernandez lopez gonzalez perez
    sanchez fernandez silva santos oliveira souza pereira ferreira costa muller mueller schmidt
    ivanov yilmaz xing zhai lyu yi si you bao zhuang niu ge mu qu ou koh roy ghosh joshi srivastava
    chatterjee bhattacharya banerjee mukherjee agarwal pandey nair alam saeed chowdhury iqbal malik
    white moore jackson thompson harris clark lewis walker young""".split()  # noqa: SIM905
)


class Name(NamedTuple):
    """Without case, accents or punctuation."""

    surname: str
    given: tuple[str, ...]  # names or initials
    is_distinctive: bool = False  # in its collection, although its surname is common

    @property
    def initial(self) -> str:
        return self.given[0][0] if self.given else ""

    @property
    def is_full(self) -> bool:
        return any(len(name) > 1 for name in self.given)

    @property
    def is_common(self) -> bool:
        return bool(self.given) and self.surname in _COMMON_SURNAMES

    @property
    def is_ambiguous(self) -> bool:
        return self.is_common and not self.is_full and not self.is_distinctive

    def could_be(self, other: "Name") -> bool:
        """As "Eck, N." could be "Nees Jan Eck"."""
        if self.surname != other.surname:
            return False
        if self.given == other.given or "".join(self.given) == "".join(other.given):
            return True
        pairs = [sorted(pair, key=len) for pair in zip(self.given, other.given, strict=False)]
        return bool(pairs) and all(short in (long, long[0]) for short, long in pairs)


def unaccented(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def folded(text: str) -> str:
    """Letters and digits only, without case or accents."""
    plain = unaccented(text)
    return plain if plain.isalnum() else _NOT_LETTERS.sub("", plain)


@lru_cache(maxsize=2**16)
def parsed_name(text: str, surname_first: bool = False) -> Name:
    """From "Eck, Nees Jan", "Eck NJ", "Eck N.J." or "Nees Jan Eck"."""
    surname, comma, rest = text.partition(",")
    words, given = surname.split(), rest.partition(",")[0].split()
    initials: list[str] = []
    while len(words) > 1 and _TRAILING_INITIALS.fullmatch(words[-1]):
        if comma and words[-1].isalpha():
            break
        initials.insert(0, words.pop())
    while len(given) > 1 and given[-1] in _PARTICLES:  # "Berg, Jan van der"
        words.insert(0, given.pop())
    if initials:
        given = initials
    elif not comma and len(words) > 1:
        particles = (n for n, word in enumerate(words) if n and word.lower() in _PARTICLES)
        cut = next(particles, -1)
        words, given = (words[:-1], words[-1:]) if surname_first else (words[cut:], words[:cut])
    parts = [part for word in given for part in _NOT_LETTERS.split(word) if part]
    # "NJ" is two initials, but "NEES" is a name.
    parts = [p for part in parts for p in (part if part.isupper() and len(part) < 4 else [part])]
    return Name(folded("".join(words)), tuple(filter(None, map(folded, parts))))


def name_key(name: str) -> str:
    """`Author, A.` and `AUTHOR A` are one spelling."""
    return re.sub(r"[\s.,\-\[\]/]+", "", unicodedata.normalize("NFKC", name)).casefold()


@lru_cache(maxsize=2**16)
def is_somebody(name: str) -> bool:
    key = name_key(name)
    return bool(key) and key not in _NOBODY


def split_names(cells: Iterable[Any], *, anonymous: bool = False) -> list[list[str]]:
    """The names in each cell.

    Commas separate them in a column with no other separator, and after initials.
    `anonymous` keeps such entries as "[Anonymous]", which hold a place in a list of ids.
    """
    cells = list(cells)
    texts = [cell for cell in cells if isinstance(cell, str) and list_items(cell) is None]
    marked = any(re.search("[;|\n]", text) for text in texts)
    separator = "[;|\n]" if marked else " and | & "
    by_commas = not marked and _commas_separate(texts)
    lists = []
    for cell in cells:
        names = list_items(cell)
        if names is None:
            names = []
            for part in re.split(separator, id_text(cell)):
                names += _at_commas(part) if by_commas or _lists_people(part) else [part.strip()]
            names = list(filter(None, names))
        lists.append([name for name in names if anonymous or is_somebody(name)])
    return lists


def _lists_people(text: str) -> bool:
    """As "Olm R, Brask TA" does, though PubMed puts a semicolon before a group that follows."""
    if len(text.replace(",", " ").split()) < 4:  # two names of two words each, at the least
        return False
    parts = [part.split() for part in text.split(",")]
    signed = [len(words) > 1 and bool(_TRAILING_INITIALS.fullmatch(words[-1])) for words in parts]
    return sum(signed) > 1 and (len(parts) > 2 or not text.isupper())


def _at_commas(text: str) -> list[str]:
    names: list[str] = []
    for part in filter(None, map(str.strip, text.split(","))):
        if names and _is_initials(part, names[-1]):
            names[-1] += f", {part}"
        else:
            names.append(part)
    return names


def _is_initials(part: str, previous: str) -> bool:
    return bool(_INITIALS.fullmatch(part)) and not _INITIALS.fullmatch(previous)


def _commas_separate(texts: list[str]) -> bool:
    """Whether "A, B" is two people, and not a surname and a given name."""
    parts = [part for text in texts for part in re.split(" and | & ", text) if "," in part]
    if any(part.count(",") > 1 or ", " not in part for part in parts):
        return True
    return all(" " in name.strip() for part in parts for name in part.split(","))
