import re

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.selection import trials


@pytest.mark.parametrize("topics", [3, 7, 14])
def test_the_planted_count_is_found_in_a_few_short_fits(topics, monkeypatch):
    fits, fit = [], trials.fit
    monkeypatch.setattr(trials, "fit", lambda *a, **k: fits.append(k) or fit(*a, **k))
    choice = pt.suggest_topics(pt.simulation.planted(50 * topics, topics, 30 * topics).net)
    assert choice.best == topics and choice.clear
    assert f"{topics - 1} broader" in choice.message and f"{topics + 1} finer" in choice.message
    assert len(fits) <= 8 and 2 * sum(each["init"] is not None for each in fits) == len(fits)


def test_noise_and_a_handful_of_documents_get_the_fewest_topics_and_a_reason():
    counts = np.random.default_rng(0).poisson(0.2, (300, 400))
    noise = pt.suggest_topics(pt.DocumentNetwork.from_counts(counts))
    assert (noise.best, noise.clear) == (2, False) and "plain word frequencies" in noise.message
    for size, best in (8, 2), (1, 1):
        few = pt.suggest_topics(pt.DocumentNetwork.from_counts(counts[:size]))
        assert few.best == best and "too few documents" in few.message


def test_a_small_real_collection_gets_few_topics(shared):
    papers = pd.read_csv(shared / "data/vis/papers.csv").query("Year == 2015")
    choice = pt.suggest_topics(pt.read_network(papers))
    assert len(papers) == 160 and 3 <= choice.best <= 8 and not choice.clear
    others = [int(count) for count in re.findall(r"(\d+) (?:broader|finer)", choice.message)]
    assert len(others) == 2 and all(1 / 1.5 <= count / choice.best <= 1.5 for count in others)


def test_copies_and_the_order_of_the_rows_change_nothing():
    counts = pt.simulation.planted(150, 3, 200).net.counts.toarray()
    rows = np.random.default_rng(0).permutation(450) % 150
    near = counts + np.eye(*counts.shape, dtype=int)
    once, thrice, nearly = (
        pt.suggest_topics(pt.DocumentNetwork.from_counts(each))
        for each in (counts, counts[rows], np.vstack([counts, near]))
    )
    assert once.table.equals(thrice.table)
    assert once.best == nearly.best == 3
    assert nearly.table["gain"].max() == pytest.approx(once.table["gain"].max(), rel=0.2)
