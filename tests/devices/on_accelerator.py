"""Run by test_accelerator.py in a process of their own, since the backend cannot be removed."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from pyro.nn import PyroModule

import ppl_topics as pt
from ppl_topics.inference import EM, MAP, NUTS, SVI, VB, Langevin
from ppl_topics.inference.sampling import nuts, sampler
from ppl_topics.kernels import links, mixture
from tests.devices.accelerator import DEVICE, OnDevice
from tests.scaling import zoo

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")

NET = zoo.network(30).with_links(zoo.network(30).link_sets["friends"].matrix)
NEW = pt.DocumentNetwork.from_counts(NET.counts[:2], ids=["a", "b"], vocabulary=NET.vocabulary)
NEW_LINKS = pd.DataFrame({"source": ["a"], "target": ["1"]})


class Learned(PyroModule):
    def __init__(self):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.eye(zoo.TOPICS))

    def forward(self, source, target):
        return ((source @ self.logits.softmax(-1)) * target).sum(-1).log()


def extra_sites(net, topics):
    zoo.raw_sites(net, topics, anchors=1 / topics)
    shares = pyro.sample("shares", pyro.distributions.Dirichlet(torch.full((5,), 2.0)))
    pyro.factor("first_share", shares[0].log())


MODELS = {
    "plsa": (pt.models.plsa, {}),
    "lda": (pt.models.lda, {"alpha": np.array([1.1, 1.2, 1.3]), "eta": torch.tensor(1.1)}),
    "netplsa": (pt.models.netplsa, {"lam": 0.5}),
    "itopic": (pt.models.itopic, {"link_weight": 1}),
    "rtm": (pt.models.rtm, {}),
    "slda": (pt.models.slda, {"response": "rating"}),
    "learned": (pt.models.link_choice, {}),
    "seeded": (pt.models.lda, {"seed_words": {0: ["7", "8"]}, "known_topics": {"3": 1}}),
    "extra sites": (extra_sites, {}),
}
METHODS = {
    "em": EM(max_iter=2),
    "map": MAP(max_iter=2),
    "vb": VB(max_iter=1, warm_up=1),
    "svi": SVI(max_iter=2),
    "nuts": NUTS(chains=1, draws=4, warmup=1, max_tree_depth=1),
}


def fit(name, method, device=DEVICE, settings=None, **changes):
    model, options = MODELS[name]
    options = {**options, "method": settings or METHODS[method], "device": device, **changes}
    if name == "learned":
        options["potential"] = Learned().to(device, torch.float64)
    return pt.fit(model, NET, topics=zoo.TOPICS, dtype=torch.float64, **options)


@cache
def both(name, method):
    return fit(name, method), fit(name, method, "cpu")


def assert_same(found, expected):
    if isinstance(found, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.fixture(autouse=True)
def short_chains(monkeypatch):
    monkeypatch.setattr(sampler, "EM", partial(EM, max_iter=2))
    monkeypatch.setattr(nuts, "_FOLD_IN_WARMUP", 1)
    monkeypatch.setattr(nuts, "_FOLD_IN_DRAWS", 2)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x.numpy(),
        np.asarray,
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([torch.ones(3), x]),
        lambda x: torch.zeros(()).add_(x.sum()),
        lambda x: torch.ones(3)[x.long()],
        lambda x: x.index_select(0, torch.tensor([0])),
        lambda x: x.normal_(generator=torch.Generator()),
        lambda x: torch.rand(3, device=x.device, generator=torch.Generator()),
    ],
)
def test_the_simulation_refuses_what_cuda_refuses(mistake):
    mistake(torch.arange(3.0))
    with pytest.raises((TypeError, RuntimeError), match="device"):
        mistake(torch.arange(3.0, device=DEVICE))


def test_the_simulation_allows_what_cuda_allows():
    x = torch.tensor([1.0, 2.0, 3.0], device=DEVICE)
    assert not x.is_cpu
    assert (x * torch.tensor(2.0))[torch.tensor([2, 0])].tolist() == [6, 2]
    assert x.sum().item() == x.cpu().numpy().sum() == 6
    assert x.uniform_(generator=torch.Generator(DEVICE)).max() < 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", MODELS)
def test_a_fit_stays_on_the_device_and_agrees_with_the_cpu(name, method):
    found, expected = both(name, method)
    assert all(x.device == DEVICE for group in found.estimate.point for x in group.values())
    assert_same(found.theta, expected.theta)
    assert_same(found.beta, expected.beta)
    assert_same(found.history, expected.history)


def test_the_sampler_runs_from_a_fit_on_the_device():
    found, expected = (x.posterior(Langevin(1, 4, 4, 0)) for x in both("itopic", "em"))
    assert found.estimate.draws["theta"].device == DEVICE
    assert_same(found.theta, expected.theta)
    assert_same(found.effects("rating"), expected.effects("rating"))


@pytest.mark.parametrize("method", METHODS)
def test_a_fit_can_be_used_saved_and_continued(method, tmp_path):
    found, expected = both("itopic", method)
    assert_same(found.log_joint(), expected.log_joint())
    assert_same(found.transform(NEW, NEW_LINKS), expected.transform(NEW, NEW_LINKS))
    assert found.guide()["theta"].device == DEVICE
    if found.method.is_posterior:
        using = "sampler" if found.estimate.draws else "guide"
        assert_same(*(x.intervals(draws=4, using=using) for x in (found, expected)))
        assert_same(*(x.to_arviz(4, prior_draws=0).posterior["theta"] for x in (found, expected)))
    found.save(tmp_path / "fit")
    assert_same(pt.load(tmp_path / "fit").log_joint(), expected.log_joint())
    warm = fit("itopic", "em", init=expected), fit("itopic", "em", "cpu", init=found)
    assert_same(warm[0].theta, warm[1].theta)


def test_predictions_and_the_report(tmp_path, few_refits):
    assert_same(*(x.predict(NEW, using="topics") for x in both("slda", "em")))
    for using in ("topics", "combined"):
        assert_same(*(x.suggest_links(NEW, 3, using=using) for x in both("rtm", "em")))
    found = both("rtm", "em")[0]
    assert found.model_name in pt.write_report(found, tmp_path / "report.html").read_text()


def test_minibatches():
    method = SVI(max_iter=3, batch_size=15)
    found, expected = (fit("rtm", "svi", device, settings=method) for device in (DEVICE, "cpu"))
    assert_same(found.theta, expected.theta)


def test_a_link_weight_is_chosen_as_on_the_cpu():
    found, expected = (fit("itopic", "em", device, link_weight=None) for device in (DEVICE, "cpu"))
    assert found.options["link_weight"] == pytest.approx(expected.options["link_weight"])


@pytest.mark.parametrize("method", ["em", "vb", "svi"])
def test_a_checkpoint_resumes(method, tmp_path):
    for _ in range(2):
        resumed = fit("itopic", method, checkpoint=tmp_path / "checkpoint")
    assert_same(resumed.theta, both("itopic", method)[0].theta)


@pytest.mark.parametrize(
    ("name", "options"), [("itopic", {"potential": pt.potentials.affinity}), ("rtm", {"rho": 100})]
)
def test_a_large_network_is_taken_in_chunks(name, options, monkeypatch):
    expected, whole = fit(name, "em", "cpu", **options), NET.counts.nnz * zoo.TOPICS
    monkeypatch.setattr(links, "WHOLE_UP_TO", 1)
    monkeypatch.setattr(mixture, "PLAIN_CHUNK", whole // 2)
    monkeypatch.setattr(OnDevice, "largest", 0)
    assert_same(fit(name, "em", **options).theta, expected.theta)
    assert 0 < OnDevice.largest < whole


@pytest.mark.parametrize("name", ["stm", "dynamic", "author_topic"])
def test_structured_models_agree_with_the_cpu(name):
    rows = np.arange(len(NET))
    net = NET._replace(
        metadata=NET.metadata.assign(year=rows % 3, authors=[f"A{n % 5}" for n in rows])
    )
    options = {"topics": 3, "link_weight": 1, "method": pt.inference.Auto(max_iter=2)}
    model = pt.models.BUILT_IN[name]
    here, there = (pt.fit(model, net, device=device, **options) for device in ("cpu", DEVICE))
    np.testing.assert_allclose(there.theta, here.theta, atol=0.05)
