"""The EM steps that `vb` and `svi` take first. They are cheap, and do not freeze the start."""

from contextlib import suppress

from ppl_topics.errors import ModelError
from ppl_topics.inference.em.method import EM
from ppl_topics.inference.method import Estimate, Stop
from ppl_topics.inference.problem import Point, Problem


def warmed_up(problem: Problem, start: Point, steps: int) -> Estimate:
    """EM's answer with concentrations below 1 raised by 1, which uses them as pseudo-counts."""
    sparse = [site for site in problem.structure.latents.values() if site.may_lack_mode]
    if steps and all(site.concentration is not None for site in sparse):
        raised = problem.raised([site.name for site in sparse])
        with suppress(ModelError):  # a learned scale has no mode, like a learned concentration
            EM().check(raised)
            return EM(max_iter=steps).run(raised, lambda _: start)
    return Estimate(start, [], Stop.UNFINISHED)
