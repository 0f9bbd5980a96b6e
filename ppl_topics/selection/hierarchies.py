"""`pt.hierarchy`: topics within topics, as in the paper's Section IV-B."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from ppl_topics import link_builders
from ppl_topics._terminal import printable
from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import InputError, name_of, require_count
from ppl_topics.inference.problem import Model
from ppl_topics.link_builders import PooledNetwork
from ppl_topics.selection import trials
from ppl_topics.selection.topic_count import checked_candidates, choose_topics

ROOT = "all"
_WORDS_KEPT = 10

# From some papers to the network that is fitted to split them.
Level = Callable[[DocumentNetwork], DocumentNetwork]
_LEVELS: dict[str, Level] = {
    "documents": lambda papers: papers,
    "papers": lambda papers: papers,
    "authors": link_builders.author_network,
    "venues": link_builders.venue_network,
}


class Hierarchy(nx.DiGraph):
    """A tree of topics, from the root "all" through "0" to "0.2".

    A node has `words`, `documents` (ids) and their `kind`. One that was split also has the `fit`
    that split it and the `choice` of its branching.
    """

    def __str__(self) -> str:
        return "\n".join(nx.generate_network_text(self, with_labels="label", sources=[ROOT]))

    __repr__ = __str__

    def plot(self, words: int = 5) -> Any:
        """A matplotlib figure of the tree."""
        from ppl_topics.results import figures

        return figures.tree(self, ROOT, words)


def hierarchy(
    model: Model,
    net: DocumentNetwork,
    levels: Sequence[str | Level] | int = 2,
    candidates: Iterable[int] = range(2, 9),
    *,
    min_documents: int = 30,
    max_groups: int = 1000,
    runs: int = 1,
    seed: int = 0,
    **options: Any,
) -> Hierarchy:
    """Find topics within topics: split the documents by topic, and then each topic's documents.

    At each split, `choose_topics` picks the number of branches.

    Parameters
    ----------
    model : callable
        The model to fit at each split.
    net : DocumentNetwork
        The documents.
    levels : int or sequence
        A depth; or what to fit at each depth: "venues", "authors", "papers", or a function from a
        network of papers to a network. A branch passes on the papers of its documents.
    candidates : iterable of int
        The numbers of branches to try.
    min_documents : int
        A branch with fewer papers is not split.
    max_groups : int
        Only this many authors or venues, those with the most papers, are fitted.
    runs : int
        How many times each candidate is fitted.
    seed, **options
        For every `pt.fit`.

    Returns
    -------
    networkx.DiGraph
        A tree from the root "all" through "0" to "0.2", which prints as text and has a `plot()`. A
        node has `words`, `documents` and their `kind`. A split one has its `fit` and `choice`.

    Examples
    --------
    >>> tree = pt.hierarchy(pt.models.lda, net, levels=1, candidates=[2, 3])
    >>> sorted(tree.successors("all"))
    ['0', '1', '2']
    """
    if not isinstance(levels, Sequence):
        require_count("levels", levels, 1)
        levels = ["documents"] * levels
    builders = []
    for level in [levels] if isinstance(levels, str) else levels:
        if not callable(level) and level not in _LEVELS:
            raise InputError(f"A level is {', '.join(_LEVELS)} or a function, not {level!r}.")
        builders.append((name_of(level), level) if callable(level) else (level, _LEVELS[level]))
    counts = checked_candidates(candidates)
    growth = _Growth(model, counts, min_documents, max_groups, runs, {"seed": seed, **options})
    tree = Hierarchy()
    frequent = np.argsort(-net.counts.sum(axis=0), kind="stable")[:_WORDS_KEPT]
    _add(tree, ROOT, net.vocabulary[frequent].tolist(), net.ids.tolist(), "documents")
    growth.split(tree, ROOT, net, builders)
    if len(tree) == 1:
        raise InputError("There are too few documents to split into any of the candidates.")
    return tree


def _add(tree: Hierarchy, node: str, words: list[str], ids: list[str], kind: str) -> None:
    label = f"{node} ({len(ids):,} {kind}): {', '.join(words[:8])}"
    label = printable(label, "?")
    tree.add_node(node, words=words, documents=ids, kind=kind, label=label)


@dataclass(frozen=True)
class _Growth:
    model: Model
    candidates: list[int]
    min_documents: int
    max_groups: int
    runs: int
    options: dict[str, Any]

    def split(
        self, tree: Hierarchy, node: str, papers: DocumentNetwork, levels: list[tuple[str, Level]]
    ) -> None:
        if not levels or (node != ROOT and len(papers) < self.min_documents):
            return
        (kind, build), *deeper = levels
        net = self._fitted_part(build(papers))
        counts = [count for count in self.candidates if count < len(net)]
        if not counts or not net.counts.nnz:
            return
        choice = choose_topics(self.model, net, counts, runs=self.runs, **self.options)
        fit = trials.whole_fit(self.model, net, topics=choice.best, **self.options)
        clusters, words = fit.theta.argmax(axis=1), fit.top_words(_WORDS_KEPT)
        if node != ROOT and len(np.unique(clusters)) < 2:
            return
        tree.add_node(node, fit=fit, choice=choice)
        for topic in np.unique(clusters):
            child, ids = f"{node}.{topic}".removeprefix(f"{ROOT}."), net.ids[clusters == topic]
            _add(tree, child, words.loc[topic].tolist(), ids.tolist(), kind)
            tree.add_edge(node, child)
            pooled = isinstance(net, PooledNetwork) and net.papers is papers
            held = net.papers_of(ids) if pooled else papers.subset(papers.positions(ids))  # type: ignore[attr-defined]
            self.split(tree, child, held, deeper)

    def _fitted_part(self, net: DocumentNetwork) -> DocumentNetwork:
        if isinstance(net, PooledNetwork) and len(net) > self.max_groups:
            busiest = np.argsort(-np.diff(net.members.indptr), kind="stable")[: self.max_groups]
            net = net.subset(np.sort(busiest))
        # A branch uses few of the corpus's words, and the rest would only soak up smoothing.
        used = np.bincount(net.counts.indices, minlength=len(net.vocabulary)) > 0
        return net.with_vocabulary(net.vocabulary[used]) if used.any() else net
