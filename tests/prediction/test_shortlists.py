import numpy as np
import pytest

import ppl_topics as pt
from ppl_topics.results.prediction import combined


@pytest.mark.filterwarnings("ignore::ppl_topics.DataWarning")
@pytest.mark.parametrize("are_new", [False, True])
def test_shortlists_keep_nearly_all_of_the_best_links(are_new, real_network, monkeypatch):
    split = pt.evaluation.split_documents(real_network("cora"))
    fit = pt.fit(pt.models.itopic, split.train, topics=12)
    new = split.test if are_new else None
    exact = fit.suggest_links(new, top=10, explain=False)
    for name, value in {"EXACT_UP_TO": 0, "_GROUP": 128, "_LEAST_SHARED": 200}.items():
        monkeypatch.setattr(combined, name, value)
    quick = fit.suggest_links(new, top=10, explain=False)
    both = exact.merge(quick, on=["source", "target"])
    assert 0.95 * len(exact) < len(both) < len(exact) == len(quick)
    np.testing.assert_allclose(both["score_x"], both["score_y"], rtol=1e-3)
    assert (
        quick["source"].equals(exact["source"]) and not quick.duplicated(["source", "target"]).any()
    )
    assert (quick["score"] <= exact["score"] * 1.001).all()  # so no known link has come in
