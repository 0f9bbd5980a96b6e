"""Scores and exports answer for the likelihood that the model has, however it is spelled."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import sparse, stats

import ppl_topics as pt
from ppl_topics import blocks, evaluation
from ppl_topics.inference import EM, VB
from ppl_topics.models import likelihoods
from ppl_topics.results import scores
from tests.edited import corpora
from tests.edited.corpora import TOPICS, dense

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")
SPELLINGS = [
    corpora.grouped,
    corpora.site_for_each_group,
    corpora.mask_for_each_group,
    corpora.multinomial_for_each_group,
    corpora.token_by_token,
    corpora.poisson,
]
NET, TRUE_BETA = corpora.by_period()


@pytest.fixture(scope="module")
def grouped():
    return pt.fit(corpora.grouped, NET, topics=TOPICS)


def period_topics(fit):
    return (fit.values["beta"].log() + fit.values["shifts"]).softmax(-1).double().numpy()


def chances(fit, net=NET, theta=None):
    codes = np.searchsorted([9, 10, 100], net.metadata["period"])
    return np.einsum("dk,dkv->dv", fit.theta if theta is None else theta, period_topics(fit)[codes])


def test_topics_by_group_are_recovered_in_sorted_order(grouped):
    found, order = period_topics(grouped), pt.metrics.align_topics(grouped.beta, TRUE_BETA.mean(0))
    likeness = np.einsum("gkv,hkv->gh", found[:, order] ** 0.5, TRUE_BETA**0.5) / TOPICS
    assert likeness.argmax(1).tolist() == [0, 1, 2] and likeness.diagonal().min() > 0.96
    by_hand = (NET.counts * np.log(chances(grouped))).sum()
    assert grouped.log_joint()["words"] == pytest.approx(by_hand, rel=1e-6)


@pytest.mark.parametrize("method", ["em", "vb", pt.inference.SVI(batch_size=30, max_iter=3)])
def test_a_latent_beta_by_group_fits_transforms_and_saves(method, tmp_path):
    def model(net, topics):
        shape = len(blocks.groups(net, "period").labels), topics, len(net.vocabulary)
        beta = pyro.sample("topics", dist.Dirichlet(torch.full(shape, 1.1)).to_event())
        blocks.words(net, blocks.doc_topics(net, topics), beta, group="period")

    fit = pt.fit(model, NET, topics=TOPICS, method=method)
    assert pt.metrics.topic_similarity(TRUE_BETA.mean(0), fit.beta).max(1).min() > 0.9
    fit.save(tmp_path / "fit.npz")
    last = NET.subset(np.flatnonzero(NET.metadata["period"] == 100)[:4])
    again = pt.load(tmp_path / "fit.npz", model).transform(last)
    assert np.abs(again - fit.doc_topics.loc[last.ids]).mean(axis=None) < 0.1
    with pytest.raises(pt.InputError, match="'period' is '7' in a new document"):
        fit.transform(pd.DataFrame({"text": ["w1"], "period": [7]}))


@pytest.mark.parametrize("model", SPELLINGS)
def test_every_spelling_gives_held_out_words_the_same_score(model, grouped):
    counts = NET.counts.toarray()
    counts[0] = 0
    fit = pt.fit(model, NET.with_counts(counts), topics=TOPICS, init=grouped, method=EM(max_iter=0))
    held = evaluation.split_words(NET, 0.2)[1]
    by_hand = (held * np.log(chances(fit))).sum(axis=1)
    np.testing.assert_allclose(scores.word_log_likelihood(fit, held), by_hand, rtol=1e-4)
    assert evaluation.held_out_perplexity(fit, held) == pytest.approx(
        np.exp(-by_hand.sum() / held.sum()), 1e-4
    )


@pytest.mark.parametrize("model", [*SPELLINGS, corpora.prodlda, corpora.presence])
def test_arviz_exports_the_models_own_terms_and_replicas(model):
    fit = pt.fit(model, NET, topics=TOPICS, method=VB(max_iter=3, warm_up=5, draws=2))
    data = fit.to_arviz(draws=10)
    draw = {name: torch.tensor(data.posterior[name].values[0, 3]) for name in fit.values}
    trace = pyro.poutine.trace(pyro.condition(model, draw)).get_trace(NET, TOPICS)
    with pyro.validation_enabled(False):
        own = trace.log_prob_sum(lambda name, _: name not in draw).item()
    assert list(data.log_likelihood.data_vars) == ["words"]
    assert data.log_likelihood["words"][0, 3].sum() == pytest.approx(own, rel=1e-5)
    seen, replicas = data.observed_data["words"], data.posterior_predictive["words"]
    assert replicas.values.mean() == pytest.approx(seen.values.mean(), rel=0.35)
    assert (
        np.corrcoef(replicas.mean(["chain", "draw"]).values.ravel(), seen.values.ravel())[0, 1]
        > 0.5
    )


def test_compare_prefers_products_on_their_own_data_in_either_spelling():
    rivals = {"lda": pt.models.lda, "block": corpora.prodlda, "raw": corpora.raw_prodlda}
    table = pt.compare(rivals, corpora.of_products(), topics=TOPICS)
    assert (
        table.index[-1] == "lda" and table.loc["lda", "behind"] > 2 * table.loc["lda", "behind_se"]
    )
    assert table.loc["block", "perplexity"] == pytest.approx(table.loc["raw", "perplexity"], 0.01)


def test_a_likelihood_is_the_same_in_runs_of_documents(monkeypatch):
    theta = torch.rand(len(NET), TOPICS).softmax(-1).requires_grad_()
    beta = torch.rand(TOPICS, corpora.WORDS).softmax(-1)
    by_hand = (dense(NET) * (theta @ beta.log()).log_softmax(-1)).sum(1)
    monkeypatch.setattr(likelihoods, "DENSE_CHUNK", 7 * corpora.WORDS)
    words = corpora.Product(NET, theta, beta)
    torch.testing.assert_close(words.log_prob(dense(NET)), by_hand)
    gradients = [torch.autograd.grad(x.sum(), theta) for x in (words.log_prob(dense(NET)), by_hand)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    assert words.sample((2,)).sum(-1).eq(dense(NET).sum(1)).all()


@pytest.mark.parametrize("weights", [torch.full((len(NET),), 2.0), torch.arange(len(NET)) / 50])
def test_words_from_logits_have_the_dense_density_and_gradients(weights, monkeypatch):
    monkeypatch.setattr(likelihoods, "DENSE_CHUNK", 7 * corpora.WORDS)
    theta = torch.rand(len(NET), TOPICS).softmax(-1).requires_grad_()
    logits = (5 * torch.randn(TOPICS, corpora.WORDS)).requires_grad_()
    by_hand = (dense(NET) * (theta @ logits).log_softmax(-1)).sum(1)
    found = blocks.WordProduct(NET, theta, logits).log_prob(dense(NET))
    torch.testing.assert_close(found, by_hand, atol=1e-3, rtol=1e-5)
    gradients = [torch.autograd.grad(x @ weights, (theta, logits)) for x in (found, by_hand)]
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-4)


def test_bursty_words_are_held_out_given_the_documents_own():
    class Bursty(blocks.WordLikelihood):
        def log_density(self, counts):
            documents, words, values = counts.triplets
            a = 5 * (self.theta[documents] * self.beta.T[words]).sum(-1).double()
            whole = torch.tensor(5.0).lgamma() - (5 + counts.lengths.double()).lgamma()
            return whole.index_add(0, documents, (a + values).lgamma() - a.lgamma())

    def block(net, topics):
        blocks.observe(Bursty(net, blocks.doc_topics(net, topics), blocks.topic_words(net, topics)))

    def raw(net, topics):
        a = 5 * blocks.doc_topics(net, topics) @ blocks.topic_words(net, topics)
        pyro.sample("w", dist.DirichletMultinomial(a, 10**4).to_event(1), obs=dense(net))

    one_more = sparse.csr_array(np.eye(corpora.WORDS)[np.arange(len(NET)) % corpora.WORDS])
    for model in block, raw:
        fit = pt.fit(model, NET, topics=TOPICS, method=EM(max_iter=2))
        urn = (5 * fit.theta @ fit.beta + NET.counts) / (5 + NET.counts.sum(axis=1)[:, None])
        by_hand = (one_more * np.log(urn)).sum(axis=1)
        np.testing.assert_allclose(scores.word_log_likelihood(fit, one_more), by_hand, rtol=1e-3)


@pytest.mark.parametrize("group", [None, "period"])
def test_burstiness_gives_the_dirichlet_multinomial_and_its_gradients(group):
    counts = NET.counts.toarray()
    counts[0], counts[1, :3] = 0, (32, 33, 500)
    net, shape = NET.with_counts(counts), (3, TOPICS) if group else (TOPICS,)
    sizes = (len(net), TOPICS), (*shape, corpora.WORDS)
    logits = [torch.rand(size).double().requires_grad_() for size in sizes]
    theta, beta = (x.softmax(-1) for x in logits)
    b, seen = torch.tensor(0.03).double().requires_grad_(), dense(net).double()
    own = beta[blocks.groups(net, group).codes] if group else beta
    orderings = (seen.sum(1) + 1).lgamma() - (seen + 1).lgamma().sum(1)
    reference = dist.DirichletMultinomial((theta[:, None] @ own)[:, 0] / b, seen.sum(1))
    by_pyro = reference.log_prob(seen) - orderings
    trace = pyro.poutine.trace(blocks.words).get_trace(net, theta, beta, group=group, burstiness=b)
    found = trace.nodes["words"]["fn"].log_prob(trace.nodes["words"]["value"])
    torch.testing.assert_close(found, by_pyro)
    gradients = [torch.autograd.grad(x.sum(), (*logits, b), None, True) for x in (found, by_pyro)]
    torch.testing.assert_close(*gradients)


def test_a_slight_burstiness_is_nearly_the_mixture_in_float32():
    words = blocks.WordMixture(
        NET, torch.ones(len(NET), 1), torch.rand(1, corpora.WORDS).softmax(-1)
    )
    slight = blocks.BurstyWords(words, 1e-8).log_density(words.counts)
    torch.testing.assert_close(slight, words.log_density(words.counts), atol=0.01, rtol=0)


def test_bursty_draws_have_the_dirichlet_multinomials_moments():
    net = pt.DocumentNetwork.from_counts(np.tile([20, 0, 0], (4000, 1)))
    chances = torch.tensor([[0.6, 0.3, 0.1]])
    words = blocks.BurstyWords(blocks.WordMixture(net, torch.ones(4000, 1), chances), 0.2)
    drawn = words.draw(np.random.default_rng(0)).toarray()
    reference = dist.DirichletMultinomial(chances[0] / 0.2, 20)
    np.testing.assert_allclose(drawn.mean(0), reference.mean, rtol=0.05)
    np.testing.assert_allclose(drawn.var(0), reference.variance, rtol=0.1)


@pytest.mark.parametrize("method", ["em", VB(max_iter=3)])
def test_a_given_burstiness_fits_and_needs_whole_counts(method):
    fit = pt.fit(pt.models.lda, NET, topics=TOPICS, burstiness=0.01, method=method)
    assert pt.metrics.topic_similarity(TRUE_BETA.mean(0), fit.beta).max(1).min() > 0.9
    for net, given in (NET.with_counts(NET.counts / 2), 0.01), (NET, -1):
        with pytest.raises(pt.InputError, match="burstiness"):
            pt.fit(pt.models.lda, net, topics=TOPICS, burstiness=given)


def as_factor(power):
    def model(net, topics):
        chances = blocks.doc_topics(net, topics) @ blocks.topic_words(net, topics)
        pyro.factor("by hand", power * (dense(net) * chances.log()).sum())

    return model


def twice(net, topics):
    theta, beta = blocks.doc_topics(net, topics), blocks.topic_words(net, topics)
    blocks.words(net, theta, beta)
    blocks.words(net, theta, beta, name="again")


def leaking(net, topics):
    blocks.words(NET, blocks.doc_topics(net, topics), blocks.topic_words(net, topics))


def doubled(net, topics):
    theta, beta = blocks.doc_topics(net, topics), blocks.topic_words(net, topics)
    blocks.words(net, theta, 2 * beta, name="doubled")


class Flattened(blocks.WordLikelihood):
    def log_probabilities(self, rows):
        return 0.9 * (self.theta[rows] @ self.beta).log()


def flattened(net, topics):
    theta, beta = blocks.doc_topics(net, topics), blocks.topic_words(net, topics)
    blocks.observe(Flattened(net, theta, beta), name="flattened")


def test_held_out_words_that_the_fit_has_seen_are_refused(grouped):
    with pytest.raises(pt.InputError, match="has seen"):
        evaluation.held_out_perplexity(grouped, evaluation.split_words(NET)[1])


def test_a_factor_that_is_the_mixture_is_scored_as_it():
    table = pt.compare({"a": pt.models.lda, "b": as_factor(1)}, NET, topics=TOPICS)
    assert table["behind"].max() < 1e-3


@pytest.mark.parametrize(
    ("model", "site"),
    [
        (corpora.presence, "present"),
        (as_factor(2), "by hand"),
        (twice, "again"),
        (leaking, "words"),
        (doubled, "doubled"),
        (flattened, "flattened"),
    ],
)
def test_what_has_no_perplexity_is_refused_by_its_site(model, site):
    with pytest.raises(pt.ModelError, match=repr(site)):
        pt.choose_topics(model, NET, [2], runs=1, method=EM(max_iter=1))


def test_the_report_shows_the_models_own_perplexity_or_none(grouped, tmp_path):
    by_hand = np.exp(-(NET.counts * np.log(chances(grouped))).sum() / NET.counts.sum())
    by_tables = evaluation.perplexity(grouped.theta, grouped.beta, NET.counts)
    assert round(by_hand) != round(by_tables)

    def page(fit):
        pt.write_report(fit, tmp_path / "report.html")
        return (tmp_path / "report.html").read_text("utf-8")

    assert f">{by_hand:.0f}<" in page(grouped)
    grouped.save(tmp_path / "fit.npz")
    assert "model=grouped, which is not saved" in page(pt.load(tmp_path))


def test_completion_perplexity_is_the_models_own(grouped):
    new = corpora.by_period(30, seed=1)[0]
    shown, held = evaluation.split_words(new, 0.5)
    logs = np.log(chances(grouped, new, grouped.transform(shown).to_numpy()))
    by_hand = np.exp(-(held * logs).sum() / held.sum())
    assert evaluation.completion_perplexity(grouped, new) == pytest.approx(by_hand, rel=1e-4)


def test_completion_perplexity_refuses_documents_that_the_fit_has_seen(grouped):
    new = corpora.by_period(30, seed=1)[0]
    mixed = sparse.vstack([new.counts[:20], NET.counts[:10]])
    renamed = pt.DocumentNetwork.from_counts(mixed, metadata=new.metadata)
    for seen in NET.subset([5]), renamed:
        with pytest.raises(pt.InputError, match="has seen"):
            evaluation.completion_perplexity(grouped, seen)


def test_completion_perplexity_refuses_documents_that_the_fit_has_seen_in_part():
    fit = pt.fit(pt.models.lda, evaluation.split_words(NET, 0.5)[0], topics=2)
    with pytest.raises(pt.InputError, match="has seen 30 of"):
        evaluation.completion_perplexity(fit, NET.subset(slice(30)))
    assert evaluation.completion_perplexity(fit, corpora.by_period(30, seed=1)[0]) > 1


def column_in_a_plate(net, topics):
    theta = blocks.doc_topics(net, topics)
    blocks.words(net, theta, blocks.topic_words(net, topics))
    with blocks.documents(net, "first"):
        pyro.factor("first", theta[:, :1])


def forgotten_group(net, topics):
    beta = blocks.topic_words(net, topics)
    blocks.zbar(net, blocks.doc_topics(net, topics), beta.expand(3, -1, -1))


@pytest.mark.parametrize("model", [corpora.indexed, column_in_a_plate, forgotten_group])
def test_documents_are_never_broadcast_against_documents(model):
    with pytest.raises(pt.ModelError, match=r"group=|pairs every document"):
        pt.fit(model, NET, topics=TOPICS)


def test_a_simulation_draws_words_from_the_models_own_likelihood():
    shape = NET.with_counts(NET.counts * 50)
    drawn = pt.simulation.from_prior(corpora.prodlda, shape, topics=TOPICS, warmup=20)
    counts = drawn.net.counts.toarray()
    products = torch.tensor(drawn.theta @ np.log(drawn.beta)).softmax(-1).numpy()
    assert np.abs(counts / counts.sum(1, keepdims=True) - products).max() < 0.05


def test_a_tiny_concentration_gives_pure_rows_and_never_uniform_ones():
    net = pt.DocumentNetwork.from_counts(np.ones((2000, 3)))
    theta = pt.simulation.from_prior(pt.models.lda, net, topics=5, alpha=0.001).theta
    assert theta.max(1).min() > 0.34
    assert (theta[:, 0] > 0.99).mean() == pytest.approx(stats.beta(0.001, 0.004).sf(0.99), abs=0.03)
