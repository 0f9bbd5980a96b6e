"""Effect handlers that change how a model's blocks are evaluated."""

from collections.abc import Callable
from typing import Any

from pyro.poutine.messenger import Messenger
from torch import Tensor

from ppl_topics.models.blocks import weight_for
from ppl_topics.models.defaults import ByPurpose


class _FixedNeighbours(Messenger):
    def _pyro_links(self, msg: Any) -> None:
        term = msg["args"][0]
        if not term.likelihood:
            term.target = term.target.detach()


def fixed_neighbours(model: Callable[..., Any] | None = None) -> Any:
    """Stop gradients at each link's target, as the paper's Eq 10 does.

    Wraps a model, or works as a context manager.
    """
    return _FixedNeighbours() if model is None else _FixedNeighbours()(model)


class DefaultsFrom(Messenger):
    """While a model runs on a stand-in network, works its defaults out from the real one."""

    def __init__(self, real: Any, stand_in: Any) -> None:
        super().__init__()
        self.real, self.stand_in = real, stand_in

    def _pyro_default(self, msg: Any) -> None:
        msg["args"] = tuple(self.real if x is self.stand_in else x for x in msg["args"])


class SkipEmptyLinks(Messenger):
    """Spares a potential the call on no links, which is a large part of a small step."""

    def _pyro_links(self, msg: Any) -> None:
        term = msg["args"][0]
        if not len(term.edges):
            msg["value"] = term.source.new_zeros(())


class ScaleLinks(Messenger):
    """Multiplies each balanced link factor's weight."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def _pyro_links(self, msg: Any) -> None:
        term = msg["args"][0]
        if term.balance is not None:
            term.weight = self.scale * (1 if term.weight is None else term.weight)


class SkipLinks(Messenger):
    """For a run that is made only to read the other sites."""

    def _pyro_links(self, msg: Any) -> None:
        msg["value"] = msg["args"][0].source.new_zeros(())


class DefaultsFor(Messenger):
    """Works out what one rule of `ByPurpose` gives for each default that has such rules."""

    def __init__(self, purpose: str) -> None:
        super().__init__()
        self.purpose = purpose
        self.found: dict[str, Any] = {}

    def _pyro_default(self, msg: Any) -> None:
        key, rule, *arguments = msg["args"]
        if isinstance(rule, ByPurpose):
            self.found[key] = getattr(rule, self.purpose)(*arguments)


class Choices(Messenger):
    """Fills in what a model leaves unset: link weights, and defaults, which it also records."""

    def __init__(self, defaults: dict[str, Any], for_posterior: bool = False) -> None:
        super().__init__()
        self.defaults, self.for_posterior = defaults, for_posterior

    def _pyro_default(self, msg: Any) -> None:
        key, rule, *arguments = msg["args"]
        if self.for_posterior and isinstance(rule, ByPurpose):
            msg["args"] = key, rule.posterior, *arguments
        msg["value"] = self.defaults.get(key)

    def _pyro_post_default(self, msg: Any) -> None:
        self.defaults[msg["args"][0]] = msg["value"]

    def _pyro_links(self, msg: Any) -> None:
        term = msg["args"][0]
        if term.weight is None:
            term.weight = weight_for(self.defaults.get("link_weight"), term.name, term.network)


class Volumes(Messenger):
    """Gives balanced link factors their whole network's topic volumes.

    `answer` takes a factor's name, its summed rows and its summed weights on the links at hand.
    """

    def __init__(self, answer: Callable[[str, Tensor, Tensor], Tensor | None]) -> None:
        super().__init__()
        self.answer = answer

    def _pyro_volume(self, msg: Any) -> None:
        msg["value"] = self.answer(*msg["args"])
