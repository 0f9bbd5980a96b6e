"""A Dirichlet site with a fitted concentration, integrated out given its expected word counts."""

from dataclasses import replace

import torch
from torch import Tensor

from ppl_topics.inference import tracing
from ppl_topics.inference.em.simplex_sites import SimplexSite
from ppl_topics.inference.em.stepper import State
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import Latent, dirichlet_concentration, word_likelihoods
from ppl_topics.kernels import mixture
from ppl_topics.kernels.counts import Counts
from ppl_topics.models.distributions import log_normaliser
from ppl_topics.models.varying_words import Mixture

_SMALL = 0.2  # set on planted corpora, with concentrations from 0.1 to 2


def mixtures_of(run: tracing.Replay, name: str) -> list[tuple[Counts, Tensor, Tensor]]:
    """The counts, theta and beta of the mixtures that have this very site for one of the two."""
    found = (words for words in word_likelihoods(run).values() if isinstance(words, Mixture))
    each = (words.kernel_arguments(words.counts) for words in found)
    return [parts for parts in each if any(x is run.sites[name]["value"] for x in parts)]


class DirichletRows(SimplexSite):
    """Its value shares the words out, and `mean` turns that into the posterior mean.

    The concentration is fitted to the Dirichlet-multinomial. Each count is taken to be Poisson
    about its expectation: as a plain fraction, a small one would count as a topic in use.
    """

    kept = (*SimplexSite.kept, "words")

    def __init__(self, problem: Problem, site: Latent, new: Tensor | None) -> None:
        super().__init__(problem, replace(site, concentration=torch.ones(site.shape)), new)
        self.name, self.words = site.name, torch.zeros(site.shape[:-1], dtype=torch.float64)

    def follow(self, site: tracing.Site) -> None:
        self.prior = _concentration(site).detach()
        self.set_concentration(_pseudo_counts(self.prior) + 1)

    def mean(self, value: Tensor) -> Tensor:
        pseudo = _pseudo_counts(self.prior)
        counts = value * (self.words[..., None].to(value) + pseudo.sum(-1, keepdim=True))
        counts = counts + (self.prior - pseudo)
        return counts / counts.sum(-1, keepdim=True)

    def refresh(self, state: State, run: tracing.Replay) -> float:
        """Count the words at the state, where `run` was made. Returns log ∫ less the peak."""
        x, prior = state.point.latents[self.name], _concentration(run.sites[self.name]).detach()
        leaf = x.detach()
        counts = leaf * sum(_gradient(x, *parts) for parts in mixtures_of(run, self.name))
        self.used = (-counts).expm1_().neg_().clamp_(min=1e-20)  # the chance of any word at all
        self.if_used = counts / self.used
        self.words = counts.sum(-1, dtype=torch.float64)
        evidence = log_normaliser(prior) - log_normaliser((pseudo := _pseudo_counts(prior)) + 1)
        posterior = prior + counts
        rest = posterior.lgamma() - (pseudo + counts) * leaf.log()
        total = rest.sum(-1, dtype=torch.float64) - posterior.sum(-1, dtype=torch.float64).lgamma()
        return (evidence + total).sum().item()

    def expected_log_prior(self, site: tracing.Site) -> Tensor:
        prior = _concentration(site)
        total = prior.sum(-1, dtype=torch.float64)
        by_row = total.lgamma() - (total + self.words).lgamma()
        by_entry = self.used * ((prior + self.if_used).lgamma() - prior.lgamma())
        return by_entry.sum(dtype=torch.float64) + by_row.sum()


def _pseudo_counts(concentration: Tensor) -> Tensor:
    """A topic that is barely in use has a posterior piled up at 0, and takes fewer words than its
    mean share would. Where the words are silent about it, it acts as the concentration squared."""
    return concentration.square() / (concentration + _SMALL)


def _concentration(site: tracing.Site) -> Tensor:
    """One row, if they are all the same."""
    concentration = dirichlet_concentration(site)
    assert concentration is not None
    shared = concentration.dim() > 1 and not concentration.stride(0)
    return concentration[:1] if shared else concentration


def _gradient(table: Tensor, counts: Counts, theta: Tensor, beta: Tensor) -> Tensor:
    with torch.enable_grad():
        leaf = table.detach().requires_grad_()
        theta, beta = (leaf if x is table else x.detach() for x in (theta, beta))
        return torch.autograd.grad(mixture.log_likelihood(counts, theta, beta).sum(), leaf)[0]
