"""Formats whose fields carry tags: Web of Science's text, RIS, MEDLINE, and their XML."""

import io
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.io.citations import dois_in, is_abbreviation
from ppl_topics.io.exports import PUBMED, RIS, WOS, Export
from ppl_topics.io.files import File, check_xml, parsing
from ppl_topics.io.json_files import records_table

Fields = list[tuple[str, str]]  # each tag in order, with its value, which may have several lines

_BOM = "\ufeff"  # stands where two files were joined
# Web of Science's RIS has no line break after an address, an institution or an index.
_RUN_ON = re.compile(r"(?m)^(?:AD|C3|WE)  - .*")
_INNER_TAG = re.compile(r"(?<=.)(?=[A-Z][A-Z0-9]  - )")
_ORCID = re.compile(r"(?:\d{4}-?){3}\d{3}[\dX]")


class _Dialect(NamedTuple):
    export: Export
    tag: str  # a pattern for the start of a line
    opening: str
    closing: str | None
    record: Callable[[Fields], dict[str, Any]]


def _lines(value: str) -> list[str]:
    return [*filter(None, map(str.strip, value.split("\n")))]


def _by_tag(fields: Fields, one_a_line: Collection[str]) -> dict[str, Any]:
    """A field's lines are one wrapped value, unless it lists one item a line."""
    record: dict[str, Any] = {}
    for tag, value in fields:
        if tag == "CR":
            record.setdefault(tag, []).extend(_lines(value))
            continue
        if "\n" in value:
            value = ("; " if tag in one_a_line else " ").join(_lines(value))
        record[tag] = "; ".join(filter(None, [record[tag], value])) if tag in record else value
    return record


def _web_of_science(fields: Fields) -> dict[str, Any]:
    return _by_tag(fields, {"AU", "AF", "BA", "BF", "BE", "CA", "GP", "C1"})


def _ris(fields: Fields) -> dict[str, Any]:
    """Scopus and Web of Science put references and counts among the notes."""
    fields = [
        ("CR", " ".join(_lines(value.removeprefix("References:"))))
        if tag == "N1" and value.startswith("References:")
        else (tag, value)
        for tag, value in fields
    ]
    record = _by_tag(fields, {"AU", "A1", "KW", "UR"})
    if len(record.get("CR", ())) == 1:  # Scopus's whole list
        record["CR"] = record["CR"][0]
    # T2 is the journal where JO abbreviates it, and otherwise the name of a special issue.
    if "JO" in record and "T2" in record and not is_abbreviation(record["JO"], record["T2"]):
        record.setdefault("JF", record["JO"])
    addresses = f"{record.get('UR', '')} {record.get('L2', '')}"
    record |= found_in_notes(record.get("N1", ""), addresses)
    for tag in ("M3", "L3", "DI"):  # where EBSCO and some publishers put the DOI
        if dois := dois_in(record.get(tag, "")):
            record["linked DOI"] = dois[0]
            del record[tag]
    return record


def found_in_notes(notes: str, address: str) -> dict[str, str]:
    """What RIS and BibTeX have no field for."""
    found = {}
    if count := re.search(r"(?i)(?:cited by|times cited[^:\d]*)[ :]*(\d+)", notes):
        found["citation_count"] = count[1]
    if eid := re.search(r"2-s2\.0-\d+", address):
        found["Scopus EID"] = eid[0]
    # Further on in a note, a DOI may be another paper's.
    if doi := re.search(r"doi\.org/[^\s;]+", address) or re.match(r"(?i)doi\W*[^\s;]+", notes):
        found.update(("linked DOI", own) for own in dois_in(doi[0]))
    return found


def _medline(fields: Fields) -> dict[str, Any]:
    record = _by_tag([field for field in fields if field[0] not in ("FAU", "AU", "AUID")], ())
    names: list[str] = []
    ids: list[str] = []
    previous = ""
    for tag, written in fields:
        value = " ".join(_lines(written))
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
    "wos": _Dialect(WOS, r"([A-Z][A-Z0-9])(?!\S)", "PT", "ER", _web_of_science),
    "ris": _Dialect(RIS, r" ?([A-Z][A-Z0-9]) {1,2}[-–](?![^ \n])", "TY", "ER", _ris),
    "medline": _Dialect(PUBMED, r"(?=.{4}[-–])([A-Z]{2,4}) *[-–]", "PMID", None, _medline),
}


def _records(file: File, dialect: _Dialect) -> Iterator[Fields]:
    fields: Fields = []
    number, opened, opens_late = 1, False, False
    text = f"\n{file.text}".replace(_BOM, "\n").replace("\u00a0", " ")
    if dialect.export == RIS:
        text = _RUN_ON.sub(lambda line: _INNER_TAG.sub("\n", line[0]), text)
    _, *parts = re.split(f"\n{dialect.tag}", text)
    for tag, value in zip(parts[::2], parts[1::2], strict=True):
        if tag == dialect.opening and dialect.closing:
            if opened:
                break
            opens_late |= number == 1 and bool(fields)
            fields = fields if opens_late else []  # Ovid writes more after a record's end
        if fields and (tag == dialect.closing or (tag == dialect.opening and opened)):
            yield fields
            fields, number, opened = [], number + 1, False
        if tag != dialect.closing and (fields or tag not in ("FN", "VR", "EF")):
            fields.append((tag, value.strip()))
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
    "DB": "remote-database-name",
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
    return [(tag, " ".join("".join(inner.itertext()).split())) for tag, inner in found]


def _pubmed_article(article: Element) -> dict[str, Any]:
    fields = _fields_at(article, _PUBMED_PATHS)
    fields.append(("DP", " ".join(part.text or "" for part in article.iterfind(".//PubDate/*"))))
    for team in article.iterfind(".//AuthorList"):
        for author in team if team.get("Type") != "editors" else ():
            if (surname := author.findtext("LastName")) and author.get("ValidYN") != "N":
                given = author.findtext("ForeName") or author.findtext("Initials")
                fields.append(("FAU", f"{surname}, {given}" if given else surname))
                fields += _fields_at(author, {"AUID": "Identifier[@Source='ORCID']"})
    for reference in article.iterfind(".//Reference"):
        paths = [f"*/ArticleId[@IdType='{kind}']" for kind in ("pubmed", "doi")]
        cited = next(filter(None, map(reference.findtext, [*paths, "Citation"])), "")
        fields.append(("CR", " ".join(cited.split())))
    return _medline(fields)


def _endnote_record(record: Element) -> dict[str, Any]:
    kinds = " ".join(kind.get("name", "") for kind in record.iterfind("ref-type"))
    return _ris([("TY", kinds), *_fields_at(record, _ENDNOTE_PATHS)])


_XML_RECORDS = {
    "pubmedxml": (PUBMED, {"PubmedArticle", "PubmedBookArticle"}, _pubmed_article),
    "endnote": (RIS, {"record"}, _endnote_record),
}


def _elements(file: File, names: set[str]) -> Iterator[Element]:
    with parsing(file.name, "XML"):
        check_xml(text := file.text.lstrip(), file.name)
        for _, element in iterparse(io.StringIO(text)):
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
    table = records_table(records, file.name, are_flat=True)
    table.attrs = {"export": export, "format": "EndNote" if format == "endnote" else export.name}
    return table
