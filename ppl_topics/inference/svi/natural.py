"""Natural-gradient steps for a Dirichlet's log concentrations, in place of Adam's."""

from typing import Any

import torch
from torch import Tensor

LOG_RANGE = -12.0, 25.0
_LEAST_RATIO = 0.3
_LONGEST_MOVE = 0.3  # as a share of a row's counts
_MOST_RESCALING = 0.5  # of a whole row, whose total the draws say little about
# A row whose successive gradients have a cosine below this has overshot, and is slowed.
_REVERSAL = -0.5
_RECOVERY = 0.9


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
        if leaf.grad is None or leaf.shape[-1] == 1:  # a row's size moves with its entries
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
