import pytest

import ppl_topics as pt

PRIORS = {"alpha": 1.1, "eta": 1.05}


@pytest.fixture(scope="module")
def net():
    return pt.simulation.planted(90, 3, 80).net


@pytest.mark.parametrize("vary", ["words", "start", "seed"])
def test_planted_topics_come_back(net, vary):
    table = pt.stability(pt.models.lda, net, topics=3, restarts=3, vary=vary, **PRIORS)
    assert table["worst"].min() > 0.97 and table["documents"].min() > 0.8
    assert (table["worst"].max() < 0.999) == (vary == "words")
    top = pt.fit(pt.models.lda, net, topics=3, **PRIORS).top_words(5)
    assert list(table["words"]) == [", ".join(row) for row in top.to_numpy()]


def test_topics_beyond_the_planted_ones_do_not(net):
    table = pt.stability(pt.models.lda, net, topics=7, restarts=3, **PRIORS)
    assert table["documents"].min() < 0.6


def test_an_unknown_kind_of_restart_is_refused(net):
    with pytest.raises(pt.InputError, match="vary"):
        pt.stability(pt.models.lda, net, topics=3, vary="links")
