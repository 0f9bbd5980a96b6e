"""The EM fit that chains start around, also for models whose own density has no mode."""

from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import biject_to, identity_transform

from ppl_topics.errors import ModelError
from ppl_topics.inference.checks import modes
from ppl_topics.inference.em.method import EM
from ppl_topics.inference.method import Estimate, Starts, Stop
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.structure import Latent, dirichlet_concentration
from ppl_topics.inference.tracing import Site
from ppl_topics.inference.vem.method import VEM, out_of_reach
from ppl_topics.models.distributions import Dirichlet


class _Lifted(Messenger):
    """Adds 1 to these Dirichlet sites' concentrations, which gives the mode of their logarithms."""

    def __init__(self, names: set[str]) -> None:
        super().__init__()
        self.names = names

    def _pyro_sample(self, msg: Site) -> None:
        if msg["name"] in self.names and (old := dirichlet_concentration(msg)) is not None:
            lifted = Dirichlet(old + 1, validate_args=False)
            msg["fn"] = lifted.to_event(len(msg["fn"].event_shape) - 1)


def _is_bounded(site: Latent) -> bool:
    onto = biject_to(site.support)
    return not site.is_simplex and getattr(onto, "base_transform", onto) != identity_transform


def centre(problem: Problem, starts: Starts, new: Tensor | None = None) -> Estimate:
    """The fit of `em`, or of `vem` where a prior is learned; with `new`, of those rows alone."""
    if new is None and modes.collapsing(problem) and not out_of_reach(problem):
        return VEM().run(problem, starts)

    def fit(latents: dict[str, Latent]) -> Estimate:
        seen = problem.with_latents(latents)
        if new is None:
            return EM().run(seen, starts)
        return EM().fold_in(seen, Estimate(starts(0), [], Stop.UNFINISHED), new)

    lifted = {name for name, site in problem.structure.latents.items() if site.may_lack_mode}
    latents = problem.raised(lifted).structure.latents
    with _Lifted(lifted):
        try:
            return fit(latents)
        except ModelError:
            # A hierarchy's scale can have a proper posterior and yet no joint mode.
            unbounded = {name: site for name, site in latents.items() if not _is_bounded(site)}
            if len(unbounded) == len(latents):
                raise
            return fit(unbounded)
