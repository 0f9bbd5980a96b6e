"""A few fixed, stratified draws that are smooth in a distribution's parameters.

With them the ELBO is a deterministic function, so a step can be tested and convergence is real.
Each entry gets every one of `count` strata once, in its own order.
"""

import torch
from torch import Tensor

_ORDERS = 1024


class Noise:
    def __init__(self, count: int) -> None:
        self.count = count
        edges = torch.linspace(0, 1, count + 1, dtype=torch.float64)
        normal = torch.special.ndtri((edges[1:] + edges[:-1]) / 2)
        self.strata = {
            "normal": normal / normal.square().mean().sqrt(),
            "exponential": (edges - edges.xlogy(edges)).diff() * count,  # each stratum's mean
        }
        self.kept: dict[tuple[str, str], Tensor] = {}

    def of(self, site: str, kind: str, shape: torch.Size) -> Tensor:
        """[count, *shape]; the same every time it is asked for."""
        if (site, kind) not in self.kept:
            generator = torch.Generator(self.strata[kind].device).manual_seed(len(self.kept))
            orders = torch.rand(self.count, _ORDERS, generator=generator).argsort(0)
            chosen = torch.randint(_ORDERS, shape, generator=generator)
            self.kept[site, kind] = self.strata[kind][orders][:, chosen]
        return self.kept[site, kind]

    def dirichlet(self, site: str, concentration: Tensor) -> Tensor:
        """[count, *shape] in float64, without rejection and with E log Gamma exact.

        Gamma(a) is Gamma(a + 1) U^(1/a), and log Gamma(a + 1) is close to a skewed normal.
        """
        normal = self.of(site, "normal", concentration.shape)
        exponential = self.of(site, "exponential", concentration.shape)
        boosted = concentration + 1
        variance = 1 / (boosted - 0.5 + 1 / (9 * boosted))  # the trigamma function, to 1%
        spread, skew = (variance / (1 + variance / 18)).sqrt(), variance / 6
        logs = torch.addcmul(boosted.digamma() + skew, normal, spread - skew * normal)
        return torch.addcmul(logs, exponential, -1 / concentration).softmax(-1)
