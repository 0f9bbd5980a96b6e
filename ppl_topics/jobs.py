"""How a fit is run: with or without a checkpoint, in one process or in several."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from ppl_topics._util import processes
from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference import METHODS
from ppl_topics.inference.checkpoint import Checkpoint
from ppl_topics.inference.init.from_sample import SampleInitialiser
from ppl_topics.inference.init.initialiser import Init, Initialiser
from ppl_topics.inference.method import Estimate, Method
from ppl_topics.inference.partition import group, job, splitting
from ppl_topics.inference.problem import LinkSetting, LinkSettings, Problem
from ppl_topics.network import DocumentNetwork, pieces
from ppl_topics.storage import checkpoints
from ppl_topics.storage.identity import difference, identity


def stays_on_disk(net: DocumentNetwork, method: Method) -> bool:
    """Whether no step of the fit may hold all of the network's counts or links."""
    in_parts = method.in_batches or processes.count() > 1
    return in_parts and pieces.is_mapped(net) and pieces.sample_size(net) < len(net)


def _starts_from_sample(problem: Problem, method: Method) -> bool:
    net = problem.net
    if pieces.sample_size(net) == len(net) or not (method.in_batches or problem.outlined):
        return False
    try:
        splitting.split(problem)
    except splitting.CannotSplitError as error:
        if not problem.outlined:
            return False
        raise ModelError(
            f'{error}, so it cannot be read from disk in parts; use "em" or "vb" in one process.'
        ) from error.__cause__
    return True


class Job:
    def __init__(
        self,
        problem: Problem,
        method: Method,
        init: Init,
        seed: int,
        checkpoint: str | PathLike[str] | None,
    ) -> None:
        several = processes.count() > 1
        if checkpoint is not None:
            if not isinstance(checkpoint, str | PathLike):
                raise InputError(f"checkpoint must be the path of a file, not {checkpoint!r}.")
            _require(method, "resumable", "keep a checkpoint")
        if several:
            _require(method, "shardable", "run on several processes")
        sampled = _starts_from_sample(problem, method)
        self.method, self.group = method, group.joined() if several else None
        self.keeps_checkpoint = checkpoint is not None
        self.file: checkpoints.CheckpointFile | None = None  # the first process has it
        if several or checkpoint is not None:
            owner = identity(problem, method, init, seed)
            self._require_one_fit(owner | {"another checkpoint": self.keeps_checkpoint})
            if checkpoint is not None:
                self._once(lambda: self._open(checkpoint, owner, problem))
        init = self.file.start if self.file and self.file.start else init
        self.starts = (SampleInitialiser if sampled else Initialiser)(problem, init, seed)

    def _open(self, path: str | PathLike[str], owner: dict[str, Any], problem: Problem) -> None:
        self.file = checkpoints.CheckpointFile(path, owner, problem)

    def _once(self, work: Callable[[], Any]) -> Any:
        return self.group.first_says(work) if self.group else work()

    def _require_one_fit(self, owner: dict[str, Any]) -> None:
        if self.group is not None:
            what = difference(self._once(lambda: owner), owner)
            if self.group.each([bool(what)]).any():
                raise InputError(
                    "Every process must make the same call to pt.fit, but one has "
                    f"{what or 'other arguments'}."
                )

    def link_settings(self) -> LinkSettings:
        """For each unset link factor. They are chosen once, however often the fit resumes."""

        def choose() -> LinkSettings:
            if self.file is None:
                return self.starts.link_settings()
            self.file.link_settings = self.file.link_settings or self.starts.link_settings()
            return self.file.link_settings

        # A checkpoint and the other processes get them as JSON, which has only lists.
        return {name: LinkSetting(*each) for name, each in self._once(choose).items()}

    def run(self, problem: Problem) -> Estimate:
        method: Any = self.method
        checkpoint = self.file or Checkpoint() if self.keeps_checkpoint else None
        if self.group is not None:
            return job.run(method, problem, self.starts, checkpoint, self.group)
        return method.run(problem, self.starts, *([checkpoint] if checkpoint else []))


def _require(method: Method, ability: str, job: str) -> None:
    if not getattr(method, ability):
        able = ", ".join(name for name, kind in METHODS.items() if getattr(kind, ability))
        raise InputError(f"The method {method.name!r} cannot {job}; these can: {able}.")
