"""The C++ samplers, each with its best settings."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.common import timed

_R_RTM = """
suppressMessages(library(lda))
given <- commandArgs(TRUE)
counts <- read.table(file.path(given[1], "counts.txt"))
links <- read.table(file.path(given[1], "links.txt"))
documents <- as.integer(given[2]); topics <- as.integer(given[3])
tokens <- split(rep(counts$V2, counts$V3), factor(rep(counts$V1, counts$V3), 0:(documents - 1)))
corpus <- lapply(unname(tokens), function(words) rbind(as.integer(words), 1L))
cites <- lapply(unname(split(links$V2, factor(links$V1, 0:(documents - 1)))), as.integer)
set.seed(0)
clock <- system.time(fit <- rtm.collapsed.gibbs.sampler(
  corpus, cites, topics, as.character(0:max(counts$V2)), 200, 0.1, 0.1, 3))
cat(clock[["elapsed"]], apply(fit$document_sums, 2, which.max))
"""


def tokens(counts: sparse.csr_array) -> list[list[str]]:
    """Each document as a list of words, named by their columns."""
    names = np.arange(counts.shape[1]).astype(str).astype(object)
    spans = zip(counts.indptr[:-1], counts.indptr[1:], strict=True)
    repeats = counts.data.astype(int)
    return [np.repeat(names[counts.indices[a:b]], repeats[a:b]).tolist() for a, b in spans]


def tomotopy_lda(counts: sparse.csr_array, topics: int, sweeps: int = 500, seed: int = 0):
    """Seconds of training on one thread, theta, beta and the model. It optimises its own alpha."""
    import tomotopy

    model = tomotopy.LDAModel(k=topics, seed=seed)
    used = np.diff(counts.indptr) > 0
    for words in filter(None, tokens(counts)):
        model.add_doc(words)
    seconds, _ = timed(lambda: model.train(sweeps, workers=1))
    theta = np.tile(np.divide(model.alpha, sum(model.alpha)), (len(used), 1)).astype(float)
    theta[used] = [document.get_topic_dist() for document in model.docs]
    # Words that it never saw get its smoothing, as they would in its own formula.
    beta = np.full((topics, counts.shape[1]), model.eta)
    columns = np.array(list(model.used_vocabs), int)
    beta[:, columns] = [model.get_topic_word_dist(k, normalize=False) for k in range(topics)]
    return seconds, theta, beta / beta.sum(axis=1, keepdims=True), model


def r_rtm(net, topics: int) -> tuple[float, np.ndarray] | None:
    """Seconds for 200 sweeps of R's RTM sampler, and its clusters; None without R.

    The settings are those of the package's own example. Each link is listed once.
    """
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if rscript is None:
        return None
    counts, links = net.counts.tocoo(), sparse.triu(net.links).tocoo()
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "counts.txt"), np.c_[counts.row, counts.col, counts.data], "%d")
        np.savetxt(Path(folder, "links.txt"), np.c_[links.row, links.col], "%d")
        Path(folder, "rtm.R").write_text(_R_RTM)
        command = [rscript, Path(folder, "rtm.R"), folder, str(len(net)), str(topics)]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, *clusters = map(float, printed.split())
    return seconds, np.array(clusters, int)
