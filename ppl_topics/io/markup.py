"""Text without what publishers leave in it: tags, character references and copyright notices."""

import html
import re

# These stand inside a word, as in CO<sub>2</sub>; any other tag parts words.
INLINE_TAGS = frozenset(
    """a abbr b big bold cite code del dfn em font i inf ins italic kbd mark monospace q roman s
    samp sans-serif sc scp small span strike strong styled-content named-content sub sup subscript
    superscript emphasis tt u underline var wbr mi mn mo mrow msub msup msubsup mtext mstyle
    mspace mfrac msqrt mover munder mmultiscripts mprescripts none""".split()  # noqa: SIM905
)
_KNOWN_TAGS = INLINE_TAGS | frozenset(
    """p br hr div img li ul ol tr td th table h1 h2 h3 h4 h5 h6 pre blockquote sec title list
    list-item break graphic inline-graphic inline-formula disp-formula formula tex tex-math math
    xref ext-link uri abstracttext html body""".split()  # noqa: SIM905
)
_NAME = r"[A-Za-z][\w.:-]{0,40}+"
_TAG = re.compile(rf"<(/?)({_NAME})(\s++{_NAME}\s*+=[^<>]{{0,2000}}+|\s*+/?)>")
_NOT_PROSE = re.compile(
    r"(?is)<((?:\w{1,9}:)?(?:annotation(?:-xml)?|script|style))\b[^<>]{0,500}>"
    r"(?:[^<]++|<(?!/?\1))*+</\1>"
    r"|<!--(?:(?!<!--|-->).)*+-->|<!\[CDATA\[|\]\]>|<\?[^<>]*+>|<!doctype[^<>]*+>"
    r"|<((?:\w{1,9}:)?title)>\s*+(?:abstract|summary)\W{0,3}</\2>"
)
_FORMULA = re.compile(r"(<(?:\w{1,9}:)?tex(?:-math)?\b[^<>]{0,500}>)([^<]*+)")
# Springer's abstracts wrap each formula in a whole LaTeX document.
_PREAMBLE = re.compile(r"(?s)\\documentclass.{0,600}?\\begin\{document\}|\\end\{document\}")
_COMMAND = re.compile(r"\\[A-Za-z]+|[${}\\^_]")
_STYLE = re.compile(
    r"\\(?:math[a-z]{2,5}|text(?:it|bf|rm|sc|tt|su(?:b|per)script)?|emph|[hm]box|operatorname|"
    r"boldsymbol|bm) ?\{([^{}]{0,200}+)\}|\\(?:rm|it|bf|em|cal|left|right|frac)(?![A-Za-z\\])"
)
# What PubMed and Scopus leave where a formula or a picture stood.
_PLACEHOLDER = re.compile(
    r"(?:\[|\((?=F))(?i:(?:formula|figure|image|table|equation)s?(?::? see text| presented| omitted"
    r"| not available: see fulltext))\.?[\])]"
)
_REFERENCE = re.compile(r"&(?:amp;)*(#\d{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z]\w{1,31});")
_ADDRESS = re.compile(r"(?:\b(?:https?|ftp)://|\bwww\.)[!#-'*-;=?-Z_a-z~]++")


def _character(match: re.Match[str]) -> str:
    name = match[1]
    if name[0] == "#":
        return html.unescape(f"&{name};")
    known = html.entities.html5  # type: ignore[attr-defined]
    return known.get(f"{name};") or known.get(f"{name.lower()};") or f"&{name};"


def without_markup(text: str) -> str:
    """HTML, JATS and MathML are dropped; `p < 0.05` and `List<Item>` are not tags, and stay."""
    if "&" in text:
        text = _REFERENCE.sub(_character, text)
    if "\\" in text:
        text = _STYLE.sub(r"\1", _PREAMBLE.sub(" ", text))
    if "[" in text or "(F" in text:
        text = _PLACEHOLDER.sub(" ", text)
    if "<" not in text:
        return text
    text = _NOT_PROSE.sub(" ", text)
    text = _FORMULA.sub(lambda match: match[1] + _COMMAND.sub(" ", match[2]), text)
    closed = {name.lower() for slash, name, _ in _TAG.findall(text) if slash}

    def replacement(match: re.Match[str]) -> str:
        name = match[2].lower()
        if name.rpartition(":")[2] in INLINE_TAGS:
            return ""
        is_tag = name in _KNOWN_TAGS or name in closed or ":" in name or match[3].strip()
        return " " if is_tag else match[0]

    return _TAG.sub(replacement, text)


def plain_line(text: str) -> str:
    """A title or a name as it should be shown."""
    return " ".join(without_markup(text).split())


def without_addresses(text: str) -> str:
    return _ADDRESS.sub(" ", text) if "://" in text or "www." in text else text


# A notice is short and ends the abstract. "(C)" alone also labels the items of a list.
_NOTICE = re.compile(
    r"(?:(?:Crown )?Copyright:? *)?(?:©|Ⓒ|\([Cc]\) *(?:19|20)\d\d\b)"
    r"|(?:Crown )?(?:Copyright|COPYRIGHT):? (?:19|20)\d\d\b|All [Rr]ights [Rr]eserved"
    r"|\(Psyc(?:INFO|Info) Database Record"
    r"|\[ABSTRACT FROM [A-Z]+\]|Copyright of (?=.{1,200}? is the property of)"
    r"|Published by Elsevier|This article is protected by copyright|Copyright (?:is )?held by"
    r"|(?<=\. )(?:19|20)\d\d (?:IEEE|ACM|Elsevier|Springer)\b[\w .+]{0,40}$"  # its sign was lost
)
# These are quicker to look for.
_NOTICE_SIGNS = ("©", "Ⓒ", "[", "(C)", "(c)", "opyr", "COPYR", "All ", "Elsevier", ". 19", ". 20")
_BEFORE_A_SIGN = 35  # characters, as in "This article is protected by c"
_LONGEST_NOTICE = 800
_OPENING_NOTICE = re.compile(  # up to a full stop that does not follow an author's initial
    r".{0,200}?(?<!\s[A-Z])\.\s*(?:All [Rr]ights [Rr]eserved\.\s*)?(?=[A-Z][^.])"
)


def without_notices(abstract: str) -> str:
    """An abstract without its publisher's copyright notice."""
    if abstract[:30].lower() == "[no abstract available]":
        return ""
    if start := _NOTICE.match(abstract):  # some years of Scopus put it first
        opening = _OPENING_NOTICE.match(abstract)
        if opening is None and len(abstract) < 200:
            return ""
        abstract = abstract[(opening or start).end() :]
    tail = max(0, len(abstract) - _LONGEST_NOTICE)
    signs = [place for sign in _NOTICE_SIGNS if (place := abstract.find(sign, tail)) >= 0]
    if not signs:
        return abstract
    for notice in _NOTICE.finditer(abstract, max(tail, min(signs) - _BEFORE_A_SIGN)):
        if not abstract[notice.start() - 1 : notice.start()].isalnum():  # not a name's © mark
            return abstract[: notice.start()].rstrip()
    return abstract
