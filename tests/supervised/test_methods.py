"""rtm and slda under every method, and under stock Pyro."""

import numpy as np
import pyro
import pytest
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal

import ppl_topics as pt
from ppl_topics import inference

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")

METHODS = {
    "em": "em",
    "map": inference.MAP(max_iter=80),
    "vb": "vb",
    "svi": inference.SVI(batch_size=30, max_iter=60),
    "nuts": inference.NUTS(chains=1, draws=15, warmup=20, max_tree_depth=3),
}


@pytest.fixture(scope="module")
def truth():
    truth = pt.simulation.planted(60, 2, 20, length=30, seed=0)
    rng = np.random.default_rng(0)
    truth.net.metadata["y"] = truth.theta @ [10.0, 20.0] + rng.normal(0, 1.5, 60)
    truth.net.metadata["label"] = np.array(["a", "b"])[truth.communities]
    truth.net.metadata["count"] = rng.poisson(3, 60)
    return truth


def reloaded(model, truth, method, path, **options):
    fit = pt.fit(model, truth.net, topics=2, method=METHODS[method], alpha=1.2, eta=1.2, **options)
    fit.save(path / "fit.npz")
    loaded = pt.load(path / "fit.npz")
    assert pt.metrics.nmi(truth.communities, loaded.theta.argmax(1)) > 0.85
    if method != "nuts":  # it samples new documents too, which `predict` below covers
        assert np.abs(loaded.transform(truth.net).to_numpy() - fit.theta).mean() < 0.05
    return loaded


@pytest.mark.parametrize("method", METHODS)
def test_rtm_makes_links_likelier_within_a_topic(truth, method, tmp_path):
    fit = reloaded(pt.models.rtm, truth, method, tmp_path)
    assert (fit.values["same_topic"][:, 0] > 1.3 * fit.values["other_topics"][0]).all()


@pytest.mark.parametrize("method", METHODS)
def test_slda_predicts_the_planted_response(truth, method, tmp_path):
    fit = reloaded(pt.models.slda, truth, method, tmp_path, response="y")
    errors = fit.predict(truth.net, using="topics") - truth.theta @ [10.0, 20.0]
    assert errors.abs().mean() < 1


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (pt.models.rtm, {}),
        (pt.models.rtm, {"link": "sigmoid"}),
        (pt.models.slda, {"response": "y"}),
        (pt.models.slda, {"response": "label"}),
        (pt.models.slda, {"response": "label", "family": "categorical"}),
        (pt.models.slda, {"response": "count", "family": "count"}),
    ],
)
def test_stock_svi_improves_the_elbo_with_validation_on(truth, model, options):
    with pyro.get_param_store().scope(), pyro.poutine.seed(rng_seed=0):
        svi = SVI(model, AutoNormal(model), pyro.optim.Adam({"lr": 0.2}), Trace_ELBO())
        losses = [svi.step(truth.net, 2, **options) for _ in range(20)]
    assert losses[-1] < losses[0] - 100


@pytest.mark.parametrize(
    ("model", "options", "site"),
    [
        (pt.models.rtm, {}, "links"),
        (pt.models.rtm, {"link": "sigmoid"}, "links"),
        (pt.models.slda, {"response": "y"}, "response"),
    ],
)
def test_stock_predictive_replays_the_fit(truth, model, options, site):
    fit = pt.fit(model, truth.net, topics=2, method=inference.EM(max_iter=2), **options)
    with pyro.get_param_store().scope(), pyro.poutine.seed(rng_seed=0):
        draws = Predictive(model, guide=fit.guide, num_samples=1)(truth.net, 2, **options)
        values = {name: draws[name][0] for name in fit.values}
        run = pyro.poutine.trace(pyro.condition(model, values)).get_trace(truth.net, 2, **options)
    run.compute_log_prob()
    assert run.nodes[site]["log_prob_sum"].item() == pytest.approx(fit.log_joint()[site], rel=1e-4)
