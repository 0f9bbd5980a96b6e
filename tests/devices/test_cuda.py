"""The product on a real GPU, against the CPU. All of it is skipped where there is none."""

import pickle
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from scipy.optimize import linear_sum_assignment

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.inference import EM, MAP, NUTS, SVI, VB, VEM, Langevin
from ppl_topics.metrics import nmi

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"),
    pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning"),
]

GPU = "cuda"
FILES = sorted((Path(__file__).resolve().parents[2] / "models").glob("*.py"))
TRUTH = pt.simulation.planted(60, 3, 40)
ROWS = np.arange(60)
TABLE = pd.DataFrame(
    {
        "rating": TRUTH.theta @ [1.0, -1.0, 3.0] + np.random.default_rng(0).normal(0, 0.3, 60),
        "year": 2000 + ROWS % 4,
        "venue": np.where(ROWS % 2, "odd", "even"),
        "authors": [f"Ann A{n % 6}; Bob B{n % 9}" for n in ROWS],
    }
)
WORDS = np.array([f"word{a}{b}" for a in "abcde" for b in "abcdefgh"])
NET = pt.DocumentNetwork.from_counts(
    TRUTH.net.counts, TRUTH.net.links, vocabulary=WORDS, metadata=TABLE
)
NEW = pt.DocumentNetwork.from_counts(
    NET.counts[:2], ids=["a", "b"], vocabulary=WORDS, metadata=TABLE[:2]
)
NEW_LINKS = pd.DataFrame({"source": ["a"], "target": ["3"]})
OPTIONS = {"slda": {"response": "rating"}, "stm": {"prevalence": "year", "content": "venue"}}
SHORT = {
    "em": EM(max_iter=5),
    "map": MAP(max_iter=5),
    "vem": VEM(max_iter=5),
    "vb": VB(max_iter=3, warm_up=2),
    "svi": SVI(max_iter=5, batch_size=30),
    "langevin": Langevin(1, 4, 4, 0),
    "nuts": NUTS(chains=1, draws=4, warmup=2, max_tree_depth=2),
}


def fit(name, device=GPU, **options):
    options = {**OPTIONS.get(name, {}), **options}
    return pt.fit(pt.models.BUILT_IN[name], NET, topics=3, device=device, **options)


@cache
def both(name, method="auto"):
    return fit(name, method=method), fit(name, "cpu", method=method)


def assert_close(found, expected, within):
    if isinstance(expected, pd.DataFrame):
        found, expected = (x.select_dtypes("number") for x in (found, expected))
    np.testing.assert_allclose(found, expected, rtol=within, atol=within)


def order(found, expected):
    """The topics of one fit, in the numbering of the other."""
    return linear_sum_assignment(expected.theta.T @ found.theta, maximize=True)[1]


@pytest.mark.parametrize("method", SHORT)
@pytest.mark.parametrize("name", pt.models.BUILT_IN)
def test_every_model_under_every_method_runs_or_is_refused_as_on_the_cpu(name, method):
    options = {"method": SHORT[method], "dtype": torch.float64}
    try:
        expected = fit(name, "cpu", **options)
    except (pt.InputError, pt.ModelError) as refusal:
        with pytest.raises(type(refusal)) as raised:
            fit(name, **options)
        assert str(raised.value) == str(refusal)
        return
    found = fit(name, **options)
    assert {x.device.type for x in found.values.values()} == {GPU}
    # A GPU has its own random numbers. The other methods draw, and so does slda's start.
    if method in ("em", "map", "vem") and name != "slda":
        assert_close(found.theta, expected.theta, 1e-5)
        assert_close(found.history, expected.history, 1e-7)
    assert np.abs(found.theta[:, order(found, expected)] - expected.theta).mean() < 0.2


@pytest.mark.parametrize("name", pt.models.BUILT_IN)
def test_a_default_fit_is_the_cpus_and_can_be_used_and_saved(name, tmp_path):
    found, expected = both(name)
    assert found.converged
    folded, same = found.transform(NEW, NEW_LINKS), order(found, expected)
    assert_close(found.theta[:, same], expected.theta, 0.02)
    assert_close(folded.iloc[:, same], expected.transform(NEW, NEW_LINKS), 0.02)
    found.save(tmp_path / "fit")
    for again in pt.load(tmp_path / "fit"), pickle.loads(pickle.dumps(found)):
        assert_close(again.log_joint(), found.log_joint(), 1e-3)
        assert_close(again.transform(NEW, NEW_LINKS), folded, 0.005)
    assert_close(fit(name, init=expected).theta, expected.theta, 0.02)
    assert_close(fit(name, "cpu", init=found).theta, found.theta, 0.02)
    pt.write_results(found, tmp_path / "out")
    assert found.model_name in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert len(found.suggest_links(NEW, 3)) == 6


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_example_models_recover_the_planted_communities(file):
    found = pt.fit(runpy.run_path(str(file))["model"], NET, topics=3, device=GPU)
    assert nmi(TRUTH.communities, found) > 0.9
    assert (found.transform(NEW).to_numpy().argmax(1) == found.theta[:2].argmax(1)).all()


@pytest.mark.parametrize("method", ["map", "vb", "svi"])
def test_the_other_methods_end_where_they_do_on_the_cpu(method):
    found, expected = both("itopic", method)
    assert_close(found.theta, expected.theta, 0.08)
    assert_close(*(x.transform(NEW, NEW_LINKS) for x in (found, expected)), 0.08)
    if found.method.is_posterior:
        widths = [x.intervals(using="guide")["sd"].mean() for x in (found, expected)]
        assert widths[0] == pytest.approx(widths[1], rel=0.25)


def test_intervals_and_effects_are_the_cpus():
    found, expected = (x.posterior(Langevin(2, 100, 150, 800)) for x in both("lda"))
    widths = [x.intervals()["sd"].mean() for x in (found, expected)]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)
    assert_close(*(x.effects("rating")["estimate"] for x in (found, expected)), 0.03)
    assert_close(*(x.transform(NEW) for x in (found, expected)), 0.08)


@pytest.mark.parametrize("method", ["vb", "langevin", "nuts"])
def test_arviz_gets_every_group(method):
    pytest.importorskip("arviz")
    data = fit("slda", method=SHORT[method]).to_arviz(4, prior_draws=2)
    for group in data.posterior, data.prior:
        assert_close(group["theta"].sum("topic"), 1, 1e-4)


def test_predictions_and_tables_are_the_cpus():
    assert_close(*(x.predict(NEW) for x in both("slda")), 0.05)
    assert_close(*(x.predict(NEW, response="rating") for x in both("lda")), 0.05)
    assert_close(*(x.coefficients() for x in both("slda")), 0.05)
    for using in ("topics", "combined"):
        assert_close(*(x.score_links("0", NET.ids[1:], using=using) for x in both("rtm")), 0.05)
        assert_close(*(x.suggest_words(["0", "3"], 5, using=using) for x in both("rtm")), 0.05)
    pd.testing.assert_frame_equal(*(x.top_words(1, by="venue") for x in both("stm")))


def test_embeddings_seed_words_and_learned_potentials_are_the_cpus():
    vectors = TRUTH.theta @ np.eye(3, 8) + np.random.default_rng(0).normal(0, 0.1, (60, 8))
    options = {"topics": 3, "seed_words": {0: ["wordab"]}, "known_topics": {"3": 1}}
    options["potential"] = pt.potentials.affinity + pt.potentials.robust
    net = NET.with_embeddings(vectors)
    fits = [pt.fit(pt.models.itopic, net, device=device, **options) for device in (GPU, "cpu")]
    assert_close(*(x.theta for x in fits), 0.02)


@pytest.mark.parametrize("method", ["em", "vb", "svi"])
def test_a_checkpoint_resumes(method, tmp_path):
    options = {"method": SHORT[method], "checkpoint": tmp_path / "checkpoint"}
    assert_close(fit("itopic", **options).theta, fit("itopic", **options).theta, 1e-4)


def test_the_gpus_generator_is_left_alone_and_a_seed_repeats():
    before = torch.cuda.get_rng_state()
    first, second = (fit("lda", method=SHORT["svi"], seed=1) for _ in range(2))
    assert torch.equal(torch.cuda.get_rng_state(), before)
    assert torch.zeros(1).is_cpu
    assert_close(first.theta, second.theta, 1e-3)


def test_what_cannot_be_done_is_refused_by_name():
    with pytest.raises(pt.InputError, match="'cuda:99' cannot be used"):
        fit("lda", "cuda:99")
    with pytest.raises(pt.InputError, match=r'potential.*\.to\("cuda:0"\)'):
        fit("itopic", potential=torch.nn.Bilinear(3, 3, 1))

    def noisy(net, topics):
        pt.models.lda(net, topics)
        pyro.factor("noise", torch.randn(()))

    with pytest.raises(pt.ModelError, match="changes from run to run"):
        pt.fit(noisy, NET, topics=3, device=GPU)

    def greedy(net, topics):
        pt.models.lda(net, topics)
        torch.empty(2**40)

    with pytest.raises(pt.InputError, match="'cuda:0' has too little memory"):
        pt.fit(greedy, NET, topics=3, device=GPU)


@pytest.mark.parametrize(
    "command",
    [
        "fit --out out",
        "fit --topics 3 --model stm --prevalence year --out out",
        "choose-topics --candidates 2,3 --runs 1",
        "hierarchy --levels 1 --candidates 3",
        "compare --topics 3 --models lda itopic",
    ],
)
def test_the_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [" ".join(WORDS.repeat(row)) for row in NET.counts.toarray().astype(int)]
    TABLE.assign(id=NET.ids, text=texts).to_csv("documents.csv", index=False)
    NET.networks["links"].to_csv("links.csv", index=False)
    allocations = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    name, *flags = command.split()
    assert main([name, "documents.csv", "--links", "links.csv", "--device", GPU, *flags]) == 0
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocations + 100
    if name == "fit":
        assert main(["transform", "out", "documents.csv", "--out", "new.csv"]) == 0
        assert nmi(TRUTH.communities, pd.read_csv("new.csv", index_col=0).idxmax(axis=1)) > 0.7
