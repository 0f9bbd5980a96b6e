import networkx as nx
import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.report import names

pytestmark = pytest.mark.usefixtures("few_refits")


def test_automatic_names_join_the_titles_phrases_and_differ():
    words = np.array([["rendering", "ray", "volume", "render", "gpu", "splat"]] * 2)
    titles = pd.Series(["Fast Volume Rendering", "Volume renderings: ray tests"] * 2)
    found = names.automatic(words, titles, [np.arange(4), np.arange(4)], {})
    assert found == ["volume rendering, ray, gpu", "volume rendering, ray, gpu, splat"]


def test_names_are_set_in_any_form_and_a_blank_restores_the_automatic(review):
    automatic = review.topic_names.tolist()
    assert automatic == [", ".join(row) for row in review.top_words(3).to_numpy()]
    review.topic_names = ["Ants", "Bees", "Wasps"]
    review.topic_names = {"1": " Honey\nbees ", 2: None}
    assert review.topic_names.to_dict() == {0: "Ants", 1: "Honey bees", 2: automatic[2]}
    review.topic_names[2] = "Hornets"
    assert review.tables()["topics"]["name"].tolist() == ["Ants", "Honey bees", "Hornets"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({0: "Ants", 3: "Bees"}, "no topic 3"),
        ({-1: "Ants"}, "no topic -1"),
        (["Ants", "Bees"], "2 names for 3 topics"),
        (pd.DataFrame({"topic": [1, 1], "name": ["Ants", "Bees"]}), "two names"),
        (pd.DataFrame({"topic": [1], "label": ["Ants"]}), "no column 'name'"),
        ({0: ["Ants"]}, "must be text"),
        ({0: "a" * 201}, "longer than"),
    ],
)
def test_bad_names_are_refused_and_change_nothing(review, given, cause):
    before = review.topic_names.tolist()
    with pytest.raises(pt.InputError, match=cause):
        review.topic_names = given
    assert review.topic_names.tolist() == before


@pytest.mark.parametrize(
    "content",
    [
        "topic,name\n2,Bées\n0,'=NA\n".encode(),
        "My names\r\n\r\nName;TOPIC;note\r\nBées;2;x\r\n;;\r\n=NA;0;\r\n;1;\r\n".encode("cp1252"),
        "topic\tname\ntopic_2\tBées\n0.0\t=NA\n".encode("utf-16"),
    ],
)
def test_a_file_of_names_is_read_as_people_save_it(review, tmp_path, content):
    (tmp_path / "names.csv").write_bytes(content)
    automatic = review.topic_names[1]
    review.topic_names = tmp_path / "names.csv"
    assert review.topic_names.tolist() == ["=NA", automatic, "Bées"]


def test_names_are_saved_and_reach_tables_exports_and_a_refit(review, tmp_path):
    review.topic_names = {1: "<Bées>"}
    review.save(tmp_path)
    fit = pt.load(tmp_path)
    tables = [*fit.tables().values(), fit.top_documents(), fit.coefficients("Year").reset_index()]
    for table in tables:
        assert set(table.loc[table["topic"] == 1, "name"]) == {"<Bées>"}
    assert "<Bées>" in fit.suggest_links(top=1)["topic_names"].tolist()
    ax = fit.plot_coefficients("Year")
    assert "1: <Bées>" in [label.get_text() for label in ax.get_yticklabels()]
    assert "<Bées>: " in repr(fit) and "&lt;Bées&gt;" in fit._repr_html_()
    fit.to_gexf(tmp_path / "fit.gexf")
    nodes = nx.read_gexf(tmp_path / "fit.gexf").nodes.values()
    assert {node["topic_name"] for node in nodes if node["topic"] == 1} == {"<Bées>"}
    assert pt.fit(pt.models.lda, fit.net, topics=3, init=fit).topic_names[1] == "<Bées>"


def test_a_refit_knows_a_word_whose_commoner_form_is_now_the_plural():
    texts = ["fox hen fox", "ship sail ship"] * 6
    earlier = pt.fit(pt.models.lda, pt.DocumentNetwork.from_texts(texts), topics=2)
    net = pt.DocumentNetwork.from_texts(["foxes hens foxes", "ships sails ships"] * 7 + texts)
    later = pt.fit(pt.models.lda, net, topics=2, init=earlier)
    assert "foxes" in net.vocabulary and not later.changes_from(earlier)["changed"].any()
    assert later.theta[0].argmax() == earlier.theta[0].argmax()
