"""Which column of a table is the id, the text, the references and so on."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ppl_topics.data.ids import id_key, id_text
from ppl_topics.errors import InputError
from ppl_topics.io.columns import (
    cell_text,
    column_named,
    is_list,
    listed,
    name_words,
    plain_name,
    ungrouped,
)
from ppl_topics.io.exports import EXPORTS, Export, columns_for

_KIND = re.compile(r"^t[13]_")  # Reddit puts this before the id of a comment or of a post
_ANSWERING = re.compile("parent|(?:repl(?:y|ying|ied|ies)|respon(?:se|ds|ding)|answers?)to")
_NOT_POSTS = {"user", "author", "screen", "account", "number", "count", "score"}
REMOVED = ("[deleted]", "[removed]")


def reply_columns(table: pd.DataFrame, id: Any) -> list[Any]:
    """Of the columns that are named for what a post answers, the one that holds the most ids."""
    names = [
        name
        for name in table
        if name != id
        and _ANSWERING.search(plain_name(name))
        and not name_words(name) & _NOT_POSTS
        and ("parent" not in plain_name(name) or _is_named_for_a_post(name))
    ]
    ids = list(map(id_text, table[id].tolist())) if names else []
    found = {name: sum(map(len, answered(table[name].tolist(), ids))) for name in names}
    likely = [name for name in names if found[name] or "id" in name_words(name)]
    return sorted(likely, key=lambda name: -found[name])[:1]


def _is_named_for_a_post(name: Any) -> bool:
    return bool(re.fullmatch(r"(?:comment|post)?parent(?:\w*id|comment|post)?", plain_name(name)))


def answered(parents: Iterable[Any], ids: Iterable[str]) -> list[list[str]]:
    """The id that each post answers, if it is among `ids` with or without Reddit's prefix."""
    known = {id_key(id): id for id in ids}
    bare = {_KIND.sub("", key): id for key, id in known.items()}

    def find(parent: str) -> str | None:
        found = known.get(parent) or bare.get(_KIND.sub("", parent))
        other_kind = found and _KIND.match(parent) and _KIND.match(found) and found != parent
        return None if other_kind else found

    found = (find(id_key(id_text(parent))) for parent in parents)
    return [[id] if id else [] for id in found]


# Role -> tiers of plain names. The first tier with a match decides; two matches are ambiguous.
_NAMES = {
    "doi": ["doi", "paperdoi articledoi documentdoi"],
    "id": ["id", "docid documentid paperid articleid nodeid recordid", "key identifier uid"],
    "text": ["text"],
    "title": ["title", "papertitle articletitle documenttitle", "headline"],
    "abstract": ["abstract", "body selftext content contents fulltext texts summary description"],
    "keywords": ["keywords", "authorkeywords"],
    "references": [
        "references",
        "citedreferences referencedworks refs outlinks outcitations",
        "cites citations",
    ],
    "parent": ["parentid replyto inreplyto", "parent"],
    "author_ids": ["authorids authorsid authorid"],
    "authors": ["authors", "author", "authornames"],
    "year": ["year", "publicationyear pubyear"],
    "venue": ["venue", "conference", "journal", "sourcetitle booktitle", "publicationtitle"],
    "volume": ["volume"],
    "page": ["page", "firstpage startpage pagestart", "pages"],
    "citation_count": [
        "citationcount citedbycount timescited numcitations ncitation ncitations",
        "articlecitationcount",
    ],
}
# Failing that, a name with one of these words in it, and with none of `_OTHER_THINGS`.
_WORDS = {
    "doi": {"doi"},
    "id": {"id", "pmid", "filename"},
    "title": {"title"},
    "abstract": {"abstract", "text"},
    "references": {"references", "refs", "cites"},
    "authors": {"author", "authors"},
}
_LABELS = {"label", "labels", "class", "classes", "category", "categories", "topic", "target"}
_OTHER_THINGS = _LABELS | {
    *("count", "num", "number", "n", "length", "has", "language", "type", "url", "total"),
    *("affiliation", "affiliations", "email", "keywords", "country", "address", "funding"),
    *("source", "journal", "venue", "conference", "user", "parent"),
}
_ACCESSIONS = {"pmid", "pubmedid", "lensid", "arxivid"}  # ids that hold across files, like DOIs
_ID_NAMES = " ".join(_NAMES["id"]).split()
_DECISIVE = ("id", "text", "abstract", "references")  # a wrong guess here changes the fit

KNOWN_NAMES = {name for tiers in _NAMES.values() for tier in tiers for name in tier.split()} | {
    name
    for export in EXPORTS
    for names in [*export.signs, *map(str.split, export.columns.values())] * bool(export.signs)
    for name in names
} - {"source", "type", "date", "reference"}  # which are also values, or columns of links


def _sample(column: pd.Series) -> list[str]:
    cells = column.iloc[:: max(1, len(column) // 1000)].tolist()
    return [text for cell in cells if (text := cell_text(cell))]


def _typical_words(column: pd.Series) -> float:
    lengths = [len(re.findall(r"\S*[^\W\d]\S*", cell[:500])) for cell in _sample(column)]
    return sum(lengths) / max(len(lengths), 1)


def _repeats(column: pd.Series) -> bool:
    """Whether a few values fill the column, as the names of classes do."""
    cells = _sample(column)
    return 3 * len(set(cells)) < len(cells)


def _suits(role: str, column: pd.Series) -> bool:
    """Whether a column's values could play the role that a word of its name suggests."""
    cells = _sample(column)
    numbers = bool(cells) and all(re.fullmatch(r"\d+(\.0)?", cell) for cell in cells)
    if role == "id":
        others = name_words(column.name) & {"author", "authors", "cited", "reference", "references"}
        return not others and len(set(cells)) == len(cells) >= min(len(column), 1000)
    if role == "doi":
        return all(cell.count("10.") == 1 for cell in cells) and len(set(cells)) == len(cells)
    if role in ("title", "abstract") and (_repeats(column) or "id" in name_words(column.name)):
        return False
    return not numbers


def _candidates(table: pd.DataFrame, role: str, taken: list[Any]) -> list[Any]:
    free = [name for name in table if name not in taken]
    for tier in _NAMES[role]:
        if names := [name for name in free if plain_name(name) in tier.split()]:
            return names
    names = [name for name in free if name_words(name) & _WORDS.get(role, set())]
    names = [name for name in names if not name_words(name) & _OTHER_THINGS]
    return [name for name in names if _suits(role, table[name])]


def _counts_references(column: pd.Series, ids: pd.Series | None) -> bool:
    """Whether a column of lone numbers says how many works are cited, rather than which one."""
    cells = column.tolist()
    name, texts = plain_name(column.name), set(map(cell_text, cells))
    if any(map(is_list, cells)) or not all(re.fullmatch(r"\d*(\.0)?", ungrouped(t)) for t in texts):
        return False
    if ids is None or name == "citations":
        return True
    if any(not text.isdigit() and ungrouped(text) != text for text in texts) and name != "cites":
        return False  # 12,345 is two references
    return "" not in texts and (name == "cites" or not texts <= set(map(cell_text, ids.tolist())))


def _ambiguous(role: str, names: list[Any], source: str) -> InputError:
    option = "text" if role == "abstract" else role
    return InputError(
        f"Several columns of {source} could be the {option}: {listed(names)}; "
        f"choose with {option}= (--{option})."
    )


def not_a_table(source: str, first_line: Any) -> InputError:
    return InputError(
        f"{source} has no text column: it is not a table with a header, nor an export that is "
        f"read. It starts {listed(first_line)}; if each line is a document, put "
        "the line 'text' above them."
    )


def find_roles(
    table: pd.DataFrame, source: str, export: Export | None, chosen: dict[str, Any]
) -> dict[str, Any]:
    """Role -> column, and "text" -> a list of columns.

    `chosen` holds the user's choices: a column, or False for none.
    """
    roles: dict[str, Any] = {}
    for role, name in chosen.items():
        if role == "text":
            several = name if isinstance(name, list | tuple) else [name]
            roles[role] = [column_named(table, name) for name in several]
        elif name is not False:
            roles[role] = column_named(table, name)
    if export is not None:
        for role in export.columns:
            if role not in chosen and (present := columns_for(table, export, role)):
                roles[role] = next((name for name in present if _sample(table[name])), present[0])
        if not {"id", "doi", "accession"} & roles.keys():
            roles.update(("id", name) for name in _candidates(table, "id", [])[:1])
    else:
        _guess(table, source, roles, chosen)
    if "text" not in roles:
        roles["text"] = [roles[role] for role in ("title", "abstract", "keywords") if role in roles]
    if not roles["text"]:
        if table.shape[1] == 1:
            raise not_a_table(source, table)
        raise InputError(
            f"{source} has no text column, such as 'text', 'abstract' or 'title', among "
            f"{listed(table)}; name one with text= (--text)."
        )
    return roles


def _guess(table: pd.DataFrame, source: str, roles: dict[str, Any], chosen: dict[str, Any]) -> None:
    for role in _NAMES:
        if role in chosen or (role == "abstract" and "text" in roles):
            continue
        taken = [] if role in ("title", "doi") else [v for k, v in roles.items() if k != "text"]
        names = _candidates(table, role, taken)
        if role == "references":
            ids = table[roles["id"]] if "id" in roles else None
            names = [name for name in names if not _counts_references(table[name], ids)]
        if role == "parent" and "id" in roles:
            names = reply_columns(table, roles["id"]) or names
        exact_id = role == "id" and any(plain_name(name) in _ID_NAMES for name in names)
        if role == "id" and "doi" in roles and not exact_id:
            accessions = [name for name in table if plain_name(name) in _ACCESSIONS]
            roles.update(("accession", name) for name in accessions[:1])
            continue
        if role == "abstract" and set(map(plain_name, names)) == {"body", "selftext"}:
            roles["text"] = [*([roles["title"]] if "title" in roles else []), *names]  # Reddit's
        elif len(names) > 1:
            needed = role == "authors" and "references" not in roles and "text" not in roles
            if role in _DECISIVE or needed:
                raise _ambiguous(role, names, source)
        elif names:
            roles[role] = names if role == "text" else names[0]
    if "author_ids" in roles and "authors" not in chosen:
        roles.setdefault("authors", roles["author_ids"])
    if "citation_count" not in roles:
        counts = [name for name in table if plain_name(name) in ("citedby", "citations", "cites")]
        counts = [name for name in counts if name not in roles.values()]
        roles.update(("citation_count", n) for n in counts if _counts_references(table[n], None))
    if "text" in roles or "abstract" in roles:
        return
    shortest = min(20, 3 + 3 * _typical_words(table[roles["title"]])) if "title" in roles else 3
    others = [n for n in table if n not in roles.values() and not name_words(n) & _OTHER_THINGS]
    prose = [name for name in others if _typical_words(table[name]) >= shortest]
    if len(prose) > 1:
        raise _ambiguous("text", prose, source)
    # A file of lines has one column, and its first line is no header.
    alone = table.shape[1] == 1 and not re.fullmatch(r"\w+(?: [^\W\d]+)?", str(table.columns[0]))
    if prose and len(str(prose[0]).split()) <= 5 and not alone:
        roles["abstract"] = prose[0]
