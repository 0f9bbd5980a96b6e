"""Which column of a table is the id, the text, the references and so on."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ppl_topics.data.dates import dating_column, holds_dates, holds_years, is_named_for_time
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
from ppl_topics.io.exports import (
    ANY,
    EXPORTS,
    FIELDS,
    TABLE,
    Export,
    columns_for,
    name_tiers,
    years_in,
)

_KIND = re.compile(r"^t[13]_")  # Reddit puts this before the id of a comment or of a post
_ANSWERING = re.compile("parent|(?:repl(?:y|ying|ied|ies)|respon(?:se|ds|ding)|answers?)to")
_NOT_POSTS = {"user", "author", "screen", "account", "number", "count", "score"}
ID_ROLES = ("id", "doi", "accession", "key")  # a record goes by the first that it has
REMOVED = ("[deleted]", "[removed]")
# If no column has one of a role's names, one may have one of these words and none of the others.
_WORDS = {
    "doi": {"doi"},
    "id": {"id", "pmid", "filename"},
    "title": {"title"},
    "abstract": {"abstract", "text"},
    "references": {"references", "refs", "cites"},
    "authors": {"author", "authors"},
    "year": {"year"},
}
_OTHER_THINGS = {
    *("label", "labels", "class", "classes", "category", "categories", "topic", "target"),
    *("count", "num", "number", "n", "length", "has", "language", "type", "url", "total"),
    *("affiliation", "affiliations", "email", "keywords", "country", "address", "funding"),
    *("source", "journal", "venue", "conference", "user", "parent", "birth", "death"),
}
_DECISIVE = ("id", "text", "abstract", "references")  # a wrong guess here changes the fit
# The names by which a header is recognised, less those that are often cells or columns of links.
KNOWN_NAMES = {
    *(n for role in FIELDS for tier in name_tiers(role, ANY, TABLE, *EXPORTS) for n in tier),
    *(name for export in EXPORTS for name in export.signs.replace(",", "").split()),
} - {"source", "type", "date", "reference", "publication", "published", "language"}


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
    if role == "year":
        return 2 * sum(map(bool, years_in(cells))) > len(cells)
    if role in ("title", "abstract") and (_repeats(column) or "id" in name_words(column.name)):
        return False
    return not numbers


def _is_as_named(role: str, column: pd.Series) -> bool:
    """Some names mean other things in other tables."""
    name = plain_name(column.name)
    if role == "citation_count" and name in ("citedby", "citations", "cites"):
        return _counts_references(column, None)
    if name in ("source", "publication"):  # it may be a file, a web page or a number
        return _suits(role, column) and not any(
            re.search(r"://|^/|\\|\.\w{3}$", c) for c in _sample(column)
        )
    if role == "subtitle":  # a film's are a text of their own
        return _typical_words(column) < 30
    return role != "date" or holds_dates(column, is_date=True) or _suits("year", column)


def _candidates(table: pd.DataFrame, role: str, taken: list[Any]) -> list[Any]:
    free = [name for name in table if name not in taken]
    for tier in name_tiers(role, ANY, TABLE):
        names = [name for name in free if plain_name(name) in tier]
        if names := [name for name in names if _is_as_named(role, table[name])]:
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
        for role in (role for role in FIELDS if role not in chosen and role not in roles):
            present = columns_for(table, export, role)
            if role == "year":
                present += columns_for(table, export, "date")
            elif role == "date":  # the column of the years is cut down to them
                present = [n for n in present if n != roles.get("year") and holds_dates(table[n])]
            if present:
                roles[role] = next((name for name in present if _sample(table[name])), present[0])
        if not set(ID_ROLES) & roles.keys() and "id" not in chosen:
            roles.update(("id", name) for name in _candidates(table, "id", [])[:1])
    else:
        _guess(table, source, roles, chosen)
    if "text" not in roles:
        parts = ("title", "subtitle", "abstract", "keywords")
        roles["text"] = [roles[role] for role in parts if role in roles]
    if not roles["text"]:
        if table.shape[1] == 1:
            raise not_a_table(source, table)
        raise InputError(
            f"{source} has no text column, such as 'text', 'abstract' or 'title', among "
            f"{listed(table)}; name one with text= (--text)."
        )
    return roles


def _guess(table: pd.DataFrame, source: str, roles: dict[str, Any], chosen: dict[str, Any]) -> None:
    for role in FIELDS:
        if role in chosen or role in roles or (role == "abstract" and "text" in roles):
            continue
        taken = [] if role in ("title", "doi") else [v for k, v in roles.items() if k != "text"]
        names = _candidates(table, role, taken)
        if role == "references":
            ids = table[roles["id"]] if "id" in roles else None
            names = [name for name in names if not _counts_references(table[name], ids)]
        if role == "parent" and "id" in roles:
            names = reply_columns(table, roles["id"]) or names
        if role == "id" and "doi" in roles:  # a name that only has "id" in it yields to the DOI
            names = [n for n in names if any(plain_name(n) in t for t in name_tiers(role, TABLE))]
        if role == "accession" and ("id" in roles or "doi" not in roles):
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
    free = table[[name for name in table if name not in roles.values()]]
    for role, holds in [("date", holds_dates), ("year", holds_years)]:
        is_undated = not {"year", "date"} & (roles.keys() | chosen.keys())
        if is_undated and (name := dating_column(free, holds)) is not None:
            roles[role] = name
    if "text" in roles or "abstract" in roles:
        return
    shortest = min(20, 3 + 3 * _typical_words(table[roles["title"]])) if "title" in roles else 3
    others = [n for n in table if n not in roles.values() and not name_words(n) & _OTHER_THINGS]
    prose = [name for name in others if _typical_words(table[name]) >= shortest]
    if len(prose) > 1:
        raise _ambiguous("text", prose, source)
    # A file of lines has one column, and its first line is no header.
    alone = table.shape[1] == 1 and not re.fullmatch(r"\w+(?: [^\W\d]+)?", str(table.columns[0]))
    is_survey = is_named_for_time(roles.get("date", ""))  # whose header asks a long question
    if prose and (len(str(prose[0]).split()) <= 5 or is_survey) and not alone:
        roles["abstract"] = prose[0]
