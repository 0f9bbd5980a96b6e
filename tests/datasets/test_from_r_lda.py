import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ppl_topics as pt

PAGE = Path(__file__).parents[2] / "docs" / "from-r-lda.md"


@pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")
def test_the_page_runs_and_what_it_says_holds(server, monkeypatch):
    def fit_briefly(*given, fit=pt.fit, method, **options):
        assert method == "vb"
        return fit(*given, method=pt.inference.VB(max_iter=12), **options)

    monkeypatch.setattr(pt, "fit", fit_briefly, raising=False)
    plt.switch_backend("agg")
    page = {}
    for block in re.findall(r"^```py\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S):
        exec(block, page)
    plt.close(page["figure"])
    assert page["corpus"].vocabulary.tolist() == ["a", "cite", "few", "link", "papers", "topics"]
    edges = page["edges"][["source", "target"]].astype(str)
    assert len(edges) == 4356  # dim(edges) in R
    assert set(edges["source"][edges["target"] == "3"]) == {"177", "416", "533"}
    assert np.mean(page["rtm_similarity"]) > np.mean(page["lda_similarity"])
    assert page["held_out"]["auc"] > 0.88
    assert page["papers"]["words"].str.contains("markov|convergence").all()
    assert {"markov", "chain"} <= set(page["words"]["word"])
