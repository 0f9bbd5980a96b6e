from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt

HOSTILE = "$\\x$ </script><img src=x onerror=window.hacked=1><!-- {{7*7}} &amp;"


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def truth():
    return pt.simulation.planted(150, 3, 90, purity=0.9, homophily=0.95)


@pytest.fixture(scope="session")
def fit(truth):
    """Planted topics, with private columns. Document 0 has the words of another community."""
    size, counts = len(truth.net), truth.net.counts.toarray()
    counts[0] = counts[1]
    titles = [f"Paper {row} on {['Ants', 'Bées', 'Пчёлы'][row % 3]}" for row in range(size)]
    metadata = pd.DataFrame(
        {
            "Title": titles,
            "Year": np.where(np.arange(size) < 10, 2000, 2002 + truth.communities),
            "Venue": np.array(["North", "South"])[np.arange(size) % 2],
            "Contact": [f"author{row % 3}@example.org" for row in range(size)],
            "Decision": np.array(["shortlisted", "rejected"])[np.arange(size) % 2],
            "Abstract": "A confidential abstract.",
        }
    )
    net = pt.DocumentNetwork.from_counts(
        counts,
        truth.net.links,
        vocabulary=[f"word{i:02}" for i in range(90)],
        ids=[f"{row:03}" for row in range(size)],
        metadata=metadata,
    )
    net.notes.append("Read /home/somebody/papers.csv.")
    return pt.fit(pt.models.itopic, net, topics=3, link_weight=1, alpha=1.1, eta=1.05)


@pytest.fixture(scope="session")
def papers(truth):
    """A bibliography of the planted documents, in which later rows cite earlier ones."""
    rng, size = np.random.default_rng(0), len(truth.net)
    words = np.array([f"word{i:02}" for i in range(90)])
    dois = np.array([f"10.5555/Example.{row}" for row in range(size)])
    cites = np.tril(truth.net.links.toarray()) > 0
    surnames = np.array([["Alder", "Aspen"], ["Brask", "Birch"], ["Cedar", "Cøle"]])
    own = surnames[truth.communities, (rng.random(size) < 0.3).astype(int)]
    titles = [f"Paper {row} on {['Ants', 'Bées', 'Пчёлы'][row % 3]}" for row in range(size)]
    titles[4] = "D³ Data-Driven Documents"
    titles[5] = "A title " + "that goes on and on " * 15 + "to its end"
    return pd.DataFrame(
        {
            "DOI": dois,
            "Title": titles,
            "Abstract": [" ".join(np.repeat(words, row)) for row in truth.net.counts.toarray()],
            "Authors": [f"Zed{'abcde'[row % 5]}, K.; {own[row]}, T." for row in range(size)],
            "Year": 2000 + rng.binomial(9, np.array([0.25, 0.5, 0.75])[truth.communities]),
            "Journal": rng.choice(["North & South", "NORTH AND SOUTH", "East"], size),
            "References": ["; ".join(dois[row]) for row in cites],
        }
    )


@pytest.fixture(scope="session")
def _review(papers):
    net = pt.read_network(papers, text="Abstract")
    return pt.fit(pt.models.itopic, net, topics=3, link_weight=1, alpha=1.1, eta=1.05)


@pytest.fixture
def review(_review):
    """The fit of `papers`, with names that a test may change."""
    return replace(_review)


@pytest.fixture(scope="session")
def hostile_fit(fit):
    """Markup in every id, word, title, column name and value."""
    net = fit.net
    metadata = {
        "title": [f"{HOSTILE} {row}" for row in range(len(net))],
        "authors": [f"<img src=x onerror=window.hacked={row % 2}>" for row in range(len(net))],
        HOSTILE: [f"{row % 2}{HOSTILE}" for row in range(len(net))],
    }
    net = pt.DocumentNetwork.from_counts(
        net.counts,
        net.links,
        vocabulary=[f"$\\{i}$</script><img src=x>" for i in range(90)],
        ids=[f'"{row}{HOSTILE}' for row in range(len(net))],
        metadata=metadata,
    )
    return pt.fit(pt.models.itopic, net, topics=3, link_weight=1, alpha=1.1, eta=1.05)
