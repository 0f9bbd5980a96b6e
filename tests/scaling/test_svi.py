import math

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import Trace_ELBO
from pyro.infer.autoguide import AutoNormal
from torch.distributions import constraints
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ppl_topics as pt
from ppl_topics.inference import SVI, parts, stochastic
from ppl_topics.inference.init.initialiser import Initialiser
from ppl_topics.inference.minibatches import Batches
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.svi import SVIStepper
from ppl_topics.models import blocks
from ppl_topics.models.distributions import Dirichlet
from tests.scaling import zoo

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")
TRUTH = pt.simulation.planted(120, 3, 60, length=50, seed=0)


def errors(fit):
    """The mean total-variation distance of theta's rows and of beta's from the truth."""
    order = pt.metrics.align_topics(fit.beta, TRUTH.beta)
    pairs = (fit.theta[:, order], TRUTH.theta), (fit.beta[order], TRUTH.beta)
    return [np.abs(ours - true).sum(1).mean() / 2 for ours, true in pairs]


def quick(model=pt.models.lda, net=TRUTH.net, options=None, **settings):
    return pt.fit(model, net, topics=3, method=SVI(**settings), **options or {})


@pytest.fixture(scope="module")
def fitted():
    options = {"alpha": 0.3, "eta": 0.1, "link_weight": 0.3, "init": "random"}
    return quick(pt.models.itopic, options=options, batch_size=60, warm_up=0)


def test_it_recovers_planted_topics_from_a_random_start_with_sparse_priors(fitted):
    assert fitted.converged
    assert max(errors(fitted)) < 0.09
    assert fitted.history.iloc[-1] > fitted.history.iloc[0] + 1000


def test_a_saved_fit_draws_and_transforms_as_before(fitted, tmp_path):
    fitted.save(tmp_path / "fit.npz")
    loaded = pt.load(tmp_path / "fit.npz")
    assert loaded.method == fitted.method
    draws = torch.stack([loaded.guide()["theta"] for _ in range(200)]).detach()
    assert np.abs(draws.mean(0).numpy() - fitted.theta).max() < 0.03
    assert 0.02 < draws.std(0).mean() < 0.1
    new = pt.DocumentNetwork.from_counts(TRUTH.net.counts[:30], ids=[f"n{i}" for i in range(30)])
    assert np.abs(loaded.transform(new).to_numpy() - fitted.theta[:30]).mean() < 0.02
    assert loaded.transform(new).equals(fitted.transform(new))


def conjugate(net, topics):
    blocks.words(net, torch.ones(len(net), topics) / topics, torch.ones(topics, 60) / 60)
    mean = pyro.sample("mean", dist.Normal(0.0, 10.0))
    with pyro.plate("documents", len(net)):
        y = torch.tensor(net.metadata["y"].to_numpy()).float()
        own = pyro.sample("own", dist.Normal(0.0, 1.0))
        pyro.sample("y", dist.Normal(mean, 1.0), obs=y)
        pyro.sample("y_again", dist.Normal(own, 1.0), obs=y)


def test_minibatches_reach_a_posterior_known_in_closed_form():
    y = np.random.default_rng(0).normal(2, 1, 120)
    net = pt.DocumentNetwork.from_counts(TRUTH.net.counts, metadata={"y": y})
    arrays = quick(conjugate, net, batch_size=60, learning_rate=0.15).estimate.arrays
    assert arrays["guide.mean.loc"].item() == pytest.approx(y.mean(), abs=0.06)
    assert arrays["guide.mean.log_scale"].exp().item() == pytest.approx(120**-0.5, rel=0.25)
    assert np.abs(arrays["guide.own.loc"].numpy() - y / 2).mean() < 0.12
    assert arrays["guide.own.log_scale"].exp().mean().item() == pytest.approx(0.5**0.5, rel=0.1)


def training(problem, size, guide=None, optimiser=0.1):
    batches = size and Batches(parts.split(problem), size, np.random.default_rng(0))
    return SVIStepper(problem, Initialiser(problem, "random", 0)(0), batches, guide, optimiser)


def test_the_batches_elbo_is_pyros_on_the_whole_network():
    options = {"lam": 0.7, "alpha": 2.0, "eta": 3.0}  # lam scales the priors too
    with Problem(pt.models.netplsa, zoo.network(), 3, options).opened() as unset:
        problem = unset.with_priors("mode")
        run = training(problem, 45, optimiser=0.0)
        ours = [(run.step() + run.step()) / 2 for _ in range(40)]
    with Problem(pt.models.netplsa, zoo.network(), 3, options).opened() as unset:
        problem = unset.with_priors("mode")
        run = training(problem, None)
        pyros = [-Trace_ELBO().loss(problem, run._guide) for _ in range(40)]
        assert stochastic.negative_elbo(problem, run._guide).item() == pytest.approx(
            -np.mean(pyros), rel=0.02
        )
    error = math.hypot(np.std(ours), np.std(pyros)) / math.sqrt(40)
    assert abs(np.mean(ours) - np.mean(pyros)) < 4 * error < 25


def point_guide(net, topics):
    beta = pyro.param("b", torch.ones(topics, 40).cumsum(0).cumsum(1).log(), constraints.real)
    lengths = torch.tensor(net.counts[:, :topics].toarray()).float()
    pyro.sample("beta", dist.Delta(beta.softmax(-1), event_dim=1))
    pyro.sample("theta", dist.Delta(pyro.param("t", lengths).softmax(-1), event_dim=1))


def test_each_row_is_stepped_with_its_whole_gradient_halo_included():
    seen = {}

    class Recording(torch.optim.SGD):
        def step(self):
            (leaf,) = self.param_groups[0]["params"]
            seen[pyro.get_param_store().param_name(leaf)] = leaf.grad.clone()

    optimiser = pyro.optim.PyroOptim(Recording, {"lr": 0.0})
    for size in (None, 30):
        with Problem(pt.models.itopic, zoo.network(), 3).opened() as unset:
            problem = unset.with_priors("mode")
            run = training(problem, size, point_guide, optimiser)
            for _ in range(6):
                run.step()
    rows = torch.cat([seen[f"t[{number}]"] for number in range(3)])[run.batches.places]
    torch.testing.assert_close(rows, seen["t"], atol=1e-4, rtol=1e-4)


def test_a_step_touches_nothing_as_large_as_the_documents():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            if "index_add_" not in str(func):  # in place, on the batch's rows
                made = (x.numel() for x in tree_leaves(result) if isinstance(x, torch.Tensor))
                self.size = max(self.size, *made, 0)
            return result

    net = pt.simulation.planted(5000, 3, 30, length=10, degree=2, seed=0).net
    with Problem(pt.models.itopic, net, 3).opened() as unset:
        problem = unset.with_priors("mode")
        run = training(problem, 20)
        with Largest() as largest:
            run.step()
    assert 60 <= largest.size < 1000


@pytest.mark.parametrize("concentration", [0.03, 0.3, 30.0])
def test_draws_have_the_exact_gradient_of_a_mean_in_single_precision(concentration):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        a = torch.full((3,), concentration, requires_grad=True)
        Dirichlet(a).rsample((100_000,))[:, 0].mean().backward()
    assert a.grad[0].item() == pytest.approx(2 / (9 * concentration), rel=0.03)


def own_guide(net, topics, alpha):
    prior = lambda: torch.full((len(net), topics), alpha + 5.0)  # noqa: E731
    with pyro.plate("documents", len(net)):
        pyro.sample("theta", dist.Dirichlet(pyro.param("shares", prior, constraints.positive)))


def test_an_own_guide_and_optimiser_train_in_batches_and_survive_saving(tmp_path):
    optimiser = pyro.optim.ClippedAdam({"lr": 0.1})
    settings = {"guide": own_guide, "optimiser": optimiser, "batch_size": 60, "max_iter": 60}
    fit = quick(options={"alpha": 0.5, "eta": 0.5}, **settings)
    assert max(errors(fit)) < 0.1
    assert not optimiser.optim_objs
    assert not pyro.get_param_store().keys()
    fit.save(tmp_path / "fit.npz")
    with pytest.raises(pt.InputError, match="own_guide"):
        pt.load(tmp_path / "fit.npz").guide()
    guide = pt.load(tmp_path / "fit.npz", own_guide=own_guide).guide
    mean = torch.stack([guide()["theta"] for _ in range(100)]).mean(0).detach().numpy()
    assert np.abs(mean - fit.theta).max() < 0.05


class Amortised(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = torch.nn.Linear(60, 3)
        for weights in self.parameters():
            torch.nn.init.zeros_(weights)

    def forward(self, net, topics):
        pyro.module("encoder", self.encoder)
        words = torch.tensor(net.counts.toarray()).float()
        with blocks.documents(net, "theta"):
            pyro.sample("theta", dist.Dirichlet(torch.nn.functional.softplus(self.encoder(words))))


def test_an_amortised_guide_learns_to_read_documents():
    fit = quick(guide=Amortised(), batch_size=60, max_iter=30, learning_rate=0.5)
    assert pt.metrics.nmi(TRUTH.communities, fit.theta.argmax(1)) > 0.95
    assert "encoder$$$weight" in fit.estimate.arrays


def test_an_autoguide_takes_whole_steps_and_is_refused_batches():
    history = quick(guide=AutoNormal(pt.models.lda), max_iter=20).history
    assert history.iloc[-1] > history.iloc[0] + 1000
    with pytest.raises(pt.ModelError, match="autoguide"):
        quick(guide=AutoNormal(pt.models.lda), batch_size=60)


@pytest.mark.parametrize("name", zoo.splittable())
def test_every_model_climbs_in_batches(name):
    model, options = zoo.splittable()[name]
    settings = {"batch_size": 45, "max_iter": 5, "warm_up": 0}
    fit = quick(model, zoo.network(), {**options, "init": "random"}, **settings)
    assert fit.history.iloc[-1] > fit.history.iloc[0] + 100
    assert fit.guide().keys() == fit.estimate.point.latents.keys()


def test_it_says_when_it_has_not_converged():
    with pytest.warns(pt.ConvergenceWarning, match="max_iter=4"):
        fit = quick(batch_size=60, max_iter=4)
    assert not fit.converged
    assert len(fit.history) == 5


def test_a_fit_that_ends_below_its_start_has_not_converged():
    with pytest.warns(pt.ConvergenceWarning, match="ELBO fell"):
        quick(optimiser=pyro.optim.Adam({"lr": 0.02, "maximize": True}), tol=1.0)


def test_natural_steps_reach_a_conjugate_posterior_with_no_noise_left():
    fit = pt.fit(pt.models.lda, TRUTH.net, topics=1, eta=0.5, init="random", method=SVI(warm_up=0))
    arrays = fit.estimate.arrays
    found = (arrays["guide.beta.log_shares"] + arrays["guide.beta.log_size"]).exp()[0]
    np.testing.assert_allclose(found, TRUTH.net.counts.sum(axis=0) + 0.5, rtol=0.01)
    assert fit.history.iloc[-5:].std() < 0.05


def test_ctrl_c_returns_the_fit_so_far():
    calls = iter(range(1000))

    def impatient(net, topics):
        if next(calls) == 40:
            raise KeyboardInterrupt
        pt.models.lda(net, topics, eta=0.5)

    fit = quick(impatient, batch_size=60, warm_up=0)
    assert fit.interrupted
    assert not fit.converged
    assert max(errors(fit)) < 0.15


def test_bad_settings_and_guides_are_named():
    with pytest.raises(pt.InputError, match="batch_size"):
        SVI(batch_size=0)
    with pytest.raises(pt.InputError, match=r"pyro\.optim"):
        quick(optimiser=torch.optim.Adam)
    with pytest.raises(pt.ModelError, match="draws 'thetas'"):
        quick(guide=lambda net, topics: pyro.sample("thetas", dist.Normal(0.0, 1.0)))
    with pytest.raises(pt.ModelError, match=r"shape \[3\], not \[120, 3\]"):
        quick(guide=lambda net, topics: pyro.sample("theta", dist.Dirichlet(torch.ones(topics))))
