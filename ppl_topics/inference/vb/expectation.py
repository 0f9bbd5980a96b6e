"""E_q[log joint], term by term, from runs of the model.

One run gives the terms that have a closed form: the words, Dirichlet priors, and potentials with
an `expected`. Any term that still depends on a latent value is averaged over a run for each draw.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import torch
from pyro.distributions.util import scale_and_mask
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.errors import ModelError, name_of
from ppl_topics.inference import tracing
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import dirichlet_concentration
from ppl_topics.inference.vb.factors import (
    Assigned,
    DirichletFactor,
    Factor,
    Noise,
    carrying,
    named,
)
from ppl_topics.models.distributions import log_normaliser
from ppl_topics.models.likelihoods import WordLikelihood, WordMixture
from ppl_topics.models.links import LinkTerm, link_arguments

_KINDS = ("mean", "log", "square")  # of moment

Factors = dict[str, Factor]  # by site name; a zbar goes by the key of its `Assigned`


def find_assignments(problem: Problem, point: Point) -> dict[str, Assigned]:
    """Each `zbar` of two latent sites that the words are drawn from. Any other stays untilted."""
    calls: list[Any] = []

    class Finder(tracing.Replay):
        def _pyro_zbar(self, msg: Any) -> None:
            calls.append(msg["args"][0])

    with Finder(point.latents) as run, torch.no_grad():
        problem()
    simplices = {n: point.latents[n] for n, s in problem.structure.latents.items() if s.is_simplex}
    found = {}
    observed = [_assigned(site["fn"], simplices) for site in run.sites.values()]
    for assigned in (_assigned(words, simplices) for words in calls):
        if assigned is not None and assigned in observed:
            found[f"zbar({assigned.theta}, {assigned.beta})"] = assigned
    return found


def _assigned(words: Any, values: dict[str, Tensor]) -> Assigned | None:
    """The two latent sites that a plain mixture is made of, if it is."""
    if not isinstance(words, WordMixture) or words.groups:
        return None
    theta, beta = named(values, words.theta), named(values, words.beta)
    return Assigned(theta, beta, words.counts) if theta and beta else None


def _is_linear_in_features(potential: Any) -> bool:
    """The two ends are independent, so such a potential needs only each row's mean features."""
    return getattr(getattr(potential, "of_features", None), "bilinear", False)


class _End:
    """One end's moments, laid side by side in `rows`. It notes which of them are read."""

    def __init__(self, rows: Tensor, kinds: tuple[str, ...], read: set[str]) -> None:
        parts = rows.chunk(len(kinds), -1) if len(kinds) > 1 else (rows,)
        self.parts, self.read = dict(zip(kinds, parts, strict=True)), read

    def __getattr__(self, kind: str) -> Tensor:
        if kind not in self.parts:
            raise AttributeError(f"Moments has {', '.join(_KINDS)}, and no {kind!r}.")
        self.read.add(kind)
        return self.parts[kind]


class Averaged:
    """Rewrites a link term to sum its potential's `expected`.

    After the first time, only the moments that were read are fetched for each link.
    """

    def __init__(self) -> None:
        self.read: tuple[set[str], set[str]] = set(), set()

    def rewrite(self, term: LinkTerm) -> None:
        potential: Any = term.potential
        kinds = [tuple(sorted(read)) or _KINDS for read in self.read]

        def expected(source: Tensor, target: Tensor, **columns: Tensor) -> Tensor:
            return potential.expected(*map(_End, (source, target), kinds, self.read), **columns)

        def packed(end: Any, wanted: tuple[str, ...]) -> Tensor:
            parts = [getattr(end.moments, kind).to(end.dtype) for kind in wanted]
            return parts[0] if len(parts) == 1 else torch.cat(parts, -1)

        expected.__name__ = f"{name_of(potential)}.expected"
        vars(expected)["link_arguments"] = lambda: link_arguments(potential)
        vars(expected)["bilinear"] = getattr(potential, "bilinear", False)
        alike = term.target is term.source and kinds[0] == kinds[1]
        term.potential, term.source = expected, packed(term.source, kinds[0])
        term.target = term.source if alike else packed(term.target, kinds[1])


class _Run(tracing.Replay):
    """One run at `latents`, which also holds the values of the zbars."""

    def __init__(
        self, owner: "Expectation", factors: Factors, latents: Any, wanted: Collection[str] | None
    ) -> None:
        super().__init__(latents)
        self.owner, self.factors, self.wanted = owner, factors, wanted
        self.simplices = {name: latents[name] for name in factors}
        self.features: dict[Any, Tensor] = {}  # several networks may share them
        self.keys: dict[Any, str] = {assigned: key for key, assigned in owner.assignments.items()}

    def _pyro_sample(self, msg: tracing.Site) -> None:
        super()._pyro_sample(msg)
        if isinstance(words := msg["fn"], WordLikelihood):
            tilted = self.keys.get(_assigned(words, self.simplices))

            def geometric(value: Tensor) -> Tensor:
                name = tilted if tilted and value is words.theta else named(self.simplices, value)
                return self.factors[name].geometric if name else value

            msg["fn"] = words.mean_field(geometric)

    def _pyro_zbar(self, msg: Any) -> None:
        if (key := self.keys.get(_assigned(msg["args"][0], self.simplices))) is not None:
            msg["value"] = self.latents[key]

    def _pyro_links(self, msg: Any) -> None:
        term = msg["args"][0]
        if self.wanted is not None and term.name not in self.wanted:
            msg["value"] = torch.zeros((), dtype=torch.float64)
        elif not term.is_sum:
            return
        elif hasattr(term.potential, "expected") and all(
            hasattr(end, "moments") for end in (term.source, term.target)
        ):
            self.owner.averaged[term.name].rewrite(term)
        elif term.source is term.target and _is_linear_in_features(term.potential):
            factor = getattr(term.source, "moments", None)
            if isinstance(factor, DirichletFactor):
                key = factor, term.potential.features
                if key not in self.features:
                    self.features[key] = factor.averaged(key[1], self.owner.noise)
                term.source = term.target = term.rows = self.features[key]
                term.potential = term.potential.of_features

    def scores(self) -> dict[str, Tensor]:
        with self:
            self.owner.problem()
        latents = self.owner.problem.structure.latents
        return {
            name: self._score(site)
            for name, site in self.scored.items()
            if self.wanted is None or name in self.wanted
            if name not in latents or latents[name].concentration is None
        }

    def _score(self, site: tracing.Site) -> Tensor:
        concentration, factor = dirichlet_concentration(site), self.factors.get(site["name"])
        if concentration is None or factor is None:
            return tracing.log_density(site)
        rows = ((concentration - 1) * factor.log).sum(-1) + log_normaliser(concentration)
        rows = rows.reshape(*site["fn"].batch_shape, -1).sum(-1)
        return scale_and_mask(rows, site["scale"], site["mask"]).sum()


class Expectation:
    """Dirichlet priors that depend on nothing fitted are left to the caller."""

    def __init__(self, problem: Problem, assignments: dict[str, Assigned], draws: int) -> None:
        self.problem, self.assignments, self.noise = problem, assignments, Noise(draws)
        self.averaged: dict[str, Averaged] = defaultdict(Averaged)
        latents = problem.structure.latents
        self.onto = {n: biject_to(s.support) for n, s in latents.items() if not s.is_simplex}
        self.needs: dict[str, set[str]] = {}  # term -> the latent values that it depends on
        self.with_params: set[str] = set()

    def classify(self, factors: Factors, point: Point) -> None:
        """Ask autograd what each term depends on, once the closed forms have been put in."""
        self.problem.set_params(point.params)
        values = {n: x.requires_grad_() for n, x in self._stand_ins(factors, point).items()}
        for name, term in _Run(self, factors, values, None).scores().items():
            self.needs[name] = set(tracing.sources(term, values))
            if tracing.sources(term, self.problem.structure.params):
                self.with_params.add(name)

    def moved_by_gradient_sites(self) -> set[str]:
        return self.with_params | {n for n, needs in self.needs.items() if needs & {*self.onto}}

    def _stand_ins(self, factors: Factors, point: Point) -> dict[str, Tensor]:
        """Values for the model's code to run on. No term that is scored depends on them."""
        values = {name: point.latents[name].detach() for name in self.onto}
        return values | {name: carrying(q.geometric, q) for name, q in factors.items()}

    def draws(self, factors: Factors, terms: Iterable[str]) -> dict[str, Tensor]:
        needed = set().union(*(self.needs[name] for name in terms))
        return {name: q.draws(name, self.noise) for name, q in factors.items() if name in needed}

    def terms(
        self,
        factors: Factors,
        draws: dict[str, Tensor],
        point: Point,
        spreads: dict[str, Tensor],
        wanted: Collection[str],
    ) -> dict[str, Tensor]:
        """`point` holds the parameters and the other sites' centres, `spreads` their log scales."""
        self.problem.set_params(point.params)
        stand_ins = self._stand_ins(factors, point)
        exact = {name for name in wanted if not self.needs[name]}
        terms = _Run(self, factors, stand_ins, exact).scores() if exact else {}
        if len(exact) == len(wanted):
            return terms
        draws, drawn, count = dict(draws), set(wanted) - exact, self.noise.count
        for name, onto in self.onto.items():
            centre = onto.inv(point.latents[name])
            normal = self.noise.normal(name, centre.shape)
            unconstrained = (centre + spreads[name].exp() * normal).to(centre.dtype)
            draws[name] = onto(unconstrained)
            stretch = onto.log_abs_det_jacobian(unconstrained, draws[name])
            terms[name] = stretch.sum(dtype=torch.float64) / count
        # `detach` drops a stand-in's moments, whose closed forms hold only for linear terms.
        plain = {name: value.detach() for name, value in stand_ins.items()}
        apart = {name: values.unbind() for name, values in draws.items()}
        for index in range(count):
            values = plain | {name: each[index] for name, each in apart.items()}
            for name, term in _Run(self, factors, values, drawn).scores().items():
                terms[name] = terms.get(name, 0.0) + term / count
        return terms


def require_finite(terms: dict[str, Tensor]) -> None:
    for name, term in terms.items():
        if not term.isfinite():
            raise ModelError(f"The expected log density of {name!r} is {term.item()}.")
