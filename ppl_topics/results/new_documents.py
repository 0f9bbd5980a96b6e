"""New documents, joined to the fitted documents that they link to."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from torch import Tensor

from ppl_topics.data import DocumentNetwork, Links, pieces
from ppl_topics.data.embeddings import Embeddings
from ppl_topics.data.ids import as_text
from ppl_topics.data.links import Degrees, as_link_sets
from ppl_topics.data.matrices import compact
from ppl_topics.errors import InputError

_ALTERNATIVES = 500  # fitted documents, at the least
_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json", ".jsonl", ".gz")


def as_network(new: Any, like: DocumentNetwork) -> DocumentNetwork:
    """Texts, a dict or Series of texts by id, a table, a path or a network, in `like`'s words."""
    if isinstance(new, pd.DataFrame) and _holds_counts(new, like):
        new = DocumentNetwork.from_counts(new)
    if isinstance(new, DocumentNetwork):
        matched = new.with_vocabulary(like.vocabulary)
        emptied = new.counts.nnz and not matched.counts.nnz
        if emptied and not new.vocabulary.isin(like.vocabulary).any():
            raise InputError(
                f"The new documents share no word with the fitted ones: they have words such as "
                f"{new.vocabulary[0]!r}, and the fit has words such as {like.vocabulary[0]!r}."
            )
        return matched
    if isinstance(new, pd.DataFrame | os.PathLike) or (isinstance(new, str) and _names_file(new)):
        from ppl_topics.io.read import read_network

        return read_network(new, like=like)
    if isinstance(new, Tensor):
        new = new.detach().cpu().to_dense().numpy()
    if sparse.issparse(new) or _holds_counts(new, like):
        return DocumentNetwork.from_counts(new, vocabulary=like.vocabulary)
    if isinstance(new, Mapping | pd.Series):
        new = pd.Series(new, dtype=object)
        return DocumentNetwork.from_texts(new.tolist(), ids=new.index, like=like)
    return DocumentNetwork.from_texts([new] if isinstance(new, str) else new, like=like)


def _holds_counts(new: Any, like: DocumentNetwork) -> bool:
    """Whether these are rows of numbers, as `from_counts` takes them, and not texts or tokens."""
    if isinstance(new, pd.DataFrame):
        numeric = all(map(pd.api.types.is_numeric_dtype, new.dtypes))
        return numeric and as_text(new.columns).isin(like.vocabulary).any()
    if isinstance(new, list | tuple) and len(new) and isinstance(new[0], list | tuple | np.ndarray):
        return len(new[0]) == len(like.vocabulary) and isinstance(new[0][0], Number)
    return isinstance(new, np.ndarray) and new.dtype.kind in "biuf"


def citations(new: DocumentNetwork, fitted: DocumentNetwork) -> dict[str, pd.DataFrame] | None:
    """The new documents' references to fitted ones, if the fit's links are citations."""
    if new.references is None or new.references.earlier is None or fitted.references is None:
        return None
    cited, known = new.references.earlier, fitted.references.citations()
    cited = cited[~cited["source"].isin(fitted.ids) & ~cited["target"].isin(new.ids)]
    for name, links in fitted.link_sets.items():
        if len(cited) and (links.matrix * (known + known.T)).nnz == links.matrix.nnz:
            return {name: cited}
    return None


def _names_file(text: str) -> bool:
    # Path.exists would raise for a text that is too long to be a file's name.
    exists = "/" in text and os.path.exists(text)  # noqa: PTH110
    return exists or text.lower().endswith(_FILE_SUFFIXES)


def joined(
    new: DocumentNetwork, fitted: DocumentNetwork, links: Any, alternatives: bool = False
) -> tuple[DocumentNetwork, np.ndarray]:
    """A network of the new documents and then their fitted neighbours, and the latter's rows.

    With `alternatives`, some fitted links come too, for the new ones to be compared with.
    """
    size = len(new)
    names = list(fitted.link_sets) or (["links"] if links is not None else [])
    # Reading adds coupling to sparse citations, which a fit without it has no use for.
    sets = {n: links for n, links in new.link_sets.items() if n != "coupling" or n in names}
    own = _renamed(sets, names) if names else {}
    given: dict[str, Links] = {}
    halo = np.zeros(0, int)
    if links is not None:
        given, halo = _given_links(new, fitted, links, names)
    old: dict[str, Links] = {}
    if alternatives and (count := sum(x.count for x in (*given.values(), *own.values()))):
        others = pieces.sample(fitted, max(_ALTERNATIVES, 4 * count), np.random.default_rng(0))
        halo = np.r_[halo, np.setdiff1d(others, np.r_[halo, fitted.ids.get_indexer(new.ids)])]
        for name, whole in fitted.link_sets.items():
            among = whole.subset(halo)
            after_new = sparse.block_diag([sparse.csr_array((size, size)), among.matrix], "csr")
            old[name] = replace(among, matrix=compact(after_new))
    link_sets = {
        name: _merged(
            [s[name] for s in (given, own, old) if name in s],
            size + len(halo),
            fitted.link_sets.get(name),
        )
        for name in names
    }
    for name, whole in fitted.link_sets.items():
        link_sets[name] = _with_fitted_degrees(link_sets[name], whole, halo)
    counts, ids, metadata = new.counts, new.ids, new.metadata
    if len(halo):
        counts = compact(sparse.vstack([counts, fitted.counts[halo]], format="csr"))
        ids = ids.append(fitted.ids[halo])
        metadata = pd.concat([metadata, fitted.metadata.iloc[halo]])
    metadata = metadata.reindex(columns=fitted.metadata.columns)
    parts = counts, link_sets, ids, fitted.vocabulary, metadata, fitted.tokeniser
    return DocumentNetwork(*parts, embeddings=_embeddings(new, fitted, halo)), halo


def _embeddings(
    new: DocumentNetwork, fitted: DocumentNetwork, halo: np.ndarray
) -> Embeddings | None:
    own, known = new.embeddings, fitted.embeddings
    if known is None:
        return None
    if own is None:
        raise InputError(
            "The fit observes embeddings, so pass the new documents' embeddings= (--embeddings)."
            if known.model is None
            else f"The fit observes embeddings from {known.model}, so pass the new documents as "
            "texts, or read them with like=fit.net."
        )
    other_model = own.model and known.model and own.model != known.model
    if other_model or own.vectors.shape[1] != known.vectors.shape[1]:
        made = [
            f"{x.vectors.shape[1]} dimensions from {x.model or 'an array'}" for x in (own, known)
        ]
        raise InputError(f"The new embeddings have {made[0]}, but the fit's have {made[1]}.")
    return replace(known, vectors=np.concatenate([own.vectors, known.vectors[halo]]))


def _with_fitted_degrees(links: Links, fitted: Links, halo: np.ndarray) -> Links:
    """A fitted neighbour keeps its degree, so that a hub's link still counts for little."""
    each, (known, mean) = links.degrees.each.copy(), fitted.degrees
    neighbours = each[len(each) - len(halo) :]
    neighbours[:] = np.where(known[halo], known[halo], neighbours)
    return replace(links, whole_degrees=Degrees(each, mean or links.degrees.mean))


def _renamed(sets: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """Links under the names of the fitted networks."""
    if len(sets) == len(names) == 1:
        return dict(zip(names, sets.values(), strict=True))
    if unknown := [name for name in sets if name not in names]:
        raise InputError(
            f"The fit has the networks {', '.join(names)}, and none named {unknown[0]!r}: "
            "give the links as a dict by those names."
        )
    return dict(sets)


def _given_links(
    new: DocumentNetwork, fitted: DocumentNetwork, links: Any, names: list[str]
) -> tuple[dict[str, Links], np.ndarray]:
    size, twins = len(new), fitted.ids.get_indexer(new.ids)
    others = np.setdiff1d(np.arange(len(fitted)), twins)
    everyone = new.ids.append(fitted.ids[others])
    by_name = isinstance(links, Mapping) and "source" not in links
    sets = {}
    for name, form in _renamed(links if by_name else {"links": links}, names).items():
        directed = name in fitted.link_sets and fitted.link_sets[name].directed
        if sparse.issparse(form):  # by position among the new documents, so never ambiguous
            sets[name] = _merged(
                [as_link_sets(form, new.ids, directed)["links"]], len(everyone), None
            )
        else:
            sets[name] = as_link_sets(form, everyone, directed)["links"]
            _require_unambiguous(sets[name], new, fitted, twins)
    ends = [
        end
        for s in sets.values()
        for end in (s.matrix[:size].indices, s.matrix[:, :size].tocsc().indices)
    ]
    linked = np.unique(np.concatenate([np.zeros(0, int), *ends]))
    linked = linked[linked >= size]
    rows = np.concatenate([np.arange(size), linked])
    return {name: s.subset(rows) for name, s in sets.items()}, others[linked - size]


def _require_unambiguous(
    links: Links, new: DocumentNetwork, fitted: DocumentNetwork, twins: np.ndarray
) -> None:
    """An id that is both new and fitted may be linked only if it is the same text in both."""
    named = np.union1d(links.sources, links.matrix.indices)
    named = named[named < len(new)]
    named = named[twins[named] >= 0]
    differing = (new.counts[named] != fitted.counts[twins[named]]).sum(axis=1)
    if differing.any():
        raise InputError(
            f"The links name {new.ids[named[differing.argmax()]]!r}, which is the id of both a new "
            "and a fitted document: give the new ones their own ids, as in {'new-1': text}."
        )


def _merged(parts: list[Links], size: int, like: Links | None) -> Links:
    """The union of some links, over `size` documents. The first mention of a pair wins."""
    columns = {name: values[:0] for name, values in like.attributes.items()} if like else {}
    directed = (like or parts[0]).directed if like or parts else False
    if not parts:
        return Links(sparse.csr_array((size, size), dtype=float), directed, columns)
    tables = [
        pd.DataFrame(
            {
                "source": p.sources,
                "target": p.matrix.indices,
                "weight": p.matrix.data,
                **p.attributes,
            }
        )
        for p in parts
    ]
    # A column that some of the links lack is left out, so a potential that needs it is refused.
    table = pd.concat([each for each in tables if len(each)] or tables, join="inner")
    table = table.drop_duplicates(["source", "target"])
    arrays = {str(name): table[name].to_numpy() for name in table}
    ends = [arrays.pop(name) for name in ("source", "target", "weight")]
    for name, values in like.attributes.items() if like else ():
        if name in arrays and values.dtype.kind not in "biuf":  # text keeps the fit's codes
            known = pd.Categorical(values).categories
            arrays[name] = pd.Categorical.from_codes(known.get_indexer(arrays[name]), known)
    return Links.from_pairs(size, *ends, directed=directed, attributes=arrays)
