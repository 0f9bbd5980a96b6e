"""A Markdown or HTML page: its title, its prose, and where it links to."""

import codecs
import re
from dataclasses import dataclass, field
from functools import cache
from html import escape
from typing import Any
from urllib.parse import quote

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.tables.files import File, parsing
from ppl_topics.tables.markup import INLINE_TAGS

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx", ".qmd", ".rmd")
HTML_SUFFIXES = (".html", ".htm", ".xhtml")

_FRONT_MATTER = re.compile(r"(?s)\s*+(---|\+\+\+)[ \t]*\n(.*?\n)??(?:\1|\.\.\.)[ \t]*(?:\n|$)")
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
    return {k: [str(i) for i in v if not isinstance(i, list | dict)] for k, v in lists.items()}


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
