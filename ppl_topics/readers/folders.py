"""A folder of text files, one document each; or a folder of exports."""

from pathlib import Path

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.tables.files import File

_TEXT_SUFFIXES = {".txt", ".text", ".md", ".rst", ""}
_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson"}
_ABOUT_THE_FOLDER = {"readme", "license", "licence", "notes", "query", "search"}
_EXPORT_OPENINGS = ("FN Clarivate", "FN Thomson", "FN ISI", "PT\tAU\t", '{"id":')


def read_folder(
    folder: Path, encoding: str | None, others: list[Path], notes: list[str]
) -> pd.DataFrame | list[Path]:
    """A table of the text files, or else the paths of the tables and exports in the folder.

    `others` are the files that were named as something else, such as the links.
    """
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    )
    texts, exports, tables = {}, [], []
    others = [path for path in others if path.exists()]
    for path in paths:
        file = File(path, encoding)
        if any(map(path.samefile, others)):
            continue
        if file.suffix in _TABLE_SUFFIXES:
            tables.append(path)
        elif file.suffix in _TEXT_SUFFIXES or file.suffix[1:].isdigit():
            if file.text.startswith(_EXPORT_OPENINGS):
                exports.append(path)
            else:
                texts[path.relative_to(folder)] = file.text
    only_notes = all(path.stem.lower() in _ABOUT_THE_FOLDER for path in texts)
    found = sorted(exports + tables) if exports or (tables and only_notes) else texts
    if not found:
        raise InputError(f"The folder {folder} holds no text files (.txt, .md) and no tables.")
    if len(found) < len(paths):
        notes.append(f"Read {len(found):,} of the {len(paths):,} files in {folder.name}.")
    if isinstance(found, list):
        return found
    ids = [(path.with_suffix("") if path.suffix[1:].isalpha() else path) for path in texts]
    ids = ids if len(set(ids)) == len(ids) else list(texts)
    table = pd.DataFrame({"id": [path.as_posix() for path in ids], "text": list(texts.values())})
    if any(len(path.parts) > 1 for path in texts):
        table["folder"] = [path.parent.as_posix() for path in texts]
    return table
