"""The report: how long it takes to open at 100,000 documents, and to write."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import ppl_topics as pt
from benchmarks import browser
from benchmarks.common import DATA, Row, best_time, main, network, seconds, timed
from ppl_topics._util.spreadsheets import write_csv

TOPICS, WORDS, LENGTH, LINKS_EACH = 20, 20_000, 60, 5


def large_fit(size: int) -> pt.Fit:
    """Communities with titles, DOIs, years and venues, as a literature search has."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(row) for row in rng.choice(list("aeioubcdlmnprst"), (WORDS, 9))])
    words = np.unique(words)
    rows = np.repeat(np.arange(size), LENGTH)
    topics = (
        np.where(rng.random(len(rows)) < 0.7, rows, rng.integers(size, size=len(rows))) % TOPICS
    )
    columns = (rng.zipf(1.2, len(rows)) % len(words) + topics * (len(words) // TOPICS)) % len(words)
    counts = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (size, len(words)))
    sources, targets = rng.integers(size, size=(2, LINKS_EACH * size))
    targets += (rng.random(len(sources)) < 0.85) * (sources % TOPICS - targets % TOPICS)
    pairs = sources[sources != targets % size], (targets % size)[sources != targets % size]
    metadata = {
        "title": [" ".join(row) for row in words[columns.reshape(size, -1)[:, :8]].tolist()],
        "year": rng.integers(1985, 2025, size),
        "venue": rng.choice(words[:12], size),
    }
    net = pt.DocumentNetwork.from_counts(
        counts,
        sparse.csr_array((np.ones(len(pairs[0])), pairs), (size, size)),
        vocabulary=words,
        ids=[f"10.5555/example.{row:09}" for row in range(size)],
        metadata=metadata,
    )
    with warnings.catch_warnings(action="ignore", category=pt.ConvergenceWarning):
        method = pt.inference.EM(max_iter=10)
        return pt.fit(pt.models.itopic, net, topics=TOPICS, link_weight=1, method=method)


def measure(quick: bool = False) -> list[Row]:
    size, rows = 2_000 if quick else 100_000, []
    with tempfile.TemporaryDirectory() as folder:
        path, fit = Path(folder, "report.html"), large_fit(size)
        writing, _ = timed(lambda: pt.write_report(fit, path))
        name = f"the report of {size:,} documents ({path.stat().st_size / 1e6:.1f} MB)"
        rows.append(Row(f"Write {name}", seconds(writing)))
        if missing := browser.missing():
            rows.append(Row(f"Open {name}", missing))
        else:
            with browser.chromium() as driver:
                opening = np.median([browser.open_report(driver, path) for _ in range(3)])
            rows.append(Row(f"Open {name}, until the map is drawn", seconds(opening), target="2 s"))
        if (DATA / "cora").is_dir():
            cora = pt.fit(pt.models.itopic, network("cora"), topics=7)
            rows.append(
                Row("Write Cora's report", seconds(best_time(lambda: pt.write_report(cora, path))))
            )
        table = pd.concat([fit.doc_topics] * 10).reset_index()
        ours, _ = timed(lambda: write_csv(table, path))
        peer, _ = timed(lambda: table.to_csv(path, index=False))
        work = f"Write {len(table):,} rows of {TOPICS} topics as CSV"
        rows.append(Row(work, seconds(ours), f"pandas {seconds(peer)}", f"{peer / ours:.1f}×"))
    return rows


if __name__ == "__main__":
    main(measure)
