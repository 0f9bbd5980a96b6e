"""Which format a file is in, by its content and then by its name."""

import re

from ppl_topics.errors import InputError
from ppl_topics.tables.files import File

COUNT_FORMATS = ("linqs", "ldac", "uci", "mtx")
GRAPH_FORMATS = ("graphml", "gexf")
FORMATS = ("csv", "excel", "parquet", "json", "wos", *GRAPH_FORMATS, *COUNT_FORMATS)

_SYNONYMS = {
    "tsv": "csv",
    "scopus": "csv",
    "xlsx": "excel",
    "jsonl": "json",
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
    ".parquet": "parquet",
}
_BY_OPENING = {
    "json": r'\{\s*"|\[\s*\{',
    "wos": r"FN .*\nVR |PT [A-Z] *\n[A-Z][A-Z0-9] ",
    "graphml": r"(?s)<.*<graphml\b|<graphml\b",
    "gexf": r"(?s)<.*<gexf\b|<gexf\b",
    "mtx": r"(?i)%%MatrixMarket",
    "ldac": r"(?:0\s*\n)*+\d++[ \t]++\d++:\d",
    "uci": r"(?:\d++[ \t]*+\n\s*+){3}\d++\s++\d++\s++\d",
}
_UNSUPPORTED = {
    r"TY  - ": "RIS",
    r"(?i)@(article|inproceedings|book|misc)\{": "BibTeX",
    r"%PDF-": "PDF",
    r"(?i)<!doctype html|<html": "a web page",
}


def format_of(file: File, given: str | None = None) -> str:
    if given is not None:
        name = re.sub(r"[\W_]", "", given.lower())
        if (name := _SYNONYMS.get(name, name)) not in FORMATS:
            raise InputError(f"Unknown format {given!r}; the formats are {', '.join(FORMATS)}.")
        return name
    if file.data.startswith(b"PAR1") and file.data.endswith(b"PAR1"):
        return "parquet"
    if file.data.startswith(b"PK\x03\x04"):
        return "excel"
    if file.data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{file.name} is an old or encrypted workbook: save it as .xlsx or CSV.")
    if file.suffix == ".parquet":
        return "parquet"
    opening = file.text[:5000].lstrip()
    if not opening and not file.text.strip():
        raise InputError(f"{file.name} is empty.")
    for pattern, kind in _UNSUPPORTED.items():
        if re.match(pattern, opening):
            raise InputError(f"{file.name} is {kind}, which is not read: export it as CSV.")
    found = (name for name, pattern in _BY_OPENING.items() if re.match(pattern, opening))
    return next(found, _BY_SUFFIX.get(file.suffix, "csv"))
