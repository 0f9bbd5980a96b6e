"""The negative ELBO from one draw.

The default guide's Dirichlet terms are scored at the draw, with no gradient through the guide's
density (Roeder, Wu and Duvenaud, 2017). Their noise then cancels most of the words'. Those of a
user's guide are in closed form, because its draws may have underflowed.
"""

from collections.abc import Callable
from typing import Any

import torch
from pyro.distributions.util import scale_and_mask
from pyro.infer import Trace_ELBO
from torch import Tensor

from ppl_topics.inference import tracing
from ppl_topics.inference.partition.parts import unwrap
from ppl_topics.inference.structure import dirichlet_concentration
from ppl_topics.models.distributions import log_normaliser, unexpanded


def loss(model: Callable[[], Any], guide: Callable[[], Any]) -> Tensor:
    """Pyro's `TraceMeanField_ELBO` would ignore a scale that the model puts on a prior."""
    drawn = {n: s for n, s in tracing.replay(guide, {}).sites.items() if tracing.is_scored(s)}
    if not all(site["fn"].has_rsample for site in drawn.values()):
        return Trace_ELBO().differentiable_loss(model, guide)
    scored = tracing.replay(model, {name: site["value"] for name, site in drawn.items()}).sites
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
    terms += [tracing.log_density(site) for site in scored.values() if tracing.is_scored(site)]
    return -torch.stack(terms).sum()


def _expected_log_density(site: tracing.Site, concentration: Tensor, logs: Tensor) -> Tensor:
    """E log Dirichlet(x; concentration), where `logs` is E log x or a draw of log x."""
    unwrap(site)
    rows = ((unexpanded(concentration) - 1) * logs).sum(-1) + log_normaliser(concentration)
    return scale_and_mask(rows, site["scale"], site["mask"]).sum()
