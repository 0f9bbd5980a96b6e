"""Which format a file is in, by its content and then by its name."""

import re
from typing import Any

from ppl_topics.errors import InputError
from ppl_topics.tables.files import File

COUNT_FORMATS = ("linqs", "ldac", "uci", "mtx")
GRAPH_FORMATS = ("graphml", "gexf")
TAGGED_FORMATS = ("wos", "ris", "medline")
FORMATS = (
    *("csv", "excel", "parquet", "json", "bibtex"),
    *(*TAGGED_FORMATS, *GRAPH_FORMATS, *COUNT_FORMATS),
)
OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"

_SYNONYMS = {
    "tsv": "csv",
    "scopus": "csv",
    "xlsx": "excel",
    "xls": "excel",
    "jsonl": "json",
    "bib": "bibtex",
    "nbib": "medline",
    "pubmed": "medline",
    "content": "linqs",
    "matrixmarket": "mtx",
    "mm": "mtx",
}
_BY_SUFFIX = {
    ".content": "linqs",
    ".cites": "linqs",
    ".ldac": "ldac",
    ".lda-c": "ldac",
    ".uci": "uci",
    ".mtx": "mtx",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".graphml": "graphml",
    ".gexf": "gexf",
    ".bib": "bibtex",
    ".ris": "ris",
    ".nbib": "medline",
}
_BANNER = r'(?:(?:[^\n"]|"[^\n"]*+")*+\n){0,30}?'  # lines that a database puts above its records
_BY_OPENING = {
    "json": r'\{\s*"|\[\s*\{',
    "graphml": r"(?s)<.*<graphml\b|<graphml\b",
    "gexf": r"(?s)<.*<gexf\b|<gexf\b",
    "mtx": r"(?i)%%MatrixMarket",
    "ldac": r"(?:0\s*\n)*+\d++[ \t]++\d++:\d",
    "uci": r"(?:\d++[ \t]*+\n\s*+){3}\d++\s++\d++\s++\d",
    "ris": _BANNER + r" *TY {1,2}- ",
    "medline": _BANNER + r"PMID- *\d",
    "wos": _BANNER + r"(?:FN .*\nVR |PT [A-Z] *\n+[A-Z][A-Z0-9] )",
    "bibtex": _BANNER + r" *@[A-Za-z]+ *\{ *\n? *[^\n{}=,]*[,=]",
}
_UNREAD_TEXT = {
    r"(?i)<!doctype html|<html": "a web page: give the folder that holds the pages",
    r"<\?xml|<!DOCTYPE|<[\w:]+(?: [^<>]*)?>\s*<": "XML: export the records as RIS or CSV",
    r"\{\\rtf": "rich text: save it as plain text or CSV",
    r"(?i)\*(?:vertices|network)\b": "a Pajek network: save it as GraphML or GEXF",
}
_UNREAD_EXPORTS = {
    r"%0 \w": "in EndNote's format: export it as RIS",
    r"RT [A-Z][\w ,]+\n[A-Z][A-Z0-9] ": "in RefWorks' format: export it as RIS",
    r"Scopus\nEXPORT DATE": "Scopus's plain text: export it as CSV",
    r"(?s)1[.:] .*\bPMID: \d": "PubMed's summary or abstract text: save it in the PubMed format",
    r"Record #1 of \d": "the Cochrane Library's plain text: export it as RIS",
}
_UNREAD_BYTES = {
    rb"%PDF-": "PDF: save its text as a .txt file",
    rb"SQLite format": "a database: export a table as CSV",
    rb"(?s)PK\x03\x04.*word/document\.xml": "a Word document: save its text as a .txt file",
    rb"(?s)(?!\xff\xfe|\xfe\xff|\0\0\xfe\xff)(?:[^\0]{0,20}\0){9}": "not text: save it as UTF-8",
}


def _refuse_any(file: File, kinds: dict[Any, str], opening: str | bytes) -> None:
    for pattern, cure in kinds.items():
        if re.match(pattern, opening):
            raise InputError(f"{file.name} is not in a format that is read. It is {cure}.")


def text_format(file: File) -> str | None:
    """The format that a text file's opening shows. An export that is not read is refused."""
    _refuse_any(file, {} if file.encoding else _UNREAD_BYTES, file.data)
    opening = file.text[:5000].lstrip()
    for name, pattern in _BY_OPENING.items():
        if re.match(pattern, opening):
            return name
    _refuse_any(file, _UNREAD_EXPORTS, opening)
    return None


def format_of(file: File, given: str | None = None) -> str:
    if given is not None:
        name = re.sub(r"[\W_]", "", given.lower())
        if (name := _SYNONYMS.get(name, name)) not in FORMATS:
            raise InputError(f"Unknown format {given!r}; the formats are {', '.join(FORMATS)}.")
        return name
    if file.suffix == ".parquet" or (file.data.startswith(b"PAR1") and file.data.endswith(b"PAR1")):
        return "parquet"
    if file.data.startswith((b"PK\x03\x04", OLD_WORKBOOK)) and file.suffix not in (".doc", ".docx"):
        return "excel"
    if (found := text_format(file)) is None:
        if not file.text or file.text.isspace():
            raise InputError(f"{file.name} is empty.")
        _refuse_any(file, _UNREAD_TEXT, file.text[:5000].lstrip())
    return found or _BY_SUFFIX.get(file.suffix, "csv")
