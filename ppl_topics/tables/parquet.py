"""Parquet files."""

import io

import pandas as pd

from ppl_topics import limits
from ppl_topics.tables.files import File, parsing
from ppl_topics.tables.nested import records_table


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
