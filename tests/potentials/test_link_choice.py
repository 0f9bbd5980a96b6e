"""Links as choices: the likelihood against brute force, and planted strengths recovered."""

import runpy
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy.special import logsumexp

import ppl_topics as pt
from ppl_topics import blocks, potentials
from ppl_topics.inference import SVI, VB, Langevin
from ppl_topics.kernels import links as kernels
from ppl_topics.models.choices import ChoiceTerm
from ppl_topics.models.links import document_column

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")
MODELS = Path(__file__).parents[2] / "models"


def planted(score, documents=400, directed=True, seed=0):
    rng = np.random.default_rng(seed)
    theta, beta = rng.dirichlet(np.full(3, 0.3), documents), rng.dirichlet(np.full(100, 0.1), 3)
    metadata = pd.DataFrame(
        {"year": rng.integers(2000, 2012, documents), "venue": rng.choice(list("abc"), documents)}
    )
    logs = score(theta, metadata) + rng.normal(size=documents)
    np.fill_diagonal(logs, -np.inf)
    targets = np.argsort(-logs - rng.gumbel(size=logs.shape), axis=1)[:, :5]
    links = np.column_stack([np.arange(documents).repeat(5), targets.ravel()])
    counts = rng.multinomial(50, theta @ beta)
    net = pt.DocumentNetwork.from_counts(counts, links, metadata=metadata, directed=directed)
    return pt.simulation.Simulated(net, theta, beta, theta.argmax(1))


def inner(strength):
    return lambda theta, _: (theta * strength) @ theta.T


def ages(metadata):
    return np.subtract.outer(*[metadata["year"].to_numpy()] * 2)


def with_links(potential, **choice):
    """A model whose potential has the one site "x"."""

    def model(net, topics):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        blocks.words(net, theta, beta)
        blocks.link_choice(
            "links", net, theta, potential(pyro.sample("x", dist.Normal(0.0, 5.0))), **choice
        )

    return model


TRUTH = planted(inner(4))


@pytest.fixture(scope="module")
def fit():
    return pt.fit(pt.models.link_choice, TRUTH.net, topics=3)


def term(net, theta, potential, **choice):
    return ChoiceTerm("links", net, "links", theta, theta, potential, 3.0, True, **choice)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize(
    ("potential", "deals"), [(potentials.dirichlet, 1), (potentials.same_topic, 2)]
)
def test_the_likelihood_is_a_sum_over_every_pairing_of_a_simple_graph(directed, potential, deals):
    truth = planted(inner(2), 23, directed)
    theta, links = torch.tensor(truth.theta), truth.net.links.toarray()
    made = term(truth.net, theta, potential, deals=deals)
    scores = 3 * potential(*torch.broadcast_tensors(theta[:, None], theta)).numpy()
    expected = 0.0
    for entries, sources, targets in zip(
        made.sets.entries, made.sets.sources, made.sets.targets, strict=True
    ):
        sources, targets = sources[entries >= 0], targets[entries >= 0]
        own = set(zip(sources, targets, strict=True))
        each = [
            scores[sources, order].sum()
            for order in permutations(targets)
            if all(
                pair in own or (pair[0] != pair[1] and not links[pair])
                for pair in zip(sources, order, strict=True)
            )
        ]
        expected += (each[0] - logsumexp(each)) / deals
    assert len(np.unique(np.sort(made.sets.entries), axis=0)) == len(made.sets.entries)
    assert (made.sets.entries >= 0).sum() == deals * truth.net.link_sets["links"].count
    assert made.total().item() == pytest.approx(expected)
    assert made.by_entry().sum().item() == pytest.approx(expected)
    assert (made.by_entry() <= 0).all()


@pytest.mark.parametrize("popularity", [True, False])
def test_chunks_give_the_same_value_and_gradient(popularity, monkeypatch):
    def both():
        theta = torch.tensor(TRUTH.theta, requires_grad=True)
        total = term(TRUTH.net, theta, aged, popularity=popularity).total()
        return total, *torch.autograd.grad(total, theta)

    def aged(source, target, target_year):
        return potentials.hellinger(source, target) * (target_year - 2000)

    whole = both()
    monkeypatch.setattr(kernels, "WHOLE_UP_TO", 100)
    monkeypatch.setattr(kernels, "CHUNK", 1000)
    torch.testing.assert_close(both(), whole)


def test_the_order_of_the_rows_does_not_change_it():
    order, theta = np.random.default_rng(0).permutation(400), torch.tensor(TRUTH.theta)
    one = term(TRUTH.net, theta, potentials.hellinger).total()
    assert term(
        TRUTH.net.subset(order), theta[order], potentials.hellinger
    ).total() == pytest.approx(one)


@pytest.mark.parametrize(("strength", "directed"), [(0, True), (2, False), (5, True)])
def test_planted_strengths_under_uneven_popularity(strength, directed):
    net = planted(inner(strength), directed=directed).net
    close = pytest.approx(strength, rel=0.15, abs=0.25)
    assert pt.fit(pt.models.link_choice, net, topics=3).values["strength"].item() == close
    heavy = pt.fit(pt.models.itopic, net, topics=3, link_weight=30, balance=1)
    row = heavy.link_strength(level=0.99).loc["links"]
    assert row["estimate"] == close
    assert row["lower"] < strength < row["upper"] < row["lower"] + 1.5
    assert (row["times_lower"] > 1) == (strength > 0)
    if not directed:
        values = pt.fit(pt.models.rtm, net, topics=3).values
        assert (values["same_topic"][:, 0] / values["other_topics"][0]).log().mean() == close


@pytest.mark.parametrize("seed", range(3))
def test_links_that_never_cross_two_topics_are_clearly_likelier_within_one(seed):
    rng = np.random.default_rng(seed)
    topics, beta = np.arange(90) % 3, rng.dirichlet(np.full(100, 0.1), 3)
    links = np.column_stack([np.arange(90), (np.arange(90) + 3 * rng.integers(1, 30, 90)) % 90])
    net = pt.DocumentNetwork.from_counts(rng.multinomial(50, beta[topics]), links, directed=True)
    row = pt.fit(pt.models.lda, net, topics=3).link_strength().loc["links"]
    assert 10 < row["times_lower"] < row["times_likelier"] < row["times_upper"]


@pytest.mark.parametrize("scale", [1 / 50, 1e-4])
def test_links_are_not_measured_against_words_that_are_weights(scale):
    net = TRUTH.net.with_counts(TRUTH.net.counts * scale)
    with pytest.raises(pt.InputError, match="give the counts themselves"):
        pt.fit(pt.models.plsa, net, topics=3).link_strength()
    with pytest.raises(pt.InputError, match="give the counts themselves"):
        pt.fit(pt.models.link_choice, net, topics=3)


def test_a_strength_is_in_the_potentials_own_units(fit):
    scaled = fit.link_strength(lambda source, target: 100 * (source * target).sum(-1))
    np.testing.assert_allclose(100 * scaled.iloc[0, :3], fit.link_strength().iloc[0, :3], 1e-3)


@pytest.mark.parametrize(
    "method",
    [
        pt.inference.MAP(max_iter=20),
        VB(max_iter=40),
        SVI(batch_size=100, max_iter=100),
        Langevin(1, 15, 60, 0),
    ],
    ids=lambda method: method.name,
)
def test_every_method(method):
    found = pt.fit(pt.models.link_choice, TRUTH.net, topics=3, method=method)
    assert found.values["strength"].item() == pytest.approx(4, rel=0.2)
    assert found.options["deals"] == (2 if method.is_posterior else 1)


def test_strengths_by_topic():
    model, estimates = runpy.run_path(MODELS / "topic_strengths.py")["model"], []
    for seed in range(3):  # one corpus leaves the largest strength a standard error of about 0.5
        truth = planted(inner(np.array([1.0, 3.0, 6.0])), 600, seed=seed)
        found = pt.fit(model, truth.net, topics=3)
        order = pt.metrics.align_topics(found.beta, truth.beta)
        estimates.append(found.values["strengths"][order])
    np.testing.assert_allclose(np.mean(estimates, axis=0), [1, 3, 6], atol=0.8)
    table = found.link_strength(level=0.99, by_topic=True).loc["links"].iloc[order]
    assert ((table["lower"] < [1, 3, 6]) & (table["upper"] > [1, 3, 6])).all()


@pytest.mark.parametrize("directed", [True, False])
def test_a_decay_with_age_among_earlier_papers(directed):
    def fading(theta, metadata):
        scores = 5 * np.exp(-0.25 * ages(metadata)) * (theta @ theta.T)
        return np.where(ages(metadata) >= 0, scores, -np.inf)

    net = planted(fading, 800, directed).net
    found = pt.fit(runpy.run_path(MODELS / "link_age.py")["model"], net, topics=3)
    assert found.values["decay"].item() == pytest.approx(0.25, abs=0.06)
    years = net.metadata["year"].to_numpy()
    old, new = net.ids[years.argmin()], net.ids[years.argmax()]
    assert found.score_links([old, new], [new, old], using="topics").tolist()[0] == 0
    if directed:
        drawn = found.simulate_links().link_sets["links"]
        assert (years[drawn.matrix.indices] <= years[drawn.sources]).all()


def test_a_potential_reads_text_at_both_ends():
    def same_venue(theta, metadata):
        return 1.5 * np.equal.outer(*[metadata["venue"].to_numpy(str)] * 2)

    def potential(x):
        return lambda source, target, source_venue, target_venue: x * (source_venue == target_venue)

    net = planted(same_venue).net
    for _ in range(2):  # the second fit finds the column converted, and must still keep its levels
        found = pt.fit(with_links(potential), net, topics=3)
    assert found.values["x"].item() == pytest.approx(1.5, abs=0.2)
    assert found.problem.encodings["groups:venue"] == ["a", "b", "c"]


def test_a_term_that_cancels_is_refused_and_is_learned_without_popularity():
    def potential(x):
        return lambda source, target, source_year, target_year: x * (source_year - target_year)

    net = planted(lambda theta, metadata: -0.3 * ages(metadata)).net
    with pytest.raises(pt.ModelError, match=r"say nothing about 'x'.*popularity=False"):
        pt.fit(with_links(potential), net, topics=3)
    found = pt.fit(with_links(potential, popularity=False), net, topics=3)
    assert found.values["x"].item() == pytest.approx(-0.3, abs=0.05)


def test_each_network_has_its_own_strength_and_heavy_links_count_for_more():
    order = np.random.default_rng(1).permutation(400)
    real, noise = TRUTH.net.links, TRUTH.net.links[order][:, order]
    both = TRUTH.net.with_links({"real": real, "noise": noise}, directed=True)
    found = pt.fit(pt.models.link_choice, both, topics=3)
    learned = [found.values[f"strength:{name}"].item() for name in ("real", "noise")]
    assert learned == pytest.approx([4, 0], abs=0.5)
    assert found.link_strength()["estimate"].tolist() == pytest.approx([4, 0], abs=0.5)
    weighted = [
        TRUTH.net.with_links(x, directed=True) for x in (9 * real + noise, real + 9 * noise)
    ]
    high, low = (pt.fit(pt.models.link_choice, x, topics=3).values["strength"] for x in weighted)
    assert high > low + 0.5


@pytest.mark.parametrize(
    "learned",
    [lambda: pyro.sample("w", dist.Beta(2.0, 2.0)), lambda: pyro.param("w", torch.ones(()))],
)
@pytest.mark.parametrize("place", ["weight", "rows", "scale"])
def test_a_link_factor_refuses_to_learn_its_weight(learned, place):
    def model(net, topics):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        w = {"weight": 1.0, "rows": 1.0, "scale": 1.0, place: learned()}
        with pyro.poutine.scale(scale=w["scale"]):
            rows = w["rows"] * theta
            blocks.link_factor("links", net, rows, potentials.hellinger, weight=w["weight"])
        blocks.words(net, theta, beta)

    with pytest.raises(pt.ModelError, match=r"depends on 'w',.*link_choice"):
        pt.fit(model, SMALL, topics=3)


def test_a_link_factors_shape_is_right_at_any_weight_or_is_refused():
    def model(net, topics):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        x = pyro.sample("x", dist.Uniform(0.0, 10.0))
        blocks.link_factor("links", net, theta, x * potentials.inner_product)
        blocks.words(net, theta, beta)

    for options in ({}, {"link_weight": 5, "method": pt.inference.MAP(max_iter=20)}):
        found = pt.fit(model, TRUTH.net, topics=3, **options)
        assert found.values["x"].item() == pytest.approx(4, rel=0.15)
    for sample in (found.posterior, lambda: pt.fit(model, SMALL, topics=3, method="vb")):
        with pytest.raises(pt.ModelError, match=r"depends on 'x'.*link_choice"):
            sample()


def test_a_new_document_follows_its_links_and_a_saved_fit_agrees(fit, tmp_path):
    fit.save(tmp_path / "fit.npz")
    blank = pt.DocumentNetwork.from_counts(
        np.zeros((1, 100)), ids=["new"], vocabulary=TRUTH.net.vocabulary
    )
    links = [("new", each) for each in fit.doc_topics[1].nlargest(6).index]
    shares = fit.transform(blank, links=links)
    assert shares.loc["new", 1] > 0.7
    pd.testing.assert_frame_equal(
        pt.load(tmp_path / "fit.npz").transform(blank, links=links), shares
    )


def test_link_scores_are_probabilities_that_follow_topics_and_popularity(fit):
    sources, targets = (TRUTH.net.ids[x] for x in np.indices((400, 400)).reshape(2, -1))
    chances = fit.score_links(sources, targets, using="topics").reshape(400, 400)
    assert chances.sum() == pytest.approx(2000, rel=0.1)
    assert np.corrcoef(chances.sum(0), TRUTH.net.links.sum(axis=0))[0, 1] > 0.95
    same = np.equal.outer(TRUTH.communities, TRUTH.communities)
    observed = TRUTH.net.links.toarray()[same].sum() / 2000
    assert chances[same].sum() / chances.sum() == pytest.approx(observed, abs=0.05)
    best = fit.suggest_links(TRUTH.net.subset([0]), top=10, using="topics")["target"]
    assert (fit.doc_topics.loc[best].idxmax(axis=1) == fit.theta[0].argmax()).mean() > 0.6


def test_simulated_links_pass_the_checks_where_the_model_is_true_and_fail_on_triangles(fit):
    table = fit.check_links(5).loc["links"]
    np.testing.assert_allclose(
        table["mean"].drop("unlinked"), table["observed"].drop("unlinked"), 0.3
    )
    rng = np.random.default_rng(0)
    trios = [rng.choice(np.flatnonzero(TRUTH.communities == k % 3), 3, False) for k in range(200)]
    closed = TRUTH.net.with_links(
        [(str(x[a]), str(x[b])) for x in trios for a, b in ((0, 1), (1, 2), (0, 2))]
    )
    row = pt.fit(pt.models.link_choice, closed, topics=3).check_links(3).loc["links", "triangles"]
    assert row["observed"] > 3 * row["upper"]
    with pytest.raises(pt.ModelError, match="link_choice"):
        pt.fit(pt.models.lda, SMALL, topics=3).simulate_links()


def test_arviz_gets_a_log_likelihood_for_each_link():
    net = planted(inner(3), 40, directed=False).net
    found = pt.fit(pt.models.link_choice, net, topics=3, method=Langevin(1, 4, 10, 20))
    each = found.to_arviz(prior_draws=2).log_likelihood["links"].values
    with found.opened() as problem:
        draw = {name: x[0, 0] for name, x in found.estimate.draws.items()}
        total = problem.shares(pt.inference.Point(draw, {}))["links"]
    assert each.shape[-1] == net.link_sets["links"].count
    assert each[0, 0].sum() == pytest.approx(total, rel=1e-4)


def test_compare_puts_links_beside_words():
    rivals = {
        "lda": pt.models.lda,
        "choice": pt.models.link_choice,
        "blind": (pt.models.itopic, {"potential": lambda s, t: s[..., 0] + t[..., 0]}),
    }
    table = pt.compare(rivals, TRUTH.net, topics=3, on="links", baseline="lda", splits=2)
    assert table.index[-1] == "blind"
    assert table.loc["blind", "link_gain"] == pytest.approx(0, abs=0.01)  # popularity earns nothing
    assert table.loc["blind", "behind"] > 4 * table.loc["blind", "behind_se"] > 0
    assert table.loc["lda", ["behind", "words_behind"]].tolist() == [0, 0]
    assert "links" in table["best_on"].iloc[0]
    # What the true potential and the true popularity would gain, within the noise of the split.
    rates = np.exp(4 * TRUTH.theta @ TRUTH.theta.T)
    ideal = np.log(rates / rates.mean(1, keepdims=True))[TRUTH.net.links.nonzero()].mean()
    assert 0.7 * ideal < table.loc["choice", "link_gain"] < 1.1 * ideal


@pytest.mark.parametrize("network", ["cites", None])
def test_hidden_links_leave_no_trace_in_a_derived_network(network):
    cites = TRUTH.net.links
    coupling = (cites @ cites.T).toarray() * (1 - np.eye(400))
    sets = {"empty": 0 * coupling, "coupling": coupling, "cites": TRUTH.net.link_sets["links"]}
    train = pt.evaluation.split_links(TRUTH.net.with_links(sets), network=network).train
    seen, kept = train.link_sets["cites"].matrix, train.link_sets["coupling"].matrix
    assert kept.nnz > 0.3 * np.count_nonzero(coupling)
    np.testing.assert_array_equal((seen @ seen.T)[kept.nonzero()], kept.data)


SMALL = planted(inner(4), 120).net


def test_unseen_documents_leave_no_trace_in_a_derived_network():
    together = pt.link_builders.co_citation(SMALL, weight="count")
    net = SMALL.with_links({"co-cited": together, "cites": SMALL.link_sets["links"]})
    train = pt.evaluation.split_documents(net).train
    seen, kept = train.link_sets["cites"].matrix, train.link_sets["co-cited"].matrix
    assert (seen != SMALL.subset(SMALL.positions(train.ids)).links).nnz == 0
    assert kept.nnz > 0.2 * together.matrix.nnz
    np.testing.assert_array_equal((seen.T @ seen)[kept.nonzero()], kept.data)


def test_compare_scores_the_citations_and_not_a_network_built_from_them():
    coupling = pt.link_builders.bibliographic_coupling(SMALL)
    net = SMALL.with_links({"coupling": coupling, "cites": SMALL.link_sets["links"]})
    rival = {"itopic": (pt.models.itopic, {"method": pt.inference.EM(max_iter=3)})}
    usual, named = (pt.compare(rival, net, topics=3, splits=1, network=x) for x in (None, "cites"))
    pd.testing.assert_frame_equal(usual, named)


def earlier(source_year, target_year):
    return target_year <= source_year


@pytest.fixture(scope="module")
def limited():
    def scores(theta, metadata):
        return np.where(ages(metadata) >= 0, 4 * theta @ theta.T, -np.inf)

    return pt.fit(pt.models.link_choice, planted(scores).net, topics=3, possible=earlier)


def test_predictions_use_the_fitted_values_of_a_potentials_own_sites():
    def inside(source, target):
        return pyro.sample("x", dist.Normal(0.0, 5.0)) * (source * target).sum(-1)

    one = pt.fit(pt.models.link_choice, SMALL, topics=3, potential=inside, strength=1)
    other = pt.fit(pt.models.link_choice, SMALL, topics=3)
    pairs = SMALL.ids[:20], SMALL.ids[20:40]
    np.testing.assert_allclose(*(x.score_links(*pairs, using="topics") for x in (one, other)), 0.05)
    assert one.link_strength(inside)["estimate"].item() == pytest.approx(1, abs=0.1)


def test_a_new_documents_text_is_coded_as_the_fit_coded_it():
    def loyal(source, target, source_venue, target_venue):
        return 1.0 * (source_venue == target_venue)

    found = pt.fit(pt.models.link_choice, SMALL, topics=3, potential=loyal, strength=8)
    new = pt.DocumentNetwork.from_counts(SMALL.counts[:1], ids=["new"], metadata={"venue": ["c"]})
    best = found.suggest_links(new, top=5, using="topics")["target"]
    assert set(SMALL.metadata.loc[best, "venue"]) == {"c"}


def test_large_whole_numbers_stay_distinct():
    net = pt.DocumentNetwork.from_counts(np.ones((2, 2)), metadata={"key": [10**9, 10**9 + 1]})
    assert document_column(net, "key", torch.zeros(())).diff().item() == 1


def test_the_strength_is_measured_among_the_pairs_that_the_model_holds_possible(limited, tmp_path):
    table = limited.link_strength()
    pd.testing.assert_frame_equal(table, limited.link_strength(possible=earlier))
    limited.save(tmp_path / "fit.npz")
    loaded = pt.load(tmp_path / "fit.npz")
    with pytest.raises(pt.InputError, match="possible=earlier, which is not saved"):
        loaded.link_strength()
    given = loaded.link_strength(potentials.inner_product, possible=earlier)
    assert given["estimate"].item() == pytest.approx(table["estimate"].item(), 1e-3)


def test_impossible_links_are_left_out_unless_they_are_most(limited):
    years = SMALL.metadata["year"].to_numpy()
    made = term(SMALL, torch.ones(120, 3) / 3, potentials.hellinger, possible=earlier).sets
    assert (years[made.targets] <= years[made.sources])[made.entries >= 0].all()
    backward = limited.net.with_links(limited.net.links.T, directed=True)
    with pytest.raises(pt.InputError, match="wrong way round"):
        pt.fit(pt.models.link_choice, backward, topics=3, possible=earlier, strength=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": {"lnks": 3}}, "no value for the network 'links'"),
        ({"strength": torch.ones(3)}, "one number for each network"),
        ({"possible": "year"}, "possible must be a function"),
        ({"link_weight": 3}, "no link factor"),
    ],
)
def test_options_that_would_do_nothing_are_refused(options, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(pt.models.link_choice, SMALL, topics=3, **options)


def test_a_simulated_network_has_as_many_links(limited):
    assert limited.simulate_links().links.nnz > 0.97 * limited.net.links.nnz


def test_compare_scores_a_hand_written_site_and_marks_a_stand_in():
    def by_hand(net, topics, observe):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        blocks.words(net, theta, beta)
        linked, logits = torch.tensor(net.links.toarray()).float(), 4 * theta @ theta.T - 5
        if observe:
            pyro.sample("pairs", dist.Bernoulli(logits=logits).to_event(2), obs=linked)
        else:
            pyro.factor("pull", 0.1 * (linked * logits).sum())

    rivals = {"site": (by_hand, {"observe": True}), "factor": (by_hand, {"observe": False})}
    table = pt.compare(rivals, SMALL, topics=3, splits=1)
    assert table.loc["site", "potential"] == "pairs"
    assert table.loc["site", "link_gain"] > 0.1
    assert table.loc["factor", "potential"].endswith("(not its own)")


@pytest.mark.parametrize("column", ["age", "kind"])
def test_new_links_need_the_columns_that_the_potential_reads(column):
    links = SMALL.link_sets["links"].table(SMALL.ids).astype({"source": str, "target": str})
    links = links.assign(age=links.index % 3, kind=np.where(links.index % 2, "a", "b"))
    potential = {
        "age": lambda s, t, age: (s * t).sum(-1) / (1 + age),
        "kind": lambda s, t, kind: (s * t).sum(-1) * (1 + kind),
    }[column]
    net = SMALL.with_links(links, directed=True)
    found = pt.fit(pt.models.link_choice, net, topics=3, potential=potential, strength=3)
    new = pt.DocumentNetwork.from_counts(SMALL.counts[:1], ids=["new"])
    with pytest.raises(ValueError, match=f"link column '{column}'"):
        found.transform(new, links=[("new", "3")])


def test_compare_builds_links_from_words_again_without_the_hidden_ones():
    seen = []

    def model(net, topics):
        seen.append(net)
        pt.models.lda(net, topics)

    alike = pt.link_builders.shared_words(SMALL, top=3)
    pt.compare({"lda": model}, SMALL.with_links(alike), topics=3, splits=1)
    kept, honest = seen[0].links, pt.link_builders.shared_words(seen[0], top=3).matrix
    assert kept.nnz == pytest.approx(0.85 * honest.nnz, abs=2)
    np.testing.assert_allclose(honest[kept.nonzero()], kept.data)


def test_link_scores_use_the_popularity_that_the_model_states():
    found = pt.fit(pt.models.rtm, SMALL, topics=3)
    sources, targets = np.nonzero(1 - np.eye(len(SMALL)))
    rates = -np.log1p(-found.score_links(SMALL.ids[sources], SMALL.ids[targets], using="topics"))
    zbar = blocks.zbar(SMALL, found.values["theta"], found.values["beta"])
    scores = (zbar @ found.values["link_coefficients"] @ zbar.T).numpy()[sources, targets]
    assert np.std(np.log(rates) - scores) < 0.01
    assert rates.sum() == pytest.approx(SMALL.links.nnz, rel=0.05)


def test_compare_says_how_to_give_a_potential():
    with pytest.raises(pt.InputError, match=r'itopic, \{"potential": hellinger'):
        pt.compare({"mine": potentials.hellinger}, SMALL, topics=3)
    with pytest.raises(TypeError, match=r"If 'mine' is a potential"):
        pt.compare({"mine": lambda source, target: (source * target).sum(-1)}, SMALL, topics=3)


def test_a_potential_that_has_learned_nothing_has_no_strength(fit):
    with pytest.raises(pt.ModelError, match="every pair the same score"):
        fit.link_strength(potentials.affinity)


@pytest.mark.parametrize("length", [12, 60])
def test_times_likelier_is_the_ratio_of_the_true_chances_however_short_the_texts(length):
    rng = np.random.default_rng(length)
    theta, beta = rng.dirichlet(np.full(4, 0.3), 600), rng.dirichlet(np.full(200, 0.1), 4)
    chances = torch.tensor(5 * theta @ theta.T).fill_diagonal_(-np.inf).softmax(1).numpy()
    links = [(i, j) for i, row in enumerate(chances) for j in rng.choice(600, 6, False, row)]
    net = pt.DocumentNetwork.from_counts(
        rng.multinomial(length, theta @ beta), links, directed=True
    )
    same = theta.argmax(1)[:, None] == theta.argmax(1)
    found = pt.fit(pt.models.lda, net, topics=4).link_strength()["times_likelier"].item()
    assert found == pytest.approx(chances[same].mean() / chances[~same].mean(), rel=0.2)


def test_a_link_counts_once_in_the_gain_if_only_one_of_its_directions_is_possible(limited):
    rivals = {"own": (pt.models.link_choice, {"possible": earlier})}
    nets = limited.net, limited.net.with_links(limited.net.links + limited.net.links.T > 0)
    one, both = (pt.compare(rivals, x, topics=3, splits=1)["link_gain"].item() for x in nets)
    assert both == pytest.approx(one, rel=0.2)
