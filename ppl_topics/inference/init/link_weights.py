"""Choosing the link weights that a model leaves unset.

Each factor gets a pull: the pseudo-words that its links would add to the corpus under the paper's
potential. Dividing by the factor's own scale turns that into a weight, so neither the units of
the links nor those of the potential matter.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from ppl_topics.inference import tracing
from ppl_topics.inference.init.spectral import Start
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.models.link_term import LinkTerm
from ppl_topics.network.links import Links

# A trusted neighbour is worth a share of a document's own words, and a little besides.
_PULL_PER_WORD, _PULL_BESIDES = 0.055, 0.1
_MOST_NEIGHBOURS = 6  # more than these share their pull
_MOST_STRAIN = 0.1  # pull across clusters, for each nat that the clusters gain on the words
_NEUTRAL_TRUST = 0.5  # for a potential that does not simply reward likeness
_LEAST_LEARNED_TRUST = 0.3  # with a weight of 0, nothing would be learned
_LEARNED_SCALE = 0.5  # of the paper's potential: what one that starts flat is expected to reach
_PROBE_DOUBT = 0.1


class _Probe(NamedTuple):
    scale: float  # the factor's range, as the link weight that gives the paper's potential as much
    wants_likeness: bool
    is_learned: bool


def choose_link_weights(
    problem: Problem, point: Point, evidence: Callable[[], Start]
) -> dict[str, float]:
    """A weight for each unset link factor. `evidence()` is the spectral start, computed once."""
    start, net = evidence(), problem.net
    labels, lengths = start.theta.argmax(axis=1), net.counts.sum(axis=1)
    probes = _probe_factors(problem, point, labels)
    pulls, shares, strain = {}, 0.0, 0.0
    for name, probe in probes.items():
        network = problem.structure.links[name].network
        links = net.link_sets[network]
        if probe.is_learned:  # it finds patterns in noise too, so doubt costs it more
            share = max(start.pattern[network], _LEAST_LEARNED_TRUST) ** 3
        else:
            share = (start.trust[network] if probe.wants_likeness else _NEUTRAL_TRUST) ** 2
        pulls[name] = share * _full_pull(links, lengths)
        shares += share
        strain += pulls[name] * _share_across(links.matrix, labels)
    # Networks share one full pull. And if crossing links cost more than topics gain, topics merge.
    easing = 1 / max(shares, 1)
    if strain:
        easing = min(easing, _MOST_STRAIN * _gain(net.counts, labels) / strain)
    return {
        name: float(f"{easing * pull / probes[name].scale:.4g}") if pull else 0.0
        for name, pull in pulls.items()
    }


def _full_pull(links: Links, lengths: np.ndarray) -> float:
    """The pull of a network that is trusted fully."""
    matrix = links.matrix
    reached = lengths[matrix.sum(axis=0) + matrix.sum(axis=1) > 0]
    ends = min(2 * links.count, _MOST_NEIGHBOURS * len(reached))
    return ends * (_PULL_PER_WORD * float(reached.mean()) + _PULL_BESIDES) if ends else 0.0


def _probe_factors(problem: Problem, point: Point, labels: np.ndarray) -> dict[str, _Probe]:
    unset = [name for name, factor in problem.structure.links.items() if factor.weight is None]
    problem.set_params(point.params)
    leaves = {name: value.detach().requires_grad_() for name, value in point.latents.items()}
    with tracing.Replay(leaves) as run:  # a potential may sample sites of its own
        problem()
        return {name: _probe(run.terms[name], labels) for name in unset}


def _probe(term: LinkTerm, labels: np.ndarray) -> _Probe:
    """Score three arrangements: one topic for all, topics at random, and the start's clusters."""
    width = term.source.shape[-1]
    corners = (1 - _PROBE_DOUBT) * torch.eye(width).to(term.source) + _PROBE_DOUBT / width
    shuffled = np.random.default_rng(0).integers(width, size=len(labels))

    def score(topics: np.ndarray) -> tuple[float, bool]:
        rows = corners[torch.as_tensor(topics % width)]
        total = replace(term, source=rows, target=rows, weight=None).total()
        return total.item(), total.requires_grad

    (same, is_learned), (chance, _), (actual, _) = map(score, (0 * labels, shuffled, labels))
    spread = max(abs(same - chance), abs(actual - chance))
    links = term.net.link_sets[term.network].matrix
    mass, across = float(links.sum()), _share_across(links, shuffled)
    least = _LEARNED_SCALE * mass * is_learned
    if not across or not 1e-5 * abs(chance) < spread < math.inf:
        return _Probe(least or mass, across == 0, is_learned)
    papers = (1 - _PROBE_DOUBT) * math.log(corners.max() / corners.min()) * across
    return _Probe(max(spread / papers, least), same - chance > 0.8 * spread, is_learned)


def _share_across(links: sparse.csr_array, labels: np.ndarray) -> float:
    """The share of link weight that joins different clusters."""
    across = np.repeat(labels, np.diff(links.indptr)) != labels[links.indices]
    return float(links.data[across].sum() / (links.data.sum() or 1))


def _gain(counts: sparse.csr_array, labels: np.ndarray) -> float:
    """The log likelihood that a word distribution for each cluster gains over one for all."""
    rows = np.arange(len(labels), dtype=np.int32)  # wider indices would copy those of the counts
    members = sparse.csr_array((np.ones(len(rows), counts.dtype), (labels.astype(np.int32), rows)))
    table = (members @ counts).astype(np.float64)

    def x_log_x(values: np.ndarray) -> float:
        return float(values[values > 0] @ np.log(values[values > 0]))

    whole = x_log_x(table.data) + x_log_x(np.array([table.sum()]))
    return max(0.0, whole - x_log_x(table.sum(axis=0)) - x_log_x(table.sum(axis=1)))
