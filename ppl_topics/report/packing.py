"""The documents and their links, packed small enough for the page to open at once."""

from base64 import b64encode
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.network.matrices import kept_entries
from ppl_topics.report import layout
from ppl_topics.summaries import documents
from ppl_topics.summaries.grouping import ADDRESS
from ppl_topics.summaries.summary import Summary

MOST_PAIRS = 1_000_000
_LONGEST_TITLE = 1000  # anything longer is a text
# What joins two documents. These are the low bits of a pair's entry, as in data.js.
_LINKED, _CITES, _CITED_BY, _KIND_BITS = 1, 2, 4, 3


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def packed(values: np.ndarray, dtype: str) -> str:
    return b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()


def of_documents(fit: Summary, chart: layout.Map, years: np.ndarray | None) -> dict[str, Any]:
    net, rows = fit.net, chart.rows
    titles, untitled = documents.titles(fit, rows)
    ids, dois = net.ids[rows], documents.dois(net)
    anywhere, here = documents.cited_anywhere(net), documents.cited_here(fit)
    leading = chart.topics.copy()
    leading[:, 0] = fit.main[rows]
    return {
        "ids": ids.tolist(),
        "titles": [shortened(title, _LONGEST_TITLE) for title in titles],
        "dois": None if dois is None else dois.mask(dois == net.ids, "").iloc[rows].tolist(),
        "untitled": packed(untitled, "u1"),
        "places": packed(np.rint(chart.places * 65535), "<u2"),
        "topics": packed(leading, "<u2"),
        "shares": packed(np.rint(chart.shares * 1000), "<u2"),
        "degrees": packed(np.diff(fit.links.indptr)[rows], "<u4"),
        "years": None if years is None else packed(np.nan_to_num(years[rows]), "<u2"),
        "cited_here": None if here is None else packed(here[rows], "<u4"),
        "cited": None if anywhere is None else packed(np.nan_to_num(anywhere[rows], nan=-1), "<i4"),
    }


def of_pairs(fit: Summary, rows: np.ndarray) -> dict[str, Any]:
    """Each two documents that a link or a citation joins, under the earlier one."""
    kinds = (fit.links > 0) * _LINKED
    if fit.citations is not None:
        kinds = kinds + _CITES * fit.citations + _CITED_BY * fit.citations.T
    kinds = sparse.csr_array(kinds)
    whole = len(rows) == len(fit.net)
    kinds = sparse.csr_array(sparse.triu(kinds if whole else kinds[rows][:, rows], 1))
    if kinds.nnz > MOST_PAIRS:
        kept = np.random.default_rng(0).permutation(kinds.nnz) < MOST_PAIRS
        kinds, whole = kept_entries(kinds, kept), False
    entries = kinds.indices.astype(np.int64) << _KIND_BITS | kinds.data.astype(np.int64)
    return {
        "starts": packed(kinds.indptr, "<u4"),
        "entries": packed(entries, "<u4"),
        "whole": whole,
    }


def of_lists(starts: np.ndarray, items: np.ndarray, names: Any, rows: np.ndarray) -> dict[str, Any]:
    """These rows' authors or sources, in order. A name that looks like an address is left out."""
    lists = sparse.csr_array((np.ones(len(items)), items, starts), (len(starts) - 1, len(names)))
    lists = lists if len(rows) == lists.shape[0] else sparse.csr_array(lists[rows])
    names = names.tolist()
    public = np.array([not ADDRESS.search(name) for name in names], bool)
    lists = kept_entries(lists, public[lists.indices])
    used, items = np.unique(lists.indices, return_inverse=True)
    return {
        "starts": packed(lists.indptr, "<u4"),
        "items": packed(items, "<u4"),
        "names": [shortened(names[each], 300) for each in used.tolist()],
    }
