"""The report and its tables: their times, and how often the trends' intervals hold the truth."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import ppl_topics as pt
from benchmarks import browser
from benchmarks.common import DATA, Row, best_time, main, network, seconds, timed
from ppl_topics.io.spreadsheets import write_csv
from ppl_topics.report import trends

TOPICS, WORDS, LENGTH, LINKS_EACH = 20, 20_000, 60, 5


def large_fit(size: int) -> pt.Fit:
    """Communities with titles, DOIs, authors, years and venues, as a literature search has."""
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
        "authors": [
            "; ".join(f"{name.title()}, {name[-1].upper()}." for name in row)
            for row in rng.choice(words, (size, 3)).tolist()
        ],
        "year": rng.integers(1985, 2025, size),
        "venue": rng.choice(words[:12], size),
    }
    net = pt.DocumentNetwork.from_counts(
        counts,
        sparse.csr_array((np.ones(len(pairs[0])), pairs), (size, size)),
        vocabulary=words,
        ids=[f"10.5555/example.{row:09}" for row in range(size)],
        metadata=metadata,
        directed=True,
    )
    with warnings.catch_warnings(action="ignore", category=pt.ConvergenceWarning):
        method = pt.inference.EM(max_iter=10)
        return pt.fit(pt.models.itopic, net, topics=TOPICS, link_weight=1, method=method)


def trend_coverage(a_year: int, a_project: int, runs: int) -> float:
    """Of the default fit's 95% intervals, for six linked topics, some rising and some falling.

    The documents of a project have one year and the same proportions, and are all linked.
    """
    topics, years, covered = 6, np.repeat(np.arange(20), a_year), []
    planted = np.linspace([8, 6, 4, 4, 2, 1], [1, 2, 4, 4, 6, 8], 20) / 25
    for rng in np.random.default_rng(0).spawn(runs):
        projects = np.arange(len(years)) // a_project
        theta = np.array([rng.dirichlet(0.5 * planted[y]) for y in years[::a_project]])[projects]
        beta = rng.dirichlet(np.full(600, 0.05), topics)
        chances = theta @ theta.T
        links = rng.random(chances.shape) < chances * 6 / chances.sum(axis=1).mean()
        links = np.triu(links | (projects == projects[:, None]), 1)
        counts, metadata = rng.multinomial(100, theta @ beta), {"year": 2000 + years}
        net = pt.DocumentNetwork.from_counts(counts, links, metadata=metadata)
        fit = pt.fit(pt.models.itopic, net, topics=topics)
        # As in the table of trends, but without the refits that only its slopes need.
        found = trends.shares(fit.theta, years, len(planted), links=net.links)
        truth = planted[:, pt.metrics.align_topics(beta, fit.beta)]
        covered.append((found.lower <= truth) & (truth <= found.upper))
    return float(np.mean(covered))


def command_time(*arguments: object) -> float:
    """Of the whole process."""
    command = [sys.executable, "-m", "ppl_topics", *map(str, arguments)]
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True), 2)


def on_real_data(folder: str) -> list[Row]:
    papers, cora = DATA / "vis/papers.csv", DATA / "cora/documents.csv"
    net = pt.read_network(papers)
    topics = pt.suggest_topics(net).best
    choosing = best_time(lambda: pt.suggest_topics(net), 2)
    fitting = best_time(lambda: pt.fit(pt.models.itopic, net, topics=topics), 2)
    ratio = f"{choosing / fitting:.1f} fits"
    whole = command_time("fit", papers, "--out", folder)
    pt.write_results(pt.fit(pt.models.itopic, network("cora"), topics=7), folder)
    return [
        Row(f"Choose `vis`'s {topics} topics", seconds(choosing), "", ratio, "10 fits"),
        Row("`ppl-topics fit` on `vis`, choosing the count", seconds(whole)),
        Row("`ppl-topics report` on Cora's fit", seconds(command_time("report", folder))),
        Row("`ppl-topics transform` of Cora", seconds(command_time("transform", folder, cora))),
    ]


def measure(quick: bool = False) -> list[Row]:
    size, rows = 2_000 if quick else 100_000, []
    with tempfile.TemporaryDirectory() as folder:
        path, fit = Path(folder, "report.html"), large_fit(size)
        first, again = (timed(lambda: pt.write_report(fit, path))[0] for _ in range(2))
        name = f"the report of {size:,} documents ({path.stat().st_size / 1e6:.1f} MB)"
        rows.append(Row(f"Write {name}, with refits, link strength and authors", seconds(first)))
        rows.append(Row("Write it again", seconds(again)))
        if missing := browser.missing():
            rows.append(Row(f"Open {name}", missing))
        else:
            with browser.chromium() as driver:
                opening = np.median([browser.open_report(driver, path) for _ in range(3)])
            rows.append(Row(f"Open {name}, until the map is drawn", seconds(opening), target="2 s"))
        if DATA.is_dir() and not quick:
            rows += on_real_data(folder)
        table = pd.concat([fit.doc_topics] * 3).reset_index()
        ours, _ = timed(lambda: write_csv(table, path))
        peer, _ = timed(lambda: table.to_csv(path, index=False))
        work = f"Write {len(table):,} rows of {TOPICS} topics as CSV"
        rows.append(Row(work, seconds(ours), f"pandas {seconds(peer)}", f"{peer / ours:.1f}×"))
    for a_year, a_project in ((5, 1), (50, 1), (50, 5)):
        work = f"Coverage of the trends' 95% intervals, {a_year} documents a year"
        work += f" in linked projects of {a_project}" * (a_project > 1)
        coverage = trend_coverage(a_year, a_project, 1 if quick else 20)
        rows.append(Row(work, f"{coverage:.1%}", target="95%"))
    return rows


if __name__ == "__main__":
    main(measure)
