"""Tables of posts, where a column names the post that each one answers."""

import re
from collections.abc import Iterable
from typing import Any

from ppl_topics.tables.ids import id_key, id_text

_KIND = re.compile(r"^t[13]_")  # Reddit puts this before the id of a comment or of a post
REMOVED = ("[deleted]", "[removed]")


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
