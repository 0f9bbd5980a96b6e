"""Which documents may depend on each other, for an effect's sampling error."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.fitted.state import FittedState
from ppl_topics.kernels.communities import communities
from ppl_topics.models.covariates import covariate
from ppl_topics.network import DocumentNetwork


def cluster_columns(cluster: Any) -> list[str]:
    """The metadata that a choice of clusters reads."""
    if not isinstance(cluster, str | None):
        raise InputError(f'cluster must be "links", a column or None, not {cluster!r:.60}.')
    return [] if cluster is None or cluster == "links" else [cluster]


def clusters(fit: FittedState, cluster: str | None, rows: np.ndarray) -> np.ndarray:
    """A number for each of these documents: its community in the links, or its column's value."""
    if cluster is None:
        return rows
    if cluster == "links":
        return fit.memo("link communities", lambda: _communities(fit.net))[rows]
    codes, labels = pd.factorize(covariate(fit.net, cluster, complete=False).iloc[rows])
    if len(labels) < 2:
        raise InputError(f"cluster needs two or more groups, but {cluster!r} has one value.")
    return codes


def _communities(net: DocumentNetwork) -> np.ndarray:
    """Every network counts alike, and the topics play no part."""
    parts = [x.matrix / x.matrix.sum() for x in net.link_sets.values() if x.matrix.nnz]
    total = sum(parts, sparse.csr_array((len(net), len(net))))
    return communities(sparse.csr_array(total + total.T))
