"""The default fit finds known classes, and links do not hurt it."""

import numpy as np
import pytest
import torch
from scipy import sparse

import ppl_topics as pt
from ppl_topics.metrics import nmi
from ppl_topics.models.potentials import dirichlet, quadratic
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
    assert nmi(fit(None, model=pt.models.lda).theta.argmax(1), found) > 0.97


@pytest.mark.parametrize("keeps", [0.3, 0.45, 0.6])
@pytest.mark.parametrize(("length", "concentration"), [(10, 0.2), (400, 12)])
def test_half_good_dense_links_do_not_merge_topics(keeps, length, concentration):
    counts, labels = planted_words(length=length, concentration=concentration)
    linked = fit(planted_links(labels, keeps, degree=40), counts)
    assert nmi(labels, linked) > nmi(labels, fit(None, counts)) - 0.02


def test_small_dense_heavy_network():
    counts, labels = planted_words(documents=20, length=5000, concentration=5)
    shared = np.where(labels[:, None] == labels, 4000.0, 500.0) * (1 - np.eye(20))
    assert nmi(labels, fit(sparse.csr_array(shared), counts)) == pytest.approx(1)


def test_weight_undoes_the_units_of_links_and_potential():
    plain = weight(GOOD)
    assert plain > 0
    assert weight(1000 * GOOD) == pytest.approx(plain / 1000, rel=0.01)
    scaled = weight(GOOD, potential=lambda a, b: 100 * dirichlet(a, b) + 7)
    assert scaled == pytest.approx(plain / 100, rel=0.01)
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


def test_a_learned_potential_keeps_a_weight_on_unlike_links():
    class Bilinear(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.matrix = torch.nn.Parameter(torch.eye(4))

        def forward(self, source, target):
            return (source @ self.matrix.tanh() * target).sum(-1)

    assert weight(UNLIKE, potential=Bilinear()) > 0
    assert weight(UNLIKE, potential=lambda a, b: (a * b).sum(-1)) == 0
