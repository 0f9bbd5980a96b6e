"""The two distributions behind the building blocks."""

from typing import Any, ClassVar

import numpy as np
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from scipy import sparse
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ppl_topics.errors import ModelError
from ppl_topics.kernels import mixture
from ppl_topics.kernels.counts import Counts

MOST_DENSE_COUNTS = 2**28


def unexpanded(tensor: Tensor) -> Tensor:
    """`tensor` with every broadcast dimension cut back to size 1."""
    if tensor.requires_grad:
        return tensor
    return tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride())]


def log_normaliser(concentration: Tensor) -> Tensor:
    """-log B(concentration) in float64, computed once for each distinct row."""
    distinct = unexpanded(concentration).double()
    repeats = concentration.shape[-1] // distinct.shape[-1]
    return (distinct.sum(-1) * repeats).lgamma() - distinct.lgamma().sum(-1) * repeats


class Dirichlet(dist.Dirichlet):
    """Pyro's Dirichlet, without a log-gamma call for each entry of a broadcast concentration."""

    def expand(self, batch_shape: Any, _instance: Any = None) -> "Dirichlet":
        if tuple(batch_shape) == self.batch_shape:
            return self
        return Dirichlet(self.concentration.expand(*batch_shape, -1), validate_args=False)

    def precise_log_prob(self, value: Tensor) -> Tensor:
        """`log_prob` in float64, whatever the precision of `value`."""
        pseudo_counts = unexpanded(self.concentration) - 1
        # Where a softmax has underflowed, zero times -inf must not become NaN.
        logs = value.clamp(min=torch.finfo(value.dtype).tiny).log()
        terms = (pseudo_counts * logs).sum(-1, dtype=torch.float64)
        return terms + log_normaliser(self.concentration)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.precise_log_prob(value).to(value.dtype)


class WordCounts(Tensor):
    """A [documents, words] count tensor that stays sparse until a torch operation touches it."""

    counts: Counts
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls: Any, counts: Counts) -> "WordCounts":
        self = Tensor._make_wrapper_subclass(
            cls, counts.shape, dtype=counts.dtype, device=counts.device
        )
        self.counts = counts
        return self

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func is torch.ops.aten.detach.default:
            return WordCounts(args[0].counts)
        args, kwargs = tree_map_only(WordCounts, WordCounts._dense, (args, kwargs or {}))
        return func(*args, **kwargs)

    def _dense(self) -> Tensor:
        if self.numel() > MOST_DENSE_COUNTS:
            raise ModelError(
                f"The {list(self.shape)} word counts are too many for a dense tensor; "
                "use net.counts, or leave this site out."
            )
        return torch.tensor(self.counts.matrix.toarray(), dtype=self.dtype, device=self.device)

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"WordCounts(shape={self.counts.shape}, nonzeros={len(self.counts.words)})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return WordCounts, (self.counts,)


class WordMixture(dist.TorchDistribution):
    """Each document's words, drawn from the mixture theta_d @ beta (Eq 7).

    theta is [..., documents, topics] and beta is [..., topics, words]. A value is a
    [documents, words] count matrix. The density is that of the word sequence, so it has no
    multinomial coefficient. `lengths` says how many words `sample` draws for each document.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.nonnegative, 1)

    def __init__(self, theta: Tensor, beta: Tensor, lengths: Tensor) -> None:
        self.theta, self.beta, self.lengths = theta, beta, lengths
        leading = np.broadcast_shapes(theta.shape[:-2], beta.shape[:-2])
        super().__init__(torch.Size([*leading, theta.shape[-2]]), beta.shape[-1:], False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "WordMixture":
        if tuple(batch_shape) == self.batch_shape:
            return self
        return WordMixture(self.theta.expand(*batch_shape, -1), self.beta, self.lengths)

    def precise_log_prob(self, value: Tensor) -> Tensor:
        """`log_prob` in float64, whatever the precision of the parameters."""
        if isinstance(value, WordCounts):
            return mixture.log_likelihood(value.counts, self.theta, self.beta)
        return torch.xlogy(value, self.theta @ self.beta).sum(-1, dtype=torch.float64)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.precise_log_prob(value).to(self.theta.dtype)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        leading = (*sample_shape, *self.batch_shape[:-1])
        if not leading:
            return self._draw(self.theta, self.beta)
        thetas, betas = (x.expand(*leading, -1, -1).flatten(0, -3) for x in (self.theta, self.beta))
        draws = [self._draw(theta, beta) for theta, beta in zip(thetas, betas, strict=True)]
        return torch.stack(draws).unflatten(0, leading)

    def _draw(self, theta: Tensor, beta: Tensor) -> Tensor:
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        shares, words = (x.detach().double().cpu().numpy() for x in (theta, beta))
        lengths = self.lengths.round().long().cpu().numpy()
        by_topic = rng.multinomial(lengths, shares / shares.sum(1, keepdims=True)).T
        rows = np.concatenate([np.repeat(np.arange(len(shares)), n) for n in by_topic])
        columns = np.concatenate(
            [
                rng.choice(len(p), n.sum(), p=p / p.sum())
                for p, n in zip(words, by_topic, strict=True)
            ]
        )
        shape = len(shares), words.shape[1]
        matrix = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)
        return WordCounts(Counts(matrix, theta.dtype, theta.device))
