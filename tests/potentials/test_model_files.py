"""Every file in the top-level models/ folder."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.metrics import nmi

FILES = sorted((Path(__file__).resolve().parents[2] / "models").glob("*.py"))
TRUTH = pt.simulation.planted(60, 3, 40)
COLUMNS = {"year": 2000 + np.arange(60) // 12, "journal": [f"J{n % 4}" for n in range(60)]}

pytestmark = pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)


def test_it_recovers_planted_communities_from_the_command_line(file, tmp_path, few_refits):
    words = np.array([f"word{a}{b}" for a in "abcde" for b in "abcdefgh"])
    texts = [" ".join(words.repeat(row)) for row in TRUTH.net.counts.toarray().astype(int)]
    documents, links, out = (str(tmp_path / name) for name in ("docs.csv", "links.csv", "out"))
    pd.DataFrame({"id": TRUTH.net.ids, "text": texts, **COLUMNS}).to_csv(documents, index=False)
    TRUTH.net.networks["links"].to_csv(links, index=False)
    command = ["fit", documents, "--links", links, "--topics", "3", "--model", str(file)]
    assert main([*command, "--out", out]) == 0
    found = pd.read_csv(Path(out, "doc_topics.csv"), index_col="id").to_numpy().argmax(1)
    assert nmi(TRUTH.communities, found) > 0.9


def test_it_fits_without_links_and_folds_documents_in(file):
    net = pt.DocumentNetwork.from_counts(TRUTH.net.counts, metadata=COLUMNS)
    fit = pt.fit(runpy.run_path(str(file))["model"], net, topics=3)
    assert fit.converged
    np.testing.assert_allclose(fit.transform(net.subset([5, 9])), fit.theta[[5, 9]], atol=0.03)
