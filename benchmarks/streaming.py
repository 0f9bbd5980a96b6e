"""Peak memory of one epoch of SVI, streamed from disk against the same network held in memory.

Each runs in a process of its own. The figure is the peak of its anonymous memory above that of a
warmed-up library: pages of a mapped file are the system's cache, which it can drop at any time.
"""

import multiprocessing
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from scipy import sparse

from benchmarks.common import Row, main

WORDS, TOPICS, DEGREE, BLOCK = 10_000, 10, 20, 5_000


def write(folder: Path, documents: int, length: int) -> None:
    import ppl_topics as pt

    rng = np.random.default_rng(0)
    with pt.NetworkWriter(folder, range(WORDS), directed=True) as writer:
        for first in range(0, documents, BLOCK):
            rows = np.repeat(np.arange(BLOCK), length)
            topics = np.where(
                rng.random(len(rows)) < 0.7, rows, rng.integers(TOPICS, size=len(rows))
            )
            words = rng.integers(WORDS // TOPICS, size=len(rows)) * TOPICS + topics % TOPICS
            writer.add_documents(
                sparse.csr_array((np.ones(len(rows)), (rows, words)), (BLOCK, WORDS))
            )
            sources = first + np.repeat(np.arange(BLOCK), DEGREE)
            steps = TOPICS * rng.integers(1, documents // TOPICS, len(sources))
            writer.add_links(sources, (sources + steps) % documents)


def anonymous() -> int:
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


def peak_of_fit(folder: Path, in_memory: bool) -> int:
    import ppl_topics as pt

    warnings.simplefilter("ignore", pt.ConvergenceWarning)
    method = pt.inference.SVI(max_iter=1)
    pt.fit(pt.models.itopic, pt.simulation.planted(2000).net, topics=TOPICS, method=method)
    readings, done = [anonymous()], threading.Event()

    def monitor() -> None:
        while not done.wait(0.002):
            readings.append(anonymous())

    watcher = threading.Thread(target=monitor, daemon=True)
    watcher.start()
    net = pt.open_network(folder)
    if in_memory:
        net = net.with_counts(net.counts.copy()).with_links(net.links.copy(), directed=True)
    pt.fit(pt.models.itopic, net, topics=TOPICS, method=method)
    done.set()
    watcher.join()
    return max(readings) - readings[0]


def measure(quick: bool = False) -> list[Row]:
    rows, documents = [], 30_000 if quick else 200_000
    for length in (200,) if quick else (200, 800):
        with TemporaryDirectory() as scratch:
            folder, peaks = Path(scratch) / "network", []
            write(folder, documents, length)
            size = sum(file.stat().st_size for file in folder.iterdir())
            for in_memory in (False, True):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    peaks.append(pool.submit(peak_of_fit, folder, in_memory).result() / 1e6)
        rows.append(
            Row(
                f"Peak memory of `svi`: {documents:,} documents of {length} words, "
                f"{size / 1e6:,.0f} MB on disk",
                f"{peaks[0]:,.0f} MB streamed",
                f"{peaks[1]:,.0f} MB in memory",
                f"{peaks[1] / peaks[0]:.1f}× less",
            )
        )
    return rows


if __name__ == "__main__":
    main(measure)
