"""The `.npz` archive of plain arrays and a JSON manifest, and a `DocumentNetwork` in that form."""

import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data import DocumentNetwork, Links, References, Tokeniser
from ppl_topics.data.embeddings import Embeddings
from ppl_topics.data.ids import is_missing
from ppl_topics.data.network import Screening
from ppl_topics.errors import InputError
from ppl_topics.io import writing
from ppl_topics.limits import require_memory
from ppl_topics.results.storage.values import Arrays, decode, encode

FORMAT = "ppl-topics fit"
VERSION = 3
NAME_IN_FOLDER = "fit.npz"
# pandas would open the file in a time zone such as "dateutil//path", and allocate for "U999999999".
_SAFE_TYPE = re.compile(r"[A-Za-z]+\d{0,3}(\[(?!.*dateutil).*\])?")


def file_at(path: str | PathLike[str], name: str = NAME_IN_FOLDER) -> Path:
    """A folder stands for the file of that name inside it."""
    return Path(path) / name if Path(path).is_dir() else Path(path)


def write(path: str | PathLike[str], manifest: dict[str, Any], arrays: dict[str, Any]) -> None:
    arrays = arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    with writing.replacing(file_at(path), _is_archive) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _is_archive(file: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return "manifest.npy" in archive.namelist()
    return False


def read(file: Path) -> tuple[dict[str, Any], Arrays]:
    with zipfile.ZipFile(file) as archive:
        require_memory(sum(entry.file_size for entry in archive.infolist()), f"Opening {file}")
    with np.load(file, allow_pickle=False) as stored:
        arrays = dict(stored)
    return json.loads(arrays["manifest"].tobytes()), arrays


@contextmanager
def opened(path: str | PathLike[str]) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """The manifest and the arrays. Whatever fails in making sense of them is called damage."""
    file = file_at(path)
    if not file.is_file():
        raise InputError(f"There is no saved fit at {file}.")
    try:
        manifest, arrays = read(file)
        if manifest["format"] != FORMAT:
            raise ValueError("it is some other archive")
        if manifest["version"] > VERSION:
            raise InputError(
                f"{file} was saved by a newer ppl_topics (format {manifest['version']}; this one "
                f"reads up to {VERSION}), so upgrade to open it."
            )
        if not isinstance(manifest.get("names", {}), dict):  # text would be read as a file's path
            raise ValueError("the topics' names are not a table")
        yield manifest, arrays
    except (InputError, PermissionError):
        raise
    except Exception as error:  # a damaged archive can fail in zipfile, NumPy, JSON or SciPy
        raise InputError(f"{file} is damaged or is not a saved fit.") from error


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
        "screening": vars(net.screening) if net.screening else None,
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
            return values.astype(saved["type"]) if _SAFE_TYPE.fullmatch(saved["type"]) else values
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
        if (result.indptr[1:] < result.indptr[:-1]).any():  # SciPy skips this if the last is 0
            raise ValueError("a row ends before it starts")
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
        screening=Screening(**data["screening"]) if data.get("screening") else None,
        embeddings=embedded and Embeddings(**decode(embedded, arrays)),
    )
