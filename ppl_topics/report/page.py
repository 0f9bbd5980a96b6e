"""The report: a fit as one HTML file that needs nothing else."""

import hashlib
import html
import json
import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from ppl_topics.report import cautions, linking, names
from ppl_topics.report.cautions import Record
from ppl_topics.report.content import content, figures
from ppl_topics.report.summary import Summary
from ppl_topics.results.storage import archives

NAME_IN_FOLDER = "report.html"

_ASSETS = Path(__file__).with_name("assets")
_HEAD = 20_000  # characters
_SCRIPTS = (
    *("data", "people", "search", "elements", "saving", "figures", "charts", "map-labels"),
    *("map-figure", "map", "grids", "shares", "links", "sections", "panel", "document-view"),
    *("author-view", "topic-view", "names", "address", "page"),
)


class Options(NamedTuple):
    by: Any = None
    title: str | None = None
    authors: bool = True

    @classmethod
    def of_page(cls, path: Path) -> "Options | None":
        """Those that a page was written with; None if this is no such page."""
        try:
            with path.open(encoding="utf-8") as file:
                found = re.findall(r'<meta name="options" content="([^"]*)"', file.read(_HEAD))
            return cls(*json.loads(html.unescape(found[0])))
        except (OSError, LookupError, TypeError, ValueError):
            return None


def file_at(path: str | PathLike[str]) -> Path:
    return archives.file_at(path, NAME_IN_FOLDER)


def render(
    fit: Summary, record: Record, found: Sequence[cautions.Caution], options: Options
) -> bytes:
    by_words = linking.topics_by_words(fit) if fit.links.nnz else fit.main
    script = "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    marks = cautions.marks(found, fit.topics)
    page = _template().render(
        data=content(fit, record, marks, by_words, options.by, options.authors),
        title=options.title,
        options=json.dumps(options, default=str),
        record=record,
        corrections=fit.corrections,
        networks=linking.networks(fit.net),
        figures=figures(fit, record, by_words),
        cautions=found,
        verdict=cautions.verdict(found, len(fit.shown)),
        style=_asset("report.css") + _asset("print.css"),
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace")


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {
        "ensure_ascii": False,
        "allow_nan": False,
        "separators": (",", ":"),
    }
    environment.filters["counted"] = names.counted
    return environment.from_string(_asset("report.html"))
