"""Documents in known clusters, and links that keep the cluster with a known probability."""

import numpy as np
from scipy import sparse


def planted_words(documents=600, length=20, concentration=0.2, sizes=(0.25,) * 4, words=300):
    rng = np.random.default_rng(0)
    labels = rng.choice(len(sizes), documents, p=sizes)
    topics = rng.dirichlet(np.full(words, concentration), len(sizes))
    mixed = 0.85 * topics + 0.15 * topics.mean(axis=0)
    return sparse.csr_array(rng.multinomial(length, mixed[labels]).astype(np.float32)), labels


def planted_links(labels, keeps, degree=8, seed=1):
    """A share `keeps` stays in its cluster and the rest is random; if negative, none stays."""
    rng, size = np.random.default_rng(seed), len(labels)
    sources, targets = rng.integers(size, size=(2, size * degree // 2))
    stays = rng.random(len(sources)) < keeps
    for label in np.unique(labels):
        chosen = stays & (labels[sources] == label)
        targets[chosen] = rng.choice(np.flatnonzero(labels == label), chosen.sum())
    kept = labels[sources] != labels[targets] if keeps < 0 else sources != targets
    pairs = sparse.csr_array((np.ones(kept.sum()), (sources[kept], targets[kept])), (size, size))
    return sparse.csr_array((pairs + pairs.T).sign().astype(np.float32))
