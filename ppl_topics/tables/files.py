"""A file's bytes and text: decompressed, decoded, and within the limits."""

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
        text = self._decoded().removeprefix("\ufeff")
        return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", " ")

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
