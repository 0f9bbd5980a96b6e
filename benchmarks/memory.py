"""Peak memory as the words or the authors are multiplied, and the nonzeros stay as they are."""

import runpy
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from scipy import sparse

import ppl_topics as pt
from benchmarks.common import Row, main
from benchmarks.scale import _alone, _peak

TOPICS, LENGTH, TEAM, FEW, MANY = 5, 30, 3, 2_000, 20_000
PRODLDA = Path(__file__).parents[1] / "models/prodlda.py"
CASES: dict[str, tuple[str, dict[str, Any], str]] = {
    "`itopic`": ("itopic", {}, "words"),
    "`stm`, 10 content groups": ("stm", {"content": "venue"}, "words"),
    "`dynamic`": ("dynamic", {}, "words"),
    "`author_topic`": ("author_topic", {}, "authors"),
    "Words from logits": ("", {}, "words"),
}


def corpus(documents: int, words: int = FEW, authors: int = FEW) -> pt.DocumentNetwork:
    """Each document takes its words, its authors and its links from one of the planted topics."""
    rng, rows = np.random.default_rng(0), np.arange(documents)

    def own(count: int, each: int) -> np.ndarray:
        """Different ones in each row."""
        first = rng.integers(count // TOPICS, size=(documents, 1))
        steps = rng.integers(1, count // TOPICS // each + 1, (documents, each)).cumsum(1)
        return (first + steps) % (count // TOPICS) * TOPICS + rows[:, None] % TOPICS

    def matrix(count: int, each: int) -> sparse.csr_array:
        entries = rows.repeat(each), own(count, each).ravel()
        return sparse.csr_array((np.ones(documents * each), entries), (documents, count))

    letters = str.maketrans("0123456789", "bacedifogu")
    teams = own(authors, TEAM).astype(str)
    metadata = {
        "venue": rng.integers(10, size=documents).astype(str),
        "year": rng.integers(2000, 2024, documents),
        "authors": ["; ".join(f"M{n.translate(letters)}, Ann" for n in team) for team in teams],
    }
    links = matrix(documents, 3)
    return pt.DocumentNetwork.from_counts(matrix(words, LENGTH), links, metadata=metadata)


def peak(case: str, documents: int, size: int) -> int:
    name, options, axis = CASES[case]
    model = pt.models.BUILT_IN.get(name) or runpy.run_path(str(PRODLDA))["model"]
    options = options | {"topics": TOPICS, "method": pt.inference.Auto(max_iter=2)}
    warnings.simplefilter("ignore")
    pt.fit(model, corpus(100, 200, 200), **options)  # loads the kernels and the libraries
    net = corpus(documents, **{axis: size})
    before = psutil.Process().memory_info().rss
    fit = pt.fit(model, net, **options)
    fit.transform(net.subset(slice(100)))
    fit.top_words()
    return _peak() - before


def measure(quick: bool = False) -> list[Row]:
    rows, documents = [], 500 if quick else 10_000
    for case, (_, _, axis) in CASES.items():
        few, many = (_alone(peak, case, documents, size) / 1e6 for size in (FEW, MANY))
        rows.append(
            Row(
                f"{case}, {MANY:,} {axis}",
                f"{many:.0f} MB",
                f"{FEW:,} {axis}: {few:.0f} MB",
                target=f"far under a dense table's {4e-6 * documents * MANY:.0f} MB",
            )
        )
    return rows


if __name__ == "__main__":
    main(measure)
