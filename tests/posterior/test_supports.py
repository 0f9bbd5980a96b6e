import pyro
import pyro.distributions as dist
import pytest
import torch

import ppl_topics as pt
from ppl_topics.errors import ModelError


@pytest.mark.parametrize("method", ["em", "vb", "svi", "nuts"])
def test_a_site_whose_bounds_move_is_refused_by_name(method):
    def model(net, topics):
        pt.models.lda(net, topics)
        most = pyro.sample("most", dist.Uniform(1.0, 5.0))
        pyro.sample("within", dist.Uniform(0.0, most).expand([2]).to_event(1))

    with pytest.raises(ModelError, match="bounds of 'within'"):
        pt.fit(model, pt.simulation.planted(12, 2, 10).net, topics=2, method=method)


@pytest.mark.filterwarnings("ignore::ppl_topics.errors.ConvergenceWarning")
@pytest.mark.parametrize("batch_size", [None, 6])
def test_svi_reaches_a_site_in_large_units(batch_size):
    def model(net, topics):
        pt.models.lda(net, topics)
        level = pyro.sample("level", dist.Normal(0.0, 1e4))
        with pyro.plate("readings", len(net)):
            pyro.sample("reading", dist.Normal(level, 10.0), obs=torch.full((len(net),), 5000.0))

    method = pt.inference.SVI(batch_size=batch_size, max_iter=5)
    fit = pt.fit(model, pt.simulation.planted(12, 2, 10).net, topics=2, method=method)
    assert fit.values["level"].item() == pytest.approx(5000, abs=3)
