"""Running a model at given values, and scoring what it did."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from ppl_topics import _compat
from ppl_topics.models.link_term import LinkTerm

Site = Any  # a Pyro message


class Replay(Messenger):
    """Sets latent sites and records the run: `poutine.trace` over `condition`, but lighter."""

    def __init__(self, latents: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.latents = latents
        self.sites: dict[str, Site] = {}
        self.terms: dict[str, LinkTerm] = {}

    def _pyro_sample(self, msg: Site) -> None:
        if msg["value"] is None and msg["name"] in self.latents:
            msg["value"], msg["done"] = self.latents[msg["name"]], True

    def _pyro_post_sample(self, msg: Site) -> None:
        if not site_is_subsample(msg):
            self.sites[msg["name"]] = msg

    def _pyro_post_links(self, msg: Site) -> None:
        term = msg["args"][0]
        self.terms[term.name] = term


def replay(model: Callable[[], Any], latents: Mapping[str, Tensor]) -> Replay:
    run = Replay(latents)
    with run:
        model()
    return run


def is_scored(site: Site) -> bool:
    return not _compat.is_deterministic(site)


def is_plain(site: Site) -> bool:
    """Whether it is neither masked nor scaled."""
    return site["mask"] is None and not isinstance(site["scale"], Tensor) and site["scale"] == 1


def pointwise_log_density(site: Site) -> Tensor:
    """The log density of each member of a site's batch, scaled and masked."""
    log_prob = getattr(site["fn"], "precise_log_prob", site["fn"].log_prob)
    return scale_and_mask(log_prob(site["value"]), site["scale"], site["mask"])


def log_density(site: Site) -> Tensor:
    """A site's share of the log joint, summed in float64."""
    return pointwise_log_density(site).sum(dtype=torch.float64)


def total_log_density(sites: Iterable[Site]) -> Tensor:
    return torch.stack([log_density(site) for site in sites]).sum()
