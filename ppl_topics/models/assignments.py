"""A document's mean word assignment, as a Pyro effect of type "zbar"."""

from pyro.poutine.runtime import effectful
from torch import Tensor

from ppl_topics.kernels.assignments import mean_assignments
from ppl_topics.models.likelihoods import WordMixture


@effectful(type="zbar")
def evaluate(words: WordMixture) -> Tensor:
    """A handler's `_pyro_zbar(msg)` may supply another value, as `vb` does."""
    return mean_assignments(*words.kernel_arguments(words.counts))
