import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.cli import main


@pytest.fixture
def command(capsys, few_refits):
    """Run the command line in this process: (exit status, output, messages)."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """documents.csv and links.csv with three planted topics, in the working folder."""
    truth = pt.simulation.planted(90, 3, 60)
    words = np.array([f"word{i}" for i in range(60)])
    texts = [" ".join(np.repeat(words, row)) for row in truth.net.counts.toarray().astype(int)]
    ids = np.array([f"{i:03}" for i in range(90, 0, -1)])
    links = truth.net.links.tocoo()
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"id": ids, "text": texts}).to_csv("documents.csv", index=False)
    pd.DataFrame({"source": ids[links.row], "target": ids[links.col]}).to_csv(
        "links.csv", index=False
    )
    return truth
