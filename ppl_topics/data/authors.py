"""People's names, and which mentions of authors are one person: by id, or else by name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import combinations, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data.ids import id_text
from ppl_topics.data.matrices import compact
from ppl_topics.io.columns import list_items, plain_name

_INITIALS = re.compile(r"(?:[^\W\d_]\.[- ]?)+|[A-Z]{1,2}|Jr\.?|Sr\.?|III")
_TRAILING_INITIALS = re.compile(r"(?:[^\W\d_]\.-?)+[^\W\d_]?|[A-Z]{1,3}(?:-[A-Z])?\.?")
_SUFFIX = re.compile(r", *(?:Jr|Sr|III?)\b\.?")
_PARTICLES = {"van", "von", "der", "den", "de", "del", "della", "di", "da", "dos", "la", "le", "el"}
_NOT_LETTERS = re.compile(r"[\W_]+")
_ASCII_PUNCTUATION = re.sub(rb"[A-Za-z0-9]", b"", bytes(range(128)))
_ASCII_LOWER = bytes(range(256)).lower()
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
_SCOPUS_ID = re.compile(r"(.*?)\s*\((\d{6,})\)")
_AUTHOR_COLUMN = re.compile(r"a[uf]|authors?(?:fullnames|names)?|authorships.*name")
_NOBODYS_IDS = ("A9999999999", "A5317838346")  # OpenAlex's unknown author, and its deleted one
_LONGER_LISTS = 0.1  # lists of three or more, for each of two, that show commas to separate
_LARGEST_TEAM = 20  # a paper's first authors, who are compared as co-authors
_MOST_SPELLINGS = 50  # that are compared under one surname and initial
# Two people share two initials about once in a hundred, so these few seldom hold a namesake.
_FEW_NAMESAKES = 10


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
    if text.isascii():  # several times as quick as the pattern
        return text.encode().translate(_ASCII_LOWER, _ASCII_PUNCTUATION).decode()
    return _NOT_LETTERS.sub("", unaccented(text))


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
    cells = [_with_plain_marks(cell) if isinstance(cell, str) else cell for cell in cells]
    texts = [cell for cell in cells if isinstance(cell, str) and list_items(cell) is None]
    marked = any(re.search("[;|\n]", text) for text in texts)
    separator = "[;|\n]" if marked else " and | & "
    if not marked and _commas_pair_off(texts):
        paired = {text: re.findall("[^,]+,[^,]+", text) for text in texts if "," in text}
        cells = [paired.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
    by_commas = not marked and _commas_separate(texts)
    lists = []
    for cell in cells:
        names = list_items(cell)
        if names is None:
            names = []
            for part in re.split(separator, id_text(cell)):
                is_list = by_commas or _lists_people(part)
                is_list = is_list or (not marked and len(_SUFFIX.sub("", part).split(",")) > 2)
                names += _at_commas(part) if is_list else [part.strip()]
            names = list(filter(None, names))
        lists.append([name for name in names if anonymous or is_somebody(name)])
    return lists


def _with_plain_marks(cell: str) -> str:
    """With the separators of Chinese and Japanese as semicolons, and without a closing "et al."."""
    cell = cell if cell.isascii() else re.sub("[；、，]", ";", cell)
    return re.sub(r",? et al\.?$", "", cell) if " et al" in cell else cell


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


def _commas_pair_off(texts: list[str]) -> bool:
    """Whether the cells run "Brask, Tilda, Olm, Ravi": no team has an odd number of parts."""
    teams = [text.split(",") for text in set(texts) if "," in text]
    surnames = [part.strip() for team in teams for part in team[::2]]
    is_even = sum(len(team) > 2 for team in teams) >= 5 and not any(len(t) % 2 for t in teams)
    return is_even and 2 * sum(" " in name for name in surnames) < len(surnames)


def _commas_separate(texts: list[str]) -> bool:
    """Whether, in a column with these cells, "A, B" is two people and not "Surname, Given"."""
    people = (part for text in set(texts) for part in re.split(" and | & ", text))
    lists = [_SUFFIX.sub("", part).split(",") for part in people]
    firsts = {parts[0].strip() for parts in lists}
    pairs = [parts for parts in lists if len(parts) == 2]

    def are_two(one: str, other: str) -> bool:
        are_handles = not other.startswith(" ") and (one + other).lower() == one + other
        return (
            other.strip() in firsts or are_handles or (" " in one.strip() and " " in other.strip())
        )

    longer = sum(len(parts) > 2 for parts in lists)
    return longer > _LONGER_LISTS * len(pairs) or 2 * sum(starmap(are_two, pairs)) > len(pairs)


class _Members(NamedTuple):
    members: sparse.csr_array  # [documents, authors], ones
    names: pd.Index  # to show; namesakes are told apart by an id or a number in brackets


class Authorship(_Members):
    # Each document's authors in the order that it lists them, as a CSR matrix's indptr and indices.
    bylines: tuple[np.ndarray, np.ndarray]


class Mention(NamedTuple):
    name: str
    ids: tuple[str, ...]  # such as "scopus:7004" and "orcid:0000-0002-1825-0097"


def _split_ids(cell: Any, names: int) -> list[tuple[str, ...]]:
    """An entry for each author, with blanks keeping their places."""
    entries = list_items(cell) or re.split(r"[;|,]", id_text(cell))
    if len(entries) > names and not entries[-1].strip():
        entries.pop()
    return [
        tuple(e.split()) if is_somebody(e) and not e.strip().endswith(_NOBODYS_IDS) else ()
        for e in entries
    ]


def lists_every_author(column: Any) -> bool:
    """Whether a column of this name is the one that a column of authors' ids goes with."""
    return bool(_AUTHOR_COLUMN.fullmatch(plain_name(column)))


def mentions_in(
    names: Iterable[Any], ids: Iterable[Any] | None, *, trusted: bool = False
) -> Iterator[list[Mention]]:
    """Each document's authors.

    Where its ids and its names do not pair off, a database's ids (`trusted`, or marked with their
    scheme) are taken without the names; otherwise whichever list is the longer.
    """
    lists = split_names(names, anonymous=True)
    for people, cell in zip(lists, [""] * len(lists) if ids is None else ids, strict=True):
        entries = [] if ids is None else _split_ids(cell, len(people))
        is_marked = any(":" in id for entry in entries for id in entry)
        if not any(entries) or (len(entries) < len(people) and not (trusted or is_marked)):
            yield list(filter(None, map(_mention, people)))
            continue
        if len(entries) != len(people):
            people = [""] * len(entries)
        yield list(filter(None, map(_mention, people, entries)))


@lru_cache(maxsize=2**16)
def _mention(person: str, ids: tuple[str, ...] | None = None) -> Mention | None:
    """Without `ids`, one may follow the name in brackets."""
    match = _SCOPUS_ID.fullmatch(person)
    if ids is None:
        ids = (f"scopus:{match[2]}",) if match else ()
    is_known = is_somebody(person) or (ids and not person)
    return Mention(match[1] if match else person, ids) if is_known else None


def only_match(name: Name, known: list[Name]) -> int | None:
    """The place of the one known name that is this name, or else of the one that could be."""
    fitting = [place for place, other in enumerate(known) if name.could_be(other)]
    fitting = [place for place in fitting if known[place] == name] or fitting
    return fitting[0] if len(fitting) == 1 and name.surname else None


def parsed_label(shown: str) -> Name:
    """An author's name as it is shown, less the brackets that tell namesakes apart."""
    return parsed_name(re.sub(r" \([^()]*\)$", "", shown))


def matched_authors(cells: Iterable[Any], names: pd.Index) -> sparse.csr_array:
    """[cells, names] of ones: which of the authors who are shown so each cell names."""
    parsed = [parsed_label(shown) for shown in names]
    bearers = defaultdict(list)
    for column, name in enumerate(parsed):
        bearers[name.surname].append(column)
    teams = list(mentions_in(cells, None))
    members = sparse.lil_array((len(teams), len(names)), dtype=np.int32)
    for row, team in enumerate(teams):
        for written, _ in team:
            name = parsed_name(written)
            place = only_match(name, [parsed[column] for column in bearers[name.surname]])
            if written in names:
                members[row, names.get_loc(written)] = 1
            elif place is not None and not name.is_ambiguous:
                members[row, bearers[name.surname][place]] = 1
    return sparse.csr_array(members)


class _People:
    """Sets of mentions. Two sets are never joined by name if one scheme gives them other ids."""

    def __init__(self, mentions: dict[int, Mention]) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # slow to import

        self.sets = DisjointSet(mentions)
        first: dict[str, int] = {}
        for number, mention in mentions.items():
            for id in mention.ids:
                if first.setdefault(id, number) != number:
                    self.sets.merge(first[id], number)
        self._schemes: dict[int, set[str]] = defaultdict(set)
        for id, number in first.items():
            self._schemes[self.sets[number]].add(id.rpartition(":")[0])

    def join(self, numbers: Iterable[int]) -> bool:
        """Make these one person, unless their ids show them to be several."""
        roots = list({self.sets[number] for number in numbers})
        if len(roots) < 2:
            return True
        # Web of Science often gives one person several of its own ids, so those do not part them.
        schemes = [s for root in roots for s in self._schemes.get(root, ()) if s != "researcherid"]
        if len(schemes) > len(set(schemes)):
            return False
        for root in roots[1:]:
            self.sets.merge(roots[0], root)
        if schemes:
            self._schemes[self.sets[roots[0]]] = set(schemes)
        return True

    def is_identified(self, number: int) -> bool:
        return bool(self._schemes.get(self.sets[number]))


def _join_by_coauthors(
    people: _People, teams: Iterable[list[tuple[int, int, Name]]], undecided: set[int]
) -> None:
    """Namesakes who wrote with the same other person are one.

    A team has each author's number, block and name. Only those of `undecided` blocks are joined.
    """
    # The blocks of two authors -> such pairs, each spelled another way.
    seen: dict[tuple[int, int], list[tuple[int, int, Name, Name]]] = defaultdict(list)
    for paper, team in enumerate(teams):
        for place, (number, block, name) in enumerate(team):
            if block not in undecided:
                continue
            is_ambiguous = name.is_ambiguous
            for _, partners_block, partner in team[:place] + team[place + 1 :]:
                if is_ambiguous and partner.is_ambiguous:  # they may well meet twice by chance
                    continue
                earlier = seen[block, partners_block]
                for other_paper, namesake, one, other in earlier:
                    if other_paper < paper and name.could_be(one) and partner.could_be(other):
                        people.join([namesake, number])
                        break
                else:
                    if len(earlier) < _MOST_SPELLINGS:
                        earlier.append((paper, number, name, partner))


def _is_one_person(names: list[Name]) -> bool:
    """Whether `_join_by_name` would join all of a block's spellings, if none has an id."""
    if len(names) == 1:
        return not names[0].is_ambiguous
    is_open = len(names) > _MOST_SPELLINGS or any(name.is_common for name in names)
    return not is_open and all(a.could_be(b) for a, b in combinations(names, 2))


def _join_by_name(people: _People, spellings: dict[Name, list[int]]) -> None:
    """Within one surname and initial: equal names, and then a shorter with the one that it fits."""
    for name, numbers in spellings.items():
        if not name.is_ambiguous and not people.join(numbers):
            people.join([number for number in numbers if not people.is_identified(number)])
    for name in spellings if len(spellings) <= _MOST_SPELLINGS else ():
        fitting = [other for other in spellings if name.could_be(other)]
        if not name.is_common and all(a.could_be(b) for a, b in combinations(fitting, 2)):
            letters = len("".join(name.given))
            fuller = [other for other in fitting if len("".join(other.given)) >= letters]
            people.join([number for other in fuller for number in spellings[other]])


def _shown(mentions: dict[Mention, int]) -> str:
    """The fullest spelling, and of those the commonest."""
    counts: dict[str, int] = defaultdict(int)
    for mention, count in mentions.items():
        if mention.name:
            counts[mention.name] += count
    if len(counts) < 2:
        return next(iter(counts), "") or _bare_id(mentions)
    return max(counts, key=lambda n: (parsed_name(n).is_full, not n.isupper(), counts[n], n))


def _bare_id(mentions: Iterable[Mention]) -> str:
    return min((re.split("[:/]", m.ids[0])[-1] for m in mentions if m.ids), default="")


def _parsed(mentions: list[Mention]) -> list[Name]:
    """Several initials identify a person, unless many people here have the same surname."""
    names = [parsed_name(mention.name) for mention in mentions]
    bearers = Counter(name.surname for name in set(names) if len(name.given) > 1)
    return [
        name._replace(is_distinctive=True)
        if name.is_ambiguous and len(name.given) > 1 and bearers[name.surname] <= _FEW_NAMESAKES
        else name
        for name in names
    ]


def _identified(distinct: list[Mention], codes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A number for each mention, equal for one person's. `codes` are their places in `distinct`."""
    names = _parsed(distinct)
    keys: dict[tuple[str, str], int] = {}  # a block is the mentions of one surname and initial
    blocks = [
        keys.setdefault((name.surname or mention.name, name.initial), len(keys))
        for mention, name in zip(distinct, names, strict=True)
    ]
    spelled: list[dict[Name, None]] = [{} for _ in keys]
    for block, name in zip(blocks, names, strict=True):
        spelled[block][name] = None
    undecided = {block for block, mention in zip(blocks, distinct, strict=True) if mention.ids}
    undecided |= {block for block, each in enumerate(spelled) if not _is_one_person(list(each))}

    # Most mentions need no comparing: those of a decided block, or with equal ids, share a number.
    is_open = np.array([block in undecided for block in blocks], bool)[codes]
    has_ids = np.array([bool(mention.ids) for mention in distinct], bool)[codes]
    numbers = len(keys) + np.where(has_ids, codes, len(distinct) + np.arange(len(codes)))
    numbers = np.where(is_open, numbers, np.array(blocks, int)[codes])
    compared = dict(zip(numbers[is_open].tolist(), codes[is_open].tolist(), strict=True))
    if not compared:
        return numbers
    people = _People({number: distinct[code] for number, code in compared.items()})
    schemes = {tuple(id.rpartition(":")[0] for id in mention.ids) for mention in distinct}
    if len(schemes) > 1 or not all(schemes):  # one scheme's ids for everyone leave nothing open
        pairs = list(zip(numbers.tolist(), codes.tolist(), strict=True))
        papers = (pairs[start:end][:_LARGEST_TEAM] for start, end in pairwise(starts.tolist()))
        teams = ([(n, blocks[c], names[c]) for n, c in each if names[c].surname] for each in papers)
        _join_by_coauthors(people, teams, undecided)
    by_block: dict[int, dict[Name, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, code in compared.items():
        if distinct[code].name:
            by_block[blocks[code]][names[code]].append(number)
    for spellings in by_block.values():
        _join_by_name(people, spellings)
    roots = np.arange(numbers.max() + 1)
    roots[list(compared)] = [people.sets[number] for number in compared]
    return roots[numbers]


def authorship(names: Iterable[Any], ids: Iterable[Any] | None = None) -> Authorship:
    """From each document's cell of names, and of ids in the same order."""
    places: dict[Mention, int] = {}
    teams = list(mentions_in(names, ids))
    listed = [places.setdefault(mention, len(places)) for team in teams for mention in team]
    distinct, codes = list(places), np.array(listed, int)
    sizes = np.array([len(team) for team in teams], int)
    # The teams are compared in alphabetical order, so that the documents' order decides nothing.
    order = np.array(sorted(range(len(teams)), key=teams.__getitem__), int)
    moved = np.argsort(np.repeat(np.argsort(order), sizes), kind="stable")
    numbers = _identified(distinct, codes[moved], np.r_[0, sizes[order].cumsum()])
    columns, starts = pd.factorize(numbers[np.argsort(moved)])[0], np.r_[0, sizes.cumsum()]
    grouped: list[dict[Mention, int]] = [{} for _ in range(columns.max(initial=-1) + 1)]
    for (column, code), count in Counter(zip(columns.tolist(), listed, strict=True)).items():
        grouped[column][distinct[code]] = count
    entries = np.ones(len(columns), np.int32), columns.copy(), starts.copy()
    members = compact(sparse.csr_array(entries, (len(starts) - 1, len(grouped)))).sign()
    found = Authorship(members, _distinct_names(grouped))
    found.bylines = starts, columns
    return found


def _distinct_names(people: list[dict[Mention, int]]) -> pd.Index:
    shown = [_shown(mentions) for mentions in people]
    bearers, seen = Counter(shown), Counter[str]()
    unidentified = Counter(
        name for name, m in zip(shown, people, strict=True) if bearers[name] > 1 and not _bare_id(m)
    )
    for number, (name, mentions) in enumerate(zip(list(shown), people, strict=True)):
        if bearers[name] > 1:
            seen[name] += not (id := _bare_id(mentions))
            shown[number] = f"{name} ({id or (seen[name] if unidentified[name] > 1 else 'no id')})"
    index = pd.Index(shown, dtype=str)
    return index.where(~index.duplicated(), index + " #" + pd.RangeIndex(len(index)).astype(str))
