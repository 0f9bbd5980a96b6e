"""The exact posterior by NUTS: the library's sampler, then Pyro's own on the same model.

Run it as `python nuts.py`. The runs are short so that it ends in seconds; `method="nuts"` takes
four chains of 300 draws.
"""

import pyro
from pyro.infer import MCMC, NUTS
from pyro.infer.autoguide import init_to_value

import ppl_topics as pt

net = pt.simulation.planted(documents=12, topics=2, words=15, length=50, degree=2).net
options = {"alpha": 1.0, "eta": 1.0, "link_weight": 0.3}

# It starts near the EM fit, aligns the chains' topics, and warns if they disagree.
method = pt.inference.NUTS(chains=2, draws=150, warmup=40)
fit = pt.fit(pt.models.itopic, net, topics=2, method=method, **options)
print(fit.intervals("prevalence"))

# A model is a plain Pyro function, so any kernel or setting of Pyro's works on it too.
pyro.set_rng_seed(0)
kernel = NUTS(pt.models.itopic, max_tree_depth=3, init_strategy=init_to_value(values=fit.values))
mcmc = MCMC(kernel, num_samples=15, warmup_steps=15, disable_progbar=True)
mcmc.run(net, 2, **options)
print("Pyro's own NUTS:", mcmc.get_samples()["theta"].mean((0, 1)).tolist())
