"""Everything that users are told to run: the scripts, the notebooks and the manual's examples."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import matplotlib
import nbclient
import nbformat
import pyro
import pytest
from matplotlib import pyplot

import ppl_topics as pt
from ppl_topics.cli import main

matplotlib.use("agg")
ROOT = Path(__file__).resolve().parents[1]
FENCE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if FENCE.search(p.read_text())
]


def name(path):
    return path.name


@pytest.fixture(scope="session")
def demo_tables():
    return dict(zip(["documents.csv", "links.csv"], pt.datasets.scipy_docs(), strict=True))


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pyro.get_param_store().scope():
        yield
    pyplot.close("all")


@pytest.mark.parametrize("script", sorted(ROOT.glob("inference/*.py")), ids=name)
def test_inference_script_runs_and_prints(script, scratch, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=name)
def test_notebook_runs_and_plots(path, scratch, monkeypatch, request):
    def plots(notebook):
        outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
        return sum("image/png" in output.get("data", {}) for output in outputs)

    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    if any("cora-abstracts" in cell.source for cell in notebook.cells):
        request.getfixturevalue("server")
    committed = plots(notebook)
    nbclient.execute(notebook, timeout=300, kernel_name="python3")
    assert plots(notebook) == committed > 0


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_manual_page_runs(page, scratch, demo_tables):
    """`python` blocks share a namespace, and `console` blocks' ppl-topics commands succeed."""
    for file, table in demo_tables.items():
        table.to_csv(file, index=False)
    shutil.copytree(ROOT / "models", "models")
    namespace = {"__name__": "__main__"}
    for language, code in FENCE.findall(page.read_text()):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        for command in re.findall(r"^\$ ppl-topics (.*)", code, re.MULTILINE):
            assert main(shlex.split(command, comments=True)) == 0


def test_the_readme_shows_the_topics_of_its_first_example(shared, scratch, capsys):
    readme = (ROOT / "README.md").read_text("utf-8")
    shutil.copy(shared / "data/vis/papers.csv", ".")
    assert main(shlex.split(re.search("^ppl-topics (.*)", readme, re.MULTILINE)[1])) == 0
    shown, printed = (
        [
            set(words.split(", "))
            for words in re.findall(r"^ +\d+ +[\d.]+% +(.*)", text, re.MULTILINE)
        ]
        for text in (readme, capsys.readouterr().out)
    )
    assert len(shown) == len(printed) == 12
    assert sum(max(len(words & other) for other in printed) >= 4 for words in shown) >= 8


def test_manual_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
