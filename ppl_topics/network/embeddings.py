"""A vector for each document, from the user or from a sentence-transformers model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.tables.ids import as_text


@dataclass(frozen=True, eq=False)
class Embeddings:
    vectors: np.ndarray  # [documents, dimensions], float32; a row of zeros is a missing one
    model: str | None = None  # the name or folder that can embed new texts

    def subset(self, rows: Any) -> "Embeddings":
        return replace(self, vectors=self.vectors[rows])

    def blank(self, documents: int) -> "Embeddings":
        return replace(self, vectors=np.zeros((documents, self.vectors.shape[1]), np.float32))


def as_embeddings(given: Any, ids: pd.Index, texts: Iterable[Any] | None) -> Embeddings | None:
    """From an array, a table by id, a `.npy` file, or a model's name or folder."""
    if given is None:
        return None
    if isinstance(given, str | PathLike) and Path(given).suffix.lower() == ".npy":
        given = _stored(Path(given).expanduser())
    if not isinstance(given, str | PathLike):
        return Embeddings(_checked(given, ids))
    if texts is None:
        raise InputError("A model can embed only texts; with counts, give embeddings= an array.")
    folder = Path(given).expanduser()
    name = fspath(folder.resolve() if folder.is_dir() else given)
    return Embeddings(_encoded(name, texts), name)


def _stored(path: Path) -> np.ndarray:
    try:
        return np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not a NumPy array of embeddings: {error}") from error


def _checked(given: Any, ids: pd.Index) -> np.ndarray:
    if isinstance(given, pd.DataFrame) and not isinstance(given.index, pd.RangeIndex):
        labels = as_text(given.index)
        order = labels.get_indexer(ids) if labels.is_unique else np.full(len(ids), -1)
        if (order < 0).any():
            raise InputError(f"embeddings must have exactly one row for {ids[order.argmin()]!r}.")
        given = given.iloc[order]
    try:
        vectors = np.array(given.numpy(force=True) if hasattr(given, "detach") else given, "f4")
    except (TypeError, ValueError):
        raise InputError(
            "embeddings must be an array of numbers, or a sentence-transformers model's name or "
            f"folder, not a {type(given).__name__} of other things."
        ) from None
    if vectors.ndim != 2 or len(vectors) != len(ids) or not vectors.size:
        raise InputError(
            f"embeddings has shape {list(vectors.shape)}, but needs a row for each of the "
            f"{len(ids):,} documents; a DataFrame is matched to them by id."
        )
    vectors[np.isnan(vectors).all(axis=1)] = 0
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise InputError(f"The embedding of {ids[finite.argmin()]!r} is not finite.")
    return vectors


def _encoded(name: str, texts: Iterable[Any]) -> np.ndarray:
    """Unit vectors. A text may also be a list of tokens, or missing."""
    plain = [" ".join(map(str, x)) if isinstance(x, list | tuple) else x for x in texts]
    plain = [text.strip() if isinstance(text, str) else "" for text in plain]
    vectors = _model(name).encode(plain, normalize_embeddings=True, convert_to_numpy=True)
    return np.where(np.array(list(map(bool, plain)))[:, None], vectors, 0).astype(np.float32)


@lru_cache(1)
def _model(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(
            f"Embedding with {name!r} needs the package sentence-transformers: install it, or "
            "install ppl_topics with the extra [embeddings]."
        ) from error
    import torch

    try:
        with torch.random.fork_rng([]):  # layers are filled at random before they are read
            return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The embedding model {name!r} cannot be loaded: {cause}") from error
