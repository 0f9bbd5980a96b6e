"""Stream minibatches from a network on disk, with a checkpoint.

Run it as `python minibatches.py`. Replace `blocks_of_documents` with your own source.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import ppl_topics as pt

truth = pt.simulation.planted(documents=1200, topics=4, words=200, seed=0)


def blocks_of_documents(size=300):
    """Each block's counts, and its links as the numbers of their two ends."""
    for first in range(0, len(truth.net), size):
        links = truth.net.links[first : first + size].tocoo()
        yield truth.net.counts[first : first + size], first + links.row, links.col


with TemporaryDirectory() as scratch:
    folder = Path(scratch)
    with pt.NetworkWriter(folder / "network", truth.net.vocabulary) as writer:
        for counts, sources, targets in blocks_of_documents():
            writer.add_documents(counts)
            writer.add_links(sources, targets)

    net = pt.open_network(folder / "network")  # the counts and links stay on disk
    fit = pt.fit(
        pt.models.itopic,
        net,
        topics=4,
        method=pt.inference.SVI(batch_size=300),
        checkpoint=folder / "progress.npz",  # somewhere lasting, a second run resumes from it
    )

print(fit)
print(f"ELBO: from {fit.history.iloc[0]:,.0f} to {fit.history.iloc[-1]:,.0f}")
found = np.argmax(fit.theta, axis=1)
print(f"NMI with the planted communities: {pt.metrics.nmi(truth.communities, found):.2f}")
