"""A model bound to its data and options: what every inference method is given."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.data.pieces import is_mapped
from ppl_topics.inference import structure, tracing
from ppl_topics.inference.structure import Latent, PerDocument, find_per_document, in_order, rows_of
from ppl_topics.inference.tracing import Choices, DefaultsFor, DefaultsFrom, isolated
from ppl_topics.models import hints
from ppl_topics.models.hints import SITE

Model = Callable[..., Any]

CHOSEN_DEFAULTS = ("link_weight", "balance", "embedding_weight")  # options of every model
_SAMPLED_WEIGHT = "sampled_link_weight"


class Point(NamedTuple):
    """A value for every latent site, and an unconstrained value for every `pyro.param`."""

    latents: dict[str, Tensor]
    params: dict[str, Tensor]


class LinkSetting(NamedTuple):
    """How much one link factor, or the embeddings, counts."""

    weight: float | None
    balance: float | None = None
    sampled_weight: float | None = None  # for a sampler, which otherwise takes `weight`


LinkSettings = Mapping[str, LinkSetting]  # by factor


@dataclass(frozen=True, eq=False)
class Problem:
    """Calling it runs the model, so it is itself a Pyro model. Trace it inside `opened`."""

    model: Model
    net: DocumentNetwork
    topics: int
    options: Mapping[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)  # for what the model leaves unset
    dtype: torch.dtype = torch.float32
    device: torch.device = torch.device("cpu")  # noqa: RUF009  # immutable
    progress: bool | None = None
    outlined: bool = False  # whether to read the structure without reading all the data
    known_per_document: PerDocument | None = None  # from the whole network that was fitted
    for_posterior: bool = False  # which rule gives a default concentration that is not yet recorded

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with Choices(self.defaults, self.for_posterior):
            return hints.run(self.model, self.net, self.topics, self.options)

    @contextmanager
    def opened(self, seed: int = 0) -> Iterator["Problem"]:
        """A copy to work on in isolation. Modules get their parameter values back afterwards."""
        with isolated(seed, self.dtype, self.device):
            problem = replace(self)
            before = problem.params()
            try:
                yield problem
            finally:
                problem.set_params(before)

    @cached_property
    def structure(self) -> structure.Structure:
        model: Model = self
        if self.outlined and is_mapped(self.net):
            outline = pieces.outline(self.net)
            model = DefaultsFrom(self.net, outline)(replace(self, net=outline))
        run = structure.Inspection(model)

        def trace(net: DocumentNetwork, options: Mapping[str, Any]) -> tracing.Replay:
            other = replace(self, net=net, options=options, defaults=dict(self.defaults))
            return structure.Inspection(other)

        known = self.known_per_document or find_per_document(run, self.net, self.options, trace)
        return structure.read(run, self.net, self.options, known)

    @property
    def per_document(self) -> PerDocument:
        return self.known_per_document or self.structure.per_document

    @cached_property
    def tokens(self) -> float:
        return float(self.net.counts.sum())

    def params(self) -> dict[str, Tensor]:
        return {name: leaf.detach().clone() for name, leaf in self.structure.params.items()}

    def set_params(self, values: Mapping[str, Tensor]) -> None:
        for name, value in values.items():
            self.structure.params[name].data.copy_(value)

    def replay(self, point: Point) -> tracing.Replay:
        """Run the model at a point."""
        self.set_params(point.params)
        return tracing.replay(self, point.latents)

    def log_joint(self, point: Point) -> Tensor:
        """In float64, and differentiable in the point's latent values."""
        return tracing.total_log_density(self.replay(point).sites.values())

    @torch.no_grad()
    def shares(self, point: Point) -> dict[str, float]:
        """Each site's and factor's share of the log joint."""
        sites = self.replay(point).sites
        return {n: tracing.log_density(s).item() for n, s in sites.items() if tracing.is_scored(s)}

    @torch.no_grad()
    def tables(self, point: Point) -> tuple[Tensor, Tensor]:
        """theta and beta at a point."""
        theta, beta = self.structure.theta, self.structure.beta
        if theta and beta:
            return point.latents[theta], point.latents[beta]
        return structure.find_tables(self.replay(point), len(self.net), len(self.net.vocabulary))

    def pooled(self, site: str, numbers: Sequence[float]) -> np.ndarray:
        """Statistics of a site's rows, as a row for each process that holds some of them."""
        return np.array([numbers], float)

    @property
    def chosen(self) -> dict[str, Any]:
        """The weights and balances that are filled in for the model, as options of `pt.fit`."""
        return {name: x for name in CHOSEN_DEFAULTS if (x := self.defaults.get(name)) is not None}

    @property
    def unweighted(self) -> list[str]:
        """The factors whose weight is left to be chosen."""
        names = [name for name, factor in self.structure.links.items() if factor.weight is None]
        embeds = SITE in self.structure.others and "embedding_weight" in self.defaults
        return names + [SITE] * (embeds and self.defaults["embedding_weight"] is None)

    @property
    def link_settings(self) -> LinkSettings:
        """What `with_link_settings` recorded."""
        weights, balances, embedding = map(self.defaults.get, CHOSEN_DEFAULTS)
        weights, balances = (x if isinstance(x, Mapping) else {} for x in (weights, balances))
        sampled = self.defaults.get(_SAMPLED_WEIGHT, {})
        found = {n: LinkSetting(x, balances.get(n), sampled.get(n)) for n, x in weights.items()}
        return found | ({} if embedding is None else {SITE: LinkSetting(embedding)})

    def with_link_settings(self, settings: LinkSettings, sampling: bool = False) -> "Problem":
        """The same problem and initial values, with these factors set; as for a sampler or not."""
        problem = replace(self, defaults=dict(self.defaults))
        if SITE in settings:
            problem.defaults["embedding_weight"] = settings[SITE].weight
        if settings.keys() & self.structure.links:
            priors = [factor for factor in self.structure.links.values() if not factor.likelihood]
            given = {f.name: settings.get(f.name, LinkSetting(f.weight, f.balance)) for f in priors}
            for other in self.structure.other_links.values():  # or its network's name would match
                weight = 1.0 if other.weight is None else other.weight
                given[other.name] = LinkSetting(weight, other.balance)
            problem.defaults["link_weight"] = {n: x.weight for n, x in given.items()}
            problem.defaults["balance"] = {n: x.balance for n, x in given.items()}
            problem.defaults[_SAMPLED_WEIGHT] = {
                n: x.sampled_weight for n, x in given.items() if x.sampled_weight is not None
            }
        if sampling:
            problem = problem.with_sampled_weights()
        with torch.random.fork_rng([]):  # a fit that is given these settings draws the same
            links = replace(problem, known_per_document=self.per_document).structure.links
        vars(problem)["structure"] = replace(self.structure, links=links)
        return problem

    def defaults_for(self, purpose: str) -> dict[str, Any]:
        """The defaults, with unset concentrations chosen again by that rule of `ByPurpose`."""
        initial = {name: site.initial for name, site in self.structure.latents.items()}
        with torch.no_grad(), torch.random.fork_rng([]), DefaultsFor(purpose) as chosen:
            tracing.replay(replace(self, for_posterior=False), initial)
        return self.defaults | chosen.found

    def with_sampled_weights(self) -> "Problem":
        """The same problem with a sampler's link weights; itself if those are no different."""
        weights, sampled = self.defaults.get("link_weight"), self.defaults.get(_SAMPLED_WEIGHT)
        if not weights or not sampled or sampled.items() <= weights.items():
            return self
        return replace(self, defaults=self.defaults | {"link_weight": weights | sampled})

    def with_defaults_for(self, purpose: str) -> "Problem":
        """The same problem and initial values, with the `defaults_for` that purpose."""
        problem = replace(self, defaults=self.defaults_for(purpose))
        with torch.random.fork_rng([]):
            again = replace(problem, known_per_document=self.per_document).structure.latents
        latents = {
            n: replace(again[n], initial=s.initial) for n, s in self.structure.latents.items()
        }
        vars(problem)["structure"] = replace(self.structure, latents=latents)
        return problem

    def with_latents(self, latents: "dict[str, Latent]") -> "Problem":
        """The problem as a method should see it. A site left out keeps its starting value."""
        problem = replace(self)
        vars(problem)["structure"] = replace(self.structure, latents=latents)
        return problem

    def raised(self, names: Collection[str]) -> "Problem":
        """One more pseudo-count in these sites' constant Dirichlet priors.

        The mode then exists for any concentration, and is what the mean was before.
        """
        latents = dict(self.structure.latents)
        for name in names:
            if (site := latents[name]).concentration is not None:
                latents[name] = replace(site, concentration=site.concentration + 1 / site.scale)
        return self.with_latents(latents)

    @cached_property
    def per_document_options(self) -> dict[str, Any]:
        """The options that hold a row for each document, in the network's order."""
        names = (name for name in self.options if name in self.per_document.options)
        return {name: in_order(self.options[name], self.net.ids) for name in names}

    def on(self, net: DocumentNetwork, rows: np.ndarray | None = None) -> "Problem":
        """The same model on other documents: these rows of its own, or else all of them."""
        taken = {} if rows is None else self.per_document_options
        options = {name: rows_of(value, rows) for name, value in taken.items()}
        return replace(
            self, net=net, options={**self.options, **options}, known_per_document=self.per_document
        )
