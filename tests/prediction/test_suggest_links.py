import io

import numpy as np
import pandas as pd
import pytest
import torch

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.results.prediction import topic_links

BOTH = pytest.mark.parametrize("using", ["combined", "topics"])


def same_community(truth, table):
    ends = [truth.communities[table[end].astype(int)] for end in ("source", "target")]
    return np.mean(ends[0] == ends[1])


@BOTH
@pytest.mark.parametrize("model", ["lda", "itopic", "rtm"])
def test_new_documents_are_linked_into_their_community(truth, split, fits, model, using):
    table = fits[model].suggest_links(split.test, top=7, using=using)
    assert table["source"].tolist() == split.test.ids.repeat(7).tolist()
    assert table["score"].between(0, 1).all()
    assert (np.diff(table["score"].to_numpy().reshape(-1, 7)) <= 0).all()
    assert same_community(truth, table) > 0.95


@BOTH
def test_missing_links_are_the_best_scored_pairs_that_are_not_linked(fits, using, monkeypatch):
    monkeypatch.setattr(topic_links, "_SCORES_AT_ONCE", 5_000)
    fit = fits["rtm"]
    ids, size = fit.net.ids, len(fit.net)
    scores = fit.score_links(ids.repeat(size), np.tile(ids, size), using=using).reshape(size, size)
    np.testing.assert_allclose(scores, scores.T, rtol=1e-4)
    scores[(fit.net.links.toarray() + np.eye(size)) > 0] = -1
    table = fit.suggest_links(top=5, using=using)
    rows, columns = (fit.net.positions(table[end]) for end in ("source", "target"))
    np.testing.assert_allclose(table["score"], scores[rows, columns], rtol=1e-4)
    np.testing.assert_allclose(table["score"], -np.sort(-scores)[:, :5].ravel(), rtol=1e-4)
    some = fit.suggest_links(sources=ids[[9, 3]], top=5, using=using)
    pd.testing.assert_frame_equal(
        some, table.iloc[np.r_[45:50, 15:20]].reset_index(drop=True), rtol=1e-4
    )


def test_rtm_with_non_links_gives_its_own_link_probability(fits):
    fit = pt.fit(pt.models.rtm, fits["rtm"].net, topics=4, rho=2000)
    counts, values = fit.net.counts.toarray(), fit.values
    zbar = fit.theta * ((counts / (fit.theta @ fit.beta)) @ fit.beta.T) / counts.sum(1)[:, None]
    nu = values["other_topics"][0].log().item()
    expected = np.exp(
        (zbar[:50] * zbar[50:100]) @ (values["same_topic"][:, 0].log().numpy() - nu) + nu
    )
    ours = fit.score_links(fit.net.ids[:50], fit.net.ids[50:100], using="topics")
    np.testing.assert_allclose(ours, expected, rtol=1e-3)


def test_lda_gets_a_logistic_regression_on_products_of_proportions(fits):
    fit = fits["lda"]
    ids, theta = fit.net.ids, fit.theta
    chances = fit.score_links(ids.repeat(len(ids)), np.tile(ids, len(ids)), using="topics")
    products = (theta[:, None] * theta).reshape(-1, 4)
    design = np.column_stack([products, np.ones(len(products))])
    _, residual, *_ = np.linalg.lstsq(design, np.log(chances / (1 - chances)))
    assert residual < 1e-10
    assert chances.sum() == pytest.approx(fit.net.links.nnz, rel=0.15)


def test_suggestions_say_why(split, fits):
    fit = fits["itopic"]
    for row in fit.suggest_links(split.test, top=1).itertuples():
        assert (row.source_title, row.title) == (f"Title {row.source}", f"Title {row.target}")
        assert int(row.topics.split(", ")[0]) == fit.doc_topics.loc[row.target].idxmax()
        words = fit.net.vocabulary.get_indexer(row.words.split(", "))
        assert split.test.counts[split.test.positions(row.source)].toarray()[0, words].all()
        assert fit.net.counts[fit.net.positions(row.target)].toarray()[0, words].all()
    assert "words" not in fit.suggest_links(split.test, explain=False)


def test_a_text_finds_its_twin_alone_or_in_company(fits):
    fit = fits["lda"]
    text = " ".join(fit.net.vocabulary.repeat(fit.net.counts[[5]].toarray()[0].astype(int)))
    alone = fit.suggest_links(text, top=1000)
    assert len(alone) == len(fit.net) and fit.net.ids[5] in alone["target"][:10].tolist()
    company = fit.suggest_links({"a": "word1 word2", "b": text, "c": "", "d": "unknown"}, top=3)
    np.testing.assert_allclose(company["score"][3:6], alone["score"][:3], rtol=1e-4)
    assert company["score"].notna().all() and (company["words"][6:] == "").all()


@BOTH
def test_known_links_guide_a_document_without_words(truth, fits, using):
    fit = fits["itopic"]
    known = [id for id in fit.net.ids if truth.communities[int(id)] == 2][:6]
    links = [("empty", id) for id in known]
    table = fit.suggest_links({"empty": "", "other": "word3"}, top=10, links=links, using=using)
    targets = table["target"][:10]
    assert not targets.isin(known).any() and (truth.communities[targets.astype(int)] == 2).all()
    unaided = fit.suggest_links(["word3"], top=10, using=using)
    np.testing.assert_allclose(table["score"][10:], unaided["score"], rtol=1e-2)


@BOTH
@pytest.mark.parametrize(
    ("model", "links"), [(pt.models.lda, None), (pt.models.rtm, None), (pt.models.lda, [(4, 8)])]
)
def test_a_fit_with_no_links_or_one_still_suggests_sensibly(truth, model, links, using):
    fit = pt.fit(model, truth.net.with_links(links), topics=4)
    assert same_community(truth, fit.suggest_links(top=5, using=using)) > 0.95
    assert same_community(truth, fit.suggest_links(truth.net.with_links(None), using=using)) > 0.95


@BOTH
def test_a_loaded_fit_suggests_the_same(split, fits, tmp_path, using):
    fits["rtm"].save(tmp_path / "fit")
    before = np.random.get_state()[1].copy(), torch.get_rng_state()  # noqa: NPY002
    loaded = pt.load(tmp_path / "fit")
    for new in (split.test, None):
        expected = fits["rtm"].suggest_links(new, using=using)
        pd.testing.assert_frame_equal(loaded.suggest_links(new, using=using), expected)
    assert (np.random.get_state()[1] == before[0]).all()  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), before[1])


def test_the_models_own_probability_needs_its_unsaved_code(split, tmp_path):
    def edited(net, topics):
        pt.models.rtm(net, topics, rho=5.0)

    pt.fit(edited, split.train, topics=4).save(tmp_path / "fit")
    with pytest.raises(pt.InputError, match="edited"):
        pt.load(tmp_path / "fit").suggest_links(split.test, using="topics")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fit: fit.suggest_links("word1", top=0), "top must be"),
        (lambda fit: fit.suggest_links("word1", using="words"), "using must be"),
        (lambda fit: fit.suggest_links("word1", tops=3), "no option 'tops'"),
        (lambda fit: fit.suggest_links("word1", sources=["1"]), "not both"),
        (lambda fit: fit.suggest_links(links=[("1", "2")]), "there are none"),
        (lambda fit: fit.score_links(["nobody"], ["nobody"]), "'nobody'"),
        (lambda fit: fit.score_links(fit.net.ids[:2], fit.net.ids[:3]), "2 sources for 3"),
        (lambda fit: fit.suggest_words([]), "at least one"),
    ],
)
def test_bad_requests_name_their_cause(fits, call, cause):
    with pytest.raises(pt.InputError, match=cause):
        call(fits["lda"])


def test_the_command_prints_what_the_method_returns(fits, tmp_path, capsys):
    fit, saved, new = fits["rtm"], str(tmp_path / "fit"), tmp_path / "new.csv"
    fit.save(saved)
    new.write_text("id,text\nn1,word1 word7 word20\nn2,word3 word90\n")
    first = fit.net.ids[0]
    for arguments, expected in [
        ([str(new)], fit.suggest_links(new, 3)),
        ([str(new), "--using", "topics"], fit.suggest_links(new, 3, using="topics")),
        (["--for", first], fit.suggest_links(sources=first, top=3)),
    ]:
        assert main(["suggest-links", saved, *arguments, "--top", "3"]) == 0
        printed = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"target": str})
        assert printed["target"].tolist() == expected["target"].tolist()
        np.testing.assert_allclose(printed["score"], expected["score"])
