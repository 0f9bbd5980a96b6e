"""A vector for each document, from the user or from a sentence-transformers model."""

import math
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike, fspath
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.data.ids import as_text
from ppl_topics.errors import InputError
from ppl_topics.io.columns import is_list


@dataclass(frozen=True, eq=False)
class Embeddings:
    vectors: np.ndarray  # [documents, dimensions], float32; a row of zeros is a missing one
    model: str | None = None  # the name or folder that can embed new texts

    def __post_init__(self) -> None:
        # A saved fit must not be able to name a file, which `as_embeddings` would then read.
        if self.model is not None and not _names_model(self.model):
            raise ValueError(f"{self.model!r} is not a model's name or folder")

    def subset(self, rows: Any) -> "Embeddings":
        return replace(self, vectors=self.vectors[rows])

    def blank(self, documents: int) -> "Embeddings":
        return replace(self, vectors=np.zeros((documents, self.vectors.shape[1]), np.float32))


def as_embeddings(given: Any, ids: pd.Index, texts: Iterable[Any] | None) -> Embeddings | None:
    """From rows in order or by id, a `.npy` file, or a model's name or folder."""
    if given is None:
        return None
    if not _names_model(given):
        return Embeddings(_checked(_matrix(_in_order(given, ids)), ids))
    folder = Path(given).expanduser()
    if folder.is_file():
        raise InputError(f"{given} is neither a .npy file of vectors nor a model's folder.")
    if texts is None:
        raise InputError(
            "A model can embed only texts, as read_network or from_texts reads them; "
            "here, give embeddings= an array."
        )
    name = fspath(folder.resolve() if folder.is_dir() else given)
    return Embeddings(_encoded(name, texts), name)


def of_kept_records(given: Any, kept: np.ndarray, records: int) -> Any:
    """Vectors with a row for each record of a file lose those of the records merged into others."""
    if given is None or len(kept) == records or _names_model(given) or _is_by_id(given):
        return given
    vectors = _matrix(given)
    return vectors[kept] if vectors.shape[:1] == (records,) else vectors


def _names_model(given: Any) -> bool:
    return isinstance(given, str | PathLike) and Path(given).suffix.lower() != ".npy"


def _is_by_id(given: Any) -> bool:
    if isinstance(given, pd.DataFrame | pd.Series):
        index = given.index
        return not (isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index))))
    return isinstance(given, Mapping)


def _stored(path: Path) -> np.ndarray:
    try:
        return np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not a NumPy array of embeddings: {error}") from error


def _in_order(given: Any, ids: pd.Index) -> Any:
    if not _is_by_id(given):
        return given
    table = pd.Series(list(given.values()), list(given)) if isinstance(given, Mapping) else given
    labels = as_text(table.index)
    once = ~labels.duplicated(keep=False)
    order = labels[once].get_indexer(ids)
    if (order < 0).any():
        raise InputError(
            f"embeddings is matched by id, and must have exactly one row for "
            f"{ids[order.argmin()]!r}; for rows in the documents' order, pass an array."
        )
    return table[once].iloc[order]


def _matrix(given: Any) -> np.ndarray:
    if isinstance(given, str | PathLike):
        given = _stored(Path(given).expanduser())
    try:
        if isinstance(given, list | tuple | pd.Series) or getattr(given, "dtype", "") == "O":
            rows = [None if row is None or row is pd.NA else _numbers(row) for row in given]
            rows = [None if row is None or np.isnan(row).all() else row for row in rows]
            blank = next((np.zeros_like(row) for row in rows if row is not None), np.zeros(0))
            return np.array([blank if row is None else row for row in rows], np.float32)
        return _numbers(given)
    except (TypeError, ValueError):
        raise InputError(
            "embeddings must be rows of numbers, all of one length, or a sentence-transformers "
            f"model's name or folder, not a {type(given).__name__} of other things."
        ) from None


def _numbers(given: Any) -> np.ndarray:
    if hasattr(given, "detach"):
        given = given.float().numpy(force=True)  # NumPy has no bfloat16
    elif sparse.issparse(given):
        given = given.toarray()
    elif np.ma.isMaskedArray(given):
        given = np.ma.filled(given.astype(np.float32), np.nan)
    return np.array(given, np.float32)


def _checked(vectors: np.ndarray, ids: pd.Index) -> np.ndarray:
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
    plain = [" ".join(map(str, x)) if is_list(x) else x for x in texts]
    plain = [text.strip() if isinstance(text, str) else "" for text in plain]
    model = _model(name)
    split = [_passages(model, text) for text in plain]
    passages = [passage for each in split for passage in each]
    vectors = model.encode(passages, normalize_embeddings=True, convert_to_numpy=True)
    by_text = np.split(vectors, np.cumsum([*map(len, split)])[:-1])
    return np.array(list(map(_pooled, split, by_text)), np.float32)


def _pooled(passages: list[str], vectors: np.ndarray) -> np.ndarray:
    """Their mean direction, weighted by length. An empty text gets zeros, which mean missing."""
    if len(passages) == 1:
        return vectors[0] if passages[0] else np.zeros_like(vectors[0])
    total = np.array([*map(len, passages)]) @ vectors
    return total / np.linalg.norm(total)


def _passages(model: Any, text: str) -> list[str]:
    """The text in pieces that the model reads to their end, cut at spaces where it has them."""
    most, prompt = model.max_seq_length, model.prompts.get(model.default_prompt_name) or ""
    if most is None or len(text) < 2 or 2 * len((prompt + text).encode(errors="replace")) < most:
        return [text]
    tokens = len(model.tokenizer(prompt + text, verbose=False)["input_ids"])
    if tokens <= most:
        return [text]
    # A tenth is left spare, since the tokens are not spread evenly.
    width = -(-len(text) // math.ceil(1.1 * tokens / most))
    pieces = re.findall(rf"(?s)\S.{{0,{width - 1}}}(?!\S)|\S{{1,{width}}}", text)
    return [passage for piece in pieces for passage in _passages(model, piece)]


@lru_cache(1)
def _model(name: str) -> Any:
    """Only its weights and settings are read, since a colleague's fit may name any model."""
    try:
        import sentence_transformers
    except ImportError as error:
        raise InputError(
            f"Embedding with {name!r} needs the package sentence-transformers: install it, or "
            "install ppl_topics with the extra [embeddings]."
        ) from error
    import torch

    if int(sentence_transformers.__version__.partition(".")[0]) < 6:
        raise InputError(
            "Upgrade sentence-transformers to 6.0 or later: earlier releases run any code that "
            "they find in a model's folder."
        )
    if not Path(name).is_dir():
        if Path(name).is_absolute():
            raise InputError(f"The embedding model's folder {name!r} is not on this machine.")
        print(
            f"Loading the embedding model {name!r}. Unless it is in your cache, it is downloaded "
            "from Hugging Face. Your texts stay on this machine.",
            file=sys.stderr,
        )
    # These override the model's own settings, which could ask for a pickle or for custom kernels.
    safe = {"weights_only": True, "use_kernels": False, "attn_implementation": None}
    try:
        with torch.random.fork_rng([]):  # layers are filled at random before they are read
            return sentence_transformers.SentenceTransformer(
                name, trust_remote_code=False, model_kwargs=safe
            )
    except (OSError, ValueError, UnpicklingError) as error:
        cause = str(error).strip().partition("\n")[0]
        cause = "its weights hold code" if isinstance(error, UnpicklingError) else cause
        raise InputError(f"The embedding model {name!r} cannot be loaded: {cause}") from error
