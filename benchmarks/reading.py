"""Reading and tokenising, as a ratio to CountVectorizer alone; and how resolving references scales.

The abstracts are generated: 150 words each, drawn by Zipf's law, with stop words among them.
The real ones are those of `vis`, repeated.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

import ppl_topics as pt
from benchmarks.common import DATA, Row, main, seconds, timed

REFERENCES = 30
COMMON = ["the", "of", "and", "in", "to", "we", "is", "for", "that", "with"]


def sentences(count, length, random):
    letters = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (50_000, 8))
    words = np.array(COMMON + ["".join(word) for word in letters], dtype=object)
    chances = 1 / np.arange(1, len(words) + 1)
    drawn = random.choice(len(words), (count, length), p=chances / chances.sum())
    return [" ".join(words[row]).capitalize() + "." for row in drawn]


def scopus_export(count, random):
    """Papers whose free-text references, without DOIs, cite the collection half of the time."""
    titles = sentences(2 * count, 10, random)
    cited = [
        f"Author{number} A.; Author B., {title}, Journal, 1, pp. 1-9, ({2000 + number % 20})"
        for number, title in enumerate(titles)
    ]
    lists = random.integers(2 * count, size=(count, REFERENCES))
    return pd.DataFrame(
        {
            "EID": range(count),
            "Title": titles[:count],
            "Year": 2000 + np.arange(count) % 20,
            "References": ["; ".join(cited[number] for number in row) for row in lists],
        }
    )


def abstracts_row(texts, kind, path):
    pd.DataFrame({"id": range(len(texts)), "abstract": texts}).to_csv(path, index=False)
    jobs = [
        lambda: pt.read_network(path),
        lambda: CountVectorizer(stop_words="english").fit_transform(texts),
    ]
    ours, theirs = np.min([[timed(job)[0] for job in jobs] for _ in range(2)], axis=0)
    peer, ratio = f"CountVectorizer: {seconds(theirs)}", f"{ours / theirs:.2f}× its time"
    return Row(f"Read {len(texts):,}{kind} abstracts", seconds(ours), peer, ratio, "≤ 1.5×")


def measure(quick: bool = False) -> list[Row]:
    documents, random = 2_000 if quick else 100_000, np.random.default_rng(0)
    real = pd.read_csv(DATA / "vis/papers.csv")["Abstract"].dropna().to_numpy(object)
    corpora = {"": sentences(documents, 150, random), " real": np.resize(real, documents).tolist()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "papers.csv"
        rows = [abstracts_row(texts, kind, path) for kind, texts in corpora.items()]
        for count in (documents // 20, documents // 5):
            scopus_export(count, random).to_csv(path, index=False)
            each = timed(lambda: pt.read_network(path))[0] / (count * REFERENCES)
            rows.append(
                Row(f"Scopus export of {count:,} papers", f"{each * 1e6:.1f} µs a reference")
            )
    return rows


if __name__ == "__main__":
    main(measure)
