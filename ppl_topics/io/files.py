"""A file's bytes, text and format: decompressed, decoded and within the limits."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any
from xml.parsers import expat

from charset_normalizer import from_bytes

from ppl_topics import limits
from ppl_topics.errors import InputError

_MEMORY_PER_BYTE = 6  # the bytes, their text, and the parsed table
# The library settles on UTF-8 at once only if it may try ASCII too.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
_COMPRESSIONS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}


@contextmanager
def parsing(name: str, kind: str) -> Iterator[None]:
    """Turn whatever a library's parser raises on a damaged file into one sentence."""
    try:
        yield
    except InputError:
        raise
    except RecursionError:
        raise limits.too_deep(name) from None
    except MemoryError:
        raise InputError(f"{name} is too large for the memory that is left here.") from None
    except Exception as error:
        reason = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise InputError(f"{name} cannot be read as {kind}: {reason}.") from error


class File:
    """One input file. What is learned while reading it is added to `notes`."""

    def __init__(self, path: Any, encoding: str | None = None) -> None:
        if not isinstance(path, str | PathLike):
            raise InputError(f"Expected a path or a DataFrame, not a {type(path).__name__}.")
        self.path = Path(path).expanduser()
        self.name = self.path.name
        self.encoding = encoding
        self.notes: list[str] = []

    @property
    def suffix(self) -> str:
        """The ending that names the format: `.csv` for `Papers.CSV.gz`."""
        return Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", self.name.lower())).suffix

    @cached_property
    def data(self) -> bytes:
        try:
            size = self.path.stat().st_size
            limits.check_file_size(size, self.name)
            self._require_memory(size)
            with self.path.open("rb") as stream:
                data = stream.read() if self.path.is_file() else self._drain(stream)
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from error
        with parsing(self.name, "a compressed file"):
            for mark, module in _COMPRESSIONS.items():
                if re.match(mark, data):
                    return self._drain(module.open(io.BytesIO(data)), len(data))
            return self._unzipped(data) if data.startswith(b"PK\x03\x04") else data

    @cached_property
    def text(self) -> str:
        """The text, with every line ending as a line feed."""
        text = self._decoded().removeprefix("\ufeff").replace("\0", " ")
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def _decoded(self) -> str:
        if self.encoding:
            with parsing(self.name, f"{self.encoding} text"):
                return self.data.decode(self.encoding)
        match = from_bytes(
            self.data, cp_isolation=_ENCODINGS, threshold=0.5, preemptive_behaviour=False
        ).best()
        if match is None:
            raise InputError(
                f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252; if it is text, "
                "save it as UTF-8 or name its encoding with encoding=."
            )
        if match.encoding == "cp1252":
            self.notes.append(f"Read {self.name} as Windows-1252, since it is not UTF-8.")
        return str(match)

    def _require_memory(self, size: int) -> None:
        limits.require_memory(_MEMORY_PER_BYTE * size, f"Reading {self.name}")

    def _drain(self, stream: Any, packed: int | None = None) -> bytes:
        """A stream of unknown length, checked against the limits as it grows."""
        whole = io.BytesIO()
        while chunk := stream.read(2**22):
            whole.write(chunk)
            if packed is None:
                limits.check_file_size(whole.tell(), self.name)
            else:
                limits.check_decompressed(whole.tell(), packed, self.name)
            self._require_memory(whole.tell())
        return whole.getvalue()

    def _unzipped(self, data: bytes) -> bytes:
        """The one file in an archive. A workbook is an archive too, and stays whole."""
        archive = zipfile.ZipFile(io.BytesIO(data))
        size = sum(member.file_size for member in archive.infolist())
        limits.check_decompressed(size, len(data), self.name)
        self._require_memory(size)
        if "[Content_Types].xml" in archive.namelist():
            return data
        names = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
        if len(names) != 1:
            raise InputError(f"{self.name} is an archive of {len(names)} files: unpack it first.")
        return self._drain(archive.open(names[0]), len(data))


def check_xml(xml: str | bytes, name: str) -> None:
    """Refuse what could fill the memory or name another file. No outside DTD is ever fetched."""
    limits.require_memory(20 * len(xml), f"Reading {name}")
    depth = 0

    def step(change: int) -> None:
        nonlocal depth
        depth += change
        if depth > limits.MAX_NESTING:
            raise limits.too_deep(name)

    def refuse_entity(*_: Any) -> None:
        raise InputError(
            f"{name} declares XML entities or defaults, which can expand without limit."
        )

    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda *_: step(1)
    parser.EndElementHandler = lambda *_: step(-1)
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse_entity
    parser.Parse(xml, True)


COUNT_FORMATS = ("linqs", "ldac", "uci", "mtx")
GRAPH_FORMATS = ("graphml", "gexf")
TAGGED_FORMATS = ("wos", "ris", "medline", "pubmedxml", "endnote")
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
    "pubmedxml": r"(?s)(?=<).*<Pubmed(?:Book)?Article(?:Set)?\b",
    "endnote": r"(?s)(?=<).*<xml>\s*<records>",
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
    r"<\?xml|<!DOCTYPE|<[\w:]+(?: [^<>]*)?>\s*<": "XML that is not PubMed's or EndNote's",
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
