"""Words from logits, with the density and its gradients from one pass over runs of documents."""

from typing import Any

import torch
from torch import Tensor

from ppl_topics.kernels.counts import Counts
from ppl_topics.models.likelihoods import WordLikelihood, triplets_of_run
from ppl_topics.network import DocumentNetwork

_LEAST_LOG = -60.0  # denormal numbers are slow


class WordProduct(WordLikelihood):
    """Each word is drawn from softmax(theta_d @ logits), as in ProdLDA."""

    def __init__(self, net: DocumentNetwork, theta: Tensor, logits: Tensor) -> None:
        super().__init__(net, theta, logits.softmax(-1))
        self.logits = logits

    def log_probabilities(self, rows: slice) -> Tensor:
        return (self.theta[..., rows, :] @ self.logits).log_softmax(-1)

    def log_density(self, counts: Counts) -> Tensor:
        if self.theta.dim() > 2 or self.logits.dim() > 2:
            return super().log_density(counts)
        return _Density.apply(self.theta, self.logits, counts, list(self._runs()))


def _sweep(
    theta: Tensor, logits: Tensor, counts: Counts, runs: list[slice], weights: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Each document's density, its gradient in theta, and the `weights`' sum of those in logits."""
    density = theta.new_zeros(len(theta), dtype=torch.float64)
    by_theta, by_logits = torch.empty_like(theta), torch.zeros_like(logits)
    buffer = theta.new_empty(runs[0].stop, logits.shape[1])
    for rows in runs:
        documents, words, values = triplets_of_run(counts, rows)
        places = (documents - rows.start) * logits.shape[1] + words
        dense = torch.mm(theta[rows], logits, out=buffer[: rows.stop - rows.start])
        dense -= dense.amax(-1, keepdim=True)
        logs, totals = dense.take(places), dense.clamp_(min=_LEAST_LOG).exp_().sum(-1)
        density.index_add_(0, documents, (values * logs).double())
        density[rows] -= counts.lengths[rows] * totals.double().log()
        dense *= -(counts.lengths[rows] / totals)[:, None]
        dense.view(-1).index_add_(0, places, values)  # observed less expected counts
        by_theta[rows] = dense @ logits.T
        if weights is not None:
            by_logits.addmm_((theta[rows] * weights[rows, None]).T, dense)
    return density, by_theta, by_logits


class _Density(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, theta: Tensor, logits: Tensor, counts: Counts, runs: Any) -> Tensor:
        ctx.counts, ctx.runs = counts, runs
        ctx.save_for_backward(theta, logits)
        even = torch.ones_like(theta[:, 0]) if ctx.needs_input_grad[1] else None
        density, ctx.by_theta, ctx.by_logits = _sweep(theta, logits, counts, runs, even)
        return density

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Any:
        weights = upstream.to(ctx.by_theta)
        by_logits = ctx.by_logits * weights[0]
        if ctx.needs_input_grad[1] and (weights != weights[0]).any():
            theta, logits = ctx.saved_tensors
            by_logits = _sweep(theta, logits, ctx.counts, ctx.runs, weights)[2]
        return ctx.by_theta * weights[:, None], by_logits, None, None
