"""A document's mean word assignment, as a Pyro effect of type "zbar"."""

from pyro.poutine.runtime import effectful
from torch import Tensor

from ppl_topics.kernels.assignments import mean_assignments
from ppl_topics.kernels.counts import Counts
from ppl_topics.models.likelihoods import WordMixture

_E_STEPS = 4
_PSEUDO_COUNT = 0.1


@effectful(type="zbar")
def evaluate(words: WordMixture) -> Tensor:
    """A handler's `_pyro_zbar(msg)` may supply another value, as `vb` does."""
    return mean_assignments(*words.kernel_arguments(words.counts))


@effectful(type="inferred_zbar")
def infer(counts: Counts, beta: Tensor) -> Tensor:
    """A fixed number of E-steps from even proportions, so it is one smooth function of beta."""
    topics, lengths = beta.shape[-2], counts.lengths[:, None]
    zbar = beta.new_full((*beta.shape[:-2], len(lengths), topics), 1 / topics)
    for _ in range(_E_STEPS):
        theta = (zbar * lengths + _PSEUDO_COUNT) / (lengths + topics * _PSEUDO_COUNT)
        zbar = mean_assignments(counts, theta, beta)
    return zbar
