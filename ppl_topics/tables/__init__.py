"""Files, tables and their cells, with no knowledge of documents or networks."""
