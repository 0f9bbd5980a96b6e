"""BibTeX, through bibtexparser, with LaTeX turned into the characters that it stands for."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.readers.tagged import found_in_notes
from ppl_topics.tables.files import File, parsing
from ppl_topics.tables.nested import records_table

_ENTRY = re.compile(r"(?m)^(?=[ \t\ufeff]*@[A-Za-z]+[ \t]*[{(])")
_FIELD = re.compile(r"(?m)^([ \t]*[A-Za-z][\w -]{0,40}= *)\{")
_BRACE = re.compile(r"(?<!\\)[{}]")
_PART = re.compile(r'(?<!\\)[{}"#]')
_AND = re.compile(r"(?i)(?<!\\)[{}]|\sand\s")
_SIGNED_ID = re.compile(r"(/\s*+[\w-]++)(?=[ \t]*+\n)")
_VERBATIM = {"doi", "url", "file", "eprint", "unique-id"}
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
    if latex in "{}" or re.match(r"\\(?:cite[a-z]*|(?:eq)?ref)\b", latex):
        return ""
    # Databases write these bare, where LaTeX would take them for commands.
    return _converter().latex_to_text(re.sub(r"(?<!\\)([%&#])", r"\\\1", latex))


def _text(value: str) -> str:
    return " ".join(_LATEX.sub(lambda match: _characters(match[0]), value).split())


def _record(entry: Any, strings: dict[str, str], name: str) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for field in entry.fields:
        key, value = field.key.lower(), _value(str(field.value), strings, name)
        if key in ("author", "editor"):
            read: Any = [_text(person) for person in _outside_braces(value, _AND, name)]
        elif key == "cited-references":  # Web of Science's, one a line
            lines = (re.sub(r"[\\{}]", "", line).strip() for line in value.split("\n"))
            read = [line.removesuffix(".") for line in lines if line]
        elif key in ("orcid-numbers", "researcherid-numbers"):  # "Name/id", one a line
            read = _text(_SIGNED_ID.sub(r"\1;", value))
        elif key in _VERBATIM:
            read = re.sub(r"[\\{}]", "", value).strip()
        else:
            read = _text(value)
        record.setdefault(key, read)
    notes = found_in_notes(record.get("note", ""), record.get("url", ""), record.get("doi"))
    return record | notes | {"entry type": entry.entry_type, "key": entry.key}


@contextmanager
def _silenced() -> Iterator[None]:
    """The library logs each fault, which is raised here instead."""
    logger = logging.getLogger("bibtexparser")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def read_bibtex(file: File) -> pd.DataFrame:
    import bibtexparser
    from bibtexparser import model

    strings: dict[str, str] = {}
    records = []
    with parsing(file.name, "BibTeX"), _silenced():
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
                records.append(_record(block, strings, file.name))
    table = records_table(records, file.name)
    table.attrs["export"] = "BibTeX"
    return table
