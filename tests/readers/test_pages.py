"""Folders of Markdown and HTML pages."""

import posixpath
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_topics as pt

NAMES = ["Marsh voles", "index", "sea/Seals", "sea/deep/Über rotors"]
STYLES = {
    ".md": [
        lambda path, name: f"[[{name}]]".replace("]]", "|see]]"),
        lambda path, name: f"[[{posixpath.basename(name).lower()}#Part|see]]",
        lambda path, name: f"![[{name}.md]]",
        lambda path, name: f"[see]({quote(path)}.md#part)",
        lambda path, name: f"[see](</{name}/> 'a title')",
    ],
    ".html": [
        lambda path, name: f'<a href="{quote(path)}.html?q=1">see</a>',
        lambda path, name: f"<A HREF='/site/{quote(name)}.html'>see</A>",
    ],
}


def folder_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return pt.read_network(folder)


@pytest.mark.parametrize("ending", STYLES)
@settings(max_examples=20)
@given(st.lists(st.tuples(*[st.sampled_from(NAMES)] * 2, st.integers(0, 9)), max_size=8))
def test_planted_links_come_back(tmp_path_factory, ending, links):
    texts, styles = dict.fromkeys(NAMES, "reed"), STYLES[ending]
    for source, target, style in links:
        path = posixpath.relpath(target, posixpath.dirname(source) or ".")
        texts[source] += " " + styles[style % len(styles)](path, target)
    net = folder_of(tmp_path_factory.mktemp("pages"), {n + ending: t for n, t in texts.items()})
    found = {(net.ids[a], net.ids[b]) for a, b in zip(*net.citations.nonzero(), strict=True)}
    assert found == {(source, target) for source, target, _ in links if source != target}
    assert list(net.vocabulary) == ["reed"]


def test_only_the_prose_of_markdown_is_words(tmp_path):
    note = """---
title: "Voles: a diary"
tags: [mammal, field]
related: "[[Field mice]]"
---
# Marsh {#anchor}
> [!warning] Flooded
%% private remark %% {% include sidebar.html %} bur**row**[^1] ^block-id

| reed | [[c\\|sedge]] |
|---|---|

```python
import code  # [[d]]
```
![picture](img/photo.png) <https://example.org/page> [outside](https://example.org/d.md)
"""
    files = {"a.md": note, "b.md": "+++\naliases = ['Field mice']\n+++\n", "c.md": "", "d.md": ""}
    net = folder_of(tmp_path, files)
    assert list(net.vocabulary) == ["burrow", "flooded", "marsh", "outside", "reed", "sedge"]
    assert net.citations.toarray()[0].tolist() == [0, 1, 1, 0]
    assert list(net.titles) == ["Voles: a diary", "b", "c", "d"]
    assert net.metadata["tags"].iloc[0] == "mammal; field"


def test_a_sites_menus_and_scripts_are_neither_words_nor_links(tmp_path):
    page = """<!DOCTYPE html><html><head><title>Site</title><style>p {color: red}</style></head>
    <body><nav><a href="c.html">Menu</a></nav><script>var hidden;</script>
    <h1>Caf&eacute;</h1><p>CO<sub>2</sub><p>reed<br>marsh <a href="b/">sedge</a>
    <footer>Copyright</footer></body></html>"""
    net = folder_of(tmp_path, {"a.html": page, "b/index.html": "", "c.html": "", "d.pdf": ""})
    assert list(net.vocabulary) == ["café", "co2", "marsh", "reed", "sedge"]
    assert net.citations.toarray()[0].tolist() == [0, 1, 0]
    assert "left out 1 .pdf" in net.notes[0]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.html": "<div>" * 5000}, "a.html is nested too deeply"),
        ({"a.txt": "Scopus\nEXPORT DATE: 1 May 2024\n\nVoles"}, "a.txt.*Scopus's plain text"),
        ({"README.md": "My papers", "a.pdf": "", "b.pdf": ""}, "not read: 2 .pdf"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, files, cause):
    with pytest.raises(pt.InputError, match=cause):
        folder_of(tmp_path, files)
