"""The log joint from one recorded run, without Pyro's handlers, which cost more than its sums.

It applies where every term left to score is a word mixture or a link factor on latent sites as
they are, and only for as long as it agrees with the model itself.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ppl_topics.inference import tracing
from ppl_topics.kernels import layout
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.mixture import fused_pass
from ppl_topics.models.distributions import WordCounts, WordMixture
from ppl_topics.models.link_term import LinkTerm

Scored = tuple[float, dict[str, Tensor]]  # a log density, and its gradient by site


@dataclass(frozen=True)
class _Words:
    counts: Counts
    theta: str
    beta: str

    def __call__(self, values: Mapping[str, Tensor]) -> Scored:
        each, by_theta, by_beta = fused_pass(self.counts, values[self.theta], values[self.beta])
        assert by_theta is not None and by_beta is not None
        return each.sum().item(), {self.theta: by_theta, self.beta: by_beta}


@dataclass(frozen=True)
class _Links:
    term: LinkTerm
    site: str

    def __call__(self, values: Mapping[str, Tensor]) -> Scored:
        leaf = values[self.site].detach().requires_grad_()
        total = replace(self.term, source=leaf, target=leaf).total()
        return total.item(), {self.site: torch.autograd.grad(total, leaf)[0]}


@dataclass(frozen=True)
class Shortcut:
    terms: list[tuple[float, _Words | _Links]]  # each with its scale
    constant: float

    @classmethod
    def of(cls, run: tracing.Replay, unscored: Collection[str]) -> "Shortcut | None":
        """From a run on leaves that require gradients; None if some other term depends on them."""
        holder = {id(value): name for name, value in run.latents.items()}
        terms: list[tuple[float, _Words | _Links]] = []
        constant = 0.0
        for name, site in run.sites.items():
            fn, words, term = site["fn"], site["value"], run.terms.get(name)
            if name in unscored:
                continue
            if not (density := tracing.log_density(site)).requires_grad:
                constant += density.item()
            elif site["mask"] is not None or isinstance(site["scale"], Tensor):
                return None
            elif term and term.source is term.target and id(term.source) in holder:
                terms.append((site["scale"], _Links(term, holder[id(term.source)])))
            elif (
                type(fn) is WordMixture
                and isinstance(words, WordCounts)
                and {id(fn.theta), id(fn.beta)} <= holder.keys()
                and layout.is_fusable(fn.theta, fn.beta)
            ):
                mixture = _Words(words.counts, holder[id(fn.theta)], holder[id(fn.beta)])
                terms.append((site["scale"], mixture))
            else:
                return None
        return cls(terms, constant)

    def __call__(self, values: Mapping[str, Tensor]) -> Scored:
        total = self.constant
        gradients: dict[str, Tensor] = {}
        for scale, term in self.terms:
            value, found = term(values)
            total += scale * value
            for name, gradient in found.items():
                scaled = gradient if scale == 1 else scale * gradient
                gradients[name] = gradients[name] + scaled if name in gradients else scaled
        return total, gradients
