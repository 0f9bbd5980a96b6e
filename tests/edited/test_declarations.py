"""Nothing is taken for what it is not because of its name or its length."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import SVI, JitTrace_ELBO, Predictive, Trace_ELBO

import ppl_topics as pt
from ppl_topics import blocks
from ppl_topics.inference import EM, Estimate, Method, Stop

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")
PLANTED = pt.simulation.planted(documents=40, topics=2, words=40).net
RNG = np.random.default_rng(0)
NET = pt.DocumentNetwork.from_counts(
    PLANTED.counts,
    PLANTED.links,
    vocabulary=PLANTED.vocabulary,
    metadata={"y": RNG.normal(size=40), "Venue": RNG.choice([*"abc"], 40), "year": range(40)},
)
NEW = NET.subset(np.arange(3))


@pytest.fixture(autouse=True)
def own_state():
    with pyro.get_param_store().scope(), torch.random.fork_rng([]):
        yield


def test_options_and_sites_by_word_are_not_by_document_when_both_are_as_many():
    def model(net, topics, *, smoothing, boost, lean):
        shift = pyro.sample("shift", dist.Normal(0.0, 0.1).expand([len(net.vocabulary)]).to_event())
        own = pyro.sample("own", dist.Normal(torch.tensor(lean), 0.1).to_event())
        beta, theta = blocks.topic_words(net, topics, smoothing), blocks.doc_topics(net, topics)
        pyro.factor("lean", (own * theta[:, 0]).sum())
        blocks.words(net, theta, (beta.log() + shift + torch.tensor(boost).float()).softmax(-1))

    assert len(NET) == len(NET.vocabulary)
    options = {"smoothing": np.full(40, 1.5), "boost": np.linspace(0, 0.1, 40), "lean": [1.0] * 40}
    fit = pt.fit(model, NET, topics=2, **options)
    assert fit.problem.per_document == ({"theta", "own"}, {"lean"}, set(), "")
    np.testing.assert_allclose(fit.transform(NEW, lean=[1.0] * 3), fit.theta[:3], atol=0.02)
    with pytest.raises(pt.InputError, match="pass the new ones' lean="):
        fit.transform(NEW)


def test_a_prior_works_under_any_name(tmp_path):
    def model(net, topics, *, prior):
        blocks.words(net, blocks.doc_topics(net, topics, prior), blocks.topic_words(net, topics))

    rows = np.tile([1.0, 9.0], (40, 1))
    pt.fit(model, NET, topics=2, prior=rows).save(tmp_path / "fit.npz")
    built_in = pt.fit(pt.models.lda, NET, topics=2, alpha=rows)
    np.testing.assert_allclose(
        pt.load(tmp_path, model).transform(NEW), built_in.transform(NEW), 1e-4
    )
    with pytest.raises(pt.InputError, match=r"prior=0\.5 is below 1"):
        pt.fit(model, NET, topics=2, prior=0.5, method="em")


@dataclass(frozen=True)
class Lazy(Method):
    name = "lazy"

    def run(self, problem, starts):
        return Estimate(starts(0), [0.0], Stop.CONVERGED)

    def fold_in(self, problem, start, new):
        return start


@dataclass(frozen=True)
class LazyFolding(EM):
    def fold_in(self, problem, start, new):
        return start


@pytest.mark.parametrize("method", [Lazy(), LazyFolding()])
def test_a_users_method_is_named_and_supplied_again(method, tmp_path):
    fit = pt.fit(pt.models.lda, NET, topics=2, method=method)
    fit.save(tmp_path / "fit.npz")
    pt.load(tmp_path).save(tmp_path / "fit.npz")
    assert repr(pt.load(tmp_path)) == repr(fit)
    with pytest.raises(pt.InputError, match=f"method={method.name}, which is not saved"):
        pt.load(tmp_path).transform(NEW)
    assert (pt.load(tmp_path, method=method).transform(NEW) == 0.5).all(axis=None)
    with pytest.raises(pt.InputError, match="made with the method"):
        pt.load(tmp_path, method=pt.inference.VB())


def subsampled(net, topics):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    with pyro.plate("some", len(net), subsample_size=4) as rows:
        counts = torch.tensor(net.counts.toarray())[rows]
        pyro.factor("w", (counts * (theta[rows] @ beta).log()).sum(-1))


def subsampled_latent(net, topics):
    with pyro.plate("some", len(net), subsample_size=4):
        pyro.sample("theta", dist.Dirichlet(torch.ones(topics)))


def with_dropout(net, topics):
    beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
    blocks.words(net, theta, beta)
    pyro.factor("noisy", torch.nn.functional.dropout(theta).square().sum())


@pytest.mark.parametrize("method", ["em", "vb", "map", "nuts"])
@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (subsampled, "'some' takes a"),
        (subsampled_latent, "'some' takes a"),
        (with_dropout, "noisy"),
    ],
)
def test_a_random_density_is_refused_by_name(model, cause, method):
    with pytest.raises(pt.ModelError, match=cause):
        pt.fit(model, NET, topics=2, method=method)


def overlap(source, target):
    return (source * target).sum(-1)


@pytest.mark.parametrize("method", [EM(), pt.inference.VB(), pt.inference.SVI(max_iter=2)])
@pytest.mark.parametrize(
    "edited",
    [lambda s, t: overlap(s, t).clamp(max=0.9), lambda s, t: overlap(s, t.detach())],
    ids=["near the corners", "the gradient only"],
)
def test_a_checkpoint_of_another_potential_is_refused(edited, method, tmp_path):
    options = {"topics": 2, "method": method, "checkpoint": tmp_path / "progress.npz"}
    pt.fit(pt.models.itopic, NET, potential=lambda s, t: overlap(s, t), **options)
    with pytest.raises(pt.InputError, match="another model"):
        pt.fit(pt.models.itopic, NET, potential=edited, **options)


def test_a_checkpoint_is_refused_after_an_edit_that_shows_only_at_its_values(tmp_path):
    def capped(most):
        def model(net, topics):
            pt.models.lda(net, topics)
            level = pyro.param("level", torch.zeros(()))
            pyro.factor("pull", -(level.clamp(max=most) - 500).square())

        return model

    pt.fit(capped(1000), NET, topics=2, checkpoint=tmp_path / "progress.npz")
    with pytest.raises(pt.InputError, match="another model"):
        pt.fit(capped(100), NET, topics=2, checkpoint=tmp_path / "progress.npz")


def test_a_missing_covariate_is_named_even_where_the_model_would_run_without_it():
    def model(net, topics):
        first = torch.tensor((net.metadata["Venue"] == "a").to_numpy())[:, None]
        theta = blocks.doc_topics(net, topics, 1.1 + 30 * first * torch.eye(topics)[0])
        blocks.words(net, theta, blocks.topic_words(net, topics))
        seen = torch.tensor(net.metadata["y"].to_numpy(float))
        pyro.sample("y", dist.Normal(theta[:, 0].double(), 1).to_event(), obs=seen)

    fit, text = pt.fit(model, NET, topics=2), [NET.vocabulary[0]] * 2
    with pytest.raises(pt.InputError, match="column 'Venue', which the new documents do not have"):
        fit.transform(text)
    with pytest.raises(pt.InputError, match="'Venue', which is blank for the new document '1'"):
        fit.transform(pd.DataFrame({"text": text, "Venue": ["a", None]}))
    shares = fit.transform(pd.DataFrame({"text": text, "venue": ["a", "b"]}))[0]
    assert shares.iloc[0] > max(0.9, shares.iloc[1] - 1)


def test_calls_and_fits_from_several_threads_give_what_they_give_alone():
    fit = pt.fit(pt.models.slda, NET, topics=2, response="y")
    calls = [
        lambda: fit.transform(NEW),
        lambda: fit.predict(NEW),
        lambda: fit.predict(NEW, response="year"),
        lambda: fit.log_joint(),
        lambda: fit.suggest_links(NEW, using="topics")["score"],
        lambda: fit.score_links("0", ["1", "2"]),
        lambda: fit.guide()["theta"].detach(),
        lambda: pt.fit(pt.models.itopic, NET, topics=3, dtype=torch.float64).theta,
    ]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda call: call(), calls * 3))
    for found, alone in zip(together, [call() for call in calls] * 3, strict=True):
        np.testing.assert_array_equal(found, alone)
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rtm", {}),
        ("rtm", {"link": "sigmoid"}),
        ("rtm", {"directed": True}),
        ("rtm", {"link": "sigmoid", "directed": True}),
        ("slda", {"response": "y"}),
        ("slda", {"response": "Venue"}),
        ("slda", {"response": "year", "family": "count"}),
    ],
)
def test_vectorised_particles_score_as_one_does(name, options):
    model, options = getattr(pt.models, name), dict(options)
    net = NET.with_links(NET.links, directed=options.pop("directed", False))
    fit = pt.fit(model, net, topics=2, method=EM(max_iter=3), **options)
    for nesting in 1, 2:
        elbo = Trace_ELBO(num_particles=2, vectorize_particles=True, max_plate_nesting=nesting)
        loss = elbo.loss(model, fit.guide, net, 2, **options)
        assert -loss == pytest.approx(fit.log_joint().sum(), rel=1e-4)
    drawn = Predictive(model, guide=fit.guide, num_samples=3, parallel=True)(net, 2, **options)
    assert drawn["words"].shape == (3, 40, 40)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [pt.models.itopic, pt.models.rtm])
def test_pyros_jit_takes_the_same_steps(model):
    losses = []
    for elbo in Trace_ELBO(), JitTrace_ELBO():
        guide = pyro.infer.autoguide.AutoDelta(
            model, init_loc_fn=pyro.infer.autoguide.init_to_sample
        )
        with pyro.get_param_store().scope():
            torch.manual_seed(0)
            guide(NET, 2)
            svi = SVI(lambda: model(NET, 2), lambda g=guide: g(NET, 2), pyro.optim.Adam({}), elbo)
            losses.append([svi.step() for _ in range(5)])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    kernel = pyro.infer.NUTS(lambda: model(NET, 2), jit_compile=True, max_tree_depth=2)
    (chain := pyro.infer.MCMC(kernel, 2, 0, disable_progbar=True)).run()
    assert chain.get_samples()["theta"].dtype == torch.float32


def test_a_plain_module_runs_fitted_under_the_guide_and_is_left_as_it_was():
    class Scaled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.logit = torch.nn.Parameter(torch.zeros(()))

        def forward(self, source, target):
            return torch.lerp(
                torch.tensor(0.5), overlap(source, target), self.logit.sigmoid()
            ).log()

    options = {"potential": (module := Scaled()), "link_weight": 1}
    fit = pt.fit(pt.models.itopic, NET, topics=2, **options)
    loss = Trace_ELBO().loss(pt.models.itopic, fit.guide, NET, 2, **options)
    assert -loss == pytest.approx(fit.log_joint().sum(), abs=0.05)
    assert module.logit == 0 and fit.values["links$$$logit"] > 0.5


def test_a_hand_written_link_likelihood_scores_links_itself():
    def model(net, topics, *, listed=False):
        theta = blocks.doc_topics(net, topics)
        blocks.words(net, theta, blocks.topic_words(net, topics))
        linked, rates = torch.tensor(net.links.toarray() > 0).float(), 0.3 * theta @ theta.T
        pairs = (rates.flatten(), linked.flatten()) if listed else (rates, linked)
        pyro.sample("adjacent", dist.Poisson(pairs[0]).to_event(), obs=pairs[1])

    fit = pt.fit(model, NET, topics=2)
    own = 1 - np.exp(-0.3 * fit.theta @ fit.theta[0])
    np.testing.assert_allclose(fit.score_links("0", NET.ids, using="topics"), own, rtol=1e-3)
    with pytest.raises(pt.ModelError, match="'adjacent'"):
        fit.suggest_links(NEW, using="topics")
    with pytest.raises(pt.ModelError, match="'adjacent'"):
        pt.fit(model, NET, topics=2, listed=True).score_links("0", "1", using="topics")


def test_each_networks_own_probability_counts():
    def model(net, topics):
        theta = blocks.doc_topics(net, topics)
        blocks.words(net, theta, blocks.topic_words(net, topics))
        for name, rows in {"a": theta, "b": theta.square()}.items():
            blocks.observed_links(
                name, net, rows, lambda s, t: (overlap(s, t) / 2).log(), network=name
            )

    fit = pt.fit(model, NET.with_links({"a": NET.links, "b": NET.links}), topics=2)
    neither = (1 - fit.theta @ fit.theta[0] / 2) * (1 - fit.theta**2 @ fit.theta[0] ** 2 / 2)
    np.testing.assert_allclose(
        fit.score_links("0", NET.ids, using="topics"), 1 - neither, atol=1e-5
    )


def test_topics_over_two_vocabularies_are_matched_by_spelling():
    old = ["vole reed marsh", "vole reed", "turbine blade tide", "turbine tide"]
    a = pt.fit(pt.models.lda, pt.DocumentNetwork.from_texts(old), topics=2)
    b = pt.fit(pt.models.lda, pt.DocumentNetwork.from_texts([*old, "vole alder"]), topics=2)
    for table in b.topic_words, b.topic_words.iloc[::-1, ::-1]:
        order = pt.metrics.align_topics(table, a)
        assert table["vole"].iloc[order].argmax() == a.topic_words["vole"].argmax()
    with pytest.raises(pt.InputError, match="by spelling"):
        pt.metrics.align_topics(b.beta, a.beta)


def test_a_list_that_is_only_as_long_as_the_documents_are_many_is_left_whole():
    def model(net, topics, *, favoured, trust):
        beta, theta = blocks.topic_words(net, topics), blocks.doc_topics(net, topics)
        blocks.words(net, theta, beta)
        pyro.factor("favoured", beta[0, torch.as_tensor(favoured)].log().sum())
        rows = torch.arange(len(net))  # so the model would run with `trust` left whole
        pyro.factor("trust", (torch.as_tensor(trust / trust.mean())[rows] * theta[:, 0]).sum())

    options = {"favoured": np.arange(40) // 4, "trust": np.linspace(1, 3, 40)}
    fit = pt.fit(model, NET, topics=2, method=EM(max_iter=2), **options)
    assert fit.problem.per_document.options == {"trust"}


def test_why_a_model_fails_on_other_documents_is_shown_in_the_refusal():
    def model(net, topics, *, lean):
        theta = blocks.doc_topics(net, topics)
        blocks.words(net, theta, blocks.topic_words(net, topics))
        pyro.factor("lean", lean[39] * theta[39, 0])

    fit = pt.fit(model, NET, topics=2, method=EM(max_iter=2), lean=np.ones(40))
    with pytest.raises(pt.InputError, match=r"lean=\. Without some .* raised IndexError"):
        fit.transform(NEW)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_model_that_standardises_a_column_is_right_for_new_documents_or_refused(pinned):
    def moments(net):
        return [float(net.metadata["year"].mean()), float(net.metadata["year"].std())]

    def model(net, topics):
        mean, deviation = pt.models.priors.default("year", moments, net) if pinned else moments(net)
        x = torch.tensor((net.metadata["year"].to_numpy() - mean) / deviation).float()
        logits = pyro.sample(
            "logits", dist.Normal(x[:, None] * torch.tensor([1, -1]), 0.2).to_event(2)
        )
        blocks.words(net, logits.softmax(-1), blocks.topic_words(net, topics))

    fit = pt.fit(model, NET, topics=2)
    if pinned:
        np.testing.assert_allclose(fit.transform(NEW), fit.theta[:3], atol=0.01)
    else:
        with pytest.raises(
            pt.ModelError, match=r"term in 'logits' depends on which others.*'year'"
        ):
            fit.transform(NEW)


def test_the_axes_of_raw_sites_are_named_by_what_they_follow_not_by_their_size():
    def model(net, topics):
        sizes = {"by_word": len(net.vocabulary), "by_document": len(net), "fixed": 40}
        for name, size in sizes.items():
            pyro.sample(name, dist.Normal(0.0, 1.0).expand([3, size]).to_event(2))
        pt.models.lda(net, topics)

    fit = pt.fit(model, NET, topics=2, method=pt.inference.VB(max_iter=1, warm_up=0))
    found = {
        name: fit.intervals(name, using="guide", draws=20).index.names[1]
        for name in ("by_word", "by_document", "fixed")
    }
    assert found == {"by_word": "word", "by_document": "document", "fixed": "fixed_dim_1"}


def test_choosing_the_method_for_a_learned_spread_takes_few_runs_of_the_model():
    runs = []

    def model(net, topics):
        runs.append(1)
        pt.models.stm(net, topics, prevalence="year")

    assert pt.fit(model, NET, topics=2, method=pt.inference.Auto(max_iter=0)).method.name == "vem"
    assert len(runs) <= 10


def test_a_non_centred_scale_that_cannot_be_integrated_over_is_named():
    def model(net, topics):
        step = pyro.sample("step", dist.HalfNormal(1.0))
        moves = pyro.sample("moves", dist.Laplace(0.0, 1.0).expand([8, topics]).to_event(2))
        mean = (step * moves).cumsum(0)[net.metadata["year"].to_numpy() // 5]
        blocks.words(
            net, blocks.logistic_normal(net, topics, mean), blocks.topic_words(net, topics)
        )

    with pytest.warns(pt.ConvergenceWarning) as caught:
        pt.fit(model, NET, topics=2, method=pt.inference.Auto(max_iter=0))
    assert "'step' is fitted together with the table 'moves'" in str(caught[0].message)
