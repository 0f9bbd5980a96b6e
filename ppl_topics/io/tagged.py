"""Formats whose fields carry tags: Web of Science's plain text, RIS, MEDLINE and BibTeX."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.io.files import File, parsing
from ppl_topics.io.json_files import records_table

Fields = list[tuple[str, list[str]]]  # each tag in order, with the lines of its value

_BOM = "\ufeff"  # stands where two files were joined
# Web of Science's RIS has no line break after an address, an institution or an index.
_RUN_ON = re.compile(r"(?m)^(?:AD|C3|WE)  - .*")
_INNER_TAG = re.compile(r"(?<=.)(?=[A-Z][A-Z0-9]  - )")
_ORCID = re.compile(r"(?:\d{4}-?){3}\d{3}[\dX]")


class _Dialect(NamedTuple):
    export: str
    tag: re.Pattern[str]
    opening: str
    closing: str | None
    record: Callable[[Fields], dict[str, Any]]


def _by_tag(fields: Fields, one_a_line: Collection[str]) -> dict[str, Any]:
    """A field's lines are one wrapped value, unless it lists one item a line."""
    values: dict[str, list[str]] = defaultdict(list)
    for tag, lines in fields:
        values[tag] += lines if tag in one_a_line else [" ".join(lines)]
    record: dict[str, Any] = {tag: "; ".join(filter(None, v)) for tag, v in values.items()}
    return record | ({"CR": values["CR"]} if "CR" in values else {})


def _web_of_science(fields: Fields) -> dict[str, Any]:
    return _by_tag(fields, {"AU", "AF", "BA", "BF", "BE", "CA", "GP", "C1", "CR"})


def _ris(fields: Fields) -> dict[str, Any]:
    """Scopus and Web of Science put references and counts among the notes."""
    fields = [
        ("CR", [" ".join(lines).removeprefix("References:").strip()])
        if tag == "N1" and lines[0].startswith("References:")
        else (tag, lines)
        for tag, lines in fields
    ]
    record = _by_tag(fields, {"AU", "A1", "KW", "UR", "CR"})
    if len(record.get("CR", ())) == 1:  # Scopus's whole list
        record["CR"] = record["CR"][0]
    return record | found_in_notes(record.get("N1", ""), record.get("UR", ""), record.get("DO"))


def found_in_notes(notes: str, address: str, doi: str | None) -> dict[str, str]:
    """What RIS and BibTeX have no field for."""
    found = {}
    if count := re.search(r"(?i)(?:cited by|times cited[^:\d]*)[ :]*(\d+)", notes):
        found["citation_count"] = count[1]
    if eid := re.search(r"2-s2\.0-\d+", address):
        found["Scopus EID"] = eid[0]
    if not doi and (dois := re.search(r"doi\.org/(10\.\d+/[^\s;]+)", address)):
        found["linked DOI"] = dois[1]
    return found


def _medline(fields: Fields) -> dict[str, Any]:
    record = _by_tag([field for field in fields if field[0] not in ("FAU", "AU", "AUID")], ())
    names: list[str] = []
    ids: list[str] = []
    previous = ""
    for tag, lines in fields:
        value = " ".join(lines)
        if tag == "FAU" or (tag == "AU" and previous != "FAU"):  # FAU is the next AU, in full
            names.append(value)
            ids.append("")
        elif tag == "AUID" and ids and previous in ("FAU", "AU", "AUID", "AD"):
            ids[-1] = orcid[0] if (orcid := _ORCID.search(value)) else ids[-1]
        if tag != "AD" or previous in ("FAU", "AU", "AUID"):
            previous = tag
    doi = re.search(r"(10\.\d+/\S+) \[doi\]", f"{record.get('LID')} {record.get('AID')}")
    record.update(AU=names, AUID="; ".join(ids) * any(ids), DOI=doi[1] if doi else "")
    if "TI" in record:  # a translated title is in brackets
        record["TI"] = re.sub(r"^\[(.*)\]$", r"\1", record["TI"].removesuffix("."))
    return record


_DIALECTS = {
    "wos": _Dialect(
        "Web of Science", re.compile(r"([A-Z][A-Z0-9])(?:\s|$)"), "PT", "ER", _web_of_science
    ),
    "ris": _Dialect("RIS", re.compile(r" ?([A-Z][A-Z0-9]) {1,2}[-–](?: |$)"), "TY", "ER", _ris),
    "medline": _Dialect(
        "PubMed", re.compile(r"(?=.{4}[-–])([A-Z]{2,4}) *[-–] ?"), "PMID", None, _medline
    ),
}


def _records(file: File, dialect: _Dialect) -> Iterator[Fields]:
    fields: Fields = []
    number, opened = 1, False
    text = file.text.replace(_BOM, "\n").replace("\u00a0", " ")
    if dialect.export == "RIS":
        text = _RUN_ON.sub(lambda line: _INNER_TAG.sub("\n", line[0]), text)
    for line in text.split("\n"):
        if not (match := dialect.tag.match(line)):
            if fields and (line := line.strip()):
                fields[-1][1].append(line)
            continue
        tag = match[1]
        if tag == dialect.opening and opened and dialect.closing:
            break
        if fields and (tag == dialect.closing or (tag == dialect.opening and opened)):
            yield fields
            fields, number, opened = [], number + 1, False
        if tag != dialect.closing and (fields or tag not in ("FN", "VR", "EF")):
            fields.append((tag, [line[match.end() :].strip()]))
            opened |= tag == dialect.opening
    if fields and dialect.closing:
        raise InputError(
            f"{file.name} is cut short: its {dialect.export} record {number:,} has no ER line."
        )
    yield from [fields] * bool(fields)


def read_tagged(file: File, format: str) -> pd.DataFrame:
    dialect = _DIALECTS[format]
    table = records_table(map(dialect.record, _records(file, dialect)), file.name)
    table.attrs["export"] = dialect.export
    return table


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
