"""Where the guide of an unbounded shared site, such as a regression's weights, begins.

Adam moves a value by about its learning rate a step, so it would never reach one in the hundreds,
and the level ELBO would pass for convergence.
"""

from torch import Tensor

from ppl_topics.inference import tracing
from ppl_topics.inference.partition.parts import Part
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.unconstrained import UnconstrainedVector

_STEPS = 20
_ENOUGH = 0.1  # nats


def centred(problem: Problem, start: Point, part: Part | None) -> Point:
    """`start`, with those sites at their mode given all else; judged on `part`, if there is one."""
    shared = [name for name, site in problem.structure.latents.items() if not site.per_document]
    candidates = UnconstrainedVector(problem, start, only=shared)
    vector = UnconstrainedVector(
        problem, start, only=list(filter(candidates.is_real, candidates.like))
    )
    if not len(vector.origin):
        return start
    base = Point(part.taken(start.latents), start.params) if part else start
    problem.set_params(start.params)

    def log_joint(point: Point) -> Tensor:
        run = tracing.replay(part or problem, point.latents)
        return tracing.total_log_density(run.sites.values())

    evaluate = vector.evaluator(base, log_joint)
    end, _ = vector.optimiser().minimise(evaluate, evaluate(vector.origin), _STEPS, _ENOUGH, True)
    return vector.write(start, end.x)
