from dataclasses import replace

import numpy as np
import pandas as pd
import pyro
import pytest
import torch

import ppl_topics as pt
from ppl_topics.inference import Stop
from ppl_topics.kernels import threads

PRIORS = {"alpha": 1.1, "eta": 1.05}


@pytest.fixture(scope="module")
def net():
    return pt.simulation.planted(90, 3, 80).net


@pytest.mark.parametrize("vary", ["words", "start", "seed"])
def test_planted_topics_come_back(net, vary):
    table = pt.stability(pt.models.lda, net, topics=3, restarts=3, vary=vary, **PRIORS)
    assert table["worst"].min() > 0.97 and table["documents"].min() > 0.8
    assert (table["worst"].max() < 0.999) == (vary == "words")
    top = pt.fit(pt.models.lda, net, topics=3, **PRIORS).top_words(5)
    assert list(table["words"]) == [", ".join(row) for row in top.to_numpy()]


def test_topics_beyond_the_planted_ones_do_not(net):
    table = pt.stability(pt.models.lda, net, topics=7, restarts=3, **PRIORS)
    assert table["documents"].min() < 0.6


def test_an_unknown_kind_of_restart_is_refused(net):
    with pytest.raises(pt.InputError, match="vary"):
        pt.stability(pt.models.lda, net, topics=3, vary="links")


def reproducibility(fit):
    return fit.tables()["topics"]["reproducibility"]


def test_the_fits_own_refits_tell_topics_from_noise_and_copies(net):
    fit = pt.fit(pt.models.lda, net, topics=3)
    assert reproducibility(fit).min() > 0.9
    np.testing.assert_array_equal(pt.stability(fit)["reproducibility"], reproducibility(fit))
    noise = np.random.default_rng(0).multinomial(40, np.full(80, 1 / 80), 90)
    for counts in (noise, np.tile(noise, (3, 1)), np.tile(noise[:3], (30, 1))):
        fit = pt.fit(pt.models.lda, pt.DocumentNetwork.from_counts(counts), topics=3)
        assert reproducibility(fit).mean() < 0.5


def test_neither_the_cores_nor_the_order_of_the_rows_matter(net, monkeypatch):
    found = []
    for cores, rows in ((1, np.arange(90)), (2, np.arange(90)[::-1])):
        monkeypatch.setattr(threads, "available", lambda cores=cores: cores)
        found.append(pt.fit(pt.models.itopic, net.subset(rows), topics=3).intervals("prevalence"))
    pd.testing.assert_frame_equal(*found, atol=1e-3)


def test_a_refit_holds_the_links_sites_as_the_fit_did(net, monkeypatch):
    fit, held = pt.fit(pt.models.link_choice, net, topics=3), []
    run = type(fit.method).run

    def recorded(self, problem, starts):
        held.append(problem.structure.held)
        return run(self, problem, starts)

    monkeypatch.setattr(type(fit.method), "run", recorded)
    assert pt.stability(fit, restarts=1)["reproducibility"].min() > 0.9
    assert {"strength"} in held


@pytest.mark.parametrize("as_option", [True, False])
def test_a_model_with_its_own_rows_is_refitted_and_opens_without_its_code(net, as_option, tmp_path):
    given = 1.1 + torch.rand(90, 3, generator=torch.Generator().manual_seed(0))

    def model(net, topics, prior=given):
        beta = pt.blocks.topic_words(net, topics)
        with pt.blocks.documents(net, "theta"):
            theta = pyro.sample("theta", pyro.distributions.Dirichlet(prior))
        pt.blocks.words(net, theta, beta)

    fit = pt.fit(model, net, topics=3, **({"prior": given} if as_option else {}))
    replace(fit, estimate=replace(fit.estimate, stop=Stop.INTERRUPTED)).save(
        tmp_path / "before.npz"
    )
    fit.save(tmp_path / "after.npz")
    assert reproducibility(fit).min() > 0.9
    before, after = (pt.load(tmp_path / name) for name in ("before.npz", "after.npz"))
    assert reproducibility(before).isna().all()
    with pytest.raises(pt.InputError, match="pass it again"):
        before.intervals("prevalence")
    assert after.intervals("prevalence").equals(fit.intervals("prevalence"))
