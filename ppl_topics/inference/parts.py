"""The unchanged model on some of the documents, counting only what belongs to them.

A part is some owned documents, their outgoing links, and a halo of those links' targets. The
parts of a network add up to its log joint. Minibatches and shards are both parts.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyro
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from ppl_topics.data import pieces
from ppl_topics.errors import ModelError
from ppl_topics.inference import probes, tracing
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import unwrap
from ppl_topics.inference.tracing import Failure, Volumes, attempt
from ppl_topics.models.likelihoods import WordMixture

_TOLERANCE = {torch.float32: 5e-6, torch.float64: 1e-7}
_CUTS = (0.01, 0.1, 0.4)  # where the documents are divided into unequal parts


class Role(Enum):
    """How a site's log density is shared out among the parts."""

    GLOBAL = "the same in every part"
    ROWS = "a term for each document, so the halo's terms are masked"
    LINKS = "adds up over the parts as it stands"
    SUMMED = "already summed over the documents, so it is taken from a run without the halo"


@dataclass(frozen=True)
class Split:
    """How one problem is cut into parts. `split` finds and verifies it."""

    problem: Problem
    roles: Mapping[str, Role]
    axes: Mapping[str, int]  # the documents' batch dimension in each site of role ROWS
    halo: bool  # whether the model reads links
    halo_words: bool  # whether it reads the words of their targets


@dataclass(frozen=True, eq=False)
class Part:
    """Calling it runs the model. Owned terms are multiplied by `scale`, global ones by `shared`."""

    split: Split
    own: np.ndarray
    scale: float = 1.0
    shared: float = 1.0

    @cached_property
    def rows(self) -> np.ndarray:
        """The owned documents and then the halo, as rows of the whole network."""
        if not self.split.halo:
            return self.own
        return np.concatenate([self.own, pieces.halo(self.split.problem.net, self.own)])

    @cached_property
    def problem(self) -> Problem:
        whole, split, owned = self.split.problem, self.split, len(self.own)
        worded = len(self.rows) if split.halo_words else owned
        return whole.on(pieces.piece(whole.net, self.rows, worded, owned * split.halo), self.rows)

    @cached_property
    def without_halo(self) -> Problem:
        return probes.on_rows(self.split.problem, self.own, linked=False)

    @cached_property
    def mask(self) -> Tensor:
        return torch.arange(len(self.rows)) < len(self.own)

    def counting(self) -> "_Counting":
        """The handler that masks and scales. It serves a guide as it does the model."""
        return _Counting(self)

    def __call__(self) -> None:
        with self.counting() as run:
            self.problem()
        if summed := [name for name, role in self.split.roles.items() if role is Role.SUMMED]:
            with poutine.block():
                sites = tracing.replay(self.without_halo, self.owned(run.latents)).sites
            for name in summed:
                pyro.factor(f"{name} (owned)", self.scale * tracing.log_density(sites[name]))

    def taken(self, latents: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """This part's share of values for the whole network."""
        return self._select(latents, self.rows)

    def owned(self, latents: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """This part's values, less the halo's rows."""
        return self._select(latents, slice(len(self.own)))

    def _select(self, latents: Mapping[str, Tensor], rows: Any) -> dict[str, Tensor]:
        sites = self.split.problem.structure.latents
        return {name: x[rows] if sites[name].per_document else x for name, x in latents.items()}


class _Counting(Messenger):
    def __init__(self, part: Part) -> None:
        super().__init__()
        self.part = part
        self.latents: dict[str, Tensor] = {}

    def _pyro_sample(self, msg: tracing.Site) -> None:
        if site_is_subsample(msg) or not tracing.is_scored(msg):
            return
        part, role = self.part, self.part.split.roles.get(msg["name"])
        if role is None:
            raise ModelError(f"The site {msg['name']!r} is in a batch but not in the whole model.")
        msg["scale"] = msg["scale"] * (part.shared if role is Role.GLOBAL else part.scale)
        if role is Role.SUMMED:
            msg["mask"] = False
        elif role is Role.ROWS and len(part.rows) > len(part.own):
            self._mask_halo(msg)

    def _pyro_links(self, msg: tracing.Site) -> None:
        msg["args"][0].owned = len(self.part.own)

    def _mask_halo(self, msg: tracing.Site) -> None:
        part, axis = self.part, self.part.split.axes[msg["name"]]
        unwrap(msg)
        if isinstance(msg["fn"], WordMixture) and not part.split.halo_words:
            return  # the halo has no words, and a mask would cost the kernel a second pass
        shape = msg["fn"].batch_shape
        if msg["value"] is not None:
            observed = msg["value"].shape[: msg["value"].dim() - len(msg["fn"].event_shape)]
            shape = np.broadcast_shapes(shape, observed)
        if shape[axis : axis + 1] != (len(part.rows),):
            raise ModelError(f"{msg['name']!r} needs a batch dimension over the documents.")
        mask = part.mask.reshape(-1, *[1] * (len(shape) - axis - 1))
        msg["mask"] = mask if msg["mask"] is None else mask & msg["mask"]

    def _pyro_post_sample(self, msg: tracing.Site) -> None:
        if msg["name"] in self.part.split.problem.structure.latents:
            self.latents[msg["name"]] = msg["value"]


class CannotSplitError(ModelError):
    """The model's log joint is not a sum over documents, links and global terms."""


def split(problem: Problem) -> Split:
    """The cheapest split under which every site's parts add up to its whole, at a random point."""
    linked = any(factor.weight != 0 for factor in problem.structure.links.values())
    found = attempt(_verified, whole := _with_coded_columns(problem), linked)
    if isinstance(found, Failure):
        raise CannotSplitError(
            f"The model does not run on a part of the network ({found})"
        ) from found.error
    if isinstance(found, str):
        raise CannotSplitError(
            f"The site {found!r} is not a sum over documents and their links, nor the same "
            "for every part of the network"
        )
    return Split(whole, *found)


@probes.once
def _verified(problem: Problem, linked: bool) -> tuple[Any, ...] | str:
    """A `Split`'s fields, or the name of a site with no role. A large network is sampled."""
    rng = np.random.default_rng(0)
    rows = pieces.sample(problem.net, pieces.sample_size(problem.net), rng)
    sampled = len(rows) < len(problem.net)
    with probes.random_point(problem, rows) as latents:
        trial = _Trial(problem, rows, latents, rng)
        # A sample that missed a network cannot show that the model ignores it.
        linked |= sampled and any(x.count == 0 for x in trial.problem.net.link_sets.values())
        for halo, halo_words in [(False, False)] * (not linked) + [(True, False), (True, True)]:
            roles, axes = trial.roles(halo, halo_words, sampled)
            if not (unsplit := [name for name in trial.whole if name not in roles]):
                return roles, axes, halo, halo_words
    return unsplit[0]


def _with_coded_columns(problem: Problem) -> Problem:
    """Text on links gets its integer codes once, so that they are the same in every part."""

    def coded(values: Any) -> Any:
        return values if values.dtype.kind in "biuf" else pd.Categorical(values)

    link_sets = {
        name: replace(links, attributes={k: coded(v) for k, v in links.attributes.items()})
        for name, links in problem.net.link_sets.items()
    }
    return problem.on(problem.net._replace(link_sets=link_sets)).with_structure(problem.structure)


def _terms(problem: Problem, latents: dict[str, Tensor]) -> dict[str, Tensor]:
    volumes = Volumes(lambda _, sums, __: torch.ones_like(sums))  # any, if the same in all parts
    with volumes, tracing.LinksAsSums():
        return probes.terms_of(problem, latents)


class _Trial:
    def __init__(
        self,
        problem: Problem,
        rows: np.ndarray,
        latents: dict[str, Tensor],
        rng: np.random.Generator,
    ) -> None:
        self.structure, self.latents = problem.structure, latents
        sample = probes.on_rows(problem, rows)
        self.problem = sample.with_structure(self.structure)  # to spare tracing the sample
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
                # A term that is 0 throughout a sample passes every test, which shows nothing.
                unseen = (
                    sampled and slack == 0 and role is not Role.ROWS and self._may_read_links(name)
                )
                if not unseen and all((total - whole.sum()).abs() <= slack for total in totals):
                    roles[name], axes[name] = role, axis
                    break
        return roles, axes

    def _may_read_links(self, name: str) -> bool:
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
