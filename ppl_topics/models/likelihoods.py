"""Word likelihoods: what every method, score and export asks about a document's words."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, final
from weakref import WeakKeyDictionary

import numpy as np
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from scipy import sparse
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ppl_topics import _compat
from ppl_topics.data import DocumentNetwork
from ppl_topics.data.matrices import compact, kept_entries
from ppl_topics.errors import InputError, ModelError
from ppl_topics.kernels import mixture
from ppl_topics.kernels.counts import Counts
from ppl_topics.kernels.mixture import draw_counts
from ppl_topics.models import tensors
from ppl_topics.models.encodings import Groups

MOST_DENSE_COUNTS = 2**28
DENSE_CHUNK = 2**19  # documents times words
_LEAST_LOG = -60.0  # denormal numbers are slow
_BURSTINESS_RANGE, _FREE_STEPS = (1e-6, 1.0), 3
_MOST_USES = 32  # of a word in a document, that the kernel scores one by one
_USES: WeakKeyDictionary[Counts, tuple[Counts, Tensor, Tensor, Counts]] = WeakKeyDictionary()


class WordCounts(_compat.StoragelessTensor):
    """A [documents, words] count tensor that stays sparse until a torch operation touches it."""

    counts: Counts

    @staticmethod
    def __new__(cls: Any, counts: Counts) -> "WordCounts":
        self = cls.shaped(counts.shape, counts.dtype, counts.device)
        self.counts = counts
        return self

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func is torch.ops.aten.detach.default:
            return WordCounts(args[0].counts)
        args, kwargs = _compat.map_instances(WordCounts, WordCounts._dense, (args, kwargs or {}))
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


def triplets_of_run(counts: Counts, rows: slice) -> tuple[Tensor, ...]:
    """Document, word and count of each nonzero in a run of the documents."""
    span = slice(counts.pointers[rows.start], counts.pointers[rows.stop])
    return tuple(column[span] for column in counts.triplets)


class WordLikelihood(dist.TorchDistribution):
    """The distribution of each document's sequence of words. Observe it with `blocks.observe`.

    A subclass defines `log_probabilities`, and the rest follows from that. One whose words are not
    independent, or that has a faster way, defines `log_density` and `draw` instead.

    Parameters
    ----------
    net : DocumentNetwork
        Gives the counts.
    theta, beta : Tensor
        [..., documents, topics] and [..., topics, words]. They become the fit's tables, unless the
        model has sites of those names.

    Examples
    --------
    >>> class Mixture(blocks.WordLikelihood):
    ...     def log_probabilities(self, rows):
    ...         return (self.theta[..., rows, :] @ self.beta).log()
    >>> Mixture(net, fit.values["theta"], fit.values["beta"]).batch_shape
    torch.Size([60])
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.nonnegative, 1)

    def __init__(self, net: DocumentNetwork, theta: Tensor, beta: Tensor) -> None:
        self.net, self.theta, self.beta = net, theta, beta
        self.counts = tensors.counts(net, theta)
        leading = np.broadcast_shapes(theta.shape[:-2], self._leading_of_beta())
        super().__init__(torch.Size([*leading, len(net)]), torch.Size(net.counts.shape[1:]), False)

    def _leading_of_beta(self) -> torch.Size:
        return self.beta.shape[:-2]

    def log_probabilities(self, rows: slice) -> Tensor:
        """[..., rows, words]: the log probability of each word in a run of the documents."""
        raise ModelError(
            f"{type(self).__name__} must define log_probabilities, or both log_density and draw."
        )

    def log_density(self, counts: Counts) -> Tensor:
        """[..., documents] in float64: the log probability of one ordering of these words.

        `counts.triplets` has each nonzero's document, word and count, and `counts.lengths` each
        document's total. Only one run of documents is dense at a time, going backward too.
        """

        def of_run(rows: slice) -> Tensor:
            documents, words, values = triplets_of_run(counts, rows)
            logs, documents = self.log_probabilities(rows), documents - rows.start
            terms = (values * logs[..., documents, words]).double()
            return terms.new_zeros(logs.shape[:-1]).index_add(-1, documents, terms)

        if len(runs := list(self._runs())) == 1:
            return of_run(runs[0])
        options: Any = {"use_reentrant": False, "preserve_rng_state": False}
        return torch.cat([checkpoint(of_run, rows, **options) for rows in runs], -1)

    def held_out_log_density(self, held: Counts) -> Tensor:
        """[documents]: the log probability of further words, given each document's own."""
        both = Counts(compact(self.counts.matrix + held.matrix), held.dtype, held.device)
        return self.log_density(both) - self.log_density(self.counts)

    def draw(self, rng: np.random.Generator, at: tuple[int, ...] = ()) -> sparse.csr_array:
        """New counts, as many for each document as it has. `at` indexes any leading dimensions."""
        parts = []
        for rows in self._runs():
            chances = self._member(self.log_probabilities(rows).exp(), at)
            parts.append(sparse.csr_array(rng.multinomial(self._lengths[rows], chances)))
        return sparse.vstack(parts, format="csr")

    def mean_field(self, geometric: Callable[[Tensor], Tensor]) -> Self:
        """For `vb`: a likelihood whose density bounds this one's expectation, if there is one.

        `geometric(x)` is exp(E log x) where x is a latent simplex site, and otherwise x. Whatever
        still depends on a latent value is averaged over draws.
        """
        return self

    def tables(self) -> tuple[Tensor, Tensor]:
        return self.theta, self.beta

    def _runs(self) -> Iterator[slice]:
        documents, words = self.counts.shape
        size = max(1, DENSE_CHUNK // words)
        return (slice(at, min(at + size, documents)) for at in range(0, documents, size))

    @property
    def _lengths(self) -> np.ndarray:
        return self.counts.lengths.round().long().cpu().numpy()

    def _member(self, rows: Tensor, at: tuple[int, ...], dimensions: int = 2) -> np.ndarray:
        """Probabilities at one leading index, as NumPy's samplers want them."""
        member = rows.detach().expand(*self.batch_shape[:-1], *rows.shape[-dimensions:])[at]
        values = member.double().cpu().numpy()
        return values / values.sum(-1, keepdims=True)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Self:
        if tuple(batch_shape) == self.batch_shape:
            return self
        expanded = copy.copy(self)
        dist.TorchDistribution.__init__(expanded, torch.Size(batch_shape), self.event_shape, False)
        return expanded

    def precise_log_prob(self, value: Tensor) -> Tensor:
        """`log_prob` in float64, whatever the precision of the parameters."""
        if isinstance(value, WordCounts):
            density = self.log_density(value.counts)
            return density if len(self.batch_shape) == 1 else density.expand(self.batch_shape)
        leading = np.broadcast_shapes(value.shape[:-2], self.batch_shape[:-1])
        each = []
        for at in np.ndindex(leading):
            matrix = sparse.csr_array(value.expand(*leading, -1, -1)[at].cpu().numpy())
            density = self.log_density(Counts(matrix, self.counts.dtype, self.counts.device))
            each.append(density.expand(*leading, -1)[at])
        return torch.stack(each).reshape(*leading, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.precise_log_prob(value).to(self.counts.dtype)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        leading, draws = (*sample_shape, *self.batch_shape[:-1]), []
        for at in np.ndindex(leading):
            rng = np.random.default_rng(int(torch.randint(2**62, ())))
            matrix = compact(sparse.csr_array(self.draw(rng, at[len(sample_shape) :]), dtype=float))
            draws.append(WordCounts(Counts(matrix, self.counts.dtype, self.counts.device)))
        return torch.stack([*draws]).unflatten(0, leading) if leading else draws[0]


@final
class WordMixture(WordLikelihood):
    """Each word is drawn from the mixture theta_d @ beta (Eq 7), on the fused kernel.

    With `groups`, beta is [..., groups, topics, words], and a document uses its own group's.
    """

    def __init__(
        self, net: DocumentNetwork, theta: Tensor, beta: Tensor, groups: Groups | None = None
    ) -> None:
        self.groups = groups
        wanted = [*([len(groups.labels)] if groups else []), theta.shape[-1], len(net.vocabulary)]
        if theta.shape[-2:-1] != (len(net),) or list(beta.shape[-len(wanted) :]) != wanted:
            axes = "[groups, topics, words]" if groups else "[topics, words]"
            raise ModelError(
                f"theta must be [documents, topics] = {[len(net), wanted[-2]]} and beta {axes} = "
                f"{wanted}, but they are {list(theta.shape)} and {list(beta.shape)}."
            )
        super().__init__(net, theta, beta)

    def _leading_of_beta(self) -> torch.Size:
        return self.beta.shape[: -3 if self.groups else -2]

    def kernel_arguments(self, counts: Counts) -> tuple[Counts, Tensor, Tensor]:
        """Groups become one long vocabulary, with a copy of each word for each group."""
        if self.groups is None:
            return counts, self.theta, self.beta
        return self.groups.spread(counts), self.theta, self.beta.mT.flatten(-3, -2).mT

    def log_density(self, counts: Counts) -> Tensor:
        return mixture.log_likelihood(*self.kernel_arguments(counts))

    def held_out_log_density(self, held: Counts) -> Tensor:
        return self.log_density(held)

    def mean_field(self, geometric: Callable[[Tensor], Tensor]) -> "WordMixture":
        return WordMixture(self.net, geometric(self.theta), geometric(self.beta), self.groups)

    def tables(self) -> tuple[Tensor, Tensor]:
        """A topic's groups are pooled, each by how many of the topic's words it has."""
        if self.groups is None or len(self.batch_shape) > 1:
            return self.theta, self.beta
        codes = torch.as_tensor(self.groups.codes, device=self.theta.device)
        words = (self.theta * (self.counts.lengths[:, None] + 1)).detach()
        sizes = words.new_zeros(self.beta.shape[:2]).index_add_(0, codes, words) + 1e-20
        return self.theta, (self.beta * (sizes / sizes.sum(0))[..., None]).sum(0)

    def draw(self, rng: np.random.Generator, at: tuple[int, ...] = ()) -> sparse.csr_array:
        theta = self._member(self.theta, at)
        beta = self._member(self.beta, at, 3) if self.groups else self._member(self.beta, at)[None]
        codes = self.groups.codes if self.groups else np.zeros(len(theta), int)
        uses = rng.multinomial(self._lengths, theta)
        return draw_counts(uses, codes * theta.shape[1], beta.reshape(-1, beta.shape[-1]), rng)


@final
class BurstyWords(WordLikelihood):
    """A mixture in which each use of a word makes its next use in that document likelier.

    After n words, c of them w, the next is w with probability (p_w + b c) / (1 + b n), where p is
    the mixture and b > 0 the burstiness. The counts are Dirichlet-multinomial, with concentration
    p / b (Madsen, Kauchak and Elkan, 2005).
    """

    def __init__(self, words: WordMixture, burstiness: float | Tensor) -> None:
        self.words = words
        self.burstiness = torch.as_tensor(burstiness, dtype=words.counts.dtype).to(words.theta)
        super().__init__(words.net, words.theta, words.beta)

    def _leading_of_beta(self) -> torch.Size:
        return torch.broadcast_shapes(self.words.batch_shape[:-1], self.burstiness.shape[:-1])

    def as_mixture(self) -> WordMixture:
        return self.words

    def tables(self) -> tuple[Tensor, Tensor]:
        return self.words.tables()

    def mean_field(self, geometric: Callable[[Tensor], Tensor]) -> "BurstyWords":
        return BurstyWords(self.words.mean_field(geometric), self.burstiness)

    def log_density(self, counts: Counts) -> Tensor:
        """p_w + b c is a mixture too: a further topic has the share b, and gives each use its c."""
        (counts, theta, beta), b = self.words.kernel_arguments(counts), self.burstiness
        uses, words, earlier, frequent = _USES.get(counts) or _USES.setdefault(
            counts, _uses(counts)
        )
        theta = theta.expand(*self._leading_of_beta(), -1, -1)
        shares = torch.cat([theta, b[..., None].expand(*theta.shape[:-1], 1)], -1)
        columns = beta.mT.index_select(-2, words)
        columns = torch.cat([columns, earlier.expand(*columns.shape[:-1], 1)], -1)
        density = mixture.log_likelihood(uses, shares, columns.mT)

        def of_frequent(joint: Tensor, documents: Tensor, values: Tensor) -> Tensor:
            terms = _log_rising(joint.sum(-1), b, values)
            return torch.zeros_like(density).index_add(-1, documents, terms)

        if len(frequent.words):
            density = density + mixture.in_chunks(of_frequent, frequent, theta, beta)
        return density - _log_rising(b.new_ones(()), b, counts.lengths)

    def draw(self, rng: np.random.Generator, at: tuple[int, ...] = ()) -> sparse.csr_array:
        """Each word is either a new draw from the mixture, or a copy of an earlier one."""
        b = float(self.burstiness.expand(self.batch_shape)[at][0])
        fresh = self.words.expand(self.batch_shape).draw(rng, at)
        starts = np.repeat(self._lengths.cumsum() - self._lengths, self._lengths)
        words = np.repeat(fresh.indices, fresh.data.astype(int))
        words = words[np.lexsort((rng.random(len(words)), starts))]
        before = np.arange(len(words)) - starts
        is_copy = rng.random(len(words)) * (1 + b * before) > 1
        source = starts + np.where(is_copy, (rng.random(len(words)) * before).astype(int), before)
        while (source != source[source]).any():
            source = source[source]
        rows = np.repeat(np.arange(len(self.net)), self._lengths)
        return sparse.csr_array((np.ones(len(words)), (rows, words[source])), fresh.shape)


def measured_burstiness(words: WordMixture, density: Callable[[WordLikelihood], Tensor]) -> float:
    """The value that makes `density` highest; 0 unless it gains enough for Schwarz's criterion.

    The tables first take a few steps of EM on the words alone. Otherwise what a prior or a link
    has pulled them away from would pass for burstiness.
    """
    counts = words.counts.matrix
    if not counts.nnz or (counts.data % 1).any():
        return 0.0
    for _ in range(_FREE_STEPS):
        with torch.enable_grad():
            theta, beta = (x.detach().requires_grad_() for x in (words.theta, words.beta))
            total = density(WordMixture(words.net, theta, beta, words.groups))
            gradients = torch.autograd.grad(total, (theta, beta))
        uses = (x.detach() * g + 1e-10 for x, g in zip((theta, beta), gradients, strict=True))
        theta, beta = (x / x.sum(-1, keepdim=True) for x in uses)
        words = WordMixture(words.net, theta, beta, words.groups)
    best = minimize_scalar(
        lambda log: float(density(words) - density(BurstyWords(words, np.exp(log)))),
        bounds=np.log(_BURSTINESS_RANGE),
        options={"xatol": 0.01},
    )
    return float(f"{np.exp(best.x):.2g}") if -best.fun > np.log(1 + counts.sum()) / 2 else 0.0


def _log_rising(first: Tensor, step: Tensor, count: Tensor) -> Tensor:
    """Σ log(first + step * j) over j < count, in float64."""
    ratio, step, count = first.double() / step.double(), step.double(), count.double()
    return count * step.log() + (ratio + count).lgamma() - ratio.lgamma()


def _uses(counts: Counts) -> tuple[Counts, Tensor, Tensor, Counts]:
    """Counts with a column for a word's first use, its second and so on; each column's word and
    number of earlier uses; and apart from those, the counts that are too large to spell out."""
    matrix, kind = counts.matrix, (counts.dtype, counts.device)
    if (matrix.data % 1).any():
        raise InputError("burstiness needs whole counts of words, and these have fractions.")
    repeats = np.where(matrix.data > _MOST_USES, 0, matrix.data).astype(int)
    ends = np.r_[0, repeats.cumsum()]
    earlier = np.arange(ends[-1]) - np.repeat(ends[:-1], repeats)
    keys = np.repeat(matrix.indices.astype(np.int64), repeats) * _MOST_USES + earlier
    keys, columns = np.unique(np.r_[keys, 0], return_inverse=True)  # the kernel needs a column
    spelled = np.ones(ends[-1]), columns[:-1], ends[matrix.indptr]
    words, earlier = torch.as_tensor(np.array(divmod(keys, _MOST_USES)), device=counts.device)
    uses = Counts(sparse.csr_array(spelled, (matrix.shape[0], len(keys))), *kind)
    frequent = Counts(kept_entries(matrix, matrix.data > _MOST_USES), *kind)
    return uses, words, earlier.to(counts.dtype)[:, None], frequent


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
