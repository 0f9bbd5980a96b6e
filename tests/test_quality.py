"""The default fit finds known classes, and links do not hurt it."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import ppl_topics as pt
from ppl_topics.metrics import nmi
from ppl_topics.models.potentials import affinity, dirichlet, quadratic
from tests.planted_clusters import planted_links, planted_words

COUNTS, LABELS = planted_words(length=6)
GOOD, RANDOM, UNLIKE = (planted_links(LABELS, keeps) for keeps in (0.9, 0.0, -1.0))


def fit(links, counts=COUNTS, model=pt.models.itopic, **options):
    return pt.fit(model, pt.DocumentNetwork.from_counts(counts, links), topics=4, **options)


def weight(links, **options):
    with pytest.warns(pt.errors.ConvergenceWarning):
        return fit(links, method=pt.inference.EM(max_iter=0), **options).options["link_weight"]


# A little under the five-seed means, so that another processor's rounding cannot fail them.
@pytest.mark.filterwarnings("ignore::ppl_topics.errors.DataWarning")
@pytest.mark.parametrize(
    ("name", "topics", "least"),
    [
        ("cora", 7, 0.57),
        ("citeseer", 6, 0.445),
        ("cora-abstracts", 7, 0.57),
        ("webkb-wisconsin", 5, 0.45),
    ],
)
def test_classes_of_real_networks(real_network, name, topics, least):
    net = real_network(name)
    fits = [pt.fit(pt.models.itopic, net, topics=topics, seed=seed) for seed in range(5)]
    assert all(each.converged for each in fits)
    assert np.mean([nmi(net.metadata["label"], each) for each in fits]) > least


def test_newsgroups(real_network):
    net = real_network("newsgroups")
    assert nmi(net.metadata["label"], pt.fit(pt.models.itopic, net, topics=20)) > 0.6


@pytest.mark.parametrize("potential", [dirichlet, quadratic, lambda a, b: (a * b).sqrt().sum(-1)])
def test_good_links_help_short_texts(potential):
    assert nmi(LABELS, fit(GOOD, potential=potential)) > max(0.9, nmi(LABELS, fit(None)) + 0.2)


@pytest.mark.parametrize("links", [RANDOM, UNLIKE, 1000 * RANDOM])
def test_bad_links_give_the_text_only_fit(links):
    found = fit(links)
    assert found.options["link_weight"] == 0
    np.testing.assert_array_equal(found.theta, fit(None, model=pt.models.lda).theta)


@pytest.mark.parametrize("keeps", [0.3, 0.36, 0.45, 0.6])
@pytest.mark.parametrize(("length", "concentration"), [(10, 0.2), (400, 30)])
def test_half_good_dense_links_do_not_merge_topics(keeps, length, concentration):
    counts, labels = planted_words(length=length, concentration=concentration)
    linked = fit(planted_links(labels, keeps, degree=40), counts)
    assert nmi(labels, linked) > nmi(labels, fit(None, counts)) - 0.02


@pytest.mark.parametrize("strays", [0.05, 0.15, 0.3])
def test_links_do_not_overrule_clear_text(strays):
    counts, labels = planted_words(length=25)
    communities = (labels + (np.random.default_rng(2).random(len(labels)) < strays)) % 4
    assert nmi(labels, fit(planted_links(communities, 1), counts)) > 0.98


def test_a_hub_and_a_heavy_link_do_not_undo_good_links(real_network):
    net = real_network("cora")
    links = net.links.tolil()
    links[0, 1:] = links[1:, 0] = 1
    links[1, 2] = links[2, 1] = 10_000
    found = pt.fit(pt.models.itopic, net.with_links(sparse.csr_array(links)), topics=7)
    assert nmi(net.metadata["label"], found) > 0.55


def test_a_dense_heavy_random_network_changes_nothing():
    noise = 1000 * planted_links(LABELS, 0, degree=100)
    assert nmi(fit(GOOD).theta.argmax(1), fit({"good": GOOD, "random": noise})) > 0.99


def test_small_dense_heavy_network():
    counts, labels = planted_words(documents=20, length=5000, concentration=5)
    shared = np.where(labels[:, None] == labels, 4000.0, 500.0) * (1 - np.eye(20))
    assert nmi(labels, fit(sparse.csr_array(shared), counts)) == pytest.approx(1)


def test_weight_undoes_the_units_of_links_and_potential():
    plain = weight(GOOD)
    assert plain > 0
    assert weight(1000 * GOOD) == pytest.approx(plain / 1000, rel=0.01)
    scaled = weight(GOOD, potential=lambda a, b: 100 * dirichlet(a, b) + 7)
    assert scaled == pytest.approx(weight(GOOD, potential=dirichlet) / 100, rel=0.01)
    assert weight(GOOD, init="random") == plain


def test_each_network_gets_its_own_weight():
    weights = weight({"good": GOOD, "random": RANDOM})
    assert sorted(weights.values()) == [0, weight(GOOD)]
    assert sum(weight({"one": GOOD, "copy": GOOD}).values()) == pytest.approx(
        weight(GOOD), rel=0.01
    )


def test_a_potential_for_unlike_documents_uses_their_links():
    found = fit(UNLIKE, potential=lambda a, b: -(a * b).sum(-1))
    assert nmi(LABELS, found) > nmi(LABELS, fit(None)) + 0.05


def test_a_learned_potential_is_weighted_by_any_pattern_in_the_links():
    counts, labels = planted_words(length=3)
    found = fit(planted_links(labels, 0.9), counts, potential=affinity)
    assert nmi(labels, found) > 0.97
    chosen = np.random.default_rng(2).random((len(LABELS),) * 2) < 0.04
    paired = sparse.csr_array(1.0 * chosen * (LABELS[:, None] ^ 1 == LABELS))
    assert nmi(LABELS, fit(paired, potential=affinity)) > nmi(LABELS, fit(None)) + 0.1
    assert weight(RANDOM, potential=affinity) < 0.1 * weight(GOOD, potential=affinity)


def test_a_learned_potential_keeps_a_weight_on_unlike_links():
    class Bilinear(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.matrix = torch.nn.Parameter(torch.eye(4))

        def forward(self, source, target):
            return (source @ self.matrix.tanh() * target).sum(-1)

    assert weight(UNLIKE, potential=Bilinear()) > 0
    assert weight(UNLIKE, potential=lambda a, b: (a * b).sum(-1)) == 0


def test_co_authors_who_share_their_text_do_not_hurt(shared):
    papers = pt.read_network(shared / "data/vis/papers.csv", text="Paper Title")
    authors = pt.link_builders.author_network(papers, min_papers=3)
    venues = (authors.members @ papers.metadata["Conference"].str.get_dummies().to_numpy()).argmax(
        1
    )
    linked, alone = (
        pt.fit(model, authors, topics=4) for model in (pt.models.itopic, pt.models.lda)
    )
    assert nmi(venues, linked) > nmi(venues, alone) - 0.02


def test_a_potential_is_judged_with_the_link_columns_that_it_reads():
    tables = [sparse.triu(links).nonzero() for links in (GOOD, planted_links(LABELS, 0, 60, 2))]
    links = pd.concat(
        pd.DataFrame({"source": source, "target": target, "age": age})
        for (source, target), age in zip(tables, (0, 10), strict=True)
    )

    def fading(source, target, age):
        return (source * target).sum(-1) * (-age).exp()

    assert nmi(LABELS, fit(links, potential=fading)) > max(0.9, nmi(LABELS, fit(links)) + 0.1)


def test_a_class_that_holds_half_of_the_documents_stays_one_topic():
    counts, labels = planted_words(length=10, sizes=(0.5, 0.2, 0.15, 0.15))
    assert nmi(labels, fit(planted_links(labels, 0.9), counts)) > 0.97


def test_one_giant_document_changes_little():
    counts, labels = planted_words(length=5)
    giant = np.random.default_rng(0).multinomial(10**5, counts.sum(0) / counts.sum(dtype=float))
    found = fit(None, sparse.vstack([counts, sparse.csr_array([giant])], format="csr"))
    assert nmi(labels, found.theta[:-1]) > nmi(labels, fit(None, counts)) - 0.05


@pytest.mark.filterwarnings("ignore::ppl_topics.errors.DataWarning")
def test_many_topics_are_even_and_have_their_own_words(shared):
    net = pt.read_network(shared / "data/vis/papers.csv", min_df=2)
    fits = [pt.fit(pt.models.itopic, net, topics=30, seed=seed) for seed in range(3)]
    assert np.mean([found.prevalence.max() for found in fits]) < 4 / 30
    assert all(found.top_words().stack().nunique() > 0.85 * 300 for found in fits)
