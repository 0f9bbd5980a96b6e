"""What one trace tells about a model: its latent sites, parameters and link factors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import torch
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Dirichlet, Distribution, Independent, biject_to, constraints

from ppl_topics.errors import ModelError
from ppl_topics.inference.tracing import Replay, Site, is_scored
from ppl_topics.models.distributions import WordMixture, unexpanded
from ppl_topics.models.link_term import Potential


@dataclass(frozen=True)
class Latent:
    """An unobserved `pyro.sample` site."""

    name: str
    initial: Tensor  # a central value of the prior
    support: constraints.Constraint
    event_dim: int
    plates: tuple[Any, ...]
    scale: float
    concentration: Tensor | None  # of a Dirichlet prior that depends on nothing fitted
    axes: tuple[str, ...]  # the blocks name theirs: "document", "topic", "word"
    option: str | None  # the model option that sets the concentration
    per_document: bool

    @property
    def shape(self) -> torch.Size:
        return self.initial.shape

    @property
    def is_simplex(self) -> bool:
        return _is_simplex(self.support)

    @property
    def may_lack_mode(self) -> bool:
        """Whether it is a simplex whose concentration is below 1, or is not a constant."""
        known = self.concentration
        return self.is_simplex and (known is None or unexpanded(known).min().item() < 1)


@dataclass(frozen=True)
class LinkFactor:
    name: str
    network: str
    potential: Potential
    weight: float | None  # None when it is left to be chosen
    site: str | None  # the latent site that it acts on, if directly
    likelihood: bool = False  # of observed links, as in the RTM, rather than a prior


@dataclass(frozen=True)
class Structure:
    latents: dict[str, Latent]
    params: dict[str, Tensor]  # the unconstrained leaves, which are changed in place
    links: dict[str, LinkFactor]
    others: tuple[str, ...]  # observed sites and factors, apart from the words and the links
    theta: str | None  # the latent sites that hold the two tables, if they are sampled directly
    beta: str | None
    topics: int


def base_support(support: Any) -> Any:
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def _is_simplex(support: Any) -> bool:
    return isinstance(base_support(support), type(constraints.simplex))


def dirichlet_concentration(site: Site) -> Tensor | None:
    """The concentration of a site that is a plain Dirichlet."""
    fn = site["fn"]
    while isinstance(fn, Independent):
        fn = fn.base_dist
    return fn.concentration if isinstance(fn, Dirichlet) else None


class _Inspection(Replay):
    def _pyro_sample(self, msg: Site) -> None:
        if msg["name"] in self.sites:
            raise ModelError(f"The model has two sites named {msg['name']!r}.")
        if msg["value"] is None and not site_is_subsample(msg):
            msg["value"], msg["done"] = _central_value(msg).detach().requires_grad_(), True


def _central_value(site: Site) -> Tensor:
    fn = site["fn"]
    if fn.support.is_discrete:
        raise ModelError(f"The latent site {site['name']!r} is discrete; sum it out in the model.")
    bounds = vars(base_support(fn.support)).values()
    if any(isinstance(bound, Tensor) and bound.requires_grad for bound in bounds):
        raise ModelError(
            f"The bounds of {site['name']!r} depend on a fitted value; "
            "sample it between fixed bounds and rescale it in the model."
        )
    if _is_simplex(fn.support):
        shape = fn.batch_shape + fn.event_shape
        return torch.full((), 1 / shape[-1]).expand(shape)
    onto = biject_to(fn.support)
    try:
        return onto(onto.inv(fn.sample((15,))).median(0).values)
    except NotImplementedError:  # an improper prior
        return onto(torch.zeros(onto.inverse_shape(fn.batch_shape + fn.event_shape)))


def _latent(site: Site, documents: int, is_table: bool) -> Latent:
    value, axes = site["value"].detach(), site["infer"].get("axes", ())
    concentration = dirichlet_concentration(site)
    plain = site["mask"] is None and not isinstance(site["scale"], Tensor)
    constant = concentration is not None and plain and not concentration.requires_grad
    return Latent(
        name=site["name"],
        initial=value,
        support=site["fn"].support,
        event_dim=len(site["fn"].event_shape),
        plates=site["cond_indep_stack"],
        scale=site["scale"] if plain else 1.0,
        concentration=concentration.to(value) if constant and concentration is not None else None,
        axes=axes,
        option=site["infer"].get("option"),
        per_document=axes[0] == "document"
        if axes
        else value.shape[:1] == (documents,) and not is_table,
    )


def find_tables(run: Replay, documents: int, words: int) -> tuple[Tensor, Tensor]:
    """theta and beta: the sites of those names, or else what the words were drawn from."""
    named = [[run.sites[n]["value"] for n in ("theta", "beta") if n in run.sites]]
    mixtures = [s["fn"] for s in run.sites.values() if isinstance(s["fn"], WordMixture)]
    for pair in named + [[mixture.theta, mixture.beta] for mixture in mixtures]:
        if len(pair) == 2 and all(x.dim() == 2 and _sums_to_one(x.detach()) for x in pair):
            theta, beta = pair
            if theta.shape == (documents, len(beta)) and beta.shape[1] == words:
                return theta, beta
    raise ModelError(
        "The model must call blocks.words, or have sites named 'theta' [documents, topics] and "
        "'beta' [topics, words], with rows that sum to 1."
    )


def _sums_to_one(matrix: Tensor) -> bool:
    return abs(matrix[0].sum().item() - 1) < 1e-3


def _require_paired(site: Site) -> None:
    """Observations must pair off with their distribution, and not each meet every member."""
    fn, value = site["fn"], site["value"]
    if type(value) is not Tensor or not isinstance(fn, Distribution) or not value.numel():
        return
    members, given = fn.batch_shape, value.shape[: value.dim() - len(fn.event_shape)]
    try:
        paired = np.prod(np.broadcast_shapes(members, given)) in (members.numel(), given.numel())
    except ValueError:
        paired = False
    if not paired:
        raise ModelError(
            f"The site {site['name']!r} observes values of shape {list(value.shape)}, but its "
            f"distribution has shape {list(members + fn.event_shape)}."
        )


def inspect(model: Callable[[], Any], documents: int, words: int) -> Structure:
    """Trace the model once, inside a parameter-store scope of its own."""
    run = _Inspection({})
    with run, torch.enable_grad():
        model()
    for site in run.sites.values():
        if site["is_observed"] and is_scored(site):
            _require_paired(site)
    sampled = {name: site for name, site in run.sites.items() if not site["is_observed"]}
    holder = {id(site["value"]): name for name, site in sampled.items()}
    theta, beta = find_tables(run, documents, words)
    return Structure(
        latents={n: _latent(s, documents, s["value"] is beta) for n, s in sampled.items()},
        params=dict(pyro.get_param_store().named_parameters()),
        links={
            name: LinkFactor(
                name,
                term.network,
                term.potential,
                None
                if term.weight is None
                else torch.as_tensor(term.weight, dtype=torch.float64).item(),
                holder.get(id(term.source)),
                term.likelihood,
            )
            for name, term in run.terms.items()
        },
        others=tuple(
            name
            for name, site in run.sites.items()
            if site["is_observed"] and is_scored(site) and name not in run.terms
            if not isinstance(site["fn"], WordMixture)
        ),
        theta=holder.get(id(theta)),
        beta=holder.get(id(beta)),
        topics=len(beta),
    )
