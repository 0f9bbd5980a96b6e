"""How the links run between topics, and where they go against the text."""

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.mixture import fused_pass
from ppl_topics.network import DocumentNetwork
from ppl_topics.network.matrices import entry_rows
from ppl_topics.result import Fit

_TEXT_STEPS = 15
_LEAST_GAP = 0.25  # by which each side must favour its topic more than the other side does
_WORDS_WORTH_HALF = 15


def both_ways(net: DocumentNetwork) -> sparse.csr_array:
    return sparse.csr_array(net.links.maximum(net.links.T)) if net.directed else net.links


def flows(net: DocumentNetwork, theta: np.ndarray) -> np.ndarray:
    """The weight of the links from each topic's documents (rows) to each topic's (columns).

    A document counts for its largest topic. An undirected link counts from both of its ends.
    """
    main, size = theta.argmax(axis=1), theta.shape[1]
    cells = main[entry_rows(net.links)] * size + main[net.links.indices]
    return np.bincount(cells, net.links.data, size * size).reshape(size, size)


def row_shares(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)


def kernel_inputs(fit: Fit) -> tuple[Counts, torch.Tensor]:
    """The counts and beta in the fit's own precision, for which the kernel is already compiled."""
    dtype, cpu = fit.problem.dtype, torch.device("cpu")
    beta = torch.tensor(fit.beta, dtype=dtype, device=cpu).clamp(min=1e-20)
    return Counts(fit.net.counts, dtype, cpu), beta


def text_topics(fit: Fit) -> np.ndarray:
    """Each document's topic shares from its words alone, with no prior and no links."""
    counts, beta = kernel_inputs(fit)
    theta = beta.new_full(fit.theta.shape, 1 / fit.topics)
    for _ in range(_TEXT_STEPS):
        _, gradient, _ = fused_pass(counts, theta, beta, (True, False))
        assert gradient is not None
        theta = theta * gradient + 1e-9  # which keeps an empty document uniform
        theta /= theta.sum(1, keepdim=True)
    return theta.numpy()


def disagreements(fit: Fit, n: int = 20, *, text: np.ndarray | None = None) -> pd.DataFrame:
    """The documents whose words most clearly favour one topic, and their neighbours another.

    The rank is by the two gaps' product, discounted for few words or few links. `text` is
    `text_topics(fit)`, if that is at hand.
    """
    net = fit.net
    links = both_ways(net)
    around = row_shares(links @ fit.theta)
    text = text_topics(fit) if text is None else text
    rows, by_text, by_links = np.arange(len(net)), text.argmax(axis=1), around.argmax(axis=1)
    gaps = np.array([(text - around)[rows, by_text], (around - text)[rows, by_links]])
    degree, length = np.diff(links.indptr), net.counts.sum(axis=1)
    score = gaps.prod(axis=0) * degree / (degree + 2) * length / (length + _WORDS_WORTH_HALF)
    found = np.flatnonzero((gaps >= _LEAST_GAP).all(axis=0) & (score > 0))
    found = found[np.argsort(-score[found], kind="stable")[:n]]
    columns = {
        "text_topic": by_text[found],
        "text_share": text[found, by_text[found]].astype(float),
        "link_topic": by_links[found],
        "link_share": around[found, by_links[found]],
        "links": degree[found],
    }
    return pd.DataFrame(columns, index=net.ids[found])
