"""A user's guide: a function of `(net, topics)` like the model, for some or all of its sites."""

from collections.abc import Callable, Mapping
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import Tensor

from ppl_topics.errors import ModelError
from ppl_topics.inference import tracing
from ppl_topics.inference.problem import Problem
from ppl_topics.inference.svi.batches import Rows
from ppl_topics.models.signatures import signature_of
from ppl_topics.network import pieces

OwnGuide = Callable[..., Any]


def call(guide: OwnGuide, problem: Problem) -> None:
    """Run the guide, with those of the model's options that it takes."""
    taken = signature_of(guide)
    takes_any = any(p.kind == p.VAR_KEYWORD for p in taken.parameters.values())
    options = {k: v for k, v in problem.options.items() if takes_any or k in taken.parameters}
    guide(problem.net, problem.topics, **options)


def sites_drawn(guide: OwnGuide, problem: Problem, known: Mapping[str, Any]) -> set[str]:
    sites = tracing.replay(lambda: call(guide, problem), {}).sites
    drawn = {name: site for name, site in sites.items() if not site["is_observed"]}
    for name, site in drawn.items():
        if name not in known:
            if site["infer"].get("is_auxiliary"):
                continue
            raise ModelError(
                f"The guide draws {name!r}, but the model's latent sites are {', '.join(known)}."
            )
        shape = known[name].shape
        wanted = [len(problem.net), *shape[1:]] if known[name].per_document else list(shape)
        if list(site["value"].shape) != wanted:
            raise ModelError(
                f"The guide's {name!r} has shape {list(site['value'].shape)}, not {wanted}; "
                "take its sizes from `net`, which may be a minibatch."
            )
    return set(drawn)


def _fresh_params(guide: OwnGuide, problem: Problem) -> Any:
    with pyro.get_param_store().scope() as state, torch.no_grad():
        call(guide, problem)
    return state


def add_rows(guide: OwnGuide, rows: Rows) -> None:
    """Hand `rows` the guide's per-document parameters: those that grow with the network."""
    batches, whole = rows.batches, rows.batches.split.problem
    first = batches[0].own
    one, other = (
        _fresh_params(guide, whole.on(pieces.piece(whole.net, some, len(some), 0), some))
        for some in (first, batches.places[: len(first) + 1])
    )
    names = [n for n, x in one["params"].items() if x.shape != other["params"][n].shape]
    for name in names:
        shape = one["params"][name].shape
        if shape[0] != len(first) or other["params"][name].shape != (len(first) + 1, *shape[1:]):
            raise ModelError(f"The guide's {name!r} must have the documents as its first axis.")
    blocks: dict[str, list[Tensor]] = {name: [] for name in names}
    for part in batches if names else ():
        made = _fresh_params(guide, part.problem)["params"]
        for name in names:
            blocks[name].append(made[name].detach()[: len(part.own)].clone())
    for name in names:
        rows.add(name, torch.cat(blocks.pop(name)), one["constraints"][name])


class Trained:
    """The user's guide at its fitted parameters, then the default one for the other sites."""

    def __init__(
        self, guide: OwnGuide, problem: Problem, values: Mapping[str, Tensor], rest: OwnGuide
    ) -> None:
        self.guide, self.problem, self.values, self.rest = guide, problem, values, rest
        self.state = _fresh_params(guide, problem)

    def __call__(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        for name, leaf in self.state["params"].items():
            leaf.data.copy_(self.values[name])  # a module may have been trained again since
        with pyro.get_param_store().scope(self.state), poutine.trace() as run:
            call(self.guide, self.problem)
        own = {
            n: run.trace.nodes[n]["value"] for n in self.problem.structure.latents if n in run.trace
        }
        return own | self.rest()
