"""Web of Science's plain text: a two-letter tag opens each field, and ER ends each record."""

import re

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.tables.files import File
from ppl_topics.tables.nested import records_table

_TAG = re.compile(r"[A-Z][A-Z0-9](?:\s|$)")
_ONE_ITEM_A_LINE = {"AU", "AF", "BA", "BF", "BE", "CA", "GP", "C1"}


def read_tagged(file: File) -> pd.DataFrame:
    records = []
    fields: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in file.text.split("\n"):
        line = line.lstrip("\ufeff").removeprefix("EF\ufeff")  # where two files were joined
        if not _TAG.match(line):
            if line := line.strip():
                lines.append(line)
        elif line[:2] == "ER":
            records.append({tag: _joined(tag, parts) for tag, parts in fields.items()})
            fields, lines = {}, []
        elif line[:2] == "PT" and "PT" in fields:
            break
        elif line[:2] not in ("FN", "VR", "EF"):
            lines = fields.setdefault(line[:2], [])
            lines.append(line[3:].strip())
    if fields:
        raise InputError(f"{file.name} is cut short: record {len(records) + 1:,} has no ER line.")
    return records_table(records, file.name)


def _joined(tag: str, lines: list[str]) -> str | list[str]:
    if tag == "CR":
        return lines
    return ("; " if tag in _ONE_ITEM_A_LINE else " ").join(lines)
