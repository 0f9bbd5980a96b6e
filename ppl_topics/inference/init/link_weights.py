"""Choosing the link weights that a model leaves unset, and their balances.

A factor is asked what each link gains when its two ends share a topic. The links, weighted by that
gain, are judged against the text. The evidence sets a pull on each document, and dividing by the
gain makes that a weight, so neither the units of the links nor those of the potential matter.

That pull can hold a document against its words, as a mode needs. A sampler measures its own weight.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.data import Links, pieces
from ppl_topics.data.matrices import with_values
from ppl_topics.inference import tracing
from ppl_topics.inference.init import embedding
from ppl_topics.inference.init.spectral import Evidence, log_odds, shares
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.tracing import SkipLinks
from ppl_topics.kernels.links import chunks
from ppl_topics.models.links import LinkTerm
from ppl_topics.models.settings import LinkSetting, LinkSettings


class Gains(NamedTuple):
    """What a factor's links score within a topic, less what they score across two."""

    links: Links
    relative: np.ndarray | float  # for each link, or for all; its mean size is 1
    scale: float
    is_learned: bool

    @property
    def matrix(self) -> sparse.csr_array:
        return with_values(self.links.matrix, self.links.matrix.data * self.relative)


def link_gains(problem: Problem) -> dict[str, Gains]:
    """For each link factor that may have a weight."""
    structure = problem.structure
    used = {name: factor for name, factor in structure.links.items() if factor.weight != 0}
    if not used:
        return {}
    given = problem.options.get("balance")
    unset = {name: 1.0 for name, factor in used.items() if factor.weight is None}
    if unset and isinstance(given, Mapping | None):  # a balance may decide the potential
        problem = replace(
            problem, options={**problem.options, "balance": {**(given or {}), **unset}}
        )
    leaves = {n: site.initial.clone().requires_grad_() for n, site in structure.latents.items()}
    with tracing.Replay(leaves) as run:  # a potential may sample sites of its own
        SkipLinks()(problem)()
        return {name: _gains(run.terms[name]) for name in used}


def _gains(term: LinkTerm) -> Gains:
    links, width = term.net.link_sets[term.network], term.source.shape[-1]
    corners = embedding.LEADING * torch.eye(width).to(term.source) + (1 - embedding.LEADING) / width
    rng, columns = np.random.default_rng(0), term.columns()

    def pairwise(source: Tensor, target: Tensor, part: slice) -> Tensor:
        return term.potential(source, target, **columns.of_links(term.edges, part))

    found, is_learned = [np.zeros(0)], False
    parts = chunks(term.edges, term.source, term.source, pairwise)
    for part in parts if columns else parts[:1]:  # without columns, all links score alike
        first = rng.integers(width, size=len(term.edges.targets[part]))
        other = (first + rng.integers(1, max(width, 2), size=len(first))) % width
        one, two = (corners[torch.as_tensor(rows)] for rows in (first, other))
        within = pairwise(one, one, part) + pairwise(two, two, part)
        gain = (within - pairwise(one, two, part) - pairwise(two, one, part)) / 2
        gain = gain.where(gain.abs() > 1e-5 * within.abs(), 0).nan_to_num(0, 0, 0)
        found.append(gain.detach().double().cpu().numpy())
        is_learned |= gain.requires_grad
    gains = np.concatenate(found)
    scale = float(np.abs(gains).mean()) if len(gains) else 0.0
    if is_learned or not scale:  # it may start flat, and end as a log probability of the topic
        return Gains(links, 1.0, max(scale, np.log(max(width, 2))), is_learned)
    return Gains(links, gains / scale if columns else round(gains.mean() / scale, 3), scale, False)


def choose_settings(
    problem: Problem, gains: dict[str, Gains], evidence: dict[str, Evidence]
) -> LinkSettings:
    """For each unset factor."""
    topics, lengths = problem.structure.topics, pieces.word_totals(problem.net)
    unset = {name: f for name, f in problem.structure.links.items() if f.weight is None}
    strengths = {
        name: max(evidence[name].pattern, embedding.HOMOPHILY[0])
        if gains[name].is_learned
        else evidence[name].homophily
        for name in unset
    }
    portions, settings = shares(strengths), {}
    for name, factor in unset.items():
        links, relative, scale, _ = gains[name]
        weight, balance = 0.0, scale * max(0.0, float(np.mean(relative)))
        if name in portions and links.matrix.nnz:
            linked = links.degrees.each > 0
            words = embedding.PULL_PER_WORD * np.median(lengths[linked]) + embedding.PULL_BESIDES
            nats, neighbours = log_odds(strengths[name], topics), evidence[name].neighbours
            unit = portions[name] * nats / (scale * links.degrees.mean)
            weight = unit * words * neighbours**0.5 * evidence[name].overruling
        balance = _rounded(balance) if factor.balance is None else factor.balance
        settings[name] = LinkSetting(_rounded(weight), balance)
    return settings


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
