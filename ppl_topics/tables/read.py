"""A table from a file in any of the table formats."""

from collections.abc import Collection

import pandas as pd

from ppl_topics.tables.delimited import read_grid
from ppl_topics.tables.files import File
from ppl_topics.tables.headers import with_header
from ppl_topics.tables.nested import read_json, read_parquet
from ppl_topics.tables.workbooks import read_sheet


def read_table(file: File, format: str, known: Collection[str]) -> pd.DataFrame:
    """`known` holds the plain column names by which a header is recognised."""
    if format == "json":
        return read_json(file)
    if format == "parquet":
        return read_parquet(file)
    if format == "excel":
        return with_header(read_sheet(file, known), file)
    return with_header(read_grid(file.text, file.name, known), file)
