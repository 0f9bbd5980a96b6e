import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt

FIT = ("fit", "documents.csv", "--links", "links.csv", "--topics", 3, "--out", "out")
OWN_MODEL = """
import ppl_topics as pt

def overlap(source, target):
    return (source * target).sum(-1)

def model(net, topics, eta=1.5):
    pt.models.itopic(net, topics, potential=overlap, eta=eta)
"""


def read(source):
    return pd.read_csv(source, dtype={"id": str}, index_col=0, keep_default_na=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_fit_writes_what_python_returns(command, corpus):
    status, output, _ = command(*FIT, "--seed", 2)
    fit = pt.fit(pt.models.itopic, pt.read_network("documents.csv", "links.csv"), topics=3, seed=2)
    table = read("out/doc_topics.csv")
    assert status == 0
    assert list(table.index) == list(read("documents.csv").index)
    assert pt.metrics.nmi(corpus.communities, table) > 0.95
    np.testing.assert_allclose(table, fit.doc_topics, atol=1e-6)
    np.testing.assert_allclose(read("out/topic_words.csv").T, fit.topic_words, atol=1e-6)
    assert ", ".join(fit.top_words().loc[1]) in output
    assert pt.load("out").doc_topics.equals(fit.doc_topics)


def test_transform_prints_or_writes_with_links_to_fitted_ids(command, corpus):
    command(*FIT)
    Path("new.csv").write_text("id,text\nn1,\nn2,word1 word2\n")
    Path("new-links.csv").write_text("source,target\nn1,090\n")
    status, output, _ = command("transform", "out", "new.csv", "--links", "new-links.csv")
    table = read(io.StringIO(output))
    assert status == 0
    assert table.loc["n1"].idxmax() == read("out/doc_topics.csv").loc["090"].idxmax()
    assert table.loc["n1"].max() > 0.6
    command("transform", "out", "new.csv", "--links", "new-links.csv", "--out", "result.csv")
    assert Path("result.csv").read_text() == output


def test_a_model_file_is_needed_again_for_transform(command, corpus):
    Path("mine.py").write_text(OWN_MODEL)
    assert command(*FIT, "--model", "mine.py", "--eta", 2, "--restarts", 2)[0] == 0
    assert pt.load("out").options["eta"] == 2
    status, _, messages = command("transform", "out", "documents.csv")
    assert status == 1
    assert "--model" in messages
    _, output, _ = command("transform", "out", "documents.csv", "--model", "mine.py")
    assert pt.metrics.nmi(corpus.communities, read(io.StringIO(output))) > 0.9


@pytest.fixture(scope="module")
def earlier_results():
    return {}


@pytest.mark.parametrize(
    ("file", "content", "flags", "cause"),
    [
        (None, None, ["--text", "abstract"], "abstract"),
        ("documents.csv", "id,text\n001,red\n002,blue\n001,green\n", [], "001"),
        ("documents.csv", "id,text\n001,the\n002,of\n003,and\n", [], "No words"),
        ("links.csv", "source,target,weight\n001,002,-1\n", [], "negative"),
        ("links.csv", "source,target,weight\n001,002,NaN\n", [], "weight"),
        ("links.csv", "source,target\nx,y\n", [], "No link matches"),
        (None, None, ["--topics", 91], "more topics"),
        (None, None, ["--topics", "many"], "--topics"),
        (None, None, ["--alpha", 0.1, "--method", "em"], "alpha + 1"),
        (None, None, ["--links", "absent.csv"], "absent.csv"),
        (None, None, ["--model", "ctm"], "itopic"),
        (None, None, ["--method", "map", "--restarts", 2], "--restarts"),
        ("mine.py", "def model(net, topics):\n    1 / 0\n", ["--model", "mine.py"], "line 2"),
        ("mine.py", "def model(:\n", ["--model", "mine.py"], "SyntaxError"),
        (None, None, ["--out", "links.csv"], "folder"),
        (None, None, ["--device", "meta"], "'meta' cannot be used"),
        (None, None, ["--model", "netplsa", "--option", "lam=x"], "lam must be"),
        (None, None, ["--option", "seed_words=[1]"], "Seed words"),
        (None, None, ["--init", "absent"], "'absent'"),
        (None, None, ["--init", "out", "--topics", 4], "keeps the 3 topics"),
        ("topics.csv", "topic,my notes\n0,ants\n", ["--out", "."], "would be overwritten"),
    ],
)
def test_bad_input_gets_one_sentence_and_loses_nothing(
    command, corpus, earlier_results, file, content, flags, cause
):
    if not earlier_results:
        command(*FIT)
        earlier_results |= contents("out")
    Path("out").mkdir(exist_ok=True)
    for name, saved in earlier_results.items():
        Path("out", name).write_bytes(saved)
    if file:
        Path(file).write_text(content)
    status, output, messages = command(*FIT, *flags)
    errors = [line for line in messages.splitlines() if line.startswith("error: ")]
    assert status != 0
    assert not output
    assert errors == messages.splitlines()[-1:]
    assert cause in errors[0]
    assert contents("out") == earlier_results


def test_ctrl_c_and_a_failed_write_keep_the_earlier_result(command, corpus, monkeypatch):
    command(*FIT)
    before = contents("out")
    Path("mine.py").write_text(
        "import ppl_topics as pt\ncalls = []\ndef model(net, topics):\n    calls.append(1)\n"
        "    if len(calls) == 8:\n        raise KeyboardInterrupt\n    pt.models.lda(net, topics)\n"
    )
    assert command(*FIT, "--model", "mine.py")[0] == 130

    def full_disk(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    status, _, messages = command(*FIT, "--topics", 2)
    assert status == 1
    assert "No space" in messages
    assert contents("out") == before


def test_a_damaged_fit_and_an_output_over_an_input_are_refused(command, corpus):
    command(*FIT)
    assert "overwrite" in command("transform", "out", "documents.csv", "--out", "documents.csv")[2]
    Path("out/fit.npz").write_bytes(Path("out/fit.npz").read_bytes()[:900])
    status, _, messages = command("transform", "out", "documents.csv")
    assert status == 1
    assert "damaged" in messages


def test_transform_imports_neither_scikit_learn_nor_the_report(command, corpus):
    command(*FIT)
    transform = "-m", "ppl_topics", "transform", "out", "documents.csv"
    arguments = [sys.executable, "-X", "importtime", *transform]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert pt.metrics.nmi(corpus.communities, read(io.StringIO(result.stdout))) > 0.95
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "torch" in imported
    assert not imported & {"sklearn", "scipy.stats", "matplotlib", "jinja2", "networkx", "xarray"}


def test_help_answers_without_importing_torch():
    arguments = [sys.executable, "-X", "importtime", "-m", "ppl_topics", "fit", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "--topics" in result.stdout
    assert "torch" not in result.stderr
    assert "pandas" not in result.stderr


def test_the_demo_finds_scipys_subjects(command, corpus):
    assert "overwrite" in command("demo", "--out", ".")[2]
    status, output, _ = command("demo")
    fit = pt.load("out/demo")
    assert status == 0
    assert pt.metrics.nmi(fit.net.metadata["package"], fit) > 0.5
    assert "distribution" in output


def test_the_main_job_on_real_abstracts(command, shared, tmp_path):
    folder = shared / "data/cora-abstracts"
    status, output, messages = command(
        "fit",
        folder / "documents.csv",
        "--links",
        folder / "links.csv",
        "--topics",
        7,
        "--out",
        tmp_path,
    )
    assert status == 0
    assert "230 self-links" in messages
    assert all(word in output for word in ("genetic", "reinforcement", "neural", "bayesian"))
    assert len(read(tmp_path / "doc_topics.csv")) == 2277
