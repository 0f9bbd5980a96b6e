"""The `vem` method: its settings, and which sites it integrates out."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.inference import driver, tracing
from ppl_topics.inference.checkpoint import NOWHERE, Checkpoint
from ppl_topics.inference.checks import modes
from ppl_topics.inference.checks.requirements import require_deterministic
from ppl_topics.inference.em.method import EM
from ppl_topics.inference.handlers import SkipEmptyLinks
from ppl_topics.inference.method import Estimate, Method, Starts
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import Latent, dirichlet_concentration
from ppl_topics.inference.vem.dirichlet_rows import DirichletRows, mixtures_of
from ppl_topics.inference.vem.normal_rows import NormalRows, is_normal
from ppl_topics.inference.vem.stepper import Rows, VEMStepper


@dataclass(frozen=True)
class VEM(Method):
    """Settings for `pt.fit(..., method=VEM(...))`. They mean what `EM`'s do.

    A per-document site with a normal prior gets Laplace's approximation, with a full covariance
    for each document. A Dirichlet site whose concentration is fitted, or is below 1, is integrated
    out given its expected counts. Everything else is a point, as under `em`.
    """

    max_iter: int = 2000
    tol: float = 1e-4
    restarts: int = 1

    name: ClassVar[str] = "vem"
    integrates_rows: ClassVar[bool] = True
    resumable: ClassVar[bool] = True

    def __post_init__(self) -> None:
        EM(self.max_iter, self.tol, self.restarts)  # checks the shared settings

    def check(self, problem: Problem) -> None:
        require_deterministic(problem)
        if left := out_of_reach(problem):
            raise ModelError(
                f"{left[0]!r} has no joint mode with what its prior learns, and is not a site that "
                'vem can integrate out: use method="vb".'
            )

    def run(self, problem: Problem, starts: Starts, checkpoint: Checkpoint = NOWHERE) -> Estimate:
        raised = modes.below_one(problem)

        def begin(start: Point) -> VEMStepper:
            return _stepper(problem.raised(raised), start, None)

        stopping = driver.Stopping(self.max_iter, self.tol)
        best = driver.best_of(self.restarts, begin, starts, stopping, checkpoint)
        return replace(best, arrays={f"{name}.raised": torch.ones(()) for name in raised})

    def fold_in(self, problem: Problem, start: Estimate, new: Tensor) -> Estimate:
        require_deterministic(problem)
        raised = [name for name in problem.structure.latents if f"{name}.raised" in start.arrays]
        problem = problem.raised({*raised, *modes.below_one(problem)})
        with SkipEmptyLinks():
            stepper = _stepper(problem, start.point, new)
            return driver.run(stepper, driver.Stopping(0, self.tol).for_new_documents())


def out_of_reach(problem: Problem) -> list[str]:
    """The sites without a joint mode that `vem` cannot integrate out."""
    if not (collapsing := modes.collapsing(problem)):
        return modes.rescaled(problem)
    run, latents = modes.tracked_run(problem), problem.structure.latents
    return [name for name in collapsing if _kind(problem, latents[name], run) is None]


def _stepper(problem: Problem, start: Point, new: Tensor | None) -> VEMStepper:
    run, rows = modes.tracked_run(problem), {}
    for name, site in problem.structure.latents.items():
        if (new is None or site.per_document) and (kind := _kind(problem, site, run)):
            rows[name] = kind(problem, site, new)
    return VEMStepper(problem, start, rows, new)


def _kind(problem: Problem, latent: Latent, run: tracing.Replay) -> type[Rows] | None:
    site, latents = run.sites[latent.name], problem.structure.latents
    if not tracing.is_plain(site):
        return None
    if latent.per_document and len(latent.shape) <= 2 and is_normal(site):
        return NormalRows
    concentration = dirichlet_concentration(site)
    if concentration is None or not concentration.requires_grad:
        return None
    moving = [latents[name] for name in modes.sources(concentration, run) if name in latents]
    is_shared = not any(each.is_simplex or each.per_document for each in moving)
    return DirichletRows if is_shared and mixtures_of(run, latent.name) else None
