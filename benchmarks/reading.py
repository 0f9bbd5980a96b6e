"""Reading and tokenising, as a ratio to CountVectorizer alone; and how resolving references scales.

    python benchmarks/reading.py [--documents 100000] [--repeats 3]

The abstracts are generated: 150 words each, drawn by Zipf's law, with stop words among them.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

import ppl_topics as pt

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


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    texts = sentences(options.documents, 150, random)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "papers.csv"
        pd.DataFrame({"id": range(len(texts)), "abstract": texts}).to_csv(path, index=False)
        jobs = [
            lambda: pt.read_network(path),
            lambda: CountVectorizer(stop_words="english").fit_transform(texts),
        ]
        ours, peer = np.min([list(map(seconds, jobs)) for _ in range(options.repeats)], axis=0)
        print(f"read_network {ours:.2f} s, CountVectorizer {peer:.2f} s: ratio {ours / peer:.2f}")
        for count in (options.documents // 16, options.documents // 4, options.documents):
            scopus_export(count, random).to_csv(path, index=False)
            each = seconds(lambda: pt.read_network(path)) / (count * REFERENCES)
            print(f"Scopus export of {count:,} papers: {each * 1e6:.1f} microseconds a reference")


if __name__ == "__main__":
    main()
