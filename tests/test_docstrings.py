"""The examples in docstrings run, and print what they show."""

import doctest
import pkgutil
import re
import shutil
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import matplotlib
import pyro
import pytest
from matplotlib import pyplot

import ppl_topics as pt

matplotlib.use("agg")
API_PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
MODULES = [
    import_module(module.name)
    for module in pkgutil.walk_packages(pt.__path__, "ppl_topics.")
    if module.name != "ppl_topics.__main__"
]
EXAMPLES = [
    docstring
    for module in MODULES
    for docstring in doctest.DocTestFinder().find(module, globs={})
    if docstring.examples
]


@pytest.fixture(scope="session")
def assumed(tmp_path_factory):
    """The folder and the names that the API page's first block leaves."""
    code = re.search(r"```python\n(.*?)```", API_PAGE.read_text("utf-8"), re.DOTALL)[1]
    folder, names = tmp_path_factory.mktemp("assumed"), {}
    with chdir(folder):
        exec(code, names)
    promised = ["pt", "np", "pd", "torch", "pyro", "dist", "blocks", "potentials", "net", "fit"]
    return folder, {name: names[name] for name in promised}


@pytest.mark.parametrize("docstring", EXAMPLES, ids=lambda docstring: docstring.name)
def test_example(docstring, assumed, tmp_path, monkeypatch):
    folder, names = assumed
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    docstring.globs = {"__name__": "__main__", **names}
    # An example that assigns to the fit, as to its names, must not reach the next one.
    if any(re.search(r"^fit\.\w+.* = ", example.source) for example in docstring.examples):
        docstring.globs["fit"] = pt.fit(pt.models.itopic, names["net"], topics=3)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    report = []
    with pyro.get_param_store().scope():
        failed, _ = runner.run(docstring, out=report.append)
    pyplot.close("all")
    if failed:
        pytest.fail("".join(report), pytrace=False)
