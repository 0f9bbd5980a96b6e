"""A folder of text files or pages, one document each; or a folder of exports."""

from collections import Counter
from pathlib import Path

import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.readers.exports import export_of
from ppl_topics.readers.page_links import linked_pages
from ppl_topics.readers.pages import HTML_SUFFIXES, MARKDOWN_SUFFIXES, Page, read_page
from ppl_topics.tables.files import File
from ppl_topics.tables.formats import TAGGED_FORMATS, text_format

_TEXT_SUFFIXES = {".txt", ".text", ".rst", ""}
_EXPORT_SUFFIXES = {".ris", ".bib", ".nbib", ".ciw", ".isi"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".json", ".jsonl", ".ndjson"}
_ABOUT_THE_FOLDER = {"readme", "license", "licence", "notes", "query", "search"}


def _is_export(file: File) -> bool:
    if text_format(file) in (*TAGGED_FORMATS, "bibtex") or file.text.startswith('{"id":'):
        return True
    header = file.text[:5000].partition("\n")[0].replace(",", "\t").split("\t")
    return len(header) > 2 and export_of(pd.DataFrame(columns=header)) is not None


def read_folder(
    folder: Path, encoding: str | None, others: list[Path], notes: list[str]
) -> pd.DataFrame | list[Path]:
    """A table of the text files, or else the paths of the tables and exports in the folder.

    `others` are the files that were named as something else, such as the links.
    """
    others = [path for path in others if path.exists()]
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        and not any(map(path.samefile, others))
    )
    pages, exports, tables, recoded = {}, [], [], []
    for path in paths:
        file = File(path, encoding)
        if file.suffix in _TABLE_SUFFIXES | _EXPORT_SUFFIXES:
            tables.append(path)
        elif file.suffix in (*MARKDOWN_SUFFIXES, *HTML_SUFFIXES):
            pages[path] = read_page(file)
        elif file.suffix in _TEXT_SUFFIXES or file.suffix[1:].isdigit():
            if _is_export(file):
                exports.append(path)
            else:
                pages[path] = Page(file.text)
        recoded += file.notes if path in pages else []
    # Beside tables there may be notes on the search, or its saved page; beside pages, a table.
    prose = [path for path in pages if path.stem.lower() not in _ABOUT_THE_FOLDER]
    texts = [path for path in prose if path.suffix.lower() not in HTML_SUFFIXES]
    data = sorted(exports + tables)
    found = data if data and len(prose) <= len(data) and (exports or not texts) else pages
    unread = Counter(path.suffix.lower() or path.name for path in set(paths).difference(found))
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(unread.items())[:12])
    if not found or (unread and not prose and not data):
        raise InputError(
            f"The folder {folder} holds no text files (.txt, .md, .html) and no tables"
            + (f"; not read: {kinds}." if unread else ".")
        )
    if unread:
        notes.append(f"Read {len(found):,} files in {folder.name}, and left out {kinds}.")
    if isinstance(found, list):
        return found
    if recoded:
        notes.append(recoded[0] + f" So were {len(recoded) - 1:,} others." * (len(recoded) > 1))
    table = _page_table({path.relative_to(folder): page for path, page in pages.items()})
    table.attrs["folder"] = f"the folder {folder.resolve().name}"
    return table


def _page_table(pages: dict[Path, Page]) -> pd.DataFrame:
    names = [(path.with_suffix("") if path.suffix[1:].isalpha() else path) for path in pages]
    names = names if len(set(names)) == len(names) else list(pages)
    ids = {path.as_posix(): name.as_posix() for path, name in zip(pages, names, strict=True)}
    table = pd.DataFrame({"id": list(ids.values()), "text": [page.text for page in pages.values()]})
    roles = {"id": "id", "text": "text"}
    if any(path.suffix.lower() in (*MARKDOWN_SUFFIXES, *HTML_SUFFIXES) for path in pages):
        table["title"] = [page.title or path.stem for path, page in pages.items()]
        targets = linked_pages(dict(zip(ids, pages.values(), strict=True)))
        table["hyperlinks"] = pd.Series([[ids[path] for path in each] for each in targets])
        table = table.join(pd.DataFrame([page.about for page in pages.values()]))
        roles["hyperlinks"] = "hyperlinks"
    if any(len(path.parts) > 1 for path in pages):
        table["folder"] = [path.parent.as_posix() for path in pages]
    table.attrs = {"roles": roles}
    return table
