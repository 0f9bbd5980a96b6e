"""What users stored with each release opens whole, and answers as it did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.cli import main
from tests.released import cases_1, cases_2

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")
CASES = {1: cases_1, 2: cases_2}
FOLDERS = {version: Path(__file__).parent / f"version_{version}" for version in CASES}
ANSWERS = {
    version: json.loads((FOLDERS[version] / "answers.json").read_text()) for version in CASES
}


def load(version, name):
    return pt.load(FOLDERS[version] / f"{name}.npz", **CASES[version].calls()[name][2])


@pytest.mark.parametrize(("version", "name"), [(v, name) for v in CASES for name in ANSWERS[v]])
def test_a_saved_fit_answers_as_it_did(version, name, tmp_path):
    fit, then = load(version, name), ANSWERS[version][name]
    fit.save(tmp_path / "again.npz")
    again = pt.load(tmp_path / "again.npz", **CASES[version].calls()[name][2])
    assert fit.converged == again.converged == then["converged"]
    assert again.log_joint().equals(fit.log_joint())
    now = cases_1.answers(again) if version == 1 else cases_2.answers(name, again)
    for what in sorted(then.keys() - {"converged"}):
        found, expected = now[what], then[what]
        if isinstance(expected, dict):
            found, expected = [found[label] for label in expected], list(expected.values())
        is_random = fit.method.name in ("nuts", "langevin") and what in ("transform", "predict")
        np.testing.assert_allclose(found, expected, atol=0.1 if is_random else 2e-3, err_msg=what)


@pytest.mark.parametrize("version", CASES)
@pytest.mark.parametrize("name", ["itopic-vb", "rtm-svi", "slda-nuts", "guide"])
def test_a_saved_posterior_still_draws(version, name):
    fit = load(version, name)
    drawn = np.mean([fit.guide()["theta"].detach().numpy() for _ in range(200)], axis=0)
    assert np.abs(drawn - fit.theta).max() < 0.1


@pytest.mark.parametrize("version", CASES)
def test_the_network_folder_opens_whole(version):
    net = pt.open_network(FOLDERS[version] / "network")
    table = CASES[version].table().set_index("id")
    assert net.ids.tolist() == table.index.tolist()
    assert net.metadata.to_dict() == table.drop(columns="text").to_dict()
    for row, text in zip(net.counts.toarray(), table["text"], strict=True):
        words = text.split() if version == 1 else [w.rstrip("s") for w in text.split() if w > "a"]
        assert sorted(np.repeat(net.vocabulary, row.astype(int))) == sorted(words)
    assert np.array_equal(net.links.toarray(), np.eye(12, k=2) + np.eye(12, k=-2))


@pytest.mark.parametrize("name", cases_1.RESUMABLE)
def test_a_first_checkpoint_gives_a_start(name, tmp_path):
    path = shutil.copy(FOLDERS[1] / f"checkpoint-{name}.npz", tmp_path)
    net, method = load(1, "lda-em").net, cases_1.RESUMABLE[name](max_iter=30)
    fit = pt.fit(pt.models.itopic, net, topics=2, method=method, checkpoint=path)
    assert pt.metrics.nmi(net.metadata["habitat"], fit) == 1
    assert np.abs(fit.theta - ANSWERS[1][f"itopic-{name}"]["theta"]).max() < 0.2


@pytest.mark.parametrize("name", cases_2.RESUMABLE)
def test_a_second_checkpoint_resumes_to_where_it_did(name, tmp_path):
    path = shutil.copy(FOLDERS[2] / f"checkpoint-{name}.npz", tmp_path)
    method = cases_2.RESUMABLE[name](max_iter=cases_2.RESUMED_STEPS)
    fit = pt.fit(pt.models.itopic, load(2, "lda").net, topics=2, method=method, checkpoint=path)
    then = json.loads((FOLDERS[2] / "resumed.json").read_text())[name]
    np.testing.assert_allclose(fit.theta, then, atol=0.02)


def test_a_second_checkpoint_of_rtm_says_which_rho_resumes_it(tmp_path):
    path, net = shutil.copy(FOLDERS[2] / "checkpoint-rtm.npz", tmp_path), load(2, "lda").net
    with pytest.raises(pt.InputError, match="pass rho=") as refusal:
        pt.fit(pt.models.rtm, net, topics=2, checkpoint=path)
    rho = float(str(refusal.value).partition("rho=")[2].partition(";")[0])
    fit = pt.fit(pt.models.rtm, net, topics=2, checkpoint=path, rho=rho)
    np.testing.assert_allclose(fit.theta, load(2, "rtm").theta, atol=0.02)


def test_a_second_checkpoint_is_refused_for_other_counts(tmp_path):
    path, net = shutil.copy(FOLDERS[2] / "checkpoint-em.npz", tmp_path), load(2, "lda").net
    other, method = net.with_counts(net.counts[::-1]), cases_2.RESUMABLE["em"]()
    with pytest.raises(pt.InputError, match="other documents or links, or another model"):
        pt.fit(pt.models.itopic, other, topics=2, method=method, checkpoint=path)


def test_the_results_folder_opens_and_is_written_again(tmp_path):
    folder = shutil.copytree(FOLDERS[2] / "results", tmp_path / "results")
    then = pd.read_csv(folder / "doc_topics.csv", index_col="id")
    assert pt.load(folder).topic_names.to_dict() == cases_2.NAMES
    assert main(["report", str(folder), "--title", "Another title"]) == 0
    assert "Another title" in (folder / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(folder / "topics.csv")["name"].isin(cases_2.NAMES.values()).all()
    np.testing.assert_allclose(pt.load(folder).doc_topics.loc[then.index], then, atol=1e-5)


def test_the_results_folder_takes_a_new_fit(tmp_path):
    folder = shutil.copytree(FOLDERS[2] / "results", tmp_path / "results")
    cases_2.table().to_csv(papers := tmp_path / "papers.csv", index=False)
    assert main(["fit", str(papers), "--topics=2", f"--init={folder}", f"--out={folder}"]) == 0
    assert pt.load(folder).topic_names.to_dict() == cases_2.NAMES
