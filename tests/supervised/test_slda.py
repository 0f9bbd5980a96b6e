import io

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from matplotlib.figure import Figure
from scipy.special import expit

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.models import blocks

EFFECTS = np.array([-2.0, 0.0, 2.0])
TRAIN, TEST = np.arange(300), np.arange(300, 400)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    assigned = rng.multinomial(60, rng.dirichlet(np.full(3, 0.3), 400))
    counts = np.hstack([rng.multinomial(assigned[:, k], np.full(10, 0.1)) for k in range(3)])
    signal = assigned / 60 @ EFFECTS
    metadata = {
        "signal": signal,
        "y": signal + rng.normal(0, 0.5, 400),
        "yes": np.where(rng.random(400) < expit(2 * signal), "yes", "no"),
        "kind": np.array(["c", "a", "b"])[assigned.argmax(1)],
        "cites": rng.poisson(np.exp(2 + 0.5 * signal)),
    }
    vocabulary = [f"{topic}{letter}" for topic in ("low", "mid", "top") for letter in "abcdefghij"]
    return pt.DocumentNetwork.from_counts(counts, vocabulary=vocabulary, metadata=metadata)


@pytest.fixture(scope="module")
def fit(data):
    return slda(data, "y")


def slda(data, response, **options):
    return pt.fit(pt.models.slda, data.subset(TRAIN), topics=3, response=response, **options)


def changed(data, **columns):
    return pt.DocumentNetwork.from_counts(
        data.counts, vocabulary=data.vocabulary, ids=data.ids, metadata=columns
    )


def error(predicted, wanted):
    return np.sqrt(np.mean((np.asarray(predicted) - np.asarray(wanted)[TEST]) ** 2))


def test_planted_coefficients_and_noise_are_recovered(data, fit):
    table = fit.coefficients()
    np.testing.assert_allclose(table["coefficient"], EFFECTS[::-1], atol=0.15)
    assert table["words"].str[:3].tolist() == ["top", "mid", "low"]
    assert fit.values["noise"] == pytest.approx(0.5, abs=0.07)
    predicted = fit.predict(data.subset(TEST))
    assert predicted.index.equals(data.ids[TEST])
    assert error(predicted, data.metadata["signal"]) < 0.1
    assert predicted.equals(fit.predict(data.subset(TEST), using="topics"))  # words add nothing


@pytest.mark.parametrize(("shift", "unit"), [(1.7e9, 1e3), (0.0, 1e-9)])
def test_units_do_not_matter(data, fit, shift, unit):
    other = slda(changed(data, y=shift + unit * data.metadata["y"]), "y")
    predicted = (other.predict(data.subset(TEST)) - shift) / unit
    np.testing.assert_allclose(predicted, fit.predict(data.subset(TEST)), atol=0.01)


def test_missing_responses_are_not_zeros(data):
    y = (100 + data.metadata["y"]).where(np.arange(400) % 2 == 0)
    predicted = slda(changed(data, y=y), "y").predict(data.subset(TEST))
    assert error(predicted - 100, data.metadata["signal"]) < 0.15


@pytest.mark.parametrize("answers", [None, [1e6] * 100, ["?"] * 100])
def test_new_documents_responses_are_never_read(data, fit, answers):
    new = data.subset(TEST)
    other = changed(new, **({} if answers is None else {"y": answers}))
    assert fit.predict(other).equals(fit.predict(new))
    assert fit.transform(other).equals(fit.transform(new))


def test_binary_labels_give_the_probability_of_the_later_one(data):
    predicted = slda(data, "yes").predict(data.subset(TEST))
    assert predicted.name == "P(yes = yes)"
    assert error(predicted, expit(2 * data.metadata["signal"])) < 0.07


def test_labels_keep_their_order_for_one_new_document_and_after_loading(data, tmp_path):
    slda(data, "kind").save(tmp_path / "fit.npz")
    fit = pt.load(tmp_path / "fit.npz")
    predicted = fit.predict(data.subset(TEST))
    assert predicted.columns.tolist() == ["a", "b", "c"]
    assert (predicted.idxmax(axis=1) == data.metadata["kind"].iloc[TEST]).mean() > 0.93
    np.testing.assert_allclose(fit.predict(data.subset(TEST[:1])), predicted[:1], atol=0.01)
    table = fit.coefficients()
    favourites = dict(zip(table["words"].str[:3], table.iloc[:, :3].idxmax(axis=1), strict=True))
    assert favourites == {"low": "c", "mid": "a", "top": "b"}


def test_counts_are_predicted_as_counts(data):
    fit = slda(data, "cites", family="count")
    assert error(np.log(fit.predict(data.subset(TEST))), 2 + 0.5 * data.metadata["signal"]) < 0.08
    np.testing.assert_allclose(fit.coefficients()["coefficient"], [3, 2, 1], atol=0.15)


@pytest.mark.parametrize("family", ["gaussian", "binary", "categorical", "count"])
def test_single_words_add_what_topics_miss(data, family):
    y = (data.counts[:, [10]].toarray()[:, 0] > data.counts[:, [11]].toarray()[:, 0]).astype(int)
    fit, new = slda(changed(data, y=y), "y", family=family), data.subset(TEST)
    combined, topics = (fit.predict(new, using=using) for using in ("combined", "topics"))
    if family == "categorical":
        np.testing.assert_allclose(combined.sum(axis=1), 1)
        combined, topics = combined[1], topics[1]
    assert error(combined, y) < 0.9 * error(topics, y)
    assert family == "gaussian" or combined.min() > 0


def test_a_fit_without_a_response_site_regresses_afterwards(data):
    fit, new = pt.fit(pt.models.lda, data.subset(TRAIN), topics=3), data.subset(TEST)
    signal = data.metadata["signal"]
    assert error(fit.predict(new, response="y"), signal) < 0.1
    assert error(fit.predict(new, response="yes"), expit(2 * signal)) < 0.07
    two_columns = fit.predict(new, response="yes", family="categorical")
    assert error(two_columns["yes"], expit(2 * signal)) < 0.07
    counts = fit.predict(new, response="cites", family="count")
    assert error(np.log(counts), 2 + 0.5 * signal) < 0.08
    np.testing.assert_allclose(fit.coefficients("y")["coefficient"], EFFECTS[::-1], atol=0.2)
    with pytest.raises(pt.InputError, match="response="):
        fit.predict(new)


def test_a_users_own_response_site_is_predicted(data):
    def model(net, topics):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        blocks.words(net, theta, beta)
        weights = pyro.sample("weights", dist.Normal(0.0, 3.0).expand([topics]).to_event())
        seen = torch.tensor(net.metadata["y"].to_numpy(), dtype=theta.dtype)
        with pyro.plate("rated", len(net)):
            pyro.sample("y", dist.StudentT(5.0, theta @ weights, 0.5), obs=seen)

    fit = pt.fit(model, data.subset(TRAIN), topics=3)
    predicted = fit.predict(changed(data.subset(TEST)))
    assert error(predicted, data.metadata["signal"]) < 0.15
    assert predicted.equals(fit.predict(data.subset(TEST)))
    assert fit.transform(changed(data.subset(TEST))).notna().all(axis=None)
    table = fit.coefficients().sort_index()
    np.testing.assert_allclose(table["coefficient"], fit.values["weights"], atol=1e-4)


def test_the_plot_has_a_dot_at_each_coefficient(fit):
    ax, table = fit.plot_coefficients(ax=Figure().subplots()), fit.coefficients()
    np.testing.assert_allclose(ax.lines[0].get_xdata(), table["coefficient"])
    assert ax.get_yticklabels()[0].get_text().endswith(table["words"].iloc[0])


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([np.nan] * 4, {}, "missing for every"),
        ([3, 3, 3, 3], {}, "one value"),
        ([1, 2, 3, np.inf], {}, "infinite"),
        (["1", "2", "3", "unsure"], {}, "mostly numbers.*unsure"),
        (["a", "b", "c", "c"], {"family": "gaussian"}, "must be numbers"),
        (["a", "b", "c", "c"], {"family": "binary"}, "two values"),
        ([1, 2, 2.5, 3], {"family": "count"}, "whole numbers.*2.5"),
        ([1, 2, 3, 4], {"family": "gamma"}, "family must be"),
        ([1, 2, 3, 4], {"response": "z"}, "no column 'z'"),
        ([1, 2, 3, 4], {"noise": 0}, "noise must be"),
    ],
)
def test_bad_responses_are_explained(data, y, options, message):
    net = changed(data.subset(np.arange(4)), y=y)
    with pytest.raises(pt.InputError, match=message):
        pt.fit(pt.models.slda, net, topics=2, **{"response": "y", **options})


@pytest.mark.parametrize("model", ["slda", "lda"])
def test_the_command_predicts_from_a_saved_fit(data, model, tmp_path, capsys):
    options = {"response": "kind"} if model == "slda" else {}
    pt.fit(pt.models.BUILT_IN[model], data, topics=3, **options).save(tmp_path / "fit.npz")
    (tmp_path / "new.csv").write_text("id,text\nx,lowa lowb lowc lowd\ny,topa topb topc topd\n")
    flags = [] if options else ["--response", "kind"]
    assert main(["predict", str(tmp_path), str(tmp_path / "new.csv"), *flags]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert table[["id", "kind"]].to_numpy().tolist() == [["x", "c"], ["y", "b"]]
    assert table["P(kind = c)"][0] > 0.9


def test_the_noise_is_the_error_on_new_documents_even_when_topics_overlap():
    rng = np.random.default_rng(0)
    beta, kinds = rng.dirichlet(np.full(300, 1.0), 4), rng.integers(4, size=2000)
    counts = rng.multinomial(25, (0.6 * np.eye(4)[kinds] + 0.1) @ beta)
    y = kinds + rng.normal(0, 0.5, 2000)
    net = pt.DocumentNetwork.from_counts(counts, metadata={"y": y})
    fit = pt.fit(pt.models.slda, net.subset(slice(1500)), topics=4, response="y")
    errors = fit.predict(net.subset(slice(1500, None)), using="topics") - y[1500:]
    assert fit.converged
    assert fit.values["noise"] == pytest.approx(errors.pow(2).mean() ** 0.5, rel=0.2)


def test_the_noise_has_no_floor(data):
    y = data.metadata["signal"] + np.random.default_rng(0).normal(0, 0.1, 400)
    assert slda(changed(data, y=y), "y").values["noise"] == pytest.approx(0.1, rel=0.2)


def test_the_response_steers_the_topics_to_a_contrast_that_the_words_alone_would_miss():
    rng = np.random.default_rng(0)
    themes, sides = rng.integers(3, size=500), rng.integers(2, size=500)
    rates = np.c_[np.eye(3)[themes].repeat(10, 1), 0.1 + 0.2 * np.eye(2)[sides].repeat(5, 1)]
    rates[:, :20] = rng.dirichlet([2, 2], 500).repeat(10, 1)
    net = pt.DocumentNetwork.from_counts(rng.poisson(4 * rates), metadata={"y": sides})
    new = net.subset(TEST)
    steered, plain = (
        slda(net, "y", supervision=weight).predict(new, using="topics") for weight in (1, 1e-6)
    )
    assert error(steered, sides) < 0.9 * error(plain, sides)
