"""What a model observes, one observation at a time: its log likelihoods, and replicas of it."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.distributions import Unit
from scipy import sparse
from torch import Tensor

from ppl_topics.inference import tracing
from ppl_topics.inference.observed_words import ObservedWords
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.models.likelihoods import WordLikelihood
from ppl_topics.models.link_term import LinkTerm

WORD_AXES = {
    "words": ("document", "word"),
    "word_totals": ("word",),
    "distinct_words": ("document",),
}


class Observations:
    """The words, the observed links, and every other observed site of an opened problem."""

    def __init__(self, problem: Problem, point: Point) -> None:
        self.net, self.words = problem.net, ObservedWords(problem, point)
        self.run, taken = self.words.run, {site.name for site in self.words.sites}
        self.others = [
            name
            for name in problem.structure.others
            if name not in taken and not isinstance(self.run.sites[name]["fn"], Unit)
        ]
        self.links = {
            n: _Links(t) for n, t in self.run.terms.items() if t.likelihood and len(t.edges)
        }
        lengths = self.net.counts.sum(axis=1)
        # An empty document or a missing response is no observation; its constant would break `loo`.
        self.rows = {"words": np.flatnonzero(lengths)}
        for name in self.others:
            mask = self.run.sites[name]["mask"]
            shape = tracing.pointwise_log_density(self.run.sites[name]).shape
            if isinstance(mask, Tensor) and mask.shape == shape == lengths.shape:
                self.rows[name] = np.flatnonzero(mask.cpu().numpy())
        are_whole = (self.words.observed().data % 1 == 0).all()
        integers = np.int16 if lengths.max() < 2**15 - 1 else np.int32
        self.count_type = np.dtype(integers if are_whole else np.float32)

    def log_likelihoods(self, run: tracing.Replay) -> dict[str, Tensor]:
        found = {"words": torch.from_numpy(self.words.density(run))}
        for name in self.others:
            found[name] = tracing.pointwise_log_density(run.sites[name] | {"scale": 1.0}).cpu()
        found |= {name: found[name][rows.tolist()] for name, rows in self.rows.items()}
        return found | {name: each.density(run.terms[name]) for name, each in self.links.items()}

    def labels(self, name: str) -> dict[str, pd.Index] | None:
        """The axis of a log likelihood that runs over links, or over only some documents."""
        if name in self.links:
            return {"link" if len(self.links) == 1 else f"{name}_link": self.links[name].labels}
        if name not in self.rows:
            return None
        alike = len(self.rows[name]) == len(self.net) or not self.others
        return {"document" if alike else f"{name}_document": self.net.ids[self.rows[name]]}

    def replicas(self, run: tracing.Replay, whole: bool) -> dict[str, Tensor]:
        counted = self._counted(self.words.draw(run), whole)
        found = {name: torch.from_numpy(values) for name, values in counted.items()}
        return found | {name: run.sites[name]["fn"].sample() for name in self._plain()}

    def observed(self, whole: bool) -> dict[str, np.ndarray]:
        found = self._counted(self.words.observed(), whole)
        for name in self._plain():
            site = self.run.sites[name]
            value, mask = site["value"], site["mask"]
            if isinstance(mask, Tensor):  # a masked value is only a placeholder
                mask = mask.reshape(mask.shape + (1,) * site["fn"].event_dim)
                value = value.where(mask, torch.nan)
            found[name] = value.cpu().numpy()
        return found

    def _plain(self) -> list[str]:
        return [n for n in self.others if not isinstance(self.run.sites[n]["fn"], WordLikelihood)]

    def _counted(self, counts: sparse.csr_array, whole: bool) -> dict[str, np.ndarray]:
        """Two summaries that are small at any size, and perhaps the matrix itself."""
        arrays = counts.data.astype(self.count_type), counts.indices, counts.indptr
        counts = sparse.csr_array(arrays, counts.shape)
        found = {"word_totals": counts.sum(axis=0), "distinct_words": np.diff(counts.indptr)}
        return {"words": counts.toarray()} | found if whole else found


class _Links:
    """Observed links. An undirected one is stored both ways, and is one observation."""

    def __init__(self, term: LinkTerm) -> None:
        ends: Any = np.stack([term.edges.sources, term.edges.targets])
        directed = term.net.link_sets[term.network].directed
        pairs, place = np.unique(
            ends if directed else np.sort(ends, 0), axis=1, return_inverse=True
        )
        self.place, ids = torch.from_numpy(place.ravel()), term.net.ids
        self.labels = ids[pairs[0]] + (" -> " if directed else " -- ") + ids[pairs[1]]

    def density(self, term: LinkTerm) -> Tensor:
        rows, weight = (term.source, term.target), 1.0 if term.weight is None else term.weight
        ends = (term.edges.fetch(x, end, slice(None)) for end, x in enumerate(rows))
        each = (term.potential(*ends, **term.columns()) * term.edges.weights * weight).cpu()
        return each.new_zeros(len(self.labels)).index_add_(0, self.place, each)
