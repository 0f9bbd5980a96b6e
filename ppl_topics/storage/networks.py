"""A `DocumentNetwork` as JSON data and arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.network import DocumentNetwork, Links, References, Tokeniser
from ppl_topics.network.embeddings import Embeddings
from ppl_topics.storage.values import Arrays, decode, encode
from ppl_topics.tables.ids import is_missing


def encode_network(net: DocumentNetwork, arrays: Arrays) -> dict[str, Any]:
    def matrix(m: sparse.csr_array) -> Any:
        return encode([m.data, m.indices, m.indptr, list(m.shape)], arrays)

    def column(values: Any) -> Any:
        # As plain NumPy, one missing value would turn long integers into floats.
        values = np.asarray(values, None if isinstance(values.dtype, np.dtype) else object)
        if values.dtype.kind not in "biufMm":
            values = np.fromiter(map(_cell, values), object)
        return encode(values, arrays)

    def categories(dtype: Any) -> dict[str, Any]:
        if not isinstance(dtype, pd.CategoricalDtype):
            return {}
        return {"categories": column(dtype.categories), "ordered": bool(dtype.ordered)}

    references = net.references
    return {
        "ids": net.ids.tolist(),
        "vocabulary": net.vocabulary.tolist(),
        "counts": matrix(net.counts),
        "links": {
            name: {
                "matrix": matrix(links.matrix),
                "directed": bool(links.directed),
                "attributes": {key: column(values) for key, values in links.attributes.items()},
                "listed": encode(links.listed, arrays),
            }
            for name, links in net.link_sets.items()
        },
        "metadata": [
            {"name": _cell(name), "type": str(values.dtype), "values": column(values)}
            | categories(values.dtype)
            for name, values in net.metadata.items()
        ],
        "tokeniser": net.tokeniser and net.tokeniser.to_json(),
        "columns": net.columns,
        "references": references and [matrix(references.cited), encode(references.own, arrays)],
        "notes": net.notes,
        "embeddings": net.embeddings and encode(vars(net.embeddings), arrays),
    }


def _cell(value: Any) -> Any:
    """Numbers, text and lists of them stay as they are; anything else becomes its text."""
    if isinstance(value, list | tuple | np.ndarray):
        return [_cell(item) for item in value]
    if is_missing(value):
        return None
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, bool | int | float | str) else str(value)


def _column(saved: dict[str, Any], arrays: Mapping[str, np.ndarray], ids: pd.Index) -> pd.Series:
    values = pd.Series(decode(saved["values"], arrays), ids)
    try:
        if "categories" not in saved:
            return values.astype(saved["type"])
        categories = pd.Index(decode(saved["categories"], arrays)).infer_objects()
        values = values.astype(categories.dtype) if categories.dtype.kind in "Mm" else values
        return values.astype(pd.CategoricalDtype(categories, saved["ordered"]))
    except (TypeError, ValueError):  # such as intervals, which were saved as their text
        return values


def decode_network(
    data: dict[str, Any], arrays: Mapping[str, np.ndarray], tokeniser_options: dict[str, Any]
) -> DocumentNetwork:
    ids = pd.Index(data["ids"], dtype=str, name="id")
    vocabulary = pd.Index(data["vocabulary"], dtype=str)

    def matrix(encoded: Any, columns: int | None) -> sparse.csr_array:
        *parts, shape = decode(encoded, arrays)
        result = sparse.csr_array(
            tuple(parts), shape=(len(ids), shape[1] if columns is None else columns)
        )
        result.check_format(full_check=True)  # the kernels trust these indices
        result.sort_indices()
        return result

    link_sets = {
        name: Links(
            matrix(links["matrix"], len(ids)),
            links["directed"],
            {key: decode(values, arrays) for key, values in links["attributes"].items()},
            decode(links.get("listed"), arrays),
        )
        for name, links in data["links"].items()
    }
    columns = [_column(column, arrays, ids) for column in data["metadata"]]
    metadata = pd.DataFrame(dict(enumerate(columns)), ids)
    metadata.columns = pd.Index([column["name"] for column in data["metadata"]])
    saved, cited, embedded = data["tokeniser"], data["references"], data.get("embeddings")
    return DocumentNetwork(
        matrix(data["counts"], len(vocabulary)),
        link_sets,
        ids,
        vocabulary,
        metadata,
        None if saved is None else Tokeniser.from_json(saved, **tokeniser_options),
        data["columns"],
        references=cited and References(matrix(cited[0], None), decode(cited[1], arrays)),
        notes=data["notes"],
        embeddings=embedded and Embeddings(**decode(embedded, arrays)),
    )
