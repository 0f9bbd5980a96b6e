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
def hostile_fit(fit):
    """Markup in every id, word, title, column name and value."""
    net = fit.net
    metadata = {
        "title": [f"{HOSTILE} {row}" for row in range(len(net))],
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
