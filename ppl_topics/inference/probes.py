"""Learning what a model's own code reads, by running it on changed data at a fixed random point."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.inference import tracing
from ppl_topics.inference.problem import Problem
from ppl_topics.models.likelihoods import WordCounts

_TRIAL_DOCUMENTS = 200

# By site: its value, if that is a plain tensor, and its share of the log joint.
Outcome = dict[str, tuple[Tensor | None, float]]


@contextmanager
def random_point(
    problem: Problem, rows: np.ndarray, spread: float = 1.0
) -> Iterator[dict[str, Tensor]]:
    """Latent values for these rows at a fixed random point; the parameters are moved there too."""
    before, latents = problem.params(), {}
    with torch.no_grad(), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)

        def noise(like: Tensor) -> Tensor:
            return spread * torch.randn(like.shape, device="cpu").to(like)

        for name, site in problem.structure.latents.items():
            centre = site.initial[rows] if site.per_document else site.initial
            if site.is_simplex:
                latents[name] = noise(centre).softmax(-1).clamp(min=1e-12)
            else:
                real = biject_to(site.support).inv(centre)
                latents[name] = biject_to(site.support)(real + 0.3 * noise(real))
        problem.set_params({name: x + 0.1 * noise(x) for name, x in before.items()})
        try:
            yield latents
        finally:
            problem.set_params(before)


def on_sample(problem: Problem, size: int) -> tuple[Problem, np.ndarray]:
    """The problem on about so many of its documents, or on all if it runs on no fewer."""
    rows = pieces.sample(problem.net, size, np.random.default_rng(0))
    if len(rows) < len(problem.net):
        part = problem.on(pieces.piece(problem.net, rows, len(rows), len(rows)), rows)
        with random_point(problem, rows) as latents:
            if _outcome(part, latents):
                return part, rows
    return problem, np.arange(len(problem.net))


def _outcome(problem: Problem, latents: dict[str, Tensor]) -> Outcome:
    """Empty if the model fails, as it can in any way on data that it did not expect."""
    with suppress(Exception):
        return {
            name: (
                _comparable(site["value"]),
                tracing.log_density(site).item(),
            )
            for name, site in tracing.replay(problem, latents).sites.items()
            if tracing.is_scored(site)
        }
    return {}


def _comparable(value: Tensor) -> Tensor | None:
    if isinstance(value, WordCounts):  # a number for each document stands for its words
        return torch.from_numpy(value.counts.matrix @ np.sqrt(np.arange(value.shape[1]) + 2))
    return value if type(value) is Tensor else None


def _changes(one: Outcome, other: Outcome) -> tuple[list[str], list[str]]:
    """The sites whose value differs, and the others whose density does."""
    observing, reading = [], [name for name in one if name not in other]
    for name in (name for name in one if name in other):
        (value, share), (other_value, other_share) = one[name], other[name]
        if value is not None and not np.array_equal(
            value.cpu(), torch.as_tensor(other_value).cpu(), True
        ):
            observing.append(name)
        elif share != other_share:
            reading.append(name)
    return observing, reading


def link_readers(problem: Problem) -> tuple[list[str], list[str]]:
    """The hand-written sites that observe the links, and those that only depend on them."""
    others = problem.structure.others
    if not others or not problem.net.links.nnz:
        return [], []
    with random_point(problem, np.arange(len(problem.net))) as latents:
        unlinked = problem.on(problem.net.with_links(None))
        observing, reading = _changes(_outcome(problem, latents), _outcome(unlinked, latents))
    return [name for name in observing if name in others], [n for n in reading if n in others]


def covariates(problem: Problem) -> list[str]:
    """The metadata columns that the model depends on, other than as observed responses."""
    part, rows = on_sample(problem, _TRIAL_DOCUMENTS)
    net: DocumentNetwork = part.net

    with random_point(problem, rows) as latents:
        usual = _outcome(part, latents)

        def matters(metadata: pd.DataFrame, may_fail: bool = False) -> bool:
            changed = _outcome(part.on(net._replace(metadata=metadata)), latents)
            return bool((changed or not may_fail) and _changes(usual, changed)[1])

        def is_covariate(column: str) -> bool:
            rolled, blank = net.metadata.copy(), net.metadata.drop(columns=column)
            rolled[column] = rolled[column].iloc[np.roll(range(len(net)), 1)].set_axis(net.ids)
            return matters(blank.reindex(columns=rolled.columns)) or matters(rolled, may_fail=True)

        return list(filter(is_covariate, net.metadata)) if matters(net.metadata[[]]) else []


def fingerprint(problem: Problem, latents: dict[str, Tensor]) -> dict[str, float]:
    """Each site's density and the size of its gradient, by which unsaved code is known."""
    with torch.enable_grad(), poutine.block():  # from the handlers of a method under way
        leaves = {name: value.detach().requires_grad_() for name, value in latents.items()}
        found = {}
        for name, site in tracing.replay(problem, leaves).sites.items():
            if tracing.is_scored(site):
                found[name] = (density := tracing.log_density(site)).item()
                if density.requires_grad and leaves:
                    pulls = torch.autograd.grad(
                        density, [*leaves.values()], retain_graph=True, materialize_grads=True
                    )
                    counts = (x.detach() * g for x, g in zip(leaves.values(), pulls, strict=True))
                    found[f"{name} gradient"] = sum(x.abs().double().sum().item() for x in counts)
    return found
