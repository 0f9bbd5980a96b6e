"""SVI with your own guide and optimiser: logistic-normal topic proportions.

Run it as `python own_guide.py`. Write a guide as if for the whole network. On a minibatch it is
given the batch as `net`, and a parameter with a row for each document is cut to those rows.
"""

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import constraints, transforms

import ppl_topics as pt


def logistic_normal(net, topics):
    """Only theta is drawn here, so beta keeps the default guide."""
    shape = len(net), topics - 1
    loc = pyro.param("loc", lambda: torch.zeros(shape))
    scale = pyro.param("scale", lambda: torch.full(shape, 0.3), constraint=constraints.positive)
    onto_simplex = transforms.StickBreakingTransform()
    with pyro.plate("documents", len(net)):
        normal = dist.Normal(loc, scale).to_event(1)
        pyro.sample("theta", dist.TransformedDistribution(normal, [onto_simplex]))


truth = pt.simulation.planted(documents=400, topics=4, seed=0)
method = pt.inference.SVI(
    guide=logistic_normal, optimiser=pyro.optim.ClippedAdam({"lr": 0.1}), batch_size=200
)
fit = pt.fit(pt.models.itopic, truth.net, topics=4, method=method)

print(fit)
print(f"NMI with the planted communities: {pt.metrics.nmi(truth.communities, fit.theta):.2f}")
draws = torch.stack([fit.guide()["theta"][0] for _ in range(100)]).detach()
print("First document, mean:", draws.mean(0).numpy().round(2))
print("First document, sd:  ", draws.std(0).numpy().round(2))
