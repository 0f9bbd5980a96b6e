"""What one trace tells about a model: its latent sites, parameters and link factors.

The blocks declare their axes. Whether a raw site or an option has a row for each document is found
by running the model on other documents. `probes.py` asks every other question that takes a run.
"""

import random
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, combinations, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyro
import torch
from pyro import poutine
from pyro.poutine.util import site_is_subsample
from torch import Tensor, distributions
from torch.autograd.graph import get_gradient_edge
from torch.distributions import Dirichlet, Distribution, Independent, biject_to, constraints

from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.errors import ModelError
from ppl_topics.inference.tracing import Replay, Site, is_plain, is_scored, total_log_density
from ppl_topics.kernels.counts import Counts
from ppl_topics.models.distributions import DocumentPlate, unexpanded
from ppl_topics.models.likelihoods import WordLikelihood
from ppl_topics.models.links import Potential
from ppl_topics.models.varying_words import Mixture

_TRIAL_DOCUMENTS = 23
_MOST_TRIALS = 32

Result = TypeVar("Result")
Trace = Callable[[DocumentNetwork, Mapping[str, Any]], Replay]  # on a network and options


@dataclass(frozen=True)
class Failure:
    """What a user's code raised on input that a probe made up. Its text goes in a refusal."""

    error: Exception

    def __str__(self) -> str:
        cause = str(self.error).strip().partition("\n")[0].rstrip(".")
        return f"{type(self.error).__name__}: {cause}"


def attempt(work: Callable[..., Result], *arguments: Any) -> Result | Failure:
    try:
        return work(*arguments)
    except Exception as error:  # a model can fail in any way on data that it did not expect
        return Failure(error)


class PerDocument(NamedTuple):
    sites: frozenset[str]
    options: frozenset[str]
    priors: frozenset[str]  # those of the options that a block takes as a concentration
    failure: str = ""  # why the model does not run on other documents, so that these are unverified


def in_order(value: Any, ids: pd.Index) -> Any:
    """An option with a row for each of these documents, by id or by position; or else None."""
    if isinstance(value, pd.DataFrame | pd.Series):
        table = value.set_axis(value.index.astype(str))
        if table.index.is_unique and ids.isin(table.index).all():
            return table.loc[ids]
    if isinstance(value, list):
        with suppress(ValueError):  # ragged
            return np.asarray(value) if len(value) == len(ids) else None
        return np.fromiter(value, object)
    return value if getattr(value, "shape", ())[:1] == (len(ids),) else None


def rows_of(value: Any, rows: Any) -> Any:
    return value.iloc[rows] if hasattr(value, "iloc") else value[rows]


def has_own_labels(site: Any, axis: str, net: DocumentNetwork) -> bool:
    """Whether a declared axis runs over the fitted network's documents or words, not another's."""
    labels = site["infer"].get("labels", {}).get(axis)
    own = {"document": net.ids, "word": net.vocabulary}.get(axis)
    return labels is None or labels is own or (own is not None and labels.equals(own))


def find_per_document(
    run: Replay,
    net: DocumentNetwork,
    options: Mapping[str, Any],
    trace: Trace,
) -> PerDocument:
    """`run` is the model's trace on `net`, and `trace` makes one on any network and options."""
    sites, priors, consumed, unsure = set(), set(), set(), {}
    for name, site in run.sites.items():
        if site["is_observed"]:
            continue
        axes, given = site["infer"].get("axes"), site["infer"].get("concentration")
        if not axes:
            if site["value"].shape[:1] == (len(net),):
                unsure[name] = site["value"].shape
            continue
        taken = {key for key, value in options.items() if value is given and given is not None}
        consumed |= taken
        if axes[0] == "document" and has_own_labels(site, "document", net):
            sites.add(name)
            if np.ndim(given) == 2 and in_order(given, net.ids) is not None:
                priors |= taken
    ordered = {key: in_order(x, net.ids) for key, x in options.items() if key not in consumed}
    candidates = [key for key, value in ordered.items() if value is not None]
    assumed = frozenset({*sites, *unsure}), frozenset({*priors, *candidates})
    found = PerDocument(*assumed, frozenset(priors))
    if not unsure and not candidates:
        return found
    trial = _Trial(net, options, trace)
    # The model may need some of them whole, as it would a list of as many words.
    spared = (
        some for size in range(len(candidates) + 1) for some in combinations(candidates, size)
    )
    for whole in islice(spared, _MOST_TRIALS):
        cut = found.options - set(whole)
        if not isinstance(other := attempt(trial.run, cut), Failure):
            shapes = {name: site["value"].shape for name, site in other.sites.items()}
            sites |= {name for name, shape in unsure.items() if shapes.get(name) != shape}
            for key in sorted(cut - priors):
                if attempt(trial.is_shared, key, cut, sites, other) is True:
                    cut -= {key}
            return PerDocument(frozenset(sites), cut, found.priors)
        found = found._replace(failure=found.failure or str(other))
    return found


class _Trial:
    """Runs of a model on a few of its documents, with some options cut to their rows."""

    def __init__(self, net: DocumentNetwork, options: Mapping[str, Any], trace: Trace) -> None:
        self.net, self.options, self.trace = net, options, trace
        self.rows = np.arange(_TRIAL_DOCUMENTS + (len(net) == _TRIAL_DOCUMENTS)) % len(net)

    def run(self, cut: Collection[str], order: int = 1) -> Replay:
        net, rows = self.net, self.rows[::order].copy()
        taken = {key: rows_of(in_order(self.options[key], net.ids), rows) for key in cut}
        with pyro.get_param_store().scope(), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            return self.trace(
                pieces.piece(net, rows, len(rows), len(rows)), {**self.options, **taken}
            )

    def is_shared(self, key: str, cut: frozenset[str], local: Collection[str], run: Replay) -> bool:
        """Whether cutting the option changes the density, and reversing the documents does not."""
        generator, latents = torch.Generator().manual_seed(0), {}
        for name, site in run.sites.items():
            if not site["is_observed"]:
                real = (onto := biject_to(site["fn"].support)).inv(site["value"].detach())
                noise = torch.randn(real.shape, generator=generator, device="cpu")
                latents[name] = onto(real + noise.to(real))

        def density(cut: Collection[str], order: int = 1) -> float:
            values = {n: x.flip(0) if n in local and order < 0 else x for n, x in latents.items()}
            with poutine.condition(data=values):
                return total_log_density(self.run(cut, order).sites.values()).item()

        whole, reversed_whole = density(cut - {key}), density(cut - {key}, -1)
        return abs(whole - density(cut)) > 1e-3 + 100 * abs(whole - reversed_whole)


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

    def sources(self, value: Any) -> tuple[str, ...]:
        """The latent sites and parameters that a value of this run is computed from."""
        if not getattr(value, "requires_grad", False):
            return ()
        seen, waiting = set(), [get_gradient_edge(value).node]
        while waiting:
            if (node := waiting.pop()) not in seen:
                seen.add(node)
                waiting += [parent for parent, _ in node.next_functions if parent is not None]
        leaves = {n: site["value"] for n, site in self.sites.items() if not site["is_observed"]}
        leaves |= pyro.get_param_store().named_parameters()
        tracked = {name: leaf for name, leaf in leaves.items() if leaf.requires_grad}
        return tuple(name for name, x in tracked.items() if get_gradient_edge(x).node in seen)

    def _pyro_sample(self, msg: Site) -> None:
        if msg["name"] in self.sites:
            raise ModelError(f"The model has two sites named {msg['name']!r}.")
        if msg["value"] is None and not site_is_subsample(msg):
            self.draws_noise |= self.generators != _generators()
            msg["value"], msg["done"] = _central_value(msg).detach().requires_grad_(), True
            self.generators = _generators()

    def _pyro_links(self, msg: Site) -> None:
        msg["args"][0].most_chunks = 1  # some links show what a potential does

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
        raise ModelError(f"The latent site {site['name']!r} is discrete; sum it out in the model.")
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


def _require_one_term_each(site: Site) -> None:
    """In a plate of documents, a column of values meets the plate's row: documents by documents."""
    plates, fn = {frame.dim: frame for frame in site["cond_indep_stack"]}, site["fn"]
    if -1 in plates and isinstance(plates[-1].name, DocumentPlate) and is_scored(site):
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
    for site in run.sites.values():
        _require_one_term_each(site)
        if site["is_observed"] and is_scored(site):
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
            for name, site in run.sites.items()
            if site["is_observed"] and is_scored(site) and name not in own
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
