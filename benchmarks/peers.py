"""Other tools, each on one thread with the best settings that we found for it."""

import os
import shutil
import subprocess
import tempfile
from collections import Counter
from contextlib import chdir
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


def warp_lda(counts: sparse.csr_array, topics: int, sweeps: int = 200):
    """Seconds of training for topica's WarpLDA, theta and beta."""
    import topica

    model = topica.LDA(topics, sampler="warp", num_threads=1, burn_in=50, optimize_interval=10)
    documents = list(filter(None, tokens(counts)))
    options = {
        "num_samples": 10,
        "sample_interval": 2,
        "keep_theta_draws": False,
        "check_every": 10**6,
    }
    seconds, _ = timed(lambda: model.fit(documents, iters=sweeps, progress=False, **options))
    theta = np.full((counts.shape[0], topics), 1 / topics)
    theta[np.diff(counts.indptr) > 0] = model.doc_topic
    return seconds, theta, _every_word(model.topic_word, model.vocabulary, counts.shape[1])


def bigartm(counts: sparse.csr_array, topics: int, passes: int = 40):
    """Seconds of training for BigARTM's EM, theta and beta. Writing its batch is not timed."""
    os.environ["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"  # its messages are too old
    documents = enumerate(map(Counter, tokens(counts)))
    lines = (f"{d} {' '.join(f'{w}:{n}' for w, n in x.items())}\n" for d, x in documents if x)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):  # it logs to the working folder
        import artm

        Path("words").write_text("".join(lines))
        batch = artm.BatchVectorizer(
            data_path="words", data_format="vowpal_wabbit", target_folder="all", batch_size=10**6
        )
        model = artm.ARTM(
            num_topics=topics,
            dictionary=batch.dictionary,
            num_processors=1,
            num_document_passes=10,
            theta_columns_naming="title",
            regularizers=[
                artm.SmoothSparsePhiRegularizer(tau=0.03),
                artm.SmoothSparseThetaRegularizer(tau=0.02),
            ],
            seed=0,
        )
        seconds, _ = timed(lambda: model.fit_offline(batch, passes))
        shares, phi = model.transform(batch).T, model.get_phi()
    theta = np.full((counts.shape[0], topics), 1 / topics)
    theta[shares.index.astype(int)] = shares
    words = [x[-1] if isinstance(x, tuple) else x for x in phi.index]
    return seconds, theta, _every_word(phi.to_numpy().T, words, counts.shape[1])


def _every_word(beta: np.ndarray, words: list[str], size: int) -> np.ndarray:
    """A word that a tool never saw gets each topic's least probability, which is its smoothing."""
    whole = np.repeat(beta.min(axis=1, keepdims=True).astype(float), size, axis=1)
    whole[:, np.array(words, int)] = beta
    return whole / whole.sum(axis=1, keepdims=True)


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
