"""Sphinx's settings. The site is whole in itself: it fetches no script or font."""

import re
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx

import ppl_topics
from docs.site import public_names

project, release = "ppl_topics", ppl_topics.__version__
root_doc = "docs/index"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4
myst_ref_domains = ["std"]  # a link to the folder models/ is not to the module pt.models
nb_execution_mode = "off"  # the tests run the notebooks
smartquotes_action = "D"  # dashes only, so that quoted values can be copied

default_role = "literal"
highlight_language = "none"
add_module_names = False
autodoc_typehints = "none"  # the docstrings give the types, in words
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Methods", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path, html_css_files = ["manual.css"], ["manual.css"]
html_extra_path = ["index.html"]
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = False

PUBLIC = {*dict(public_names.everything()), *public_names.modules()}
USUAL_VARIABLES = {"fit": "Fit", "posterior": "Fit", "net": "DocumentNetwork"}


def link_public_names(app: Sphinx, page: nodes.document) -> None:
    """Code such as `pt.fit` or `fit.effects("year")` leads to its entry in the reference."""
    for code in list(page.findall(nodes.literal)):
        match = re.fullmatch(r"(?:pt\.)?(\w+)([\w.]*)(\(.*\))?", code.astext())
        if not match or not isinstance(code.parent, nodes.paragraph):
            continue
        if "." not in code.astext() and "_" not in match[1]:  # a plain word, such as a column
            continue
        owner = USUAL_VARIABLES.get(match[1], match[1]) if match[2] else match[1]
        if f"pt.{owner}{match[2]}" in PUBLIC:
            target = f"ppl_topics.{owner}{match[2]}"
            link = pending_xref("", code.deepcopy(), refdomain="py", reftype="obj")
            link["reftarget"] = target
            code.replace_self(link)


def write_mathml(writer: Any, node: nodes.Element) -> None:
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    mathml = convert(node.astext(), display=display)
    spaced = r'<mo lspace=".17em" rspace=".17em">\1</mo>'
    writer.body.append(re.sub("<mi>(log|exp)</mi>", spaced, mathml))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", link_public_names)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
