"""JSON, JSON Lines and Parquet: records with nested values, flattened to a table."""

import ast
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from ppl_topics import limits
from ppl_topics.errors import InputError
from ppl_topics.tables.columns import plain_name
from ppl_topics.tables.files import File, parsing
from ppl_topics.tables.ids import id_text
from ppl_topics.tables.lists import is_list

# Where APIs put a page of records, and where Semantic Scholar puts a cited or citing paper.
_PAGES = ("results", "data", "records", "documents", "papers", "works", "items", "edges", "links")
_WRAPPERS = ("citedPaper", "citingPaper")
# What stands for an object in a list: an author's name, or a reference's id.
_NAMES = ("author.display_name", "raw_author_name", "display_name", "name", "keyword")
_IDS = ("paperId", "externalIds.DOI", "id", "doi", "DOI", "title")
_SPACE = re.compile(r"[\s\x1e\ufeff]*")


def _whole(text: str) -> str:
    """JSON can hold half of a character, as where an emoji was cut in two."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _uninverted(index: Any) -> str:
    """OpenAlex gives an abstract as word -> its positions. In a table's cell, that is JSON text."""
    if not isinstance(index, dict | list) and not id_text(index):
        return ""
    index = dict((json.loads(index) if isinstance(index, str) else index) or {})
    placed = [(place, word) for word, places in index.items() for place in places or ()]
    return " ".join(word for _, word in sorted(placed))


def _item(value: Any, name: str, depth: int) -> str:
    if depth > limits.MAX_NESTING:
        raise limits.too_deep(name)
    if isinstance(value, dict):
        flat = _flattened(value, name, depth)
        return next((id_text(flat[key]) for key in _NAMES + _IDS if flat.get(key)), "")
    if isinstance(value, list | tuple):
        return " ".join(_item(inner, name, depth + 1) for inner in value)
    return _whole(id_text(value))


def _flattened(record: dict[str, Any], name: str, depth: int = 1) -> dict[str, Any]:
    """Objects become dotted columns, as in OpenAlex's own CSV, and lists hold text."""
    if depth > limits.MAX_NESTING:
        raise limits.too_deep(name)
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if key == "abstract_inverted_index":
            flat["abstract"] = id_text(record.get("abstract")) or _uninverted(value)
        elif isinstance(value, dict):
            prefix = "" if key in _WRAPPERS else f"{key}."
            flat.update((prefix + k, v) for k, v in _flattened(value, name, depth + 1).items())
        elif isinstance(value, list):
            flat[key] = [text for item in value if (text := _item(item, name, depth + 1))]
        elif value is not None or key not in flat:
            flat[key] = _whole(value) if isinstance(value, str) else value
    return flat


def records_table(records: Iterable[Any], name: str) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    columns: set[str] = set()
    for record in records:
        if not isinstance(record, dict):
            raise InputError(f"{name} must hold one object a record, but has {record!r:.40}.")
        if row := _flattened(record, name):
            rows.append(row)
            columns.update(row)
            limits.check_columns(len(columns), name)
    if not rows:
        raise InputError(f"{name} holds no records.")
    limits.require_memory(32 * len(rows) * len(columns), f"Reading {name}")
    return pd.DataFrame(rows, dtype=object)  # as objects, long integers keep every digit


def _nested(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.startswith(("{'", '{"', "[{'", '[{"')) and cell.endswith(("}", "]"))
    return isinstance(cell, dict) or (is_list(cell) and any(isinstance(i, dict) for i in cell))


def _parsed(cell: Any) -> Any:
    """An object or a list, from a cell that holds it as such, as JSON or as Python prints it."""
    if is_list(cell):
        return list(cell)
    if not (_nested(cell) and isinstance(cell, str)):
        return cell
    try:
        return json.loads(cell)
    except ValueError:
        return ast.literal_eval(cell)


def unnested(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """A table that was made of an API's records, flattened as the records themselves would be."""
    nested = [c for c in table if any(map(_nested, table[c].iloc[:1000].tolist()))]
    if not nested and "abstract_inverted_index" not in table:
        return table
    with parsing(name, "a table of nested records"):
        parsed = table.assign(**{column: table[column].map(_parsed) for column in nested})
        return records_table(parsed.to_dict("records"), name).set_axis(table.index)


def _values(text: str) -> Iterator[Any]:
    """Each JSON value in the text: one for JSON, one a line for JSON Lines."""
    decoder, position = json.JSONDecoder(strict=False), 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        value, position = decoder.raw_decode(text, position)
        yield value


def _holds_columns(value: Any) -> bool:
    """Whether this is {column: values}, as pandas saves a table, and not one record."""
    if not isinstance(value, dict) or len(value) < 2:
        return False
    columns = value.values()
    return all(isinstance(c, list | dict) for c in columns) and len(set(map(len, columns))) == 1


def _records(values: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    for value in values:
        page = value
        if isinstance(value, dict) and not {"id", "paperid", "title", "text"}.intersection(
            map(plain_name, value)
        ):
            lists = (value[key] for key in _PAGES if isinstance(value.get(key), list))
            page = next(lists, value)
        if depth == 0 and _holds_columns(page):
            yield from pd.DataFrame(page, dtype=object).to_dict("records")
        elif isinstance(page, list) and depth < 3:
            yield from _records(page, depth + 1)
        elif isinstance(page, list):
            yield {"": page}  # flattening refuses it if it is too deep
        elif page is not None:  # a batch answer has null for a paper that was not found
            yield page


def read_json(file: File) -> pd.DataFrame:
    with parsing(file.name, "JSON"):
        return records_table(_records(_values(file.text)), file.name)


def read_parquet(file: File) -> pd.DataFrame:
    import pyarrow as pa
    from pyarrow import parquet

    with parsing(file.name, "Parquet"):
        source = parquet.ParquetFile(io.BytesIO(file.data))
        about = source.metadata
        limits.check_columns(about.num_columns, file.name)
        size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        size = max(size, 8 * about.num_rows * about.num_columns)
        limits.check_decompressed(size, len(file.data), file.name)
        batches, size = [], 0
        # A repeated value is stored once, so only reading shows the real size.
        for batch in source.iter_batches(batch_size=256, use_threads=False):
            batches.append(batch)
            size += batch.nbytes
            limits.check_decompressed(size, len(file.data), file.name)
            if len(batches) % 64 == 1:
                limits.require_memory(4 * size, f"Reading {file.name}")
        table = pa.Table.from_batches(batches, source.schema_arrow)
        table = table.select([name for name in table.column_names if name != "__index_level_0__"])
        if any(pa.types.is_nested(field.type) for field in table.schema):
            return records_table(table.to_pylist(), file.name)
        return table.to_pandas(ignore_metadata=True, integer_object_nulls=True, use_threads=False)
