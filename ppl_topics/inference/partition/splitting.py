"""Finding how a model's log joint divides among the documents, by trying it.

The model is scored at a random point, on a network and on unequal parts of it. Each site gets the
role under which its parts add up to the whole. A site with no such role means no split.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.handlers import Volumes
from ppl_topics.inference.partition.parts import Part, Role, Split, unwrap
from ppl_topics.inference.probes import jostled
from ppl_topics.inference.problem import Problem
from ppl_topics.network import pieces

_TOLERANCE = {torch.float32: 5e-6, torch.float64: 1e-7}
_CUTS = (0.01, 0.1, 0.4)


class CannotSplitError(ModelError):
    """The model's log joint is not a sum over documents, links and global terms."""


def split(problem: Problem) -> Split:
    """The cheapest verified split. A large network is verified on a sample of itself."""
    whole = _with_coded_columns(problem)
    rng = np.random.default_rng(0)
    rows = pieces.sample(whole.net, pieces.sample_size(whole.net), rng)
    sampled = len(rows) < len(whole.net)
    linked = any(factor.weight != 0 for factor in problem.structure.links.values())
    try:
        with jostled(problem, rows) as latents:
            trial = _Trial(whole, rows, latents, rng)
            # A sample that missed a network cannot show that the model ignores it.
            linked |= sampled and any(x.count == 0 for x in trial.problem.net.link_sets.values())
            for halo, halo_words in [(False, False)] * (not linked) + [(True, False), (True, True)]:
                roles, axes = trial.roles(halo, halo_words, sampled)
                if not (unsplit := [name for name in trial.whole if name not in roles]):
                    return Split(whole, roles, axes, halo, halo_words)
    except Exception as error:  # the model may fail in any way on documents it did not expect
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise CannotSplitError(
            f"The model does not run on a part of the network ({type(error).__name__}: {cause})"
        ) from error
    raise CannotSplitError(
        f"The site {unsplit[0]!r} is not a sum over documents and their links, nor the same "
        "for every part of the network"
    )


def _with_coded_columns(problem: Problem) -> Problem:
    """Text on links gets its integer codes once, so that they are the same in every part."""

    def coded(values: Any) -> Any:
        return values if values.dtype.kind in "biuf" else pd.Categorical(values)

    link_sets = {
        name: replace(links, attributes={k: coded(v) for k, v in links.attributes.items()})
        for name, links in problem.net.link_sets.items()
    }
    result = problem.on(problem.net._replace(link_sets=link_sets))
    vars(result)["structure"] = problem.structure
    return result


def _terms(problem: Problem, latents: dict[str, Tensor]) -> dict[str, Tensor]:
    terms = {}
    with Volumes(lambda _, sums, __: torch.ones_like(sums)):  # any that is the same in all parts
        sites = tracing.replay(problem, latents).sites
    for name, site in sites.items():
        if tracing.is_scored(site):
            if not site["is_observed"] and name not in latents:
                raise ModelError(f"it has a new site {name!r}")
            unwrap(site)
            terms[name] = tracing.pointwise_log_density(site).double()
    return terms


class _Trial:
    def __init__(
        self,
        problem: Problem,
        rows: np.ndarray,
        latents: dict[str, Tensor],
        rng: np.random.Generator,
    ) -> None:
        self.structure, self.latents = problem.structure, latents
        self.problem = problem.on(pieces.piece(problem.net, rows, len(rows), len(rows)), rows)
        vars(self.problem)["structure"] = self.structure  # parts ask only which sites have rows
        self.whole = _terms(self.problem, self.latents)
        cuts = np.unique([int(np.ceil(share * len(rows))) for share in _CUTS])
        self.groups = [np.sort(g) for g in np.split(rng.permutation(len(rows)), cuts) if len(g)]

    def roles(
        self, halo: bool, halo_words: bool, sampled: bool
    ) -> tuple[dict[str, Role], dict[str, int]]:
        plan = Split(self.problem, {}, {}, halo, halo_words)
        parts = [Part(plan, group) for group in self.groups]
        scored = [_terms(part.problem, part.taken(self.latents)) for part in parts]
        roles, axes = {}, {}
        for name, whole in self.whole.items():
            if any(name not in terms for terms in scored):
                continue
            slack = _TOLERANCE[self.problem.dtype] * whole.abs().sum()
            for role, axis, totals in self._readings(name, parts, [s[name] for s in scored]):
                # A term that is nil throughout a sample could have any role outside it.
                unseen = sampled and slack == 0 and role is not Role.ROWS and self._in_doubt(name)
                if not unseen and all((total - whole.sum()).abs() <= slack for total in totals):
                    roles[name], axes[name] = role, axis
                    break
        return roles, axes

    def _in_doubt(self, name: str) -> bool:
        return bool(self.problem.net.link_sets) and name not in self.structure.links

    def _readings(
        self, name: str, parts: list[Part], terms: list[Tensor]
    ) -> Iterator[tuple[Role, int, list[Any]]]:
        """Each role that the site might have, with the totals that would have to match."""
        latent, pairs = self.structure.latents.get(name), list(zip(parts, terms, strict=True))
        local = latent is not None and latent.per_document
        for axis in range(1 if local else terms[0].dim() * (latent is None)):
            if self.whole[name].shape[axis : axis + 1] == (len(self.problem.net),) and all(
                x.shape[axis : axis + 1] == (len(part.rows),) for part, x in pairs
            ):
                yield Role.ROWS, axis, [sum(x.narrow(axis, 0, len(p.own)).sum() for p, x in pairs)]
        if latent is None:
            yield Role.LINKS, 0, [sum(x.sum() for x in terms)]
        if not local:
            yield Role.GLOBAL, 0, [x.sum() for x in terms]
        if latent is None:
            alone = [_terms(p.without_halo, p.owned(p.taken(self.latents))) for p in parts]
            yield Role.SUMMED, 0, [sum(each[name].sum() for each in alone)]
