"""Which documents may depend on each other, for an effect's sampling error."""

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.errors import InputError
from ppl_topics.fitted.state import FittedState
from ppl_topics.kernels.communities import communities
from ppl_topics.models.covariates import covariate
from ppl_topics.network import DocumentNetwork


def clusters(fit: FittedState, cluster: str | None) -> np.ndarray:
    """A number for each document: its community in the links, or its value in a column."""
    if cluster is None:
        return np.arange(len(fit.net))
    if not isinstance(cluster, str):
        raise InputError(f'cluster must be "links", a column or None, not {cluster!r:.60}.')
    if cluster == "links":
        return fit.memo("link communities", lambda: _communities(fit.net))
    codes, labels = pd.factorize(covariate(fit.net, cluster))
    if len(labels) < 2:
        raise InputError(f"cluster needs two or more groups, but {cluster!r} has one value.")
    return codes


def _communities(net: DocumentNetwork) -> np.ndarray:
    """Every network counts alike, and the topics play no part."""
    parts = [x.matrix / x.matrix.sum() for x in net.link_sets.values() if x.matrix.nnz]
    total = sum(parts, sparse.csr_array((len(net), len(net))))
    return communities(sparse.csr_array(total + total.T))
