"""The means of theta and beta, where a model computes them from other sites."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.distributions import biject_to

from ppl_topics.inference.problem import Point, Problem

_PAIRS = 100


@torch.no_grad()
def mean_tables(
    problem: Problem, point: Point, arrays: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor] | None:
    """Averaged over opposite pairs of draws of the normal sites. None if `point` will do.

    The softmax of a logistic-normal's centre is sharper than its mean. Simplex sites stay at their
    means, which is exact where a table is linear in each.
    """
    structure = problem.structure
    onto = {n: biject_to(s.support) for n, s in structure.latents.items() if not s.is_simplex}
    if not onto or {structure.theta, structure.beta} <= structure.latents.keys() - onto.keys():
        return None
    theta, beta = (torch.zeros_like(x, dtype=torch.float64) for x in problem.tables(point))
    spreads = {name: arrays[f"{name}.log_scale"].exp() for name in onto}
    for _ in range(_PAIRS):
        steps = {name: spread * torch.randn_like(spread) for name, spread in spreads.items()}
        for sign in (1, -1):
            drawn = {n: each(arrays[f"{n}.loc"] + sign * steps[n]) for n, each in onto.items()}
            tables = problem.tables(Point(point.latents | drawn, point.params))
            theta += tables[0]
            beta += tables[1]
    return (theta / (2 * _PAIRS)).to(problem.dtype), (beta / (2 * _PAIRS)).to(problem.dtype)
