"""Which page of a folder a hyperlink or a wiki link leads to."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from urllib.parse import unquote

from ppl_topics.readers.pages import HTML_SUFFIXES, MARKDOWN_SUFFIXES, Page

_INDEXES = ("index", "-index", "readme")
_ELSEWHERE = re.compile(r"[A-Za-z][\w+.-]*:|//")
_WEB = re.compile(r"(?i)(?:https?:)?//(?:www\.)?([^/?#]+)([^?#]*)")
_MOST_COMPARED = 100  # pages of one name


def _key(path: str) -> str:
    """Sites serve `a/b.md` as `a/b.html` or `a/b/`, and wikis write a space as a hyphen."""
    path = posixpath.normpath("/" + unicodedata.normalize("NFC", path).strip().lstrip("/")).lower()
    stem, suffix = posixpath.splitext(path)
    path = stem if suffix in (*MARKDOWN_SUFFIXES, *HTML_SUFFIXES, ".txt") else path
    return re.sub(r"[ _]", "-", path)


def _web_key(address: str) -> str:
    match = _WEB.match(address)
    return _key(f"{match[1]}/{unquote(match[2])}") if match else ""


def linked_pages(pages: Mapping[str, Page]) -> list[list[str]]:
    """For each page, the paths of those that it links to. Paths are within the folder."""
    at: dict[str, str] = {}
    named = defaultdict(list)
    for path in pages:
        at.setdefault(_key(path), path)
        named[posixpath.basename(_key(path))].append(path)
    for path, page in pages.items():
        folder, name = posixpath.split(_key(path))
        if name in _INDEXES:
            at.setdefault(folder, path)
        for alias in page.aliases:
            at.setdefault(_key(alias), path)

    # A mirror keeps a site in a folder of its name, and a saved page may say where it is from.
    on_web = {key.replace("/www.", "/", 1): path for key, path in at.items()}
    homes = Counter(key for page in pages.values() for key in set(map(_web_key, page.homes)))
    for path, page in pages.items():
        on_web.update((key, path) for key in map(_web_key, page.homes) if key and homes[key] == 1)

    def by_path(source: str, target: str) -> str | None:
        beside = posixpath.join(posixpath.dirname(source), target)
        return beside if beside in pages else at.get(_key(beside))

    def by_name(target: str) -> str | None:
        """The page whose path ends so; of several, the one nearest the top, as in Obsidian."""
        key = _key(target)
        fitting = named.get(posixpath.basename(key), [])[:_MOST_COMPARED]
        fitting = [path for path in fitting if _key(path).endswith(key)]
        return min(fitting, key=lambda path: path.count("/"), default=None) or at.get(key)

    def by_address(source: str, address: str) -> str | None:
        target = unquote(re.split("[#?]", address)[0])
        if not target or _ELSEWHERE.match(address):
            return on_web.get(_web_key(address))
        if (found := by_path(source, target)) or not target.startswith("/"):
            served_as_folder = by_path(posixpath.splitext(source)[0] + "/", target)
            return found or served_as_folder or (None if ".." in target else by_name(target))
        # The folder may be a part of a site, so that addresses start above it.
        parts = target.strip("/").split("/")[:20]
        tails = (at.get(_key("/".join(parts[start:]))) for start in range(1, len(parts)))
        return next(filter(None, tails), None)

    found = []
    for path, page in pages.items():
        targets = [by_address(path, address) for address in page.addresses]
        targets += [by_path(path, n) or by_name(n) for n in page.wiki_links if n.strip()]
        found.append([target for target in dict.fromkeys(targets) if target and target != path])
    return found
