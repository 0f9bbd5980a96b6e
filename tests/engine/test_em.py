from contextlib import nullcontext

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import ppl_topics as pt
from ppl_topics import metrics
from ppl_topics.inference import EM, MAP
from ppl_topics.inference import em as simplex_sites
from ppl_topics.inference.init import embedding
from ppl_topics.kernels import layout
from ppl_topics.models import blocks

MODELS = [pt.models.plsa, pt.models.lda, pt.models.netplsa, pt.models.itopic]
TRUTH = pt.simulation.planted(200, 4, 120, length=80)
NET = TRUTH.net
unfinished = pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")


def cauchy(source, target):
    return -(1 + 10 * (source - target).square().sum(-1)).log()


def repulsion(source, target):
    return -(source * target).sum(-1)


@pytest.mark.parametrize("model", MODELS)
def test_planted_topics_are_recovered(model):
    fit = pt.fit(model, NET, topics=4)
    order = metrics.align_topics(fit.beta, TRUTH.beta)
    assert fit.converged
    assert metrics.nmi(TRUTH.communities, fit) > 0.97
    assert metrics.topic_similarity(fit.beta[order], TRUTH.beta).diagonal().min() > 0.93
    assert np.abs(fit.theta[:, order] - TRUTH.theta).mean() < 0.08


def test_links_place_documents_that_have_no_words():
    silent = np.arange(len(NET)) % 9 == 0
    net = NET.with_counts(sparse.diags_array(1.0 - silent) @ NET.counts)
    fit = pt.fit(pt.models.itopic, net, topics=4)
    found = fit.theta[:, metrics.align_topics(fit.beta, TRUTH.beta)].argmax(1)
    assert (found == TRUTH.communities)[silent].mean() > 0.85
    np.testing.assert_allclose(pt.fit(pt.models.plsa, net, topics=4).theta[silent], 0.25)


@unfinished
@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.sampled_from([pt.potentials.dirichlet, pt.potentials.quadratic, cauchy, repulsion]),
    st.sampled_from([0.1, 1.0, 30.0, 1e4]),
    st.sampled_from([1.0, 1.5]),
    st.sampled_from([torch.float32, torch.float64]),
)
def test_the_exact_climb_never_lowers_the_objective(seed, potential, weight, alpha, dtype):
    net = pt.simulation.planted(30, 3, 20, length=10, directed=seed % 2 == 0, seed=seed).net
    options = {"potential": potential, "link_weight": weight, "alpha": alpha, "dtype": dtype}
    fit = pt.fit(pt.models.itopic, net, topics=3, init="random", method=EM(max_iter=40), **options)
    assert (np.diff(fit.history) >= 0).all()
    assert fit.history.iloc[-1] > fit.history.iloc[0]
    assert fit.log_joint().sum() == pytest.approx(fit.history.iloc[-1], rel=1e-5, abs=1e-2)


@pytest.mark.parametrize("potential", [pt.potentials.dirichlet, cauchy])
def test_em_and_stock_map_find_the_same_mode(potential):
    options = {"potential": potential, "link_weight": 1.0, "alpha": 1.5, "eta": 1.5}
    em = pt.fit(pt.models.itopic, NET, topics=4, method=EM(tol=1e-9), **options)
    adam = pt.fit(pt.models.itopic, NET, topics=4, method="map", **options)
    assert adam.converged
    assert adam.history.iloc[-1] == pytest.approx(em.history.iloc[-1], abs=1)
    np.testing.assert_allclose(adam.theta, em.theta, atol=0.01)


@unfinished
@pytest.mark.parametrize("init", ["spectral", "random"])
def test_converged_means_that_little_is_left_to_gain(init):
    fit = pt.fit(pt.models.itopic, NET, topics=4, init=init)
    longer = pt.fit(pt.models.itopic, NET, topics=4, init=fit, method=EM(max_iter=500, tol=0))
    assert fit.converged
    assert longer.options == fit.options
    assert longer.history.iloc[-1] - fit.history.iloc[-1] < 1e-3 * NET.counts.sum()
    assert np.abs(longer.theta - fit.theta).mean() < 0.01


def test_a_saddle_is_not_taken_for_a_maximum():
    rng = np.random.default_rng(0)
    start = {"beta": (NET.counts.sum(0) + 0.1) * (1 + 0.01 * rng.random((4, 120)))}
    fit = pt.fit(pt.models.lda, NET, topics=4, init=start, dtype=torch.float64)
    assert metrics.nmi(TRUTH.communities, fit) > 0.7


@pytest.mark.parametrize("method", [EM(3), EM(3, neighbours="fixed"), MAP(3)])
def test_a_fit_cut_short_says_so(method):
    with pytest.warns(pt.ConvergenceWarning, match="max_iter=3"):
        fit = pt.fit(pt.models.itopic, NET, topics=4, method=method)
    assert not fit.converged
    assert len(fit.history) == 4


def test_restarts_keep_the_highest_objective():
    finals = [
        pt.fit(pt.models.lda, NET, topics=7, init="random", method=EM(restarts=n)).history.iloc[-1]
        for n in (1, 2, 6)
    ]
    assert finals[0] <= finals[1] <= finals[2]
    assert finals[0] < finals[2]


def test_a_warm_start_keeps_topic_numbers_across_other_documents_and_words():
    first = pt.fit(pt.models.itopic, NET.subset(np.arange(150)), topics=4, init="random", seed=3)
    later = NET.subset(np.arange(199, 49, -1)).with_vocabulary([*NET.vocabulary[::-1], "new"])
    second = pt.fit(pt.models.itopic, later, topics=4, init=first)
    order = metrics.align_topics(second.topic_words[NET.vocabulary], first.beta)
    assert order.tolist() == [0, 1, 2, 3]


def test_per_document_priors_name_the_topics():
    wanted = np.array([2, 3, 1, 0])[TRUTH.communities]
    alpha = np.ones((len(NET), 4))
    alpha[np.arange(12), wanted[:12]] += 5
    fit = pt.fit(pt.models.itopic, NET, topics=4, alpha=alpha)
    assert (fit.theta.argmax(1) == wanted).mean() > 0.97
    table = fit.doc_topics * 0 + alpha
    shuffled = pt.fit(pt.models.itopic, NET, topics=4, alpha=table.iloc[::-1])
    np.testing.assert_array_equal(shuffled.theta, fit.theta)


@pytest.mark.parametrize("model", [pt.models.lda, pt.models.plsa])
def test_text_models_ignore_links(model):
    linked, alone = (pt.fit(model, net, topics=4) for net in (NET, NET.with_links(None)))
    np.testing.assert_array_equal(linked.beta, alone.beta)
    np.testing.assert_array_equal(linked.theta, alone.theta)


def test_a_model_written_without_blocks_reaches_the_same_fit():
    counts, links = (
        torch.tensor(m.toarray(), dtype=torch.float32) for m in (NET.counts, NET.links)
    )

    def by_hand(net, topics):
        beta = pyro.sample("beta", dist.Dirichlet(torch.full((topics, 120), 1.1)).to_event(1))
        with pyro.plate("documents", len(net)):
            theta = pyro.sample("theta", dist.Dirichlet(torch.full((topics,), 1.2)))
        pyro.factor("mrf", (links @ theta * theta.log()).sum())
        pyro.factor("text", (counts * (theta @ beta).log()).sum())

    ours = pt.fit(pt.models.itopic, NET, topics=4, alpha=1.2, eta=1.1, link_weight=1)
    theirs = pt.fit(by_hand, NET, topics=4, init=ours.values | {"theta": ours.theta + 0.3})
    np.testing.assert_allclose(theirs.theta, ours.theta, atol=0.02)
    assert theirs.log_joint().sum() == pytest.approx(ours.log_joint().sum(), abs=2)


def test_an_unset_weight_is_one_under_stock_pyro_and_chosen_by_fit():
    def model(net, topics):
        theta = blocks.doc_topics(net, topics)
        blocks.link_factor("pull", net, theta, cauchy)
        blocks.words(net, theta, blocks.topic_words(net, topics))

    fit = pt.fit(model, NET, topics=4)
    site = pyro.poutine.trace(pyro.condition(model, fit.values)).get_trace(NET, 4).nodes["pull"]
    stock = site["fn"].log_prob(site["value"]).item()
    plain = pt.fit(model, NET, topics=4, link_weight=2)
    assert plain.problem.shares(fit.estimate.point)["pull"] == pytest.approx(2 * stock, rel=1e-5)
    assert fit.options["link_weight"] > 0 < fit.options["balance"]
    np.testing.assert_array_equal(pt.fit(model, NET, topics=4, **fit.options).theta, fit.theta)


def test_potentials_receive_link_columns_by_name():
    table = NET.networks["links"].assign(year=lambda t: np.arange(len(t)) % 3)
    net = NET.with_links(table, directed=True)

    def recent(source, target, year, absent=2.0):
        return absent * year * (source * target).sum(-1)

    fit = pt.fit(pt.models.itopic, net, topics=4, potential=recent, link_weight=1)
    source, target = (fit.doc_topics.loc[table[end]].to_numpy() for end in ("source", "target"))
    expected = 2 * table["year"] @ (source * target).sum(1)
    assert fit.log_joint()["links"] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(pt.ModelError, match="link column 'year'"):
        pt.fit(pt.models.itopic, NET, topics=4, potential=recent)


def test_the_plain_torch_path_of_other_devices_gives_the_same_fit(monkeypatch):
    options = {"topics": 4, "dtype": torch.float64, "link_weight": 2.0}
    fused = pt.fit(pt.models.itopic, NET, **options)
    used = []
    make = simplex_sites.simplex_passes
    monkeypatch.setattr(layout, "is_fusable", lambda *tensors: False)
    monkeypatch.setattr(
        simplex_sites, "simplex_passes", lambda *a, **k: used.append(make(*a, **k)) or used[-1]
    )
    plain = pt.fit(pt.models.itopic, NET, **options)
    assert {type(passes).__name__ for passes in used} == {"PlainSimplex"}
    np.testing.assert_allclose(plain.theta, fused.theta, atol=1e-8)


@pytest.mark.parametrize("method", ["em", "map"])
def test_ctrl_c_returns_the_fit_so_far(method):
    calls = []

    def impatient(net, topics):
        calls.append(None)
        if len(calls) == 9:
            raise KeyboardInterrupt
        pt.models.lda(net, topics)

    with pytest.warns(pt.ConvergenceWarning, match="interrupted"):
        fit = pt.fit(impatient, NET, topics=4, init="random", method=method)
    assert fit.interrupted
    assert not fit.converged
    assert fit.history.iloc[-1] > fit.history.iloc[0]
    assert fit.log_joint().sum() == pytest.approx(fit.history.iloc[-1], rel=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topics": 201}, r"more topics \(201\) than documents \(200\)"),
        ({"topics": 0}, "topics must be a whole number"),
        ({"topics": 2.5}, "topics must be a whole number"),
        ({"alpha": 0.1, "method": "em"}, r'alpha \+ 1.*method="vem"'),
        ({"eta": 0.1, "method": "map"}, r'eta \+ 1.*method="vem"'),
        ({"alpha": -1}, "alpha must be positive"),
        ({"alpha": np.nan}, "alpha must be positive"),
        ({"alpha": [1, 2]}, r"4 numbers, or an array of shape \[200, 4\]"),
        ({"link_weight": -1}, "link_weight must be a finite number"),
        ({"link_weight": {"typo": 1}}, "link_weight names 'typo'"),
        ({"lamda": 1}, "no option 'lamda'; its options are alpha, eta"),
        ({"method": "gibbs"}, "method must be one of em"),
        ({"init": "best"}, "init must be"),
        ({"init": {"theta": np.ones((3, 4))}}, r"theta must hold \[200, 4\]"),
        ({"device": "abacus"}, "device 'abacus' cannot be used"),
        ({"device": "mps"}, "device 'mps' cannot be used"),
        ({"potential": "dirichlet"}, "must be a function"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(pt.models.itopic, NET, **{"topics": 4} | options)


@pytest.mark.parametrize("topics", [1, 3])
@pytest.mark.parametrize("model", MODELS)
def test_the_smallest_corpora_fit(model, topics):
    net = pt.DocumentNetwork.from_texts(["apple pear", "", "pear"], [(0, 1)])
    fit = pt.fit(model, net, topics=topics)
    assert fit.converged
    assert (fit.beta > 0).all()
    np.testing.assert_allclose(fit.theta.sum(1), 1)
    assert (fit.theta @ fit.beta)[2, 1] > 0.5


@pytest.mark.parametrize(
    ("method", "refusal"),
    [("em", None), ("svi", "Fitting 40 topics"), ("vb", "Fitting 40 topics")],
)
def test_memory_is_checked_for_the_method_in_use(method, refusal, monkeypatch):
    one_copy = 4 * 40 * sum(NET.counts.shape)
    monkeypatch.setattr(pt.limits, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(pt.limits, "memory_left", lambda: 20 * one_copy)
    with pytest.raises(pt.InputError, match=refusal) if refusal else nullcontext():
        pt.fit(pt.models.lda, NET, topics=40, method=method)
    monkeypatch.setattr(pt.limits, "memory_left", lambda: 40 * one_copy)
    if method == "vb":
        by_draws = {"potential": pt.potentials.hellinger}
        with pytest.raises(pt.InputError, match=r"fewer VB\(draws=\)"):
            pt.fit(pt.models.itopic, NET, topics=40, method=method, link_weight=1, **by_draws)


@pytest.mark.filterwarnings("ignore:The fit has not")
def test_a_fit_that_continues_another_keeps_its_link_weight_and_takes_a_new_balance():
    def model(net, topics):
        pt.models.itopic(net, topics)

    first = pt.fit(model, NET, topics=4, method=EM(2))
    later = pt.fit(model, NET, topics=4, method=EM(2), init=first, balance=0.3)
    assert later.options == first.options | {"balance": 0.3} != first.options


@unfinished
def test_a_fit_that_continues_another_on_a_different_network_chooses_its_weight(
    tmp_path, monkeypatch
):
    def model(net, topics, network, unsaved=None):
        theta = blocks.doc_topics(net, topics)
        blocks.link_factor("links", net, theta, network=network)
        blocks.words(net, theta, blocks.topic_words(net, topics))

    def weight(net, network, init=None):
        fit = pt.fit(model, net, topics=4, method=EM(0), network=network, init=init)
        return fit.options["link_weight"]

    noise = pt.simulation.planted(200, 4, homophily=0, seed=1).net.links
    net = NET.with_links({"cites": NET.links, "noise": noise})
    first = pt.fit(model, net, topics=4, method=EM(2), network="cites")
    assert weight(net, "noise", first) == weight(net, "noise") == 0
    monkeypatch.setattr(embedding, "PULL_BESIDES", 5)  # a weight that is chosen again now differs
    assert weight(net, "cites", first) == first.options["link_weight"] != weight(net, "cites")

    first = pt.fit(model, net, topics=4, method=EM(2), network="cites", unsaved=object())
    first.save(tmp_path / "fit.npz")
    loaded = pt.load(tmp_path / "fit.npz", model=model)
    assert weight(loaded.net, "noise", loaded) == 0
