"""The links that the documents' own columns give."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ppl_topics import link_builders as build
from ppl_topics.errors import InputError
from ppl_topics.network import DocumentNetwork, Links

_STRONGEST = 10  # links that a document keeps, where it could have hundreds
# Name -> its builder, and what two linked documents have in common.
_BUILT: dict[str, tuple[Callable[[DocumentNetwork], Links], str]] = {
    "coupling": (partial(build.bibliographic_coupling, top=_STRONGEST), "cite the same works"),
    "co-citation": (partial(build.co_citation, top=_STRONGEST), "are cited together"),
    "authors": (build.shared_authors, "share an author"),
    "words": (partial(build.shared_words, top=_STRONGEST), "share words"),
}
KINDS = ("citations", *_BUILT)
_SPARSE = 0.25  # past this share of papers without a citation, coupling is added
_FEWEST_PAPERS = 50  # for that share to mean something


def kinds_named(network: Any) -> list[str]:
    """From "citations,authors" or a list of names."""
    by_letters = {kind.replace("-", "").removesuffix("s"): kind for kind in KINDS}
    kinds = []
    for name in network.split(",") if isinstance(network, str) else network:
        letters = "".join(filter(str.isalpha, str(name).lower())).removesuffix("s")
        if letters not in by_letters:
            raise InputError(f"Unknown network {name!r}; the networks are {', '.join(KINDS)}.")
        kinds.append(by_letters[letters])
    return list(dict.fromkeys(kinds))


def _uncited_share(net: DocumentNetwork) -> float:
    if net.citations is None or len(net) < _FEWEST_PAPERS:
        return 0
    return float(np.mean(net.citations.sum(axis=0) + net.citations.sum(axis=1) == 0))


def usual_links(
    net: DocumentNetwork, like: Any, authors: bool, directed: bool, notes: list[str]
) -> dict[str, Links]:
    """Citations, with coupling if they are sparse; or else, if `authors` allows, shared authors.

    Documents that are read `like` others get the networks that those have.
    """
    cites = net.references is not None and net.references.cited.nnz > 0
    has_authors = authors and "authors" in net.columns
    before = ["links"] if like is None else list(like.link_sets) or ["links"]
    can = {"authors": has_authors, "words": True}
    kinds = [kind for kind in before if kind in KINDS and can.get(kind, cites)]
    found = {}
    if "links" in before or (len(before) == 1 and before[0] not in KINDS):
        main = ["citations"] if cites else ["authors"] if has_authors else []
        for links in own_links(net, main, directed, notes).values():
            found["links"] = links
    if like is None and "references" in net.columns and _uncited_share(net) > _SPARSE:
        kinds = ["coupling"]
    built = own_links(net, kinds, directed, notes)
    if like is None and built:
        notes.append(
            f"Added that bibliographic coupling since {_uncited_share(net):.0%} of the papers "
            "neither cite nor are cited by another; network='citations' (--network citations) "
            "leaves it out."
        )
    return found | built


def own_links(
    net: DocumentNetwork, kinds: list[str], directed: bool, notes: list[str]
) -> dict[str, Links]:
    """Name -> links, for each kind that gives any."""
    found = {}
    for kind in kinds:
        if kind != "citations":
            builder, shared = _BUILT[kind]
            found[kind] = builder(net)
            notes.append(f"Linked {found[kind].count:,} pairs of documents that {shared}.")
            continue
        if net.references is None:
            raise InputError("No column of references was found; name one with references=.")
        found[kind] = build.citations(net, directed=directed)
        if "references" in net.columns:
            notes.append(
                f"Resolved {net.references.citations().nnz:,} of {net.references.cited.nnz:,} "
                f"references to documents in the collection, which gives "
                f"{found[kind].count:,} links."
            )
        else:
            notes.append(f"Found {found[kind].count:,} links from one document to another.")
    return {name: links for name, links in found.items() if links.count}
