"""The unchanged model on some of the documents, counting only what belongs to them.

A part is some owned documents, their outgoing links, and a halo of those links' targets. The
parts of a network add up to its log joint. Minibatches and shards are both parts.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Independent

from ppl_topics.errors import ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.problem import Problem
from ppl_topics.models.likelihoods import WordMixture
from ppl_topics.network import pieces


class Role(Enum):
    """How a site's log density is shared out among the parts."""

    GLOBAL = "the same in every part"
    ROWS = "a term for each document, so the halo's terms are masked"
    LINKS = "adds up over the parts as it stands"
    SUMMED = "already summed over the documents, so it is taken from a run without the halo"


@dataclass(frozen=True)
class Split:
    """How one problem is cut into parts. `splitting.split` finds and verifies it."""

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
        whole = self.split.problem
        return whole.on(pieces.piece(whole.net, self.own, len(self.own), 0), self.own)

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


def unwrap(site: tracing.Site) -> None:
    """Undo `to_event`, so that the documents are a batch dimension, which can be masked."""
    while isinstance(fn := site["fn"], Independent):
        site["fn"] = fn.base_dist
        for key in ("mask", "scale"):
            if isinstance(site[key], Tensor):
                site[key] = site[key].reshape(site[key].shape + (1,) * fn.reinterpreted_batch_ndims)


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
