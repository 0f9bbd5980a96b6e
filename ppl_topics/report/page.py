"""`write_report`: a fit as one HTML file that needs nothing else."""

import hashlib
import re
from base64 import b64encode
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2

from ppl_topics._util import files
from ppl_topics.errors import InputError
from ppl_topics.models.link_term import name_of
from ppl_topics.report import health, linking
from ppl_topics.report.content import content
from ppl_topics.result import Fit, display

NAME_IN_FOLDER = "report.html"

_ASSETS = Path(__file__).with_name("assets")
_PRIVATE = re.compile(r"[@/\\]")
_SCRIPTS = ("data.js", "elements.js", "charts.js", "map.js", "panel.js", "page.js")


def write_report(
    fit: Fit, path: str | PathLike[str], *, by: Any = None, title: str | None = None
) -> Path:
    """Write the report to a file, or as report.html into an existing folder. Returns its path.

    by: the metadata column, or list of them, to show prevalence by; `[]` for none. By default,
        the year and columns with names such as venue or label.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"Expected a Fit, as from pt.fit or pt.load, not {name_of(fit)}.")
    path = Path(path) / NAME_IN_FOLDER if Path(path).is_dir() else Path(path)
    page = render(fit, by, title)
    with files.replacing(path) as scratch:
        scratch.write_bytes(page)
    return path


def render(fit: Fit, by: Any = None, title: str | None = None) -> bytes:
    net, table = fit.net, health.topic_table(fit)
    text = linking.text_topics(fit) if net.links.nnz else fit.theta
    script = "".join(map(_asset, _SCRIPTS))
    page = _template().render(
        data=content(fit, by, table, text),
        title=title,
        words=len(net.vocabulary),
        links=sum(links.count for links in net.link_sets.values()),
        directed=net.directed,
        model=fit.model_name,
        headline=display.headline(fit),
        settings=_settings(fit),
        figures=health.figures(fit, table, text),
        cautions=health.cautions(fit, table),
        style=_asset("report.css"),
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="replace")


def _settings(fit: Fit) -> str:
    """A model of the user's own may take a path as an option, and that stays private."""
    return ", ".join(
        part for part in display.settings(fit).split(", ") if not _PRIVATE.search(part)
    )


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
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.0%}"
    environment.filters["counted"] = lambda n, noun: f"{n:,.0f} {noun}{'' if n == 1 else 's'}"
    return environment.from_string(_asset("report.html"))
