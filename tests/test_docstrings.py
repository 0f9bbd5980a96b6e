"""Every public name has a full docstring. The examples run, and print what they show."""

import doctest
import inspect
import pkgutil
import re
import shutil
from contextlib import chdir
from enum import Enum
from importlib import import_module
from pathlib import Path

import matplotlib
import pyro
import pytest
from matplotlib import pyplot

import ppl_topics as pt
from docs.site import public_names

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


def names_under(heading, docstring):
    section = re.search(rf"(?ms)^{heading}\n-+\n(.*?)(?=^\w+\n-+$|\Z)", docstring)
    entries = re.findall(r"(?m)^\S[^:\n]*", section[1]) if section else []
    return {name.strip(" *") for entry in entries for name in entry.split(",")}


def faults(thing):
    """A class's attributes may stand for its parameters. A property's summary is its result."""
    docstring = inspect.getdoc(thing) or ""
    found = [] if ">>> " in docstring else ["no example"]
    is_class = inspect.isclass(thing)
    if isinstance(thing, public_names.Property) or (
        is_class and (issubclass(thing, Enum) or "__init__" not in vars(thing))
    ):
        return found
    signature = inspect.signature(thing)
    wanted = signature.parameters.keys() - {"self", "cls"}
    given = names_under("Parameters", docstring)
    attributes = names_under("Attributes", docstring) if is_class else set()
    found += [f"{name} is not described" for name in sorted(wanted - given - attributes)]
    if all(each.kind != each.VAR_KEYWORD for each in signature.parameters.values()):
        found += [f"{name} is no parameter" for name in sorted(given - wanted)]
    has_result = not is_class and signature.return_annotation not in (None, "None")
    if has_result and not names_under("(?:Returns|Yields)", docstring):
        found.append("no result")
    return found


def test_every_public_name_has_its_parameters_its_result_and_an_example():
    found = {name: faults(thing) for name, thing in public_names.everything()}
    assert "pt.Fit.effects" in found
    assert {name: each for name, each in found.items() if each} == {}


def test_a_docstring_that_falls_short_is_noticed():
    def renamed(net, topics) -> int:
        """Count.

        Parameters
        ----------
        net, k : int
            The topics.
        """

    expected = ["no example", "topics is not described", "k is no parameter", "no result"]
    assert faults(renamed) == expected
