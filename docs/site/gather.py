"""Gathers the site's pages in one folder, laid out as the repository is, so that a relative link
works in both. It adds what a repository shows by itself, such as a folder's list of files, and the
API reference. `make docs` runs it, and then Sphinx.
"""

import ast
import inspect
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from docs.site import public_names

ROOT = Path(__file__).resolve().parents[2]
COPIED = ["*.md", "docs/**/*.md", "docs/**/*.png", "notebooks/*.ipynb"]
UNLISTED = "---\norphan: true\n---"  # a page that is not in the sidebar
ASSUMED = "The examples use [a small network and its fit](../api.md#what-the-examples-assume)."
SCRIPTS = {"models": "Models to copy", "inference": "Inference scripts to copy"}


def write(path: Path, *parts: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(parts) + "\n", "utf-8")


def append(path: Path, *parts: str) -> None:
    write(path, path.read_text("utf-8"), *parts)


def toctree(pages: Iterable[str], option: str = ":hidden:") -> str:
    return "\n".join(["```{toctree}", option, *pages, "```"])


def first_sentence(docstring: str | None) -> str:
    paragraph = " ".join((docstring or "").split("\n\n")[0].split())
    return re.split(r"(?<=\.) (?=[A-Z`])", paragraph)[0].replace("|", r"\|")


def table(rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(["| | |", "|---|---|", *(f"| {name} | {text} |" for name, text in rows)])


def add_file(site: Path, path: Path) -> None:
    """Sphinx finds the page NAME.py.md for a link to NAME.py."""
    language = {".py": "python", ".toml": "toml"}.get(path.suffix, "text")
    code = f"````{language}\n{path.read_text('utf-8')}````"
    write(site / f"{path.relative_to(ROOT)}.md", UNLISTED, f"# {path.name}", code)


def add_folders(site: Path) -> None:
    for folder, title in SCRIPTS.items():
        rows = []
        for path in sorted(ROOT.glob(f"{folder}/*.py")):
            add_file(site, path)
            summary = first_sentence(ast.get_docstring(ast.parse(path.read_text("utf-8"))))
            rows.append((f"[{path.name}]({folder}/{path.name})", summary))
        write(site / f"{folder}.md", f"# {title}", table(rows))
    links = (f"- [](notebooks/{path.name})" for path in sorted(ROOT.glob("notebooks/*.ipynb")))
    write(site / "notebooks.md", UNLISTED, "# Notebooks", "\n".join(links))


def summaries(prefix: str, things: dict[str, Any]) -> str:
    return table(
        (f"{{py:obj}}`{name} <{prefix}.{name}>`", first_sentence(inspect.getdoc(thing)))
        for name, thing in things.items()
    )


def autodoc(name: str, thing: Any) -> str:
    kind = "autoclass" if inspect.isclass(thing) else "autofunction"
    lines = [f".. {kind}:: {name}"]
    for key, member in public_names.members(thing).items():
        kind = "autoproperty" if isinstance(member, public_names.Property) else "automethod"
        lines.append(f"   .. {kind}:: {key}")
    return "```{eval-rst}\n" + "\n\n".join(lines) + "\n```"


def add_reference(site: Path) -> None:
    """A page for each public module, and one for each class that has methods."""
    pages = []
    for title, module in public_names.modules().items():
        contents, prefix = public_names.contents(module), title.replace("pt", "ppl_topics", 1)
        module_entry = f"```{{py:module}} {prefix}\n```"
        entries = {title: [module_entry, ASSUMED, summaries(prefix, contents)]}
        for name, thing in contents.items():
            page = title
            if members := public_names.members(thing):
                page = f"{title}.{name}"
                entries[page] = [ASSUMED, summaries(f"{prefix}.{name}", members)]
            entries[page].append(autodoc(f"{prefix}.{name}", thing))
        for page, parts in entries.items():
            write(site / f"docs/api/{page}.md", f"# {page}", *parts)
            pages.append(f"api/{page}.md")
    append(site / "docs/api.md", "## Every name", toctree(pages, ":maxdepth: 1"))


def add_navigation(site: Path) -> None:
    """The sidebar has the index page's sections, and the pages that their tables list first."""
    index = site / "docs/index.md"
    for section in index.read_text("utf-8").split("\n## ")[1:]:
        links = re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.MULTILINE)
        caption = f":hidden:\n:caption: {section.splitlines()[0]}"
        if links:
            append(index, toctree((f"{title} <{page}>" for title, page in links), caption))


def gather(site: Path) -> None:
    shutil.rmtree(site, ignore_errors=True)
    copied = {path for pattern in COPIED for path in ROOT.glob(pattern)}
    for path in copied:
        copy = site / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
        for link in re.findall(r"\]\(([\w./-]+)", path.read_text("utf-8", "ignore")):
            if (target := (path.parent / link).resolve()).is_file() and target not in copied:
                add_file(site, target)
    add_folders(site)
    add_reference(site)
    add_navigation(site)


if __name__ == "__main__":
    gather(ROOT / "build" / "pages")
