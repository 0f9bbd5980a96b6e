"""Summing out discrete sites that are marked `infer={"enumerate": "parallel"}`.

Such a site gets all its values at once, along a new leading dimension, as in Pyro's own
enumeration. It may be drawn for each document, in the model; or for each link, in a potential.
"""

import threading
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, ClassVar

import numpy as np
import pyro.distributions as dist
import torch
from pyro.distributions.util import scale_and_mask
from pyro.poutine.indep_messenger import CondIndepStackFrame
from pyro.poutine.messenger import Messenger
from scipy import sparse
from torch import Tensor

from ppl_topics import _compat
from ppl_topics.errors import ModelError
from ppl_topics.kernels.counts import Counts
from ppl_topics.models.distributions import DocumentPlate, derived
from ppl_topics.models.likelihoods import WordLikelihood


def _summed(logs: Tensor) -> Tensor:
    """Over every dimension but the last, which is that of the documents or the links."""
    return logs.flatten(0, -2).logsumexp(0) if logs.dim() > 1 else logs


class _Enumerate(Messenger):
    """`logs` is the log joint of the sites' values so far: [values, ..., values, members].

    The members have `depth` dimensions: more than one where a sampler runs particles at once.
    """

    def __init__(self, depth: int = 1) -> None:
        super().__init__()
        self.depth = depth
        self.names: list[str] = []
        self.logs: Any = 0.0

    def _pyro_sample(self, msg: Any) -> None:
        if msg["infer"].get("enumerate") and not msg["is_observed"]:
            if not msg["fn"].has_enumerate_support:
                raise ModelError(
                    f"The site {msg['name']!r} is marked for enumeration, but a "
                    f"{type(msg['fn']).__name__} has no finite list of values to sum over."
                )
            values = msg["fn"].enumerate_support(expand=False)
            shape = -1, *[1] * (self.depth + len(self.names)), *msg["fn"].event_shape
            self.names.append(msg["name"])
            msg["value"], msg["done"], msg["stop"] = values.reshape(shape), True, True
            self.logs = self.logs + msg["fn"].log_prob(msg["value"])


class SummedPotential:
    """log Σ_z p(z) exp(potential), over the discrete sites that the potential draws, if any."""

    def __init__(self, potential: Callable[..., Tensor]) -> None:
        update_wrapper(self, potential, updated=())
        self.potential, self.is_plain, self.turn = potential, False, threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("potential"), name)

    def __call__(self, *ends: Tensor, **columns: Tensor) -> Tensor:
        if self.is_plain:
            return self.potential(*ends, **columns)
        with self.turn, _Enumerate(ends[0].dim() - 1) as run:  # threads share Pyro's handlers
            values = self.potential(*ends, **columns)
        self.is_plain = not run.names
        if self.is_plain:
            return values
        return (values + run.logs).flatten(0, len(run.names) - 1).logsumexp(0)


class SumOut(_Enumerate):
    """Gives each site that depends on discrete ones its distribution given the sites before it.

    By the chain rule, the sites' log densities then add up to the model's with those summed out.
    """

    members: tuple[str, int] | None = None  # the plate of the discrete sites, and its size

    def _pyro_sample(self, msg: Any) -> None:
        if msg["infer"].get("enumerate") and not msg["is_observed"]:
            self.members = self._plate(msg) if not self.names else self.members
            self._require_in_plate(msg)
            return super()._pyro_sample(msg)
        fn = msg["fn"]
        if (
            not self.names
            or len(getattr(fn, "batch_shape", ())) < 2
            or _compat.is_deterministic(msg)
        ):
            return None
        if max(fn.batch_shape[:-1]) > 1:
            self._require_in_plate(msg)
            given = self.logs - _summed(self.logs)
            msg["fn"] = (MarginalWords if isinstance(fn, WordLikelihood) else Marginal)(fn, given)
            if isinstance(fn, dist.Unit):
                msg["value"] = fn.log_factor.new_empty(msg["fn"].batch_shape + fn.event_shape)
        return None

    def _pyro_post_sample(self, msg: Any) -> None:
        if isinstance(fn := msg["fn"], Marginal | MarginalWords):
            self.logs = self.logs + scale_and_mask(fn.each(msg["value"]), 1.0, msg["mask"])

    def _pyro_inspect(self, msg: Any) -> None:
        """To the blocks, which ask, the values are like the members of a plate."""
        frames = (CondIndepStackFrame(name, -2 - n, 0, 0) for n, name in enumerate(self.names))
        msg["cond_indep_stack"] = (*frames, *msg["cond_indep_stack"])

    def _plate(self, msg: Any) -> tuple[str, int] | None:
        frames = [frame for frame in msg["cond_indep_stack"] if frame.vectorized]
        if len(frames) != 1 or frames[0].dim != -1:
            return None
        name = frames[0].name
        return "document" if isinstance(name, DocumentPlate) else name, frames[0].size

    def _require_in_plate(self, msg: Any) -> None:
        if self.members is None or self._plate(msg) != self.members:
            raise ModelError(
                f"The discrete site {[*self.names, msg['name']][0]!r} can be summed out only one "
                f"document or link at a time, but {msg['name']!r} is not in such a plate: use "
                "blocks.documents, or draw a link's site inside its potential."
            )

    def record(self) -> None:
        """Each discrete site becomes a table of its values' probabilities, given all the others."""
        for number, name in enumerate(self.names):
            assert self.members is not None
            chances = (self.logs - _summed(self.logs)).detach().exp().movedim(-2 - number, -1)
            chances = chances.reshape(-1, *chances.shape[-2:]).sum(0)
            derived(name, chances, {"axes": (self.members[0], f"{name}_value")})


class Marginal(dist.TorchDistribution):
    """A mixture over the leading dimensions of `base_dist`, with these log weights."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, base_dist: Any, logs: Tensor) -> None:
        self.base_dist, self.logs = base_dist, logs
        super().__init__(base_dist.batch_shape[-1:], base_dist.event_shape, False)

    @property
    def support(self) -> Any:
        return self.base_dist.support

    @property
    def mean(self) -> Tensor:
        weights = self.logs.exp().reshape(self.logs.shape + (1,) * len(self.event_shape))
        return (weights * self.base_dist.mean).flatten(0, self.logs.dim() - 2).sum(0)

    def each(self, value: Tensor) -> Tensor:
        return self.base_dist.log_prob(value)

    def log_prob(self, value: Tensor) -> Tensor:
        return _summed(self.logs + self.each(value))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = np.broadcast_shapes(self.logs.shape, self.base_dist.batch_shape)
        draws = self.base_dist.expand(shape).sample([torch.Size(sample_shape).numel()])
        picks = dist.Categorical(logits=self.logs.expand(shape).flatten(0, -2).T).sample(
            [len(draws)]
        )
        draws = draws.flatten(1, len(shape) - 1)
        picked = draws[torch.arange(len(draws))[:, None], picks, torch.arange(shape[-1])]
        return picked.reshape(self.shape(torch.Size(sample_shape)))


class MarginalWords(WordLikelihood):
    """The same for a document's words. Its tables are the means over the discrete values."""

    def __init__(self, words: WordLikelihood, logs: Tensor) -> None:
        self.words, self.logs = (
            words,
            logs.expand(np.broadcast_shapes(logs.shape, words.batch_shape)),
        )
        self.own = words.log_density(words.counts)
        both = self.logs + self.own
        chances = (both - _summed(both)).exp().to(words.theta).unsqueeze(-1)
        theta, beta = words.tables()
        beta = beta if beta.dim() == 2 else (chances.mean(-2, True) * beta).flatten(0, -3).sum(0)
        super().__init__(words.net, (chances * theta).flatten(0, -3).sum(0), beta)

    def each(self, value: Tensor) -> Tensor:
        return self.own

    def log_density(self, counts: Counts) -> Tensor:
        each = self.own if counts is self.counts else self.words.log_density(counts)
        return _summed(self.logs + each)

    def draw(self, rng: np.random.Generator, at: tuple[int, ...] = ()) -> sparse.csr_array:
        logs = self.logs.detach().flatten(0, -2).cpu().numpy()
        picks, words = (
            (logs + rng.gumbel(size=logs.shape)).argmax(0),
            self.words.expand(self.logs.shape),
        )
        each = enumerate(np.ndindex(self.logs.shape[:-1]))
        return sparse.csr_array(sum(words.draw(rng, at) * (picks == n)[:, None] for n, at in each))
