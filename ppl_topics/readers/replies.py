"""Tables of posts, where a column names the post that each one answers."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ppl_topics.tables.columns import name_words, plain_name
from ppl_topics.tables.ids import id_key, id_text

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
