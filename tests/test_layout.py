"""No import comes round again, and data, readers, report and command stay apart from the engine."""

import ast
from pathlib import Path

import networkx as nx
import pytest

import ppl_topics

PACKAGE = Path(ppl_topics.__file__).parent
ENGINE = {"kernels", "models", "inference", "fitting"}
DATA = {"data", "io", "link_builders", "metrics", "limits", "errors"}


def names_in(nodes):
    """What the import statements among these nodes import, split at the dots."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{ast.unparse(node)} is a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name).split(".") for alias in node.names)


def imports():
    """(file, the part that it is in, an imported name), inside functions and type checks too."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in names_in(ast.walk(ast.parse(path.read_text("utf-8")))):
            yield path, part, name


def file_of(name):
    """The module that a name is, or else the one that it is taken from."""
    paths = (PACKAGE.parent.joinpath(*each) for each in (name, name[:-1]))
    files = (file for path in paths for file in (path / "__init__.py", path.with_suffix(".py")))
    return next(file for file in files if file.is_file())


def test_no_import_comes_round_again():
    own = ((path, file_of(name)) for path, _, name in imports() if name[0] == "ppl_topics")
    circles = [
        files for files in nx.strongly_connected_components(nx.DiGraph(own)) if len(files) > 1
    ]
    assert not circles


def test_any_module_can_be_imported_first():
    """An import also runs the `__init__.py` of each folder that it enters."""
    graph = nx.DiGraph()
    for path in PACKAGE.rglob("*.py"):
        at_the_top = ast.parse(path.read_text("utf-8")).body
        for name in (name for name in names_in(at_the_top) if name[0] == "ppl_topics"):
            file = file_of(name)
            entered = set(file.parents) - set(path.parents)
            graph.add_edges_from((path, x) for x in [file, *(f / "__init__.py" for f in entered)])
    assert not [files for files in nx.strongly_connected_components(graph) if len(files) > 1]


@pytest.mark.parametrize(
    ("parts", "fenced"),
    [
        (DATA, ENGINE | {"report", "selection", "evaluation"}),
        ({"kernels"}, {"models", "inference", "results", "report", "io"}),
        ({"models"}, {"inference", "results", "report"}),
        ({"inference"}, {"results", "report", "io", "fitting"}),
        ({"report"}, {"models", "inference", "fitting"}),
        (ENGINE | DATA | {"results", "report", "selection"}, {"cli"}),
    ],
)
def test_the_fences_hold(parts, fenced):
    for path, part, name in imports():
        if part in parts and name[0] == "ppl_topics":
            assert name[1] not in fenced, f"{path} imports {'.'.join(name)}"


def test_reading_data_and_writing_the_page_need_no_torch():
    runs_a_model = PACKAGE / "data" / "embeddings.py"  # and imports torch only when one is named
    for path, part, name in imports():
        if part in DATA | {"report"} and path != runs_a_model:
            assert name[0] not in ("torch", "pyro", "numba"), path


def test_no_engine_knows_a_model():
    models = set(ppl_topics.models.BUILT_IN) | {"BUILT_IN"}
    for path, part, name in imports():
        if part in ENGINE - {"models"}:
            assert not models & set(name), path


def test_the_references_share_no_code_with_the_engine():
    references = set(PACKAGE.rglob("*reference.py"))
    assert len(references) == 2
    for path, _, name in imports():
        assert path not in references or name[0] not in ("ppl_topics", "torch", "pyro"), path
