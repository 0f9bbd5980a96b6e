"""A document network that needs no download: SciPy's docstrings, linked by "See Also"."""

import importlib
import inspect
import re
import warnings
from collections.abc import Iterator
from typing import Any

import pandas as pd

_PACKAGES = (
    *("cluster.hierarchy", "fft", "integrate", "interpolate", "linalg", "ndimage", "optimize"),
    *("signal", "signal.windows", "sparse", "sparse.csgraph", "sparse.linalg", "spatial"),
    *("spatial.distance", "special", "stats"),
)
_HEADING = re.compile(r"^([A-Z][\w ]+)\n-{3,}\n", re.MULTILINE)
_MARKUP = re.compile(r":\w+:`[^`]*`|``[^`]*``|`[^`]*`_*|\[\w+\]_|https?://\S+|\\\w+")
_WORD = re.compile(r"\b[A-Za-z]{3,}\b")
_FEWEST_WORDS = 8
_MOST_REPEATS = 5


def scipy_docs() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tables of documents (id, title, text, package) and links (source, target).

    The text is each docstring's descriptive prose: its summary and notes, without parameter
    lists, examples, formulas or paragraphs that many docstrings share.
    """
    sections = {name: _sections(doc) for name, doc in _docstrings()}
    prose = {name: _paragraphs(parts) for name, parts in sections.items()}
    repeats = pd.Series(
        [p for paragraphs in prose.values() for p in set(paragraphs)]
    ).value_counts()
    rows = []
    for name, paragraphs in prose.items():
        text = " ".join(p for p in paragraphs if repeats[p] <= _MOST_REPEATS)
        if len(text.split()) >= _FEWEST_WORDS:
            summary = re.sub(r"^\w+\(.*\)\s*", "", sections[name][""].strip()).split("\n\n")[0]
            rows.append((name, f"{name}: {' '.join(summary.split())}", text, name.split(".")[0]))
    documents = pd.DataFrame(rows, columns=["id", "title", "text", "package"])
    known = set(documents["id"])
    links = [
        (source, target)
        for source in documents["id"]
        for target in _see_also(source, sections[source].get("See Also", ""))
        if target in known and target != source
    ]
    return documents, pd.DataFrame(links, columns=["source", "target"]).drop_duplicates()


def _docstrings() -> Iterator[tuple[str, str]]:
    seen: dict[int, Any] = {}
    for package in _PACKAGES:
        module = importlib.import_module(f"scipy.{package}")
        for name in sorted(module.__all__):
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                thing = getattr(module, name, None)
            if callable(thing) and thing.__doc__ and id(thing) not in seen:
                seen[id(thing)] = thing
                yield f"{package}.{name}", inspect.cleandoc(thing.__doc__)


def _sections(docstring: str) -> dict[str, str]:
    pieces = ["", *_HEADING.split(docstring)]
    return {title.title(): body for title, body in zip(pieces[::2], pieces[1::2], strict=True)}


def _paragraphs(sections: dict[str, str]) -> list[str]:
    # SciPy appends a table of array back ends to most notes.
    notes = sections.get("Notes", "").split("**Array API Standard Support**")[0]
    blocks = f"{sections['']}\n\n{notes}".split("\n\n")
    plain = (b.strip("\n") for b in blocks if not re.match(r"\n*( |\.\.|>>>|\w+\(|[=+|])", b))
    return [" ".join(_WORD.findall(_MARKUP.sub(" ", block))) for block in plain]


def _see_also(source: str, section: str) -> Iterator[str]:
    """Both readings of each name: inside the source's package, and from the top of SciPy."""
    for line in section.splitlines():
        if not line.startswith(" "):
            names = re.sub(r":\w+:|[`~]", "", line).split(":")[0]
            for name in re.findall(r"[\w.]+", names):
                yield from (f"{source.rpartition('.')[0]}.{name}", name.removeprefix("scipy."))
