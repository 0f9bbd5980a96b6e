"""What one trace tells about a model: its latent sites, parameters and link factors.

The blocks declare their axes. Questions that take a further run are in `per_document.py` (which raw
sites and options have a row for each document) and `probes.py` (all the others).
"""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyro
import torch
from pyro.poutine.util import site_is_subsample
from torch import Tensor, distributions
from torch.distributions import Dirichlet, Distribution, Independent, biject_to, constraints

from ppl_topics.data import DocumentNetwork
from ppl_topics.errors import ModelError
from ppl_topics.inference.per_document import PerDocument, has_own_labels
from ppl_topics.inference.tracing import Replay, Site, is_plain
from ppl_topics.kernels.counts import Counts
from ppl_topics.models.distributions import DocumentPlate, unexpanded
from ppl_topics.models.likelihoods import WordLikelihood
from ppl_topics.models.links import Potential
from ppl_topics.models.varying_words import Mixture


class Spread(NamedTuple):
    """The scale or concentration of a prior, where it depends on something fitted."""

    kind: str
    least: float  # of its entries, at the priors' central values
    sources: tuple[str, ...]  # the latent sites and parameters that it is computed from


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
    labels: dict[str, pd.Index]  # of the axes that are not the fitted network's own
    option: str | None  # the model option that sets the concentration
    per_document: bool
    spread: Spread | None
    mean_sources: tuple[str, ...]  # what its prior's location is computed from
    family: str  # "normal", or "dirichlet" for a word mixture's rows with a learned prior, or ""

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
    balance: float | None = None
    is_sum: bool = True  # of a term for each link, which a choice among alternatives is not


@dataclass(frozen=True)
class Structure:
    latents: dict[str, Latent]
    params: dict[str, Tensor]  # the unconstrained leaves, which are changed in place
    links: dict[str, LinkFactor]
    other_links: dict[str, LinkFactor]  # over a graph of their own, as of authors or words
    others: tuple[str, ...]  # observed sites and factors, apart from the words and `links`
    theta: str | None  # the latent sites that hold the two tables, if they are sampled directly
    beta: str | None
    theta_sources: tuple[str, ...]  # what theta is computed from
    topics: int
    per_document: PerDocument
    subsampled: tuple[str, ...]  # plates
    draws_noise: bool  # whether the model used a random generator itself
    module_params: frozenset[str]  # parameters of modules that the blocks read from the store
    asked: dict[str, tuple[Any, ...]]  # the settings that blocks asked for: a rule and its inputs
    findings: dict[Any, Any] = field(default_factory=dict)  # what `probes` have learned since
    held: frozenset[str] = frozenset()  # sites and parameters that a mode leaves at their start


def base_support(support: Any) -> Any:
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def _is_simplex(support: Any) -> bool:
    return isinstance(base_support(support), type(constraints.simplex))


def unwrapped(fn: Any) -> Any:
    """A distribution without its `to_event`."""
    while isinstance(fn, Independent):
        fn = fn.base_dist
    return fn


def unwrap(site: Site) -> None:
    """Undo `to_event`, so that the documents are a batch dimension, which can be masked."""
    while isinstance(fn := site["fn"], Independent):
        site["fn"] = fn.base_dist
        for key in ("mask", "scale"):
            if isinstance(site[key], Tensor):
                site[key] = site[key].reshape(site[key].shape + (1,) * fn.reinterpreted_batch_ndims)


def dirichlet_concentration(site: Site) -> Tensor | None:
    """The concentration of a site that is a plain Dirichlet."""
    fn = unwrapped(site["fn"])
    return fn.concentration if isinstance(fn, Dirichlet) else None


def spread_of(fn: Any) -> tuple[str, Tensor]:
    """A distribution's "scale" or its "concentration": what decides how sharp its peak is."""
    while hasattr(fn, "base_dist"):
        fn = fn.base_dist
    if hasattr(fn, "scale_tril"):
        return "scale", fn.scale_tril.diagonal(dim1=-2, dim2=-1)
    if hasattr(fn, "concentration1"):
        return "concentration", torch.minimum(fn.concentration1, fn.concentration0)
    kinds = (kind for kind in ("concentration", "scale") if hasattr(fn, kind))
    kind = next(kinds, "")
    return kind, torch.as_tensor(getattr(fn, kind, 1.0))


class Inspection(Replay):
    """A run at central values of the priors. Make it inside a parameter-store scope of its own."""

    def __init__(self, model: Callable[[], Any]) -> None:
        super().__init__({})
        self.module_params: set[str] = set()
        self.asked: dict[str, tuple[Any, ...]] = {}
        self.draws_noise, self.generators = False, _generators()
        with self, torch.enable_grad():
            model()
        self.draws_noise |= self.generators != _generators()

    def _pyro_sample(self, msg: Site) -> None:
        if msg["name"] in self.sites:
            raise ModelError(f"The model has two sites named {msg['name']!r}.")
        if msg["value"] is None and not site_is_subsample(msg):
            self.draws_noise |= self.generators != _generators()
            msg["value"], msg["done"] = _central_value(msg).detach().requires_grad_(), True
            self.generators = _generators()

    def _pyro_links(self, msg: Site) -> None:
        msg["args"][0].most_chunks = 1  # one chunk of links is enough to trace a potential

    def _pyro_setting(self, msg: Site) -> None:
        self.asked[msg["args"][0]] = msg["args"][1:] or (None,)

    def _pyro_module_param(self, msg: Site) -> None:
        self.module_params.add(msg["args"][0])


def _generators() -> tuple[Any, ...]:
    _, key, position, *_ = np.random.get_state()  # noqa: NPY002  # a user's model may draw from it
    states = [torch.get_rng_state()]
    if (device := torch.get_default_device()).type == "cuda":
        states.append(torch.cuda.get_rng_state(device))
    return *(x.numpy().tobytes() for x in states), key[0], position, random.getstate()[1][-1]


def _central_value(site: Site) -> Tensor:
    fn = site["fn"]
    if fn.support.is_discrete:
        raise ModelError(
            f"The latent site {site['name']!r} is discrete; to have it summed out, draw it with "
            'infer={"enumerate": "parallel"}.'
        )
    bounds = vars(base_support(fn.support)).values()
    if any(isinstance(bound, Tensor) and bound.requires_grad for bound in bounds):
        raise ModelError(
            f"The bounds of {site['name']!r} depend on a fitted value; "
            "sample it between fixed bounds and rescale it in the model."
        )
    if "initial" in site["infer"]:
        return site["infer"]["initial"].expand(fn.batch_shape + fn.event_shape).clone()
    if _is_simplex(fn.support):
        shape = fn.batch_shape + fn.event_shape
        return torch.full((), 1 / shape[-1]).expand(shape)
    onto = biject_to(fn.support)
    try:
        return onto(onto.inv(fn.sample((15,))).median(0).values)
    except NotImplementedError:  # an improper prior
        return onto(torch.zeros(onto.inverse_shape(fn.batch_shape + fn.event_shape)))


def _latent(
    run: Inspection, site: Site, net: DocumentNetwork, options: Mapping[str, Any], local: bool
) -> Latent:
    value, infer = site["value"].detach(), site["infer"]
    concentration = dirichlet_concentration(site)
    plain = site["mask"] is None and not isinstance(site["scale"], Tensor)
    constant = concentration is not None and plain and not concentration.requires_grad
    foreign = [axis for axis in infer.get("axes", ()) if not has_own_labels(site, axis, net)]
    names = {a: f"{site['name']}_{a}" if a in ("document", "word") else a for a in foreign}
    given, argument = infer.get("concentration"), infer.get("argument")
    takers = [key for key, x in options.items() if x is given and argument]
    kind, spread = spread_of(site["fn"])
    sources = run.sources(spread)
    return Latent(
        name=site["name"],
        initial=value,
        support=site["fn"].support,
        event_dim=len(site["fn"].event_shape),
        plates=site["cond_indep_stack"],
        scale=site["scale"] if plain else 1.0,
        concentration=concentration.to(value) if constant and concentration is not None else None,
        axes=tuple(names.get(axis, axis) for axis in infer.get("axes", ())),
        labels={names[axis]: infer["labels"][axis] for axis in foreign},
        option=argument if argument in takers or not takers else takers[0],
        per_document=local,
        spread=Spread(kind, spread.min().item(), sources) if sources else None,
        mean_sources=run.sources(vars(unwrapped(site["fn"])).get("loc")),
        family=_family(run, site) if is_plain(site) else "",
    )


def _family(run: Replay, site: Site) -> str:
    if isinstance(unwrapped(site["fn"]), distributions.Normal | distributions.MultivariateNormal):
        return "normal"
    is_learned = getattr(dirichlet_concentration(site), "requires_grad", False)
    return "dirichlet" if is_learned and mixtures_of(run, site["name"]) else ""


def word_likelihoods(run: Replay) -> dict[str, WordLikelihood]:
    return {n: s["fn"] for n, s in run.sites.items() if isinstance(s["fn"], WordLikelihood)}


def mixtures_of(run: Replay, name: str) -> list[tuple[Counts, Tensor, Tensor]]:
    """The counts, theta and beta of the mixtures that have this very site for one of the two."""
    found = (words for words in word_likelihoods(run).values() if isinstance(words, Mixture))
    each = (words.kernel_arguments(words.counts) for words in found)
    return [parts for parts in each if any(x is run.sites[name]["value"] for x in parts)]


def find_tables(run: Replay, documents: int, words: int) -> tuple[Tensor, Tensor]:
    """theta and beta: the sites of those names, or else what the words were drawn from."""
    named = [run.sites[n]["value"] for n in ("theta", "beta") if n in run.sites]
    for pair in chain([named], (fn.tables() for fn in word_likelihoods(run).values())):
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
    """Refuse a value and a distribution whose shapes broadcast to all pairs, as [n, 1] and [n]."""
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


def _require_one_term_each(site: Site) -> None:
    """Refuse a [documents, 1] site in a plate of documents, which expands it to a square."""
    plates, fn = {frame.dim: frame for frame in site["cond_indep_stack"]}, site["fn"]
    if -1 in plates and isinstance(plates[-1].name, DocumentPlate):
        sizes = enumerate(fn.batch_shape, -len(fn.batch_shape))
        if any(1 < size == plates[-1].size and dim not in plates for dim, size in sizes):
            raise ModelError(
                f"The site {site['name']!r} has shape {list(fn.batch_shape)}, which pairs every "
                "document with every other; drop its last axis of size 1, or use to_event."
            )


def _subsampled(site: Site) -> list[str]:
    frames = (frame for frame in site["cond_indep_stack"] if frame.vectorized)
    names = [frame.name for frame in frames if frame.full_size not in (None, frame.size)]
    if names and not site["is_observed"]:
        raise ModelError(
            f"The plate {names[0]!r} takes a subsample of the latent site {site['name']!r}: remove "
            "subsample_size, and for minibatches use SVI(batch_size=...)."
        )
    return names


def _number(value: float | Tensor | None) -> float | None:
    return None if value is None else torch.as_tensor(value, dtype=torch.float64).item()


def read(
    run: Inspection, net: DocumentNetwork, options: Mapping[str, Any], per_document: PerDocument
) -> Structure:
    subsampled = [name for site in run.sites.values() for name in _subsampled(site)]
    for site in run.scored.values():
        _require_one_term_each(site)
        if site["is_observed"]:
            _require_paired(site)
    sampled = {name: site for name, site in run.sites.items() if not site["is_observed"]}
    holder = {id(site["value"]): name for name, site in sampled.items()}
    theta, beta = find_tables(run, *net.counts.shape)
    local = per_document.sites - {holder.get(id(beta))}
    factors = {
        name: LinkFactor(
            name,
            term.network,
            term.potential,
            _number(term.weight),
            holder.get(id(term.source)),
            term.likelihood,
            _number(term.balance),
            term.is_sum,
        )
        for name, term in run.terms.items()
    }
    own = {
        name
        for name, term in run.terms.items()
        if term.network in net.link_sets and term.net.ids.equals(net.ids)
    }
    return Structure(
        latents={n: _latent(run, s, net, options, n in local) for n, s in sampled.items()},
        params=dict(pyro.get_param_store().named_parameters()),
        links={name: factor for name, factor in factors.items() if name in own},
        other_links={name: factor for name, factor in factors.items() if name not in own},
        others=tuple(
            name
            for name, site in run.scored.items()
            if site["is_observed"] and name not in own
            if not isinstance(site["fn"], WordLikelihood)
        ),
        theta=holder.get(id(theta)),
        beta=holder.get(id(beta)),
        theta_sources=run.sources(theta),
        topics=len(beta),
        per_document=per_document,
        subsampled=tuple(subsampled),
        draws_noise=run.draws_noise,
        module_params=frozenset(run.module_params),
        asked=run.asked,
    )
