"""Making a start agree with what priors and node factors ask for: seed words, known topics."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ppl_topics.inference import tracing
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.models.distributions import unexpanded

_MOST_SEEDED = 0.25  # of the vocabulary; a preference about more words is no list of seeds


def pseudo_counts(problem: Problem) -> dict[str, Tensor]:
    """For "theta" and "beta": x * dlogp/dx at the simplex's centre, less words and links."""
    structure = problem.structure
    tables = {n: key for n, key in ((structure.theta, "theta"), (structure.beta, "beta")) if n}
    priors = [structure.latents[name].concentration for name in tables]
    if not tables or (
        not structure.others and all(p is not None and unexpanded(p).numel() == 1 for p in priors)
    ):
        return {}
    centre = {name: site.initial for name, site in structure.latents.items()}
    leaves = {name: centre[name].clone().requires_grad_() for name in tables}
    sites = problem.replay(Point({**centre, **leaves}, {})).sites
    total = torch.stack([tracing.log_density(sites[n]) for n in (*tables, *structure.others)]).sum()
    gradients = torch.autograd.grad(total, list(leaves.values()))
    return {
        key: (centre[name] * gradient).nan_to_num(0, 0, 0)
        for (name, key), gradient in zip(tables.items(), gradients, strict=True)
    }


def order_asked_for(asked: dict[str, Tensor], theta: Tensor, beta: Tensor) -> list[int]:
    """The numbering of the start's topics that the pseudo-counts score best; [] if all tie."""
    score = torch.zeros(len(beta), len(beta))
    if "theta" in asked:
        score += asked["theta"].T @ theta.log()
    if "beta" in asked:
        score += asked["beta"] @ beta.log().T
    if (score - score[0]).abs().max() <= 1e-4 * score.abs().max():
        return []
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(score.cpu().numpy(), maximize=True)[1].tolist()


def room_for_seeds(asked: Tensor, counts: sparse.csr_array, theta: Tensor) -> Tensor | None:
    """Another theta, if some seeded topic is not the one that uses its seeds most.

    Such a topic starts afresh from the documents that have its seeds, and its former documents
    are shared among the topics without seeds.
    """
    excess = (asked - asked.min(0).values).cpu().numpy()
    seeds = excess > 1e-3 * excess.max()
    if not 0 < seeds.any(0).mean() <= _MOST_SEEDED:
        return None
    uses, shares = counts @ seeds.T.astype(counts.dtype), theta.cpu().numpy().copy()
    astray = uses.any(0) & ((uses.T @ shares).argmax(1) != np.arange(len(seeds)))
    if not astray.any():
        return None
    # Each seed is weighed by its rarity, so that a common one does not claim every document.
    claims = uses / uses.sum(0).clip(min=1)
    claimed = uses.any(1) & astray[claims.argmax(1)]
    shares[:, astray] = 0
    unseeded = ~uses.any(0)
    shares += (1 - shares.sum(1, keepdims=True)).clip(min=0) * unseeded / max(unseeded.sum(), 1)
    shares[claimed] = np.eye(len(seeds))[claims[claimed].argmax(1)]
    return torch.tensor(shares).to(theta)
