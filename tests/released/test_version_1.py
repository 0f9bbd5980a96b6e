"""What users stored with the first release opens whole, and answers as it did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ppl_topics as pt
from tests.released import cases

FOLDER = Path(__file__).parent / "version_1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_a_saved_fit_answers_as_it_did(name, tmp_path):
    supplied = cases.calls()[name][2]
    fit = pt.load(FOLDER / f"{name}.npz", **supplied)
    fit.save(tmp_path / "again.npz")
    again = pt.load(tmp_path / "again.npz", **supplied)
    assert fit.converged == again.converged == ANSWERS[name]["converged"]
    assert again.log_joint().equals(fit.log_joint())
    for what, values in cases.answers(fit).items():
        sampled = name.endswith("nuts") and what in ("transform", "predict")
        slack = 0.1 if sampled else 2e-3
        np.testing.assert_allclose(values, ANSWERS[name][what], atol=slack, err_msg=what)


@pytest.mark.parametrize("name", ["itopic-vb", "rtm-svi", "slda-nuts", "guide"])
def test_a_saved_posterior_still_draws(name):
    fit = pt.load(FOLDER / f"{name}.npz", **cases.calls()[name][2])
    drawn = np.mean([fit.guide()["theta"].detach().numpy() for _ in range(200)], axis=0)
    assert np.abs(drawn - fit.theta).max() < 0.1


def test_the_network_folder_opens_whole():
    net, table = pt.open_network(FOLDER / "network"), cases.table().set_index("id")
    assert net.ids.tolist() == table.index.tolist()
    assert net.metadata.to_dict() == table.drop(columns="text").to_dict()
    for row, text in zip(net.counts.toarray(), table["text"], strict=True):
        assert sorted(np.repeat(net.vocabulary, row.astype(int))) == sorted(text.split())
    assert np.array_equal(net.links.toarray(), np.eye(12, k=2) + np.eye(12, k=-2))


@pytest.mark.parametrize("name", cases.RESUMABLE)
@pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")
def test_a_checkpoint_resumes(name, tmp_path):
    path = shutil.copy(FOLDER / f"checkpoint-{name}.npz", tmp_path)
    net, method = pt.load(FOLDER / "lda-em.npz").net, cases.RESUMABLE[name](max_iter=30)
    fit = pt.fit(pt.models.itopic, net, topics=2, method=method, checkpoint=path)
    assert pt.metrics.nmi(net.metadata["habitat"], fit) == 1
    assert np.abs(fit.theta - ANSWERS[f"itopic-{name}"]["theta"]).max() < 0.2
