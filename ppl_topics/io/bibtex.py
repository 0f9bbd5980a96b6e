"""BibTeX and biblatex: entries, what they inherit, and the text within their LaTeX."""

import logging
import re
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.io.exports import BIBTEX
from ppl_topics.io.files import File, parsing
from ppl_topics.io.json_files import records_table
from ppl_topics.io.tagged import found_in_notes

# The library logs each fault, which is raised here instead.
logging.getLogger("bibtexparser").addHandler(logging.NullHandler())

_ENTRY = re.compile(r"(?m)^(?=[ \t\ufeff]*@[A-Za-z]+[ \t]*[{(])")
_FIELD = re.compile(r"(?m)^([ \t]*[A-Za-z][\w -]{0,40}= *)\{")
_BRACE = re.compile(r"(?<!\\)[{}]")
_PART = re.compile(r'(?<!\\)[{}"#]')
_AND = re.compile(r"(?i)(?<!\\)[{}]|\sand\s")
_COMMA = re.compile(r"(?<!\\)[{}]|,")
_SIGNED_ID = re.compile(r"(/\s*+[\w-]++)(?=[ \t]*+\n)")
_VERBATIM = {"doi", "url", "file", "eprint", "unique-id", "crossref", "xdata"}
# A child takes every other field that it lacks from the entry that its `crossref` names.
_NOT_INHERITED = {"title", "subtitle", "abstract", "keywords", "doi", "url", "eprint", "note"}
_SILENT = re.compile(r"\\(?:[a-z]*cite[a-z]*|(?:eq)?ref|label|index|noopsort|[hv]space|color)\b")
_SYMBOLS = {"textless": "<", "textgreater": ">", "textbar": "|", "textunderscore": "_"}
_GROUP = r"\{(?:[^{}]|\{[^{}]{0,200}+\}){0,200}+\}"
# A formula, an accent on its letter, or a command with its arguments. The library is slow on prose.
_LATEX = re.compile(
    r"\$(?=[^$]{0,200}?[\\^_])[^$]{1,200}+(?<!\s)\$"
    r"|\\(?:[\"'`^~=.]|[cvuHkrdb] )\s?(?:\\[ij]\b|\w)"
    rf"|\\(?:[A-Za-z]++\s?|.)(?:{_GROUP}){{0,2}}+|[{{}}]|~|--+|``|''"
)


def _uncommented(entry: str) -> str:
    """Without the lines that start with a per cent sign, unless they are within a value."""
    if "%" not in entry:
        return entry
    lines, depth = [], 0
    for line in entry.split("\n"):
        if depth > 1 or not line.lstrip().startswith("%"):
            lines.append(line)
            depth += sum(1 if brace == "{" else -1 for brace in _BRACE.findall(line))
    return "\n".join([*lines, ""])


def _balanced(entry: str) -> str:
    """Databases copy a stray brace into a value as it is. Their fields each start a line."""
    braces = _BRACE.findall(entry)
    if 2 * braces.count("{") == len(braces) or not re.search(r"\},?\s*\}\s*$", entry):
        return entry
    head, *fields = _FIELD.split(entry)
    values = [_BRACE.sub("", value).strip().rstrip(",") for value in fields[1::2]]
    lines = [f"{name}{{{value}}}," for name, value in zip(fields[::2], values, strict=True)]
    return "\n".join([head.rstrip(), *lines, "}"]) + "\n"


def _outside_braces(value: str, marks: re.Pattern[str], name: str) -> list[str]:
    """The value, split at the marks that are within no braces or quotes."""
    parts, start, depth, quoted = [], 0, 0, False
    for mark in marks.finditer(value):
        if mark[0] in "{}":
            depth += 1 if mark[0] == "{" else -1
            if depth > limits.MAX_NESTING:
                raise limits.too_deep(name)
        elif mark[0] == '"':
            quoted ^= not depth
        elif not depth and not quoted:
            parts.append(value[start : mark.start()].strip())
            start = mark.end()
    return [*parts, value[start:].strip()]


def _value(written: str, strings: dict[str, str], name: str) -> str:
    parts = _outside_braces(written, _PART, name)
    parts = [p[1:-1] if p[:1] in '{"' else strings.get(p.lower(), p) for p in parts]
    if sum(map(len, parts)) > len(written) + limits.MAX_STRING_GROWTH:
        raise InputError(
            f"In {name}, @string abbreviations add more than the limit of "
            f"{limits.MAX_STRING_GROWTH:,} characters to one value."
        )
    return "".join(parts)


@cache
def _converter() -> Any:
    from pylatexenc.latex2text import LatexNodes2Text

    return LatexNodes2Text()


@lru_cache(maxsize=2**12)
def _characters(latex: str) -> str:
    if latex in "{}" or _SILENT.match(latex):
        return ""
    name, *groups = filter(None, re.split(f"({_GROUP})", latex))
    command = name[1:].strip()
    if command.endswith("TeX"):  # a logo
        return name[1:] + _text("".join(groups))
    if symbol := _SYMBOLS.get(command):
        return symbol + _text("".join(groups))
    if name in ("\\href", "\\textcolor"):  # the first argument is not shown
        return _text("".join(groups[1:]))
    try:  # databases write these bare, where LaTeX would take them for commands
        text = _converter().latex_to_text(re.sub(r"(?<!\\)([%&#])", r"\\\1", latex))
    except (IndexError, TypeError, ValueError, KeyError):  # a command without its arguments
        text = re.sub(r"\\[A-Za-z]*|[${}]", " ", latex)
    return text or _text("".join(groups))  # the library drops what \texttt and others hold


def _text(value: str) -> str:
    return " ".join(_LATEX.sub(lambda match: _characters(match[0]), value).split())


def _person(written: str, name: str) -> str:
    """biblatex may write a name as family=Berg, given=Ann, prefix=van."""
    pairs = (part.partition("=") for part in _outside_braces(written, _COMMA, name))
    parts = {key.strip().lower(): _text(value) for key, _, value in pairs}
    if not parts.get("family"):
        return _text(written)
    return f"{parts.get('prefix', '')} {parts['family']}, {parts.get('given', '')}".strip(" ,")


def _inherit(records: list[dict[str, Any]]) -> None:
    """Fill in each record from the entries that it names, and from those that they name."""
    by_key = {record["key"].lower(): dict(record) for record in records}
    for record in records:
        line = [dict(record)]
        for child in islice(line, limits.MAX_NESTING):  # it grows, and may come round again
            for field in ("xdata", "crossref"):
                keys = (
                    child.get(field, "").lower().replace(" ", "").split(",")[: limits.MAX_NESTING]
                )
                for parent in filter(None, map(by_key.get, keys)):
                    if field == "crossref":
                        kept = {k: v for k, v in parent.items() if k not in _NOT_INHERITED}
                        parent = {"booktitle": parent.get("title", "")} | kept
                    line.append(parent)
                    record.update(parent | record)


def _record(entry: Any, strings: dict[str, str], name: str) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for field in entry.fields:
        key, value = field.key.lower(), _value(str(field.value), strings, name)
        if key in ("author", "editor"):
            read: Any = [_person(person, name) for person in _outside_braces(value, _AND, name)]
        elif key == "cited-references":  # Web of Science's, one a line
            lines = (re.sub(r"[\\{}]", "", line).strip() for line in value.split("\n"))
            read = [line.removesuffix(".") for line in lines if line]
        elif key in ("orcid-numbers", "researcherid-numbers"):  # "Name/id", one a line
            read = _text(_SIGNED_ID.sub(r"\1;", value))
        elif key in _VERBATIM:
            read = re.sub(r"[\\{}]", "", value).strip()
        elif key == "journal":  # astronomers name theirs by commands, such as \apj
            read = _text(value) or value.strip("{}\\")
        else:
            read = _text(value)
        record.setdefault(key, read)
    notes = found_in_notes(record.get("note", ""), record.get("url", ""))
    return record | notes | {"entry type": entry.entry_type, "key": entry.key}


def read_bibtex(file: File) -> pd.DataFrame:
    import bibtexparser
    from bibtexparser import model

    strings: dict[str, str] = {}
    records = []
    with parsing(file.name, "BibTeX"):
        text = "".join(_balanced(_uncommented(entry)) for entry in _ENTRY.split(file.text))
        for block in bibtexparser.parse_string(text, parse_stack=[]).blocks:
            if isinstance(block, model.ParsingFailedBlock):
                if block.ignore_error_block is None:
                    opening = (block.raw or "").partition("\n")[0][:40]
                    reason = getattr(block.error, "abort_reason", "").strip(" .")[:100]
                    raise InputError(
                        f"In {file.name}, the entry that starts {opening!r} is not BibTeX: "
                        f"{' '.join(reason.split())}."
                    )
                block = block.ignore_error_block  # it only repeats a key or a field
            if isinstance(block, model.String):
                strings[block.key.lower()] = _value(block.value, strings, file.name)
            elif isinstance(block, model.Entry):
                with parsing(name := f"The entry {block.key!r:.60} of {file.name}", "BibTeX"):
                    records.append(_record(block, strings, name))
    _inherit(records)
    works = (record for record in records if record["entry type"].lower() not in ("xdata", "set"))
    table = records_table(works, file.name)
    table.attrs["export"] = BIBTEX
    return table
