"""Formats whose fields carry tags: Web of Science's text, RIS, MEDLINE, their XML, and BibTeX."""

import io
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import islice
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.io.citations import DOI, is_abbreviation
from ppl_topics.io.exports import BIBTEX, PUBMED, RIS, WOS, Export
from ppl_topics.io.files import File, check_xml, parsing
from ppl_topics.io.json_files import records_table

Fields = list[tuple[str, list[str]]]  # each tag in order, with the lines of its value

_BOM = "\ufeff"  # stands where two files were joined
# Web of Science's RIS has no line break after an address, an institution or an index.
_RUN_ON = re.compile(r"(?m)^(?:AD|C3|WE)  - .*")
_INNER_TAG = re.compile(r"(?<=.)(?=[A-Z][A-Z0-9]  - )")
_ORCID = re.compile(r"(?:\d{4}-?){3}\d{3}[\dX]")


class _Dialect(NamedTuple):
    export: Export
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
    # T2 is the journal where JO abbreviates it, and otherwise the name of a special issue.
    if "JO" in record and "T2" in record and not is_abbreviation(record["JO"], record["T2"]):
        record.setdefault("JF", record["JO"])
    record |= found_in_notes(record.get("N1", ""), record.get("UR", ""), record.get("DO"))
    for tag in ("M3", "L3", "DI"):  # where EBSCO and some publishers put the DOI
        if dois := DOI.findall(record.get(tag, "")):
            record["linked DOI"] = dois[0].rstrip(".;")
            del record[tag]
    return record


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
    record.update(
        AU=names, AUID="; ".join(ids) * any(ids), DOI=doi[1] if doi else record.get("DOI", "")
    )
    if "TI" in record:  # a translated title is in brackets
        record["TI"] = re.sub(r"^\[(.*)\]$", r"\1", record["TI"].removesuffix("."))
    return record


_DIALECTS = {
    "wos": _Dialect(WOS, re.compile(r"([A-Z][A-Z0-9])(?:\s|$)"), "PT", "ER", _web_of_science),
    "ris": _Dialect(RIS, re.compile(r" ?([A-Z][A-Z0-9]) {1,2}[-–](?: |$)"), "TY", "ER", _ris),
    "medline": _Dialect(
        PUBMED, re.compile(r"(?=.{4}[-–])([A-Z]{2,4}) *[-–] ?"), "PMID", None, _medline
    ),
}


def _records(file: File, dialect: _Dialect) -> Iterator[Fields]:
    fields: Fields = []
    number, opened, opens_late = 1, False, False
    text = file.text.replace(_BOM, "\n").replace("\u00a0", " ")
    if dialect.export == RIS:
        text = _RUN_ON.sub(lambda line: _INNER_TAG.sub("\n", line[0]), text)
    for line in text.split("\n"):
        if not (match := dialect.tag.match(line)):
            if fields and (line := line.strip()):
                fields[-1][1].append(line)
            continue
        tag = match[1]
        if tag == dialect.opening and dialect.closing:
            if opened:
                break
            opens_late |= number == 1 and bool(fields)
            fields = fields if opens_late else []  # Ovid writes more after a record's end
        if fields and (tag == dialect.closing or (tag == dialect.opening and opened)):
            yield fields
            fields, number, opened = [], number + 1, False
        if tag != dialect.closing and (fields or tag not in ("FN", "VR", "EF")):
            fields.append((tag, [line[match.end() :].strip()]))
            opened |= tag == dialect.opening
    if dialect.closing and (opened or (fields and (number == 1 or opens_late))):
        raise InputError(
            f"{file.name} is cut short: its {dialect.export.name} record {number:,} has no ER line."
        )
    yield from [fields] * opened


# The XML of PubMed and of EndNote holds the fields of MEDLINE and of RIS. Tag -> its elements.
_PUBMED_PATHS = {
    "PMID": "*/PMID",
    "TI": ".//ArticleTitle",
    "BTI": ".//BookTitle",
    "TT": ".//VernacularTitle",
    "AB": ".//Abstract/AbstractText",
    "OAB": ".//OtherAbstract/AbstractText",
    "OT": ".//Keyword",
    "MH": ".//MeshHeading/DescriptorName",
    "JT": ".//Journal/Title",
    "TA": ".//MedlineTA",
    "VI": ".//JournalIssue/Volume",
    "IP": ".//JournalIssue/Issue",
    "PG": ".//MedlinePgn",
    "PT": ".//PublicationType",
    "LA": ".//Language",
    "DOI": "*/ArticleIdList/ArticleId[@IdType='doi']",
    "linked DOI": ".//ELocationID[@EIdType='doi']",
}
_ENDNOTE_PATHS = {
    "ID": "rec-number",
    "AN": "accession-num",
    "DO": "electronic-resource-num",
    "TI": "titles/title",
    "AB": "abstract",
    "KW": "keywords/keyword",
    "AU": "contributors/authors/author",
    "PY": "dates/year",
    "DA": "dates/pub-dates/date",
    "T2": "titles/secondary-title",
    "JA": "periodical/full-title",
    "J2": "titles/alt-title",
    "VL": "volume",
    "IS": "number",
    "SP": "pages",
    "M3": "work-type",
    "LA": "language",
    "N1": "notes",
    "UR": "urls/*/url",
}


def _fields_at(element: Element, paths: dict[str, str]) -> Fields:
    found = ((tag, inner) for tag, path in paths.items() for inner in element.iterfind(path))
    return [(tag, [" ".join("".join(inner.itertext()).split())]) for tag, inner in found]


def _pubmed_article(article: Element) -> dict[str, Any]:
    fields = _fields_at(article, _PUBMED_PATHS)
    fields.append(("DP", [part.text or "" for part in article.iterfind(".//PubDate/*")]))
    for team in article.iterfind(".//AuthorList"):
        for author in team if team.get("Type") != "editors" else ():
            if surname := author.findtext("LastName"):
                given = author.findtext("ForeName") or author.findtext("Initials")
                fields.append(("FAU", [f"{surname}, {given}" if given else surname]))
                fields += _fields_at(author, {"AUID": "Identifier[@Source='ORCID']"})
    for reference in article.iterfind(".//Reference"):
        paths = [f"*/ArticleId[@IdType='{kind}']" for kind in ("pubmed", "doi")]
        fields.append(("CR", [*filter(None, map(reference.findtext, [*paths, "Citation"]))][:1]))
    return _medline(fields)


def _endnote_record(record: Element) -> dict[str, Any]:
    kinds = [kind.get("name", "") for kind in record.iterfind("ref-type")]
    return _ris([("TY", kinds), *_fields_at(record, _ENDNOTE_PATHS)])


_XML_RECORDS = {
    "pubmedxml": (PUBMED, {"PubmedArticle", "PubmedBookArticle"}, _pubmed_article),
    "endnote": (RIS, {"record"}, _endnote_record),
}


def _elements(file: File, names: set[str]) -> Iterator[Element]:
    with parsing(file.name, "XML"):
        check_xml(file)
        for _, element in iterparse(io.BytesIO(file.data)):
            if element.tag in names:
                yield element
                element.clear()


def read_tagged(file: File, format: str) -> pd.DataFrame:
    if format in _XML_RECORDS:
        export, names, record = _XML_RECORDS[format]
        records = map(record, _elements(file, names))
    else:
        dialect = _DIALECTS[format]
        export, records = dialect.export, map(dialect.record, _records(file, dialect))
    table = records_table(records, file.name)
    table.attrs = {"export": export, "format": "EndNote" if format == "endnote" else export.name}
    return table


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
    if symbol := _SYMBOLS.get(name[1:].strip()):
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
                with parsing(name := f"The entry {block.key!r:.60} of {file.name}", "BibTeX"):
                    records.append(_record(block, strings, name))
    _inherit(records)
    works = (record for record in records if record["entry type"].lower() not in ("xdata", "set"))
    table = records_table(works, file.name)
    table.attrs["export"] = BIBTEX
    return table
