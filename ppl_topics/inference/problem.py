"""A model bound to its data and options: what every inference method is given."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.data.pieces import is_mapped
from ppl_topics.errors import InputError
from ppl_topics.inference import structure, tracing
from ppl_topics.inference.per_document import PerDocument, find_per_document, in_order, rows_of
from ppl_topics.inference.structure import Latent, Structure
from ppl_topics.inference.tracing import Choices, DefaultsFrom, isolated
from ppl_topics.models import hints
from ppl_topics.models.hints import SITE
from ppl_topics.models.priors import ByPurpose
from ppl_topics.models.settings import LinkSetting, LinkSettings, Settings, arguments, signature_of

Model = Callable[..., Any]


def require_model(model: Any) -> None:
    if not callable(model):
        raise InputError(f"The model must be a function such as pt.models.itopic, not {model!r}.")


class Point(NamedTuple):
    """A value for every latent site, and an unconstrained value for every `pyro.param`.

    Examples
    --------
    >>> fit.estimate.point.latents["theta"].shape
    torch.Size([60, 3])
    """

    latents: dict[str, Tensor]
    params: dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Problem:
    """A model with its data and options. Calling it runs the model; trace it inside `opened`.

    Attributes
    ----------
    model, net, topics, options, dtype, device, progress
        As the user gave them to `pt.fit`.
    settings : Settings
        What was chosen for the options that were left unset.
    encodings : dict
        What `priors.default` has worked out from the fitted documents, such as a column's levels.
    outlined : bool
        Whether to read the structure without reading all the data.
    known_per_document, known_structure
        What an earlier trace found, which is then not looked for again.

    Examples
    --------
    >>> with fit.problem.opened() as problem:
    ...     sorted(problem.shares(fit.estimate.point))
    ['beta', 'links', 'theta', 'words']
    """

    model: Model
    net: DocumentNetwork
    topics: int
    options: Mapping[str, Any] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    encodings: dict[str, Any] = field(default_factory=dict)
    dtype: torch.dtype = torch.float32
    device: torch.device = torch.device("cpu")  # noqa: RUF009  # immutable
    progress: bool | None = None
    outlined: bool = False
    known_per_document: PerDocument | None = None
    known_structure: Structure | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        passed, for_blocks = self._arguments
        with Choices(self.encodings, for_blocks):
            return hints.run(self.model, self.net, self.topics, passed)

    @cached_property
    def _arguments(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return arguments(self.model, self.options, self.settings)

    @contextmanager
    def opened(self, seed: int = 0) -> Iterator["Problem"]:
        """A copy to work on in isolation. Modules get their parameter values back afterwards."""
        with isolated(seed, self.dtype, self.device):
            problem = self.with_structure(None)
            before = problem.params()
            try:
                yield problem
            finally:
                problem.set_params(before)

    @cached_property
    def structure(self) -> Structure:
        if self.known_structure is not None:
            return self.known_structure
        model: Model = self
        if self.outlined and is_mapped(self.net):
            outline = pieces.outline(self.net)
            model = DefaultsFrom(self.net, outline)(replace(self, net=outline))
        run = structure.Inspection(model)

        def trace(net: DocumentNetwork, options: Mapping[str, Any]) -> tracing.Replay:
            other = replace(self, net=net, options=options, encodings=dict(self.encodings))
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
    def all_options(self) -> dict[str, Any]:
        """The user's options, and the settings that were chosen for the others."""
        return self.settings.filled_in(self.options)

    @property
    def stated_options(self) -> dict[str, Any]:
        """Those that are set, and any argument that the model works out from the documents."""
        named = signature_of(self.model).parameters
        own = {name: value for name, value in self.encodings.items() if name in named}
        return own | {name: x for name, x in self.all_options.items() if x is not None}

    @property
    def unweighted(self) -> list[str]:
        """The factors whose weight is left to be chosen."""
        names = [name for name, factor in self.structure.links.items() if factor.weight is None]
        asked = "embedding_weight" in self.structure.asked
        return names + [SITE] * (asked and self._arguments[1].get("embedding_weight") is None)

    def with_priors(self, purpose: str) -> "Problem":
        """With the unset priors chosen; concentrations by that rule of `ByPurpose`."""
        priors, unset = dict(self.settings.priors), self
        if priors:  # the blocks do not ask for what the model is given
            unset = self.with_settings(replace(self.settings, priors={}))
        for name, (rule, *inputs) in unset.structure.asked.items():
            if rule is None or unset._arguments[1].get(name) is not None:
                continue
            if isinstance(rule, ByPurpose):
                priors[name] = getattr(rule, purpose)(*inputs)
            elif name not in priors:
                priors[name] = rule(*inputs)
        return self.with_settings(replace(self.settings, priors=priors))

    def with_link_settings(self, chosen: LinkSettings) -> "Problem":
        """With these factors set. The others keep the weight that the model gives them."""
        settings, found = self.settings, self.structure
        if SITE in chosen:
            settings = replace(settings, embedding_weight=chosen[SITE].weight)
        is_left = "link_weight" in signature_of(self.model).parameters and found.other_links
        if chosen.keys() & found.links or (is_left and self.options.get("link_weight") is None):
            links = {
                name: chosen.get(
                    name, LinkSetting(1.0 if x.weight is None else x.weight, x.balance)
                )
                for name, x in (found.links | found.other_links).items()
                if not x.likelihood
            }
            settings = replace(settings, links=links)
        return self.with_settings(settings)

    def with_settings(self, settings: Settings) -> "Problem":
        """The model traced again under these settings. Its sites keep their initial values."""
        if settings == self.settings:
            return self
        problem, before = replace(self, settings=settings), self.structure.latents
        with torch.random.fork_rng([]):  # so a fit that is given these settings draws the same
            again = replace(self.on(self.net), settings=settings).structure
        latents = {
            n: replace(x, initial=before.get(n, x).initial) for n, x in again.latents.items()
        }
        return problem.with_structure(
            replace(again, latents=latents, findings=self.structure.findings)
        )

    def with_structure(self, known: Structure | None) -> Self:
        """A copy that takes this for its structure; with None, one that traces the model anew."""
        return replace(self, known_structure=known)

    def with_latents(self, latents: dict[str, Latent]) -> "Problem":
        """The problem as a method should see it. A site left out keeps its starting value."""
        return self.with_structure(replace(self.structure, latents=latents))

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
        untraced = replace(self, known_per_document=self.per_document, known_structure=None)
        return replace(untraced, net=net, options={**self.options, **options})
