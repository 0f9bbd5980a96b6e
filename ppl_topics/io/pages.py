"""A folder of text, Markdown or HTML pages: each one's title, prose and links."""

import codecs
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.io.exports import export_of
from ppl_topics.io.files import TAGGED_FORMATS, File, parsing, text_format
from ppl_topics.io.markup import INLINE_TAGS

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx", ".qmd", ".rmd")
HTML_SUFFIXES = (".html", ".htm", ".xhtml")

# It is empty or opens with a key, which after a blank line is in lower case. Prose follows a rule.
_FRONT_MATTER = re.compile(
    r"\s*+(---|\+\+\+)[ \t]*\n"
    r"(?=\s*+\1|\s*+[a-z][\w-]*+ *+[:=]"
    r"|(?:#.*+\n\s*+)*+(?:[\"']?\w[\w\"' .-]{0,40}+[:=]|[{\[]\S++\n))"
    r"((?s:.*?)\n)??(?:\1|\.\.\.)[ \t]*(?:\n|$)"
)
_WIKI_LINK = re.compile(r"(!?)\[\[([^\[\]\n]{1,500}?)(?:\\?\|([^\[\]\n]{0,500}))?\]\]")
# Pages from before HTML5 mark their menus by these names.
_MENUS = ("nav", "navbar", "navigation", "menu", "sidebar", "breadcrumb", "breadcrumbs", "footer")
_NOT_PROSE = (
    "head, script, style, template, noscript, svg, math, pre, nav, footer, aside, form select, "
    "button, body > header, [role=navigation], [role=banner], [role=contentinfo], [role=search], "
    "[hidden], [aria-hidden=true], .headerlink, .mw-editsection, .navbox, "
    + ", ".join(
        f"{tag}{name}:not(:has(h1, main))"
        for tag in ("div#", "div.", "ul#", "ul.")
        for name in _MENUS
    )
)
# Any tag but those that hold nothing or need no closing.
_NESTING_TAG = re.compile(
    r"(?i)<(/?)(?!(?:p|a|li|d[dt]|t[dhr]|option|[bh]r|wbr|img|input|meta|link|area|col|source)\b)"
    r"[a-z][^<>]*+(?<!/)>"
)
# What Obsidian, Jekyll, Hugo, MkDocs and Pandoc add to Markdown.
_EXTENSIONS = re.compile(
    r"%%(?:(?!%%)[\s\S]){0,5000}+%%|\{%[^{}]*+\}|\{\{[^{}]*+\}\}|\{[:#.][^{}\n]*+\}"
    r"|\[![\w-]+\][+-]?|\[\^[^\[\]\s]+\]:?|(?<!\S)\^[\w-]+ *$|^(?:!!!|\?\?\?|:::+) *[\w-]*"
    r"|\\[A-Za-z]+(?:\{[a-z*]+\})?|^[\w-]+:: ",
    re.MULTILINE,
)
# MkDocs indents the prose of a box or a tab, which would make it code.
_BOX = re.compile(r"(?m)^(?:!!!|\?\?\?\+?|===) .*\n(?:(?:(?: {4}|\t).*)?\n)*+")
# Hugo's and Jekyll's ways to write the address of another page.
_TEMPLATE_LINK = re.compile(
    r'\{\{[<%] *(?:rel)?ref +"([^"\n]{1,500})" *[>%]\}\}'
    r"|\{% *(?:link|post_url) +(\S{1,500}) *%\}"
    r"|\{\{ *site\.(?:base)?url *\}\}"
)
_CHARSET = re.compile(rb"(?i)<meta[^<>]{0,200}?charset=[\"']?([\w-]+)")


@dataclass
class Page:
    text: str
    title: str = ""
    addresses: list[str] = field(default_factory=list)  # of its hyperlinks
    homes: list[str] = field(default_factory=list)  # its own address on the web
    wiki_links: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # other names that links may use
    about: dict[str, str] = field(default_factory=dict)  # its date, authors and tags


def _wiki_link(state: Any, silent: bool) -> bool:
    """A rule for markdown-it, so that code and escapes are not taken for links."""
    if not (match := _WIKI_LINK.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        embedded, target, label = match.groups("")
        name = target.partition("#")[0]
        shown = "" if embedded else label or re.sub(r"(?i)\.md$", "", name.rpartition("/")[2])
        link = f'<a data-wiki="{escape(name)}">{escape(shown)}</a>'
        state.push("html_inline", "", 0).content = link
    state.pos = match.end()
    return True


@cache
def _markdown() -> Any:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.inline.ruler.before("link", "wiki_link", _wiki_link)
    return parser


def _front_matter(kind: str, text: str) -> dict[str, list[str]]:
    """Each key's values. Front matter that cannot be parsed says nothing, as in Obsidian."""
    import tomllib

    import yaml

    try:
        found = tomllib.loads(text) if kind == "+++" else yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError):
        return {}
    items = found.items() if isinstance(found, dict) else ()
    lists = {str(key).lower(): v if isinstance(v, list) else [v] for key, v in items}
    return {key: [*filter(None, map(_name_of, values))] for key, values in lists.items()}


def _name_of(item: Any) -> str:
    """Quarto's author is an object with a name, which may be an object too."""
    if isinstance(item, dict) and isinstance(item := item.get("name", item), dict):
        parts = [item.get(key) for key in ("literal", "given", "non-dropping-particle", "family")]
        return " ".join(part for part in parts if isinstance(part, str))
    return "" if isinstance(item, list) else str(item)


def _from_html(html: str, name: str) -> Page:
    from selectolax.lexbor import LexborHTMLParser

    depth = 0
    for tag in _NESTING_TAG.finditer(html):
        depth = max(0, depth - 1) if tag[1] else depth + 1
        if depth > limits.MAX_OPEN_TAGS:  # the parser's time grows with the square of the depth
            raise InputError(
                f"{name} is nested too deeply: the limit is {limits.MAX_OPEN_TAGS:,} tags."
            )
    tree = LexborHTMLParser(html)
    heading = tree.css_first("title")
    title = heading.text() if heading else ""
    own = tree.css("link[rel=canonical], meta[property='og:url']")
    homes = [node.attributes.get("href") or node.attributes.get("content") or "" for node in own]
    for node in reversed(tree.css(_NOT_PROSE)):
        node.decompose()
    body = tree.css_first("main, [role=main]") or tree.body
    if body is None:
        return Page("", title)
    heading = body.css_first("h1")
    page = Page("", " ".join(((heading.text() if heading else "") or title).split()))
    page.homes = homes
    for link in body.css("a"):
        if wiki := link.attributes.get("data-wiki"):
            page.wiki_links.append(wiki)
        elif address := link.attributes.get("href"):
            page.addresses.append(address)
            if link.text() == address:
                link.decompose()
    body.unwrap_tags(sorted(INLINE_TAGS - {"a", "span"}))
    body.merge_text_nodes()
    page.text = body.text(separator=" ")
    return page


def _declared_encoding(data: bytes) -> str | None:
    """The encoding that a page names, unless it is one that is found anyway or does not fit."""
    if not (declared := _CHARSET.search(data[:4096])):
        return None
    try:
        name = codecs.lookup(declared[1].decode()).name
        name = "gb18030" if name in ("gb2312", "gbk") else name  # as browsers read them
        data.decode(name)
    except (LookupError, ValueError):
        return None
    is_utf_8 = data.decode(errors="ignore").encode() == data  # saved again since
    return None if is_utf_8 or name.startswith("utf") or name == "iso8859-1" else name


def _plain_markdown(text: str) -> str:
    text = _BOX.sub(lambda box: re.sub(r"(?m)^(?: {4}|\t)", "", box[0]), text + "\n")
    return _TEMPLATE_LINK.sub(lambda link: quote(link[1] or link[2] or "", "/#"), text)


def read_page(file: File) -> Page:
    if file.suffix in HTML_SUFFIXES:
        file.encoding = file.encoding or _declared_encoding(file.data)
        with parsing(file.name, "HTML"):
            return _from_html(file.text, file.name)
    with parsing(file.name, "Markdown"):
        opening = _FRONT_MATTER.match(file.text)
        matter = _front_matter(opening[1], opening[2] or "") if opening else {}
        html = _markdown().render(_plain_markdown(file.text[opening.end() if opening else 0 :]))
        page = _from_html(html, file.name)
    page.text = _EXTENSIONS.sub(" ", page.text)
    page.title = " ".join(matter.get("title", ())) or page.title
    if opening:
        page.wiki_links += [link[1].partition("#")[0] for link in _WIKI_LINK.findall(opening[0])]
    page.aliases = [
        n for key in ("aliases", "alias", "permalink", "slug") for n in matter.get(key, ())
    ]
    for column, keys in {
        "date": ["date"],
        "authors": ["author", "authors"],
        "tags": ["tags"],
    }.items():
        if values := [value for key in keys for value in matter.get(key, ())]:
            page.about[column] = "; ".join(values)
    return page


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


_TEXT_SUFFIXES = {".txt", ".text", ".rst", ""}
_EXPORT_SUFFIXES = {".ris", ".bib", ".nbib", ".ciw", ".isi"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".json", ".jsonl", ".ndjson"}
_ABOUT_THE_FOLDER = {"readme", "license", "licence", "notes", "query", "search"}


def _is_export(file: File) -> bool:
    if text_format(file) in (*TAGGED_FORMATS, "bibtex") or file.text.startswith('{"id":'):
        return True
    header = file.text[:5000].partition("\n")[0].replace(",", "\t").split("\t")
    return len(header) > 2 and export_of(pd.DataFrame(columns=header)) is not None


def read_folder(
    folder: Path, encoding: str | None, others: list[Path], notes: list[str]
) -> pd.DataFrame | list[Path]:
    """A table of the text files, or else the paths of the tables and exports in the folder.

    `others` are the files that were named as something else, such as the links.
    """
    others = [path for path in others if path.exists()]
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        and not any(map(path.samefile, others))
    )
    pages, exports, tables, recoded = {}, [], [], []
    for path in paths:
        file = File(path, encoding)
        if file.suffix in _TABLE_SUFFIXES | _EXPORT_SUFFIXES:
            tables.append(path)
        elif file.suffix in (*MARKDOWN_SUFFIXES, *HTML_SUFFIXES):
            pages[path] = read_page(file)
        elif file.suffix == ".xml":
            exports += [path] * (text_format(file) in TAGGED_FORMATS)
        elif file.suffix in _TEXT_SUFFIXES or file.suffix[1:].isdigit():
            if _is_export(file):
                exports.append(path)
            else:
                pages[path] = Page(file.text)
        recoded += file.notes if path in pages else []
    # Beside tables there may be notes on the search, or its saved page; beside pages, a table.
    prose = [path for path in pages if path.stem.lower() not in _ABOUT_THE_FOLDER]
    texts = [path for path in prose if path.suffix.lower() not in HTML_SUFFIXES]
    data = sorted(exports + tables)
    found = data if data and len(prose) <= len(data) and (exports or not texts) else pages
    unread = Counter(path.suffix.lower() or path.name for path in set(paths).difference(found))
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(unread.items())[:12])
    if not found or (unread and not prose and not data):
        raise InputError(
            f"The folder {folder} holds no text files (.txt, .md, .html) and no tables"
            + (f"; not read: {kinds}." if unread else ".")
        )
    if unread:
        notes.append(f"Read {len(found):,} files in {folder.name}, and left out {kinds}.")
    if isinstance(found, list):
        return found
    if recoded:
        notes.append(recoded[0] + f" So were {len(recoded) - 1:,} others." * (len(recoded) > 1))
    table = _page_table({path.relative_to(folder): page for path, page in pages.items()})
    table.attrs["folder"] = f"the folder {folder.resolve().name}"
    return table


def _page_table(pages: dict[Path, Page]) -> pd.DataFrame:
    names = [(path.with_suffix("") if path.suffix[1:].isalpha() else path) for path in pages]
    names = names if len(set(names)) == len(names) else list(pages)
    ids = {path.as_posix(): name.as_posix() for path, name in zip(pages, names, strict=True)}
    table = pd.DataFrame({"id": list(ids.values()), "text": [page.text for page in pages.values()]})
    roles = {"id": "id", "text": "text"}
    if any(path.suffix.lower() in (*MARKDOWN_SUFFIXES, *HTML_SUFFIXES) for path in pages):
        table["title"] = [page.title or path.stem for path, page in pages.items()]
        targets = linked_pages(dict(zip(ids, pages.values(), strict=True)))
        table["hyperlinks"] = pd.Series([[ids[path] for path in each] for each in targets])
        table = table.join(pd.DataFrame([page.about for page in pages.values()]))
        roles["hyperlinks"] = "hyperlinks"
    if any(len(path.parts) > 1 for path in pages):
        table["folder"] = [path.parent.as_posix() for path in pages]
    table.attrs = {"roles": roles}
    return table
