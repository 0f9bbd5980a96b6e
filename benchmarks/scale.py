"""Peak memory, a second core, and a million simulated documents. Each runs in its own process."""

import multiprocessing
import resource
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import torch
from scipy import sparse

import ppl_topics as pt
from benchmarks import plain
from benchmarks.common import SEEDS, Row, clocked_fit, main, network, seconds, step_time

WORDS, TOPICS, LENGTH, LINKS_EACH = 50_000, 64, 100, 10


def _alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _peak():
    """This process's own high-water mark; `ru_maxrss` would include its parent's."""
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS
    return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])


def simulate(documents, folder):
    """Zipfian topics; 70% of a document's words and 85% of its links stay in its community."""
    rng = np.random.default_rng(0)
    ranks = np.array([rng.permutation(WORDS) for _ in range(TOPICS)], np.int32)
    blocks = []
    for first in range(0, documents, 20_000):
        rows = np.repeat(np.arange(min(20_000, documents - first), dtype=np.int32), LENGTH)
        own = rng.random(len(rows)) < 0.7
        topics = np.where(own, (rows + first) % TOPICS, rng.integers(TOPICS, size=len(rows)))
        words = ranks[topics, ((WORDS / 10 + 1) ** rng.random(len(rows)) * 10 - 10).astype(int)]
        entries = np.ones(len(rows), np.float32), (rows, words)
        blocks.append(sparse.csr_array(entries, shape=(rows[-1] + 1, WORDS)))
    sources, targets = rng.integers(documents - TOPICS, size=(2, LINKS_EACH * documents))
    targets += (rng.random(len(sources)) < 0.85) * ((sources - targets) % TOPICS)
    keep = sources != targets
    entries = np.ones(keep.sum(), bool), (sources[keep], targets[keep])
    links = sparse.csr_array(entries, shape=(documents, documents))
    sparse.save_npz(folder / "counts.npz", sparse.vstack(blocks, format="csr"), compressed=False)
    sparse.save_npz(folder / "links.npz", links, compressed=False)


def simulated(folder):
    return pt.DocumentNetwork.from_counts(
        *(sparse.load_npz(folder / f"{n}.npz") for n in ("counts", "links"))
    )


def _fit_simulated(folder, potential):
    net = simulated(folder)
    pt.fit(pt.models.itopic, pt.simulation.planted().net, topics=4)  # loads the compiled kernels
    elapsed, step, fit = clocked_fit(pt.models.itopic, net, TOPICS, potential=potential)
    score = pt.metrics.nmi(np.arange(len(net)) % TOPICS, fit)
    about = (
        f"{seconds(elapsed)}, {len(fit.history) - 1} steps, {_peak() / 1e9:.1f} GB, NMI {score:.2f}"
    )
    return elapsed, step, about if fit.converged else f"{about}, not converged"


def _newsgroups_memory():
    pt.fit(pt.models.lda, pt.DocumentNetwork.from_texts(["red green", "green blue"]), topics=2)
    imports = psutil.Process().memory_info().rss
    pt.fit(pt.models.lda, network("newsgroups"), topics=20)
    work = "newsgroups, 20 topics: peak memory beyond imports, reading included"
    return Row(work, f"{(_peak() - imports) / 1e6:.0f} MB", target="< 600 MB")


def _second_core(folder, quick):
    text = network("newsgroups").subset(slice(0, None, 20 if quick else 1))
    rows = []
    for name, model, net, topics in [
        ("newsgroups, `lda`, 20 topics", pt.models.lda, text, 20),
        ("newsgroups, `lda`, 100 topics", pt.models.lda, text, 100),
        ("simulated, `itopic`, 64 topics", pt.models.itopic, simulated(folder), TOPICS),
    ]:
        step_time(model, net.subset(slice(500)), topics, 2)  # loads the compiled kernels
        times, fits, same = {1: [], 2: []}, {}, True
        for seed in SEEDS[:1] if quick else SEEDS:
            for threads, found in times.items():  # in turns, so that a slow spell falls on both
                torch.set_num_threads(threads)
                *both, fits[threads] = clocked_fit(model, net, topics, seed=seed)
                found.append(both)
            same &= np.array_equal(fits[1].beta, fits[2].beta)
        (one, one_step), (two, two_step) = (np.mean(found, axis=0) for found in times.values())
        ours = f"{seconds(two)}, {'the same' if same else 'different'} topics"
        ratio = f"{one / two:.2f}×; a step {one_step / two_step:.2f}×"
        work = f"{name}: whole fit on two cores"
        rows.append(Row(work, ours, f"one core: {seconds(one)}", ratio, "1.7×"))
    return rows


def measure(quick: bool = False) -> Iterator[Row]:
    small = 1_000 if quick else 100_000
    yield _alone(_newsgroups_memory)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _alone(simulate, small, folder)
        yield from _alone(_second_core, folder, quick)
        base, _, about = _alone(_fit_simulated, folder, None)
        yield Row(f"{small:,} simulated documents, two cores", about)
        _alone(simulate, 10 * small, folder)
        large, step, about = _alone(_fit_simulated, folder, None)
        work = f"{10 * small:,} simulated documents, two cores"
        ratio = f"{large / base:.1f}× its time"
        yield Row(work, about, "a tenth of the size", ratio, "< 8 GB, ≤ 12×")
        own, own_step, about = _alone(_fit_simulated, folder, plain.cauchy)
        ratio = f"{own / large:.2f}× its time"
        yield Row("the same with a user's potential", about, "the default", ratio, "< 8 GB")
        peer, ratio = f"the default: {seconds(step)}", f"{own_step / step:.2f}× its time"
        yield Row("one step of that fit", seconds(own_step), peer, ratio, "≤ 1.5×")


if __name__ == "__main__":
    main(measure)
