"""A few fixed, balanced draws that are smooth in a distribution's parameters.

With them the ELBO is a deterministic function, so a step can be tested and convergence is real.
"""

import math

import torch
from torch import Tensor

_PATTERNS = 512


class Noise:
    """Each method returns [count, *shape] in float64, the same every time it is asked."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.kept: dict[tuple[str, str], Tensor] = {}

    def _generator(self) -> torch.Generator:
        return torch.Generator(torch.get_default_device()).manual_seed(len(self.kept))

    def normal(self, site: str, shape: torch.Size) -> Tensor:
        """Mean 0 and variance 1 exactly, and uncorrelated within runs of `count - 1` entries."""
        if (site, "normal") not in self.kept:
            generator, run = self._generator(), self.count - 1
            raw = torch.randn(_PATTERNS, self.count, run, generator=generator, dtype=torch.float64)
            q, r = torch.linalg.qr(raw - raw.mean(1, keepdim=True))
            patterns = q * r.diagonal(dim1=1, dim2=2).sign()[:, None] * math.sqrt(self.count)
            *rows, width = shape or (1,)
            chosen = torch.randint(_PATTERNS, (*rows, -(-width // run)), generator=generator)
            values = patterns.transpose(0, 1)[:, chosen].flatten(-2)[..., :width]
            self.kept[site, "normal"] = values.reshape(self.count, *shape)
        return self.kept[site, "normal"]

    def exponential(self, site: str, shape: torch.Size) -> Tensor:
        """Each entry gets the mean of every one of `count` strata once, less the mean of 1."""
        if (site, "exponential") not in self.kept:
            generator = self._generator()
            edges = torch.linspace(0, 1, self.count + 1, dtype=torch.float64)
            strata = (edges - edges.xlogy(edges)).diff() * self.count - 1
            orders = torch.rand(self.count, _PATTERNS, generator=generator).argsort(0)
            chosen = torch.randint(_PATTERNS, shape, generator=generator)
            self.kept[site, "exponential"] = strata[orders][:, chosen]
        return self.kept[site, "exponential"]

    def dirichlet(
        self, site: str, concentration: Tensor, mean_logs: Tensor, dtype: torch.dtype
    ) -> Tensor:
        """Normalised Gamma variables, drawn without rejection and with their mean logs exact.

        log Gamma(a) is log Gamma(a + 1), which is close to a skewed normal, less Exponential / a.
        Where `a` is large, the normal takes over the exponential's variance.
        """
        a, shape = concentration.to(dtype), concentration.shape
        size = (a.clamp(max=1e6) / 1.5).square()
        tail = 1 / (1 + size.square())
        trigamma = 1 / (a + 0.5 + 1 / (9 * a + 9))  # of a + 1, to 1%
        variance = trigamma + (1 + tail) * tail * size / 1.5**2
        spread, skew = (variance / (1 + variance / 18)).sqrt(), variance / 6
        normal = self.normal(site, shape).to(dtype)
        logs = torch.addcmul(mean_logs.to(dtype) + skew, normal, spread - skew * normal)
        return torch.addcmul(logs, self.exponential(site, shape).to(dtype), -tail / a).softmax(-1)
