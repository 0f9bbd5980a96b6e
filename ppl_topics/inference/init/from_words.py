"""A start for documents under topics that are already known."""

from typing import Any

import torch
from torch import Tensor

from ppl_topics.kernels import mixture
from ppl_topics.kernels.counts import Counts


def shares_by_words(
    counts: Counts, beta: Tensor, pseudo_counts: Tensor | float, steps: int
) -> Tensor:
    """[documents, topics], after some EM steps on a plain mixture. The model is not run."""
    theta = beta.new_full((counts.shape[0], len(beta)), 1 / len(beta))
    for _ in range(steps):
        shared_out = (theta * _gradient(counts, theta, beta)).add_(pseudo_counts)
        theta = shared_out.div_(shared_out.sum(-1, keepdim=True))
    return theta


def _gradient(counts: Counts, theta: Tensor, beta: Tensor) -> Any:
    if counts.fuses_with(theta, beta):
        return mixture.fused_pass(counts, theta, beta, (True, False))[1]
    leaf = theta.detach().requires_grad_()
    return torch.autograd.grad(mixture.log_likelihood(counts, leaf, beta).sum(), leaf)[0]
