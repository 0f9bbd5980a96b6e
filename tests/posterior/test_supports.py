import pyro
import pyro.distributions as dist
import pytest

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
