"""Who wrote each document, settled once so that new documents and minibatches agree."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.errors import InputError
from ppl_topics.link_builders.overlap import group_links
from ppl_topics.link_builders.papers import members_of, role_column
from ppl_topics.models import priors, tensors
from ppl_topics.models.covariates import covariate, require_one_name
from ppl_topics.models.rows import graph
from ppl_topics.network import DocumentNetwork
from ppl_topics.network.authors import mentions_in
from ppl_topics.network.matrices import compact, entry_rows
from ppl_topics.network.names import parsed_name
from ppl_topics.tables.lists import cell_text


@dataclass(frozen=True, eq=False)
class Authors:
    names: pd.Index  # of the fitted documents' authors
    members: sparse.csr_array  # [documents, authors], ones
    coauthors: DocumentNetwork  # a graph over the names, whose one network is "coauthors"

    def mean(self, rows: Tensor) -> Tensor:
        """[documents, n]: the mean of each document's authors' rows; zeros if it has none."""
        documents, authors = self._entries
        sums = rows.new_zeros(*rows.shape[:-2], len(self.counts), rows.shape[-1])
        sums = sums.index_add(-2, documents, rows.index_select(-2, authors))
        return sums / self.counts.clamp(min=1)

    @cached_property
    def counts(self) -> Tensor:
        """[documents, 1]: how many authors each has."""
        return torch.tensor(np.diff(self.members.indptr)[:, None])

    @cached_property
    def _entries(self) -> tuple[Tensor, ...]:
        parts = entry_rows(self.members), self.members.indices
        return tuple(torch.tensor(part, dtype=torch.int64) for part in parts)


def authors(net: DocumentNetwork, column: str | None = None) -> Authors:
    """By default from the column of authors. In a new document, an unknown name is left out."""
    require_one_name(column)
    fitted = priors.default(f"authors:{column}", _remembered, net, column)
    key = "authors", column, torch.get_default_device()
    return tensors.cached_for(net, key, fitted, lambda: _authors(net, fitted))


def _remembered(net: DocumentNetwork, column: str | None) -> dict[str, Any]:
    cells = role_column(net, "authors", column)
    members, names = members_of(net, column)
    if names.empty:
        raise InputError(f"The column {cells.name!r} names no author.")
    links = group_links(sparse.csr_array(members.T), "fractional", None).matrix
    return {
        "column": cells.name,
        "names": names.tolist(),
        "keys": _keys(net, cells),
        "members": [members.data, members.indices, members.indptr],
        "links": [links.data, links.indices, links.indptr],
    }


def _keys(net: DocumentNetwork, cells: pd.Series) -> np.ndarray:
    """An id alone could be another document's."""
    texts = [f"{id}\n{cell_text(cell)}" for id, cell in zip(net.ids, cells, strict=True)]
    return pd.util.hash_array(np.array(texts, object))


def _authors(net: DocumentNetwork, fitted: dict[str, Any]) -> Authors:
    names, cells = pd.Index(fitted["names"]), covariate(net, fitted["column"], complete=False)
    members = sparse.csr_array(tuple(fitted["members"]), (len(fitted["keys"]), len(names)))
    rows = pd.Index(fitted["keys"]).get_indexer(_keys(net, cells))
    if (new := rows < 0).any():
        rows[new] = members.shape[0] + np.arange(new.sum())
        members = sparse.vstack([members, _matched(cells[new], names)], format="csr")
    links = sparse.csr_array(tuple(fitted["links"]), (len(names), len(names)))
    return Authors(names, compact(members[rows]), graph(names, {"coauthors": links}))


def _matched(cells: pd.Series, names: pd.Index) -> sparse.csr_array:
    """Each name that is spelled as one fitted author's, or else could be just one of them."""
    by_surname = defaultdict(list)
    for column, shown in enumerate(names):
        name = parsed_name(re.sub(r" \([^()]*\)$", "", shown))
        by_surname[name.surname].append((column, name))
    members = sparse.lil_array((len(cells), len(names)), dtype=np.int32)
    for row, mentions in enumerate(mentions_in(cells.tolist(), None)):
        for mention in mentions:
            name = parsed_name(mention.name)
            fitting = [pair for pair in by_surname[name.surname] if name.could_be(pair[1])]
            fitting = [pair for pair in fitting if pair[1] == name] or fitting
            if mention.name in names:
                members[row, names.get_loc(mention.name)] = 1
            elif len(fitting) == 1 and name.surname and not name.is_ambiguous:
                members[row, fitting[0][0]] = 1
    return sparse.csr_array(members)
