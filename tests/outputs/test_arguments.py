"""Arguments of an unusual or a wrong kind."""

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics import evaluation
from ppl_topics.report.folder import write_report


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.net.subset(3), "subset takes"),
        (lambda fit: fit.net.subset([[1], [2, 3]]), "subset takes"),
        (lambda fit: fit.top_words(relevance="x"), "relevance must"),
        (lambda fit: fit.top_words(relevance=np.nan), "relevance must"),
        (lambda fit: evaluation.split_links(fit.net, "x"), "between 0 and 1"),
        (lambda fit: pt.simulation.planted(purity=2), "purity must"),
        (lambda fit: pt.simulation.planted(homophily="x"), "homophily must"),
        (lambda fit: pt.simulation.planted(topics=0), "topics must"),
        (lambda fit: pt.simulation.planted(degree=-1), "degree must"),
    ],
)
def test_a_wrong_argument_is_named(fit, call, message):
    with pytest.raises(pt.InputError, match=message):
        call(fit)


@pytest.mark.parametrize("kind", [pd.Index, pd.Series, np.array])
def test_by_takes_any_list_of_columns(fit, tmp_path, kind):
    names = ["Year", "Venue"]
    listed = write_report(fit, tmp_path / "list.html", by=names).read_bytes()
    assert write_report(fit, tmp_path / "other.html", by=kind(names)).read_bytes() == listed
