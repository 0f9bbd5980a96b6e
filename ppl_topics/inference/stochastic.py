"""What `map` and `svi` climb with: Pyro's `SVI` as a stepper, an ELBO, and natural gradients."""

import math
from collections.abc import Callable
from typing import Any

import pyro
import torch
from pyro.distributions.util import scale_and_mask
from pyro.infer import Trace_ELBO
from pyro.optim import PyroOptim
from torch import Tensor

from ppl_topics import _compat
from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.driver import Stepper
from ppl_topics.inference.guides import LOG_RANGE
from ppl_topics.inference.method import Saved
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import dirichlet_concentration, unwrap
from ppl_topics.models.distributions import log_normaliser, unexpanded

PLATEAUS = 3  # reaching this many means convergence
SLOWING = 3.0  # each divides the learning rate by this

_LEAST_RATIO = 0.3  # of a concentration to what it was a natural-gradient step ago
_LONGEST_MOVE = 0.3  # as a share of a row's counts
_MOST_RESCALING = 0.5  # of a whole row, whose total the draws say little about
# A row whose successive gradients have a cosine below this has overshot, and is slowed.
_REVERSAL = -0.5
_RECOVERY = 0.9


class PyroStepper(Stepper):
    """Its state is the parameter store, an optimiser, and the plateaus that it has reached."""

    optimiser: PyroOptim
    latest: float  # the last entry of the history

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.plateaus: list[int] = []  # the history's length at each

    @property
    def objective(self) -> float:
        return self.latest

    def leaves(self) -> dict[str, Tensor]:
        return dict(pyro.get_param_store().named_parameters())

    def require_finite(self, objective: float, step: int) -> float:
        if not math.isfinite(objective):
            raise ModelError(
                f"The {self.labels[1]} became {objective} at step {step} of {self.labels[0]}; "
                "try a lower learning rate, or look for a factor with no upper bound."
            )
        return objective

    def reach_plateau(self, length: int, slowing: float = SLOWING) -> None:
        self.plateaus.append(length)
        for each in self.optimiser.optim_objs.values():
            for group in getattr(each, "optimizer", each).param_groups:
                group["lr"] /= slowing

    def state_dict(self) -> Saved:
        state = {"params": self.leaves(), "optimiser": self.optimiser.get_state()}
        return state | {"plateaus": self.plateaus, "latest": self.latest}

    def load_state_dict(self, saved: Saved) -> None:
        leaves = self.leaves()
        shapes = [{n: x.shape for n, x in params.items()} for params in (saved["params"], leaves)]
        if shapes[0] != shapes[1]:
            raise InputError(
                "The checkpoint belongs to a fit with another guide; "
                "remove it or name another file to start afresh."
            )
        self.plateaus, self.latest = saved["plateaus"], saved["latest"]
        for name, leaf in leaves.items():
            leaf.data.copy_(saved["params"][name])
        # `set_state` would wait for each parameter's next step, and so miss a plateau before it.
        for name, state in saved["optimiser"].items():
            self.optimiser([leaves[name]])  # with no gradient, this only makes its optimiser
            _compat.load_optimiser_state(self.optimiser.optim_objs[leaves[name]], state)


def negative_elbo(model: Callable[[], Any], guide: Callable[[], Any]) -> Tensor:
    """From one draw. Pyro's `TraceMeanField_ELBO` would ignore a scale on a prior.

    The default guide's Dirichlet terms are scored at the draw, with no gradient through the guide's
    density (Roeder, Wu and Duvenaud, 2017). Their noise then cancels most of the words'. Those of a
    user's guide are in closed form, because its draws may have underflowed.
    """
    drawn = tracing.replay(guide, {}).scored
    if not all(site["fn"].has_rsample for site in drawn.values()):
        return Trace_ELBO().differentiable_loss(model, guide)
    scored = tracing.replay(model, {name: site["value"] for name, site in drawn.items()}).scored
    terms = []
    for name, site in drawn.items():
        if (fitted := dirichlet_concentration(site)) is None:
            terms.append(-tracing.log_density(site))
            continue
        fitted = fitted.double()  # the terms are large and nearly cancel
        if hasattr(site["value"], "logs"):
            fitted, logs = fitted.detach(), site["value"].logs.double()
        else:
            logs = fitted.digamma() - fitted.sum(-1, keepdim=True).digamma()
        terms.append(-_expected_log_density(site, fitted, logs))
        if name in scored and (prior := dirichlet_concentration(scored[name])) is not None:
            terms.append(_expected_log_density(scored.pop(name), prior, logs))
    terms += [tracing.log_density(site) for site in scored.values()]
    return -torch.stack(terms).sum()


def _expected_log_density(site: tracing.Site, concentration: Tensor, logs: Tensor) -> Tensor:
    """E log Dirichlet(x; concentration), where `logs` is E log x or a draw of log x."""
    unwrap(site)
    rows = ((unexpanded(concentration) - 1) * logs).sum(-1) + log_normaliser(concentration)
    return scale_and_mask(rows, site["scale"], site["mask"]).sum()


def _shortfall(concentration: Tensor) -> Tensor:
    """a - 1 / trigamma(a), to 4%. Sums of this do not cancel, as those of 1 / trigamma would."""
    product = concentration * (concentration + 1)
    return product / (2 * product + 1)


class NaturalGradient:
    """At a rate of 1, and without noise, a step is the mean-field update (Hoffman et al., 2013).

    It has what `PyroOptim` asks of an optimiser. Torch's base class takes a second to import.
    """

    def __init__(self, params: list[Tensor], lr: float) -> None:
        (self.leaf,) = params
        self.param_groups: list[dict[str, Any]] = [{"lr": lr}]

    @torch.no_grad()
    def step(self) -> None:
        leaf, (state,) = self.leaf, self.param_groups
        if leaf.grad is None or leaf.shape[-1] == 1:  # `log_size`, which the entries make redundant
            return
        # The inverse Fisher information is diagonal, plus rank one.
        a = leaf.exp()
        shortfall = _shortfall(a)
        diagonal = (2 * a + 1) * shortfall / (a + 1)  # 1 / trigamma(a), as a share of a
        counts = -leaf.grad * diagonal
        total = a.sum(-1, keepdim=True)
        rest = shortfall.sum(-1, keepdim=True) - _shortfall(total)
        rate = state["lr"] / self._damping(state, counts * (a * diagonal).rsqrt())
        rate = rate.minimum(_LONGEST_MOVE * total / counts.abs().sum(-1, keepdim=True))
        shared = rate * counts.sum(-1, keepdim=True) / rest.clamp(min=1e-12)
        shared = shared.clamp_(-_MOST_RESCALING, _MOST_RESCALING)
        ratio = counts.div_(a).mul_(rate).addcmul_(shared, diagonal).add_(1)
        leaf.add_(ratio.clamp_(min=_LEAST_RATIO).log_()).clamp_(*LOG_RANGE)

    @staticmethod
    def _damping(state: dict[str, Any], whitened: Tensor) -> Tensor:
        heading = whitened / whitened.square().sum(-1, keepdim=True).sqrt().clamp(min=1e-20)
        cosine = (heading * state.get("heading", 0)).sum(-1, keepdim=True)
        change = (_REVERSAL - cosine).mul_(2).exp_().clamp_(min=_RECOVERY)
        state.update(heading=heading, damping=(change * state.get("damping", 1)).clamp_(1, 1e4))
        return state["damping"]

    def state_dict(self) -> dict[str, Any]:
        return {"param_groups": self.param_groups}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.param_groups[0].update(saved["param_groups"][0])
