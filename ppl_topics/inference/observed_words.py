"""Which of a model's sites observe the documents' words, and what they say about words.

A `WordLikelihood` declares its documents. A raw site is taken for the words only where its value is
seen to be them. A site that cannot give what is asked of it is refused by name.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from scipy import sparse
from torch import Tensor, distributions

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.ids import locate
from ppl_topics.data.matrices import compact, entry_rows
from ppl_topics.errors import ModelError
from ppl_topics.inference import probes, tracing
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import find_tables, unwrapped, word_likelihoods
from ppl_topics.inference.tracing import Failure
from ppl_topics.kernels.counts import Counts
from ppl_topics.models.likelihoods import DENSE_CHUNK, WordLikelihood, WordMixture

_ROUNDING = 1e-3


def require_normalised(name: str, words: WordLikelihood) -> None:
    """Checked for the first documents, unless the likelihood gives only a density."""
    if isinstance(words, WordMixture):
        topics = words.beta.sum(-1)
        if words.groups:
            topics = topics[torch.as_tensor(words.groups.codes, device=topics.device)]
        totals = (words.theta * topics).sum(-1)
    elif type(words).log_probabilities is not WordLikelihood.log_probabilities:
        documents, size = words.counts.shape
        rows = slice(0, min(documents, max(1, DENSE_CHUNK // size)))
        totals = words.log_probabilities(rows).double().logsumexp(-1).exp()
    else:
        return
    if (most := float(totals.max())) > 1 + _ROUNDING:
        raise ModelError(
            f"At the site {name!r}, a document's word probabilities sum to {most:.4g}, so it has "
            "no perplexity; normalise them, as with log_softmax(-1)."
        )


@dataclass
class _Site:
    """A `WordLikelihood`. `rows` are its documents, and those in `counted` are not masked."""

    name: str
    rows: np.ndarray
    counted: np.ndarray

    def likelihood(self, run: tracing.Replay, net: DocumentNetwork) -> WordLikelihood:
        return run.sites[self.name]["fn"]

    def observed(self, run: tracing.Replay, net: DocumentNetwork) -> sparse.csr_array:
        return net.counts[self.rows]

    def density(self, run: tracing.Replay, net: DocumentNetwork) -> Tensor:
        words = self.likelihood(run, net)
        return words.log_density(words.counts)

    def draw(self, run: tracing.Replay, net: DocumentNetwork) -> sparse.csr_array:
        drawn: Any = self.likelihood(run, net).sample()
        return drawn.counts.matrix


class _Table(WordLikelihood):
    def __init__(self, net: DocumentNetwork, logits: Tensor) -> None:
        super().__init__(net, logits, logits)
        self.logs = logits.double().log_softmax(-1)

    def log_probabilities(self, rows: slice) -> Tensor:
        return self.logs[rows]


class _Matrix(_Site):
    """A raw site whose value is [documents, words]."""

    def likelihood(self, run: tracing.Replay, net: DocumentNetwork) -> WordLikelihood:
        """The chance of each word being the document's next one."""
        fn, seen = unwrapped(run.sites[self.name]["fn"]), run.sites[self.name]["value"]
        are_counts = (self.observed(run, net) != net.counts[self.rows]).nnz == 0
        if are_counts and isinstance(fn, distributions.Multinomial):
            logits = fn.logits
        elif are_counts and isinstance(fn, dist.DirichletMultinomial):
            logits = (fn.concentration + seen).log()
        elif are_counts and fn.support is distributions.constraints.nonnegative_integer:
            logits = fn.log_prob(seen + 1) - fn.log_prob(seen) + (seen + 1).log()
        else:
            raise ModelError(
                f"The site {self.name!r} is {type(fn).__name__}, which gives no probability for a "
                "further word, so it has no perplexity; observe the counts with a Multinomial, a "
                "distribution over whole numbers or a blocks.WordLikelihood."
            )
        return _Table(
            net.subset(self.rows), logits.expand(seen.shape).to(torch.get_default_dtype())
        )

    def observed(self, run: tracing.Replay, net: DocumentNetwork) -> sparse.csr_array:
        return _sparse(run.sites[self.name]["value"])

    def density(self, run: tracing.Replay, net: DocumentNetwork) -> Tensor:
        site = run.sites[self.name]
        terms = unwrapped(site["fn"]).log_prob(site["value"])
        return terms.reshape(len(self.rows), -1).sum(-1, dtype=torch.float64)

    def draw(self, run: tracing.Replay, net: DocumentNetwork) -> sparse.csr_array:
        site = run.sites[self.name]
        fn = unwrapped(site["fn"])
        if isinstance(fn, distributions.Multinomial):  # its own draws are all of one length
            return super().draw(run, net)
        return _sparse(fn.expand(site["value"].shape[: 2 - len(fn.event_shape)]).sample())


class _Tokens(_Site):
    """A raw Categorical with a member for each word, or each distinct word, in stored order."""

    def likelihood(self, run: tracing.Replay, net: DocumentNetwork) -> WordLikelihood:
        site = run.sites[self.name]
        logits = unwrapped(site["fn"]).logits.expand(len(site["value"]), -1)
        distinct = len(logits) == net.counts.nnz
        sizes = np.diff(net.counts.indptr) if distinct else net.counts.sum(axis=1).astype(int)
        first = logits[(sizes.cumsum() - sizes).clip(max=len(logits) - 1)]
        if not torch.equal(first[np.repeat(self.rows, sizes)], logits):
            raise ModelError(f"The site {self.name!r} has other probabilities for each word.")
        return _Table(net, first)


class _Factor(_Site):
    """A factor that has been seen to equal the mixture of the model's two tables."""

    def likelihood(self, run: tracing.Replay, net: DocumentNetwork) -> WordLikelihood:
        return WordMixture(net, *find_tables(run, *net.counts.shape))


class ObservedWords:
    """The sites that between them observe each document's words once, in an opened problem."""

    @torch.no_grad()
    def __init__(self, problem: Problem, point: Point) -> None:
        self.problem, self.point, self.net = problem, point, problem.net
        self.run, self.failure = problem.replay(point), ""
        self.sites = [s for name in word_likelihoods(self.run) if (s := self._declared(name))]
        for name in problem.structure.others:
            if self._times_observed().min() == 0 and (site := self._raw(name)):
                self.sites.append(site)
        times, names = self._times_observed(), [site.name for site in self.sites]
        if times.max() > 1:
            raise ModelError(
                f"The sites {', '.join(map(repr, names))} observe the words of "
                f"{self.net.ids[times.argmax()]!r} more than once, so none alone can score them."
            )
        if times.min() == 0:
            asked = (names or [*word_likelihoods(self.run), *problem.structure.others])[:8]
            raise ModelError(
                f"The words of {self.net.ids[times.argmin()]!r} are not observed, as they stand in "
                f"net.counts, by {' or '.join(map(repr, asked)) or 'any site'}, so they cannot be "
                f"scored{self.failure}; observe them with blocks.words or a blocks.WordLikelihood."
            )

    def _times_observed(self) -> np.ndarray:
        rows = [np.zeros(0, int), *(site.rows[site.counted] for site in self.sites)]
        return np.bincount(np.concatenate(rows), minlength=len(self.net))

    def _counted(self, name: str, size: int) -> np.ndarray:
        mask = self.run.sites[name]["mask"]
        mask = torch.as_tensor(True if mask is None else mask)
        return np.broadcast_to(mask.reshape(*mask.shape[:1], -1).all(-1).cpu().numpy(), size)

    def _declared(self, name: str) -> _Site | None:
        own, rows = self.run.sites[name]["fn"].net, np.arange(len(self.net))
        if own is not self.net:
            rows = locate(self.net.ids, own.ids)
            known = rows.min() >= 0 and own.vocabulary.equals(self.net.vocabulary)
            if not known or (own.counts != self.net.counts[rows]).nnz:
                return None
        return _Site(name, rows, self._counted(name, len(rows)))

    def _raw(self, name: str) -> _Site | None:
        site, counts = self.run.sites[name], self.net.counts
        fn, value, every = unwrapped(site["fn"]), site["value"], np.arange(len(self.net))
        if isinstance(fn, dist.Unit):
            factor = _Factor(name, every, every >= 0)
            stated = fn.log_factor.sum(dtype=torch.float64)
            return factor if stated.isclose(factor.density(self.run, self.net).sum()) else None
        if isinstance(fn, distributions.Categorical) and value.dim() == 1:
            tokens = np.repeat(counts.indices, counts.data.astype(int))
            orders = [tokens] + [counts.indices] * isinstance(site["scale"], Tensor)
            listed = any(np.array_equal(value.cpu(), order) for order in orders)
            return _Tokens(name, every, every >= 0) if listed else None
        if value.dim() != 2 or value.shape[1] != counts.shape[1]:
            return None
        rows = every if len(value) == len(every) else probes.rows_behind(self.problem, name)
        if isinstance(rows, Failure):
            self.failure = f" (the model does not run on other counts: {rows})"
            return None
        if len(rows) != len(value) or ((_sparse(value) != 0) != (counts[rows] != 0)).nnz:
            return None
        return _Matrix(name, rows, self._counted(name, len(rows)))

    def _by_document(self, parts: list[Tensor]) -> np.ndarray:
        found = np.zeros(len(self.net))
        for site, values in zip(self.sites, parts, strict=True):
            found[site.rows[site.counted]] = values.cpu().numpy()[site.counted]
        return found

    def _stacked(self, parts: list[sparse.csr_array]) -> sparse.csr_array:
        rows = np.concatenate([site.rows[site.counted] for site in self.sites])
        if len(parts) == 1 and np.array_equal(rows, np.arange(parts[0].shape[0])):
            return parts[0]
        kept = [part[site.counted] for site, part in zip(self.sites, parts, strict=True)]
        return compact(sparse.vstack(kept, format="csr")[rows.argsort()])

    def observed(self) -> sparse.csr_array:
        """The counts, or what the model has made of them."""
        return self._stacked([site.observed(self.run, self.net) for site in self.sites])

    def density(self, run: tracing.Replay) -> np.ndarray:
        """Each document's term in the model's own likelihood, before any scale."""
        return self._by_document([site.density(run, self.net) for site in self.sites])

    def draw(self, run: tracing.Replay) -> sparse.csr_array:
        return self._stacked([site.draw(run, self.net) for site in self.sites])

    @torch.no_grad()
    def log_likelihood(self, held: sparse.csr_array | None = None) -> np.ndarray:
        """By document, the log probability of these further words, or else of its own, in order."""
        run, net, parts = self.run, self.net, []
        if any(isinstance(site, _Tokens) for site in self.sites):
            # Such a site has no probabilities for an empty document, so that is given one word.
            empty = np.setdiff1d(np.arange(len(net)), entry_rows(net.counts))
            one_each = sparse.csr_array((np.ones(len(empty)), (empty, 0 * empty)), net.counts.shape)
            net = net.with_counts(net.counts + one_each)
            run = tracing.replay(self.problem.on(net), self.point.latents)
            held = self.net.counts if held is None else held
        for site in self.sites:
            words = site.likelihood(run, net)
            require_normalised(site.name, words)
            if held is None:
                parts.append(words.log_density(words.counts))
            else:
                counts = Counts(compact(held[site.rows]), words.counts.dtype, words.counts.device)
                parts.append(words.held_out_log_density(counts))
        return self._by_document(parts)


def _sparse(value: Tensor) -> sparse.csr_array:
    return compact(sparse.csr_array(value.detach().double().cpu().numpy()))
