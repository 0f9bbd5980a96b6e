"""Web of Science's plain text, RIS and MEDLINE: a tag opens each field of a record."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.tables.files import File
from ppl_topics.tables.nested import records_table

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
