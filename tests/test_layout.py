"""Imports point down the layers only, and never come round again."""

import ast
from pathlib import Path

import networkx as nx

import ppl_topics

PACKAGE = Path(ppl_topics.__file__).parent
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"plots"},
    {"report", "estimator", "selection", "evaluation", "simulation", "streaming", "datasets"},
    {"fitting"},
    {"jobs"},
    {"result"},
    {"storage", "prediction", "responses", "posterior"},
    {"summaries"},
    {"fitted"},
    {"inference"},
    {"models", "holdout"},
    {"kernels"},
    {"_compat"},
    {"readers", "metrics"},
    {"link_builders"},
    {"network"},
    {"words"},
    {"tables"},
    {"limits", "_util"},
    {"errors", "_version"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports():
    """(file, the part that it is in, an imported name), inside functions and type checks too."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, part, (prefix + a.name).split(".")) for a in node.names)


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


def test_imports_point_down():
    for path, part, name in imports():
        if name[0] == "ppl_topics" and name[1] != part:
            assert DEPTH[name[1]] > DEPTH[part], f"{path} imports {name[1]}"


def test_reading_data_needs_no_torch():
    runs_a_model = PACKAGE / "network" / "embeddings.py"  # and imports torch only when one is named
    for path, part, name in imports():
        if DEPTH[part] > DEPTH["_compat"] and path != runs_a_model:
            assert name[0] not in ("torch", "pyro", "numba"), path


def test_no_engine_knows_a_model():
    models = set(ppl_topics.models.BUILT_IN) | {"BUILT_IN"}
    for path, part, name in imports():
        if part in ("inference", "kernels", "fitting", "jobs"):
            assert not models & set(name), path


def test_the_references_share_no_code_with_the_engine():
    references = set(PACKAGE.rglob("*reference.py"))
    assert len(references) == 2
    for path, _, name in imports():
        assert path not in references or name[0] not in ("ppl_topics", "torch", "pyro"), path
