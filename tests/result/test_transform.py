import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import ppl_topics as pt

TRUTH = pt.simulation.planted(120, 3, 60)
WORDS = [f"word{i}" for i in range(60)]
NET = pt.DocumentNetwork.from_counts(TRUTH.net.counts, TRUTH.net.links, vocabulary=WORDS)
TEXT = "word3 word3 word7 word20 word41 unheard"


@pytest.fixture(scope="module")
def fit():
    return pt.fit(pt.models.itopic, NET, topics=3, alpha=1.2, link_weight=2.0)


def best_row(fit, neighbours=(), both_ways=True, alpha=1.2):
    """The mode of one new row, by a general optimiser."""
    beta, others = fit.topic_words[TEXT.split()[:-1]].to_numpy(), fit.theta[list(neighbours)]

    def loss(logits):
        row = special.softmax(logits)
        pull = others.sum(0) @ np.log(row) + both_ways * np.log(others).sum(0) @ row
        return -(np.log(row @ beta).sum() + (np.subtract(alpha, 1) * np.log(row)).sum() + 2 * pull)

    return special.softmax(optimize.minimize(loss, np.zeros(3), tol=1e-12).x)


def test_new_text_gets_its_conditional_mode(fit):
    found = fit.transform([TEXT, "", "unheard"])
    np.testing.assert_allclose(found.iloc[0], best_row(fit), atol=2e-3)
    np.testing.assert_allclose(found.iloc[1:], 1 / 3, atol=1e-6)


def test_links_to_fitted_documents_pull_and_leave_them_fixed(fit):
    before = fit.values["theta"]
    found = fit.transform({"new": TEXT}, links=[("new", 1), (4, "new"), (1, 2)])
    np.testing.assert_allclose(found.loc["new"], best_row(fit, [1, 4]), atol=2e-3)
    assert list(found.index) == ["new"]
    assert (fit.values["theta"] == before).all()


def test_directed_links_keep_their_direction():
    net = NET.with_links(NET.links, directed=True)
    fit = pt.fit(pt.models.itopic, net, topics=3, alpha=1.2, link_weight=2.0)
    found = fit.transform({"new": TEXT}, links=[("new", 1)])
    np.testing.assert_allclose(found.loc["new"], best_row(fit, [1], both_ways=False), atol=2e-3)


def test_the_fitted_network_comes_back_with_its_own_rows(fit):
    shuffled = NET.with_vocabulary(WORDS[::-1])
    assert np.abs(fit.transform(shuffled) - fit.doc_topics).to_numpy().mean() < 0.005


def test_every_form_of_input_agrees(fit, tmp_path):
    table = pd.DataFrame({"id": ["a"], "text": [TEXT]})
    table.to_csv(tmp_path / "new.csv", index=False)
    net = pt.DocumentNetwork.from_texts([TEXT])
    forms = [TEXT, pd.Series([TEXT]), table, tmp_path / "new.csv", str(tmp_path / "new.csv"), net]
    for form in forms:
        np.testing.assert_allclose(fit.transform(form), fit.transform([TEXT]))


def test_per_document_priors_can_be_given_for_new_rows():
    alpha = np.full((120, 3), 1.2)
    alpha[0, 0] = 9
    fit = pt.fit(pt.models.lda, NET, topics=3, alpha=alpha)
    np.testing.assert_allclose(fit.transform([TEXT]).iloc[0], best_row(fit), atol=2e-3)
    found = fit.transform([TEXT], alpha=[[1.1, 8, 1.1]]).iloc[0]
    np.testing.assert_allclose(found, best_row(fit, alpha=[1.1, 8, 1.1]), atol=2e-3)


def test_an_id_that_names_two_documents_is_refused(fit):
    with pytest.raises(pt.InputError, match="both a new and a fitted document"):
        fit.transform([TEXT], links=[(0, 5)])


def test_a_network_in_other_words_is_refused(fit):
    with pytest.raises(pt.InputError, match="share no word"):
        fit.transform(pt.DocumentNetwork.from_texts(["apple"]))


def test_references_to_fitted_papers_are_used_without_being_asked():
    texts = ["red green blue", "red green green", "cat dog mouse", "dog cat cat"]
    papers = pd.DataFrame({"id": list("abcd"), "text": texts, "references": ["b", "", "d", ""]})
    fit = pt.fit(pt.models.itopic, pt.read_network(papers), topics=2, link_weight=3)
    new = pd.DataFrame({"id": ["e"], "text": [""], "references": ["c"]})
    found = fit.transform(new)
    pd.testing.assert_frame_equal(found, fit.transform({"e": ""}, links=[("e", "c")]))
    assert found.loc["e", fit.doc_topics.loc["c"].idxmax()] > 0.8


def test_a_sampler_folds_linked_documents_in_once(monkeypatch):
    net, calls = pt.simulation.planted(40, 2, 20).net, []

    def fold_in(self, problem, start, new):
        calls.append(start.point.latents["theta"])
        return start

    monkeypatch.setattr(pt.inference.NUTS, "fold_in", fold_in)
    method = pt.inference.NUTS(chains=1, draws=4, warmup=1, max_tree_depth=1)
    with pytest.warns(pt.ConvergenceWarning):
        fit = pt.fit(pt.models.itopic, net, topics=2, method=method, link_weight=1, balance=1)
    fit.transform(net)
    (start,) = calls
    assert (start.argmax(1).numpy() == fit.theta.argmax(1)).mean() > 0.9


def test_a_text_with_a_slash_may_be_too_long_for_a_file_name(fit):
    text = f"{'猫' * 100} and/or {TEXT}"
    pd.testing.assert_frame_equal(fit.transform(text), fit.transform([text]))
