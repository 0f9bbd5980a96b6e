import copy
import pickle

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_value
from pyro.nn import PyroModule, PyroParam, PyroSample
from scipy.optimize import linear_sum_assignment

import ppl_topics as pt
from ppl_topics import potentials as p
from ppl_topics.inference import EM, VB, Langevin
from ppl_topics.kernels import links
from ppl_topics.models import itopic

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")

AFFINITY = np.array([[0.05, 0.9, 0.05], [0.1, 0.1, 0.8], [0.6, 0.05, 0.35]])


@pytest.fixture(scope="module")
def unlike():
    return pt.simulation.planted(300, 3, 60, purity=0.995, directed=True, affinity=AFFINITY)


@pytest.fixture(scope="module")
def small():
    return pt.simulation.planted(45, 3, 30).net


def order(fit, truth):
    return linear_sum_assignment(truth.beta @ fit.beta.T, maximize=True)[1]


@pytest.mark.parametrize(
    ("potential", "expected"),
    [
        (p.dirichlet, 0.1 * np.log(0.75) + 0.9 * np.log(0.25)),
        (p.quadratic, -(0.65**2)),
        (p.hellinger, 1 - 0.5 * ((np.sqrt([0.75, 0.25]) - np.sqrt([0.1, 0.9])) ** 2).sum()),
        (p.log_inner_product, np.log(0.3)),
        (p.Robust(0.2), np.log((0.8 * 0.3 + 0.2 / 2) / 0.8)),
        (np.float64(2) * p.log_inner_product - p.quadratic / 2, 2 * np.log(0.3) + 0.65**2 / 2),
        (sum([p.log_inner_product, lambda s, t: s[:, 0]]), np.log(0.3) + 0.75),
    ],
    ids=repr,
)
def test_values(potential, expected):
    source, target = torch.tensor([[0.75, 0.25]]), torch.tensor([[0.1, 0.9]])
    assert potential(source, target).item() == pytest.approx(expected, rel=1e-5)


def test_built_in_formulas_stay_themselves_when_copied():
    assert pickle.loads(pickle.dumps(p.hellinger)) is copy.deepcopy(p.hellinger) is p.hellinger


def test_the_affinity_integrates_to_the_same_whatever_it_learns():
    targets = torch.tensor(np.random.default_rng(0).dirichlet([2, 2, 2], 40_000))
    with pyro.get_param_store().scope():
        pyro.param("affinity", torch.tensor(AFFINITY), dist.constraints.simplex)
        for source in torch.eye(3).double():
            rows = source.repeat(len(targets), 1)
            values = p.affinity(rows, targets)
            assert values.exp().mean().item() == pytest.approx(1.01 / 3, rel=0.01)
            torch.testing.assert_close(p.affinity(rows.T.contiguous().T, targets), values)


def test_a_robust_potential_lets_a_wrong_link_disagree():
    truth = pt.simulation.planted(90, 3, 60, homophily=0.6, purity=0.99)

    def error(potential):
        fit = pt.fit(itopic, truth.net, topics=3, potential=potential, link_weight=5, alpha=1.01)
        return np.abs(fit.theta[:, order(fit, truth)] - truth.theta).sum(1).mean()

    assert error(p.robust) < 0.7 * error(p.dirichlet)


@pytest.mark.parametrize("weight", [1.0, None])
def test_a_planted_affinity_is_recovered_and_survives_a_ten_times_longer_run(unlike, weight):
    options = {"topics": 3, "potential": p.affinity, "link_weight": weight}
    fit = pt.fit(itopic, unlike.net, **options)
    assert fit.converged
    longer = fit
    for _ in range(10):  # each goes on from the last, so that none can stop early
        longer = pt.fit(itopic, unlike.net, init=longer, method=EM(len(fit.history), 0), **options)
    for each in (fit, longer):
        topics = order(each, unlike)
        learned = each.values["affinity"].numpy()[np.ix_(topics, topics)]
        np.testing.assert_allclose(learned, AFFINITY, atol=0.07)
        assert learned.min() > 0.01  # the start's theta favours a zero, which must not last
        assert (each.theta[:, topics].argmax(1) == unlike.communities).mean() > 0.99


@pytest.mark.parametrize(
    "method",
    [EM(), VB(max_iter=10), pt.inference.SVI(max_iter=30), Langevin(1, 2, 10, 0)],
    ids=lambda method: method.name,
)
def test_a_large_topic_does_not_draw_the_affinity_of_mixed_documents(method):
    rng = np.random.default_rng(0)
    theta = rng.dirichlet([0.9, 0.25, 0.25], 500)
    shares = np.array([[0.6, 0.2, 0.2], [0.4, 0.5, 0.1], [0.4, 0.1, 0.5]])
    chances = theta @ shares @ (theta / theta.sum(0)).T
    pairs = [(i, j) for i, row in enumerate(chances) for j in rng.choice(500, 8, p=row) if i != j]
    beta = rng.dirichlet(np.full(60, 0.1), 3)
    net = pt.DocumentNetwork.from_counts(rng.multinomial(60, theta @ beta), pairs, directed=True)
    fit = pt.fit(itopic, net, topics=3, potential=p.affinity, method=method)
    topics = pt.metrics.align_topics(fit.beta, beta)
    np.testing.assert_allclose(fit.values["affinity"][np.ix_(topics, topics)], shares, atol=0.12)


class Plain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.zeros(3))

    def forward(self, source, target):
        return (source * target * self.logits.softmax(-1)).sum(-1).log()


class WithParam(PyroModule):
    def __init__(self):
        super().__init__()
        self.shares = PyroParam(torch.ones(3) / 3, dist.constraints.simplex)

    def forward(self, source, target):
        return (source * target * self.shares).sum(-1).log()


class WithPrior(WithParam):
    def __init__(self):
        PyroModule.__init__(self)
        self.shares = PyroSample(dist.Dirichlet(torch.full((3,), 2.0)))


@pytest.mark.parametrize("kind", [Plain, WithParam, WithPrior, p.Affinity])
def test_two_learned_potentials_keep_their_own_values_whole_or_in_chunks(kind, small, monkeypatch):
    one, other = kind(), kind()
    before = copy.deepcopy([x.state_dict() for x in (one, other) if hasattr(x, "state_dict")])
    potential = p.Sum([one, other], [1, 0.5])
    options = {"topics": 3, "potential": potential, "link_weight": 1, "method": EM(5)}
    whole = pt.fit(itopic, small, **options)
    learned = {name: x for name, x in whole.values.items() if name not in ("theta", "beta")}
    assert len(learned) == 2
    assert all(x.std() > 1e-3 for x in learned.values())
    after = [x.state_dict() for x in (one, other) if hasattr(x, "state_dict")]
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    monkeypatch.setattr(links, "WHOLE_UP_TO", 100)
    monkeypatch.setattr(links, "CHUNK", 300)
    chunked = pt.fit(itopic, small, **options)
    np.testing.assert_allclose(chunked.history, whole.history, rtol=1e-4)
    pd.testing.assert_series_equal(chunked.log_joint(), whole.log_joint(), rtol=0.01, atol=0.05)


@pytest.mark.parametrize("kinds_learned", [(0, 1), (1,)])
def test_a_parameter_that_only_the_later_links_use_is_fitted(small, kinds_learned, monkeypatch):
    sources, targets = small.links.nonzero()
    table = {"source": sources, "target": targets, "kind": 1.0 * (sources > len(small) // 2)}
    net = pt.DocumentNetwork.from_counts(small.counts, pd.DataFrame(table), directed=True)

    def by_kind(source, target, kind):
        values = p.robust(source, target)
        for each in kinds_learned:
            if (kind == each).any():
                values = values.where(kind != each, p.Affinity(f"kind_{each}")(source, target))
        return values

    options = {"topics": 3, "potential": by_kind, "link_weight": 1, "method": EM(5)}
    whole = pt.fit(itopic, net, **options)
    monkeypatch.setattr(links, "WHOLE_UP_TO", 100)
    monkeypatch.setattr(links, "CHUNK", 90)
    chunked = pt.fit(itopic, net, **options)
    assert whole.values["kind_1"].std() > 0.1
    torch.testing.assert_close(chunked.values["kind_1"], whole.values["kind_1"], atol=0.02, rtol=0)


@pytest.mark.parametrize("chunked", [False, True])
def test_stock_svi_learns_the_affinity(unlike, chunked, monkeypatch):
    if chunked:
        monkeypatch.setattr(links, "WHOLE_UP_TO", 100)
        monkeypatch.setattr(links, "CHUNK", 3000)
    values = {"theta": unlike.theta, "beta": 0.99 * unlike.beta + 0.01 / 60}
    start = init_to_value(values={name: torch.tensor(x).float() for name, x in values.items()})
    with pyro.get_param_store().scope():
        adam = pyro.optim.Adam(lambda name: {"lr": 0.2 if name == "affinity" else 0.0})
        svi = SVI(itopic, AutoDelta(itopic, init_loc_fn=start), adam, Trace_ELBO())
        for _ in range(40):
            svi.step(unlike.net, 3, potential=p.affinity)
        np.testing.assert_allclose(pyro.param("affinity").detach(), AFFINITY, atol=0.07)


def test_each_part_of_a_sum_gets_the_link_columns_it_asks_for():
    table = pd.DataFrame({"source": [0, 1], "target": [1, 2], "age": [2.0, 5.0], "sign": [1, -1]})
    net = pt.DocumentNetwork.from_counts(np.eye(3) * 5 + 1, table, directed=True)

    def signed(source, target, sign):
        return sign * p.hellinger(source, target)

    def fading(source, target, age, power=2):
        return p.quadratic(source, target) / age**power

    potential = signed + 3 * p.Sum([fading]) + p.robust
    fit = pt.fit(itopic, net, topics=2, potential=potential, link_weight=1)
    ends = torch.tensor(fit.theta[:2]), torch.tensor(fit.theta[1:])
    age, sign = torch.tensor([[2.0, 5], [1, -1]])
    expected = signed(*ends, sign) + 3 * fading(*ends, age) + p.robust(*ends)
    assert fit.log_joint()["links"] == pytest.approx(expected.sum().item(), abs=1e-4)


def test_the_librarys_potentials_are_saved_and_a_users_is_asked_for(small, tmp_path):
    potential = p.Affinity("mixing") + 0.5 * p.Robust(0.1) + p.hellinger
    fit = pt.fit(itopic, small, topics=3, potential=potential, method=EM(5))
    fit.save(tmp_path / "fit")
    loaded = pt.load(tmp_path / "fit")
    pd.testing.assert_series_equal(loaded.log_joint(), fit.log_joint())
    torch.testing.assert_close(loaded.values["mixing"], fit.values["mixing"])
    mine = p.hellinger + Plain()
    pt.fit(itopic, small, topics=3, potential=mine, method=EM(1)).save(tmp_path / "mine")
    with pytest.raises(pt.InputError, match=r"hellinger \+ Plain"):
        pt.load(tmp_path / "mine").log_joint()


@pytest.mark.parametrize(
    "make", [lambda: p.hellinger + 1, lambda: p.hellinger * p.robust, lambda: p.Robust(1)]
)
def test_bad_arguments(make):
    with pytest.raises(pt.InputError):
        make()
