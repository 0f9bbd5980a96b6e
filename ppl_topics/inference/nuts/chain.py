"""One chain of Pyro's NUTS on a `Target`, with the statistics of each draw."""

from typing import Any, NamedTuple

import numpy as np
import torch
from pyro.infer.mcmc.adaptation import BlockMassMatrix
from torch import Tensor

from ppl_topics._compat import ObservedNUTS
from ppl_topics.inference.draws.target import Target

_SITE = "z"
_BLOCK = (_SITE,)
_PRIOR_DRAWS = 5  # how many draws the previous mass matrix counts for


class Statistics(NamedTuple):
    """Named as ArviZ names them."""

    lp: float
    energy: float
    acceptance_rate: float
    step_size: float
    n_steps: int
    tree_depth: int
    diverging: bool


class _Energy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, target: Target) -> Tensor:
        value, ctx.gradient = target.log_density(z.detach().numpy())
        return z.new_tensor(-value)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return -upstream * torch.from_numpy(ctx.gradient), None


class _Mass(BlockMassMatrix):
    """A diagonal mass matrix that starts from a guess, and learns from positions and gradients.

    Its inverse is √(var z / var gradient), which is exact for independent Gaussians and, where
    coordinates are correlated, lies between their marginal and conditional variances.
    """

    def __init__(self, deviations: np.ndarray) -> None:
        super().__init__()
        self.variance = torch.from_numpy(deviations**2)

    def configure(self, mass_matrix_shape: Any, *args: Any, **kwargs: Any) -> None:
        super().configure(mass_matrix_shape, *args, **kwargs)
        self._adopt(self.variance)

    def _adopt(self, variance: Tensor) -> None:
        self.variance, self.deviation = variance, variance.sqrt()
        self.inverse_mass_matrix = {_BLOCK: variance}
        self.seen, self.mean, self.squares = 0, 0 * variance, 0 * variance

    def update(self, z: dict[str, Tensor], z_grad: dict[str, Tensor]) -> None:
        both = torch.stack([z[_SITE].detach(), z_grad[_SITE]])
        self.seen, change = self.seen + 1, both - self.mean
        self.mean = self.mean + change / self.seen
        self.squares = self.squares + change * (both - self.mean)

    def end_adaptation(self) -> None:
        measured = (self.squares[0] / self.squares[1]).sqrt()
        ratio = (measured / self.variance).log().nan_to_num(0, 0, 0)
        self._adopt(self.variance * (ratio * self.seen / (self.seen + _PRIOR_DRAWS)).exp())

    # With a single block, these two skip the general case's packing at every leapfrog step.
    def kinetic_grad(self, r: dict[str, Tensor]) -> dict[str, Tensor]:
        return {_SITE: self.variance * r[_SITE]}

    def unscale(self, r: dict[str, Tensor]) -> dict[tuple[str], Tensor]:
        return {_BLOCK: self.deviation * r[_SITE]}


class Chain(ObservedNUTS):
    """Pyro's kernel, stepped by hand. Its state is float64 on the CPU, wherever the model runs."""

    def __init__(self, target: Target, start: np.ndarray, warmup: int, **settings: Any) -> None:
        super().__init__(
            potential_fn=lambda z: _Energy.apply(z[_SITE], target), step_size=0.25, **settings
        )
        self.mass_matrix_adapter = _Mass(target.deviations())
        self.initial_params = self.state = {_SITE: torch.from_numpy(start)}
        self.setup(warmup)

    @property
    def position(self) -> np.ndarray:
        return self.state[_SITE].detach().numpy()

    @property
    def log_density(self) -> float:
        return -self.potential_energy

    def advance(self) -> Statistics:
        step_size = self.step_size
        self.state = self.sample(self.state)
        accepted, diverged = zip(*self.leapfrogs, strict=True)
        return Statistics(
            lp=self.log_density,
            energy=self.energy.item(),
            acceptance_rate=sum(accepted) / len(accepted),
            step_size=step_size,
            n_steps=len(accepted),
            tree_depth=len(accepted).bit_length(),
            diverging=any(diverged),
        )
