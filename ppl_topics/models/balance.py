"""What a balanced link factor takes off for links that join one topic by chance.

A potential that rewards likeness is highest when one topic holds every document. If links fell at
random, the share that stayed within a topic would be Σ_k vol_k², where vol_k is topic k's share of
the ends of links. Subtracting that leaves modularity (Newman, 2006), which is 0 for one topic.
"""

import torch
from pyro.poutine.runtime import effectful
from torch import Tensor

from ppl_topics.kernels.by_rows import weighted_total


def chance_agreement(name: str, rows: Tensor, ends: Tensor) -> Tensor:
    """(Σ w) Σ_k vol_k², in float64. `ends` is each row's part of the links' total weight Σ w.

    Under `vb` it is the expectation, if the rows carry their moments.
    """
    moments = getattr(rows, "moments", None)
    total = ends.sum(dtype=torch.float64)
    sums = weighted_total(rows if moments is None else moments.mean, ends)
    volume = whole_volume(name, sums.detach(), total)
    if volume is not None:  # the tangent at the whole network's value, which adds up over parts
        return (volume * (2 * sums - total * volume)).sum(-1, keepdim=sums.dim() > 1)
    squares = sums.square().sum(-1, keepdim=sums.dim() > 1)
    if moments is not None:
        squares = squares + ends.double().square() @ (moments.square - moments.mean**2).sum(-1)
    return squares / total.clamp(min=1e-300)


@effectful(type="volume")
def whole_volume(name: str, sums: Tensor, total: Tensor) -> Tensor | None:
    """A handler answers with vol when the model runs on only some of a network's links."""
    return None
