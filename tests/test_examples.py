"""Everything that users are told to run: the scripts, the notebooks and the manual's examples.

They run in this process, on a part of their data, with short chains and few refits.
`make notebooks` runs the notebooks at full size.
"""

import ast
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pyro
import pytest
from matplotlib import pyplot

import ppl_topics as pt
from ppl_topics.cli import main

matplotlib.use("agg")
ROOT = Path(__file__).resolve().parents[1]
MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
FENCE = re.compile(r'^```(?:(python|console)|text title="(.+?)")\n(.*?)^```', re.M | re.S)
PAGES = [p for p in MANUAL if FENCE.search(p.read_text("utf-8")) and p.name != "CHANGELOG.md"]
MOST_DOCUMENTS = 400
SHORT_CHAINS = {"warmup": 100, "min_steps": 0, "max_steps": 300, "draws": 25}

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def name(path):
    return path.relative_to(ROOT).as_posix().split("/", 1)[-1]


@pytest.fixture(scope="session")
def demo_tables():
    """The best linked of each package's documents, and any that an example names."""
    documents, links = pt.datasets.scipy_docs()
    text = "".join(path.read_text("utf-8") for path in MANUAL)
    text += "".join(cell.source for path in NOTEBOOKS for cell in nbformat.read(path, 4).cells)
    degree = documents["id"].map(links["target"].value_counts()).fillna(0)
    rank = degree.groupby(documents["package"]).rank(method="first", ascending=False, pct=True)
    is_named = documents["id"].isin(re.findall(r"\w+\.\w+", text))
    documents = documents[(rank <= MOST_DOCUMENTS / len(documents)) | is_named]
    return documents, links[links.isin(set(documents["id"])).all(axis=1)]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pyro.get_param_store().scope(), matplotlib.rc_context():
        yield
    pyplot.close("all")


@pytest.fixture
def small(monkeypatch, demo_tables, few_refits):
    load, check = pt.datasets.load, pt.inference.Langevin.__post_init__

    def best_linked(*arguments, **options):
        net = load(*arguments, **options)
        degree = net.links.sum(axis=0) + net.links.sum(axis=1)
        rows = np.sort(np.argsort(-degree, kind="stable")[: MOST_DOCUMENTS + 100])
        return net.subset(rows)

    def shortened(sampler):
        check(sampler)
        for setting, most in SHORT_CHAINS.items():
            object.__setattr__(sampler, setting, min(getattr(sampler, setting), most))

    monkeypatch.setattr(pt.datasets, "scipy_docs", lambda: tuple(x.copy() for x in demo_tables))
    monkeypatch.setattr(pt.datasets, "load", best_linked)
    monkeypatch.setattr(pt.inference.Langevin, "__post_init__", shortened)


@pytest.mark.parametrize("script", sorted(ROOT.glob("inference/*.py")), ids=name)
def test_inference_script_runs_and_prints(script, scratch, small, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.strip()


def run_cell(source, namespace):
    """As Jupyter would: it shows the last expression and any figures. Returns their number."""
    cell = ast.parse(source)
    last = cell.body.pop() if isinstance(cell.body[-1], ast.Expr) else None
    exec(compile(cell, "<cell>", "exec"), namespace)
    if last:
        value = eval(compile(ast.Expression(last.value), "<cell>", "eval"), namespace)
        print(value._repr_html_() if hasattr(value, "_repr_html_") else repr(value))
    figures = pyplot.get_fignums()
    for number in figures:
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")
    return len(figures)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_notebook_runs_and_plots(path, scratch, small, request):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    if any("cora-abstracts" in cell.source for cell in cells):
        request.getfixturevalue("server")
    stored = [sum("image/png" in x.get("data", {}) for x in cell.outputs) for cell in cells]
    namespace = {"__name__": "__main__"}
    assert [run_cell(cell.source, namespace) for cell in cells] == stored
    assert any(stored)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_manual_page_runs(page, scratch, small, demo_tables, request):
    """`python` blocks share a namespace, the ppl-topics commands of `console` blocks succeed, and
    a `text` block with a title is a file."""
    text = page.read_text("utf-8")
    for file, table in zip(["documents.csv", "links.csv"], demo_tables, strict=True):
        table.to_csv(file, index=False)
    if "$ ppl-topics fit papers.csv" in text:
        papers = pd.read_csv(request.getfixturevalue("shared") / "data/vis/papers.csv", dtype=str)
        papers.sample(MOST_DOCUMENTS, random_state=0).to_csv("papers.csv", index=False)
    shutil.copytree(ROOT / "models", "models")
    namespace = {"__name__": "__main__"}
    for block in FENCE.finditer(text):
        language, file, code = block.groups()
        if file:
            Path(file).write_text(code, "utf-8")
        if language == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(3))
            exec(compile(lines_above + code, str(page), "exec"), namespace)
        for command in re.findall(r"^\$ ppl-topics (.*)", code, re.MULTILINE):
            assert main(shlex.split(command, comments=True)) == 0


def test_the_readme_shows_the_topics_of_its_first_example(shared, scratch, few_refits, capsys):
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
    for page in MANUAL:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
