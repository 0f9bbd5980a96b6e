"""The numbers that `pt.fit` chooses for a model: priors, link weights and balances.

They are chosen once, kept as one `Settings`, and passed to the model as plain arguments. A model
that has no argument for one leaves it to its blocks, which ask for it through `chosen`.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyro.poutine.runtime import effectful
from torch.nn import Module

WEIGHTS = ("link_weight", "balance", "embedding_weight")
PRIORS = ("alpha", "eta", "group_eta", "tie", "rho", "supervision", "burstiness", "deals")


class LinkSetting(NamedTuple):
    """How much one link factor, or the embeddings, counts."""

    weight: float | None
    balance: float | None = None


LinkSettings = Mapping[str, LinkSetting]  # by factor


@dataclass(frozen=True)
class Settings:
    """What was chosen for the options that the user left unset."""

    priors: Mapping[str, float] = field(default_factory=dict)  # such as "alpha" or "cited.eta"
    links: LinkSettings = field(default_factory=dict)  # of every link factor, or of none
    embedding_weight: float | None = None

    def filled_in(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The user's options with these added. A dict of weights by network is completed."""
        values = {
            **self.priors,
            "link_weight": _shortest({name: x.weight for name, x in self.links.items()}),
            "balance": _shortest({name: x.balance for name, x in self.links.items()}),
            "embedding_weight": self.embedding_weight,
        }
        wanted = (name for name in values if isinstance(options.get(name), Mapping | None))
        return {**options, **{name: values[name] for name in wanted if values[name] is not None}}


def _shortest(by_factor: dict[str, float | None]) -> Any:
    """As one number, or by network, where that loses nothing."""
    if len(by_factor) <= 1:
        return next(iter(by_factor.values()), None)
    by_network = {name.partition(":")[2] or name: value for name, value in by_factor.items()}
    return by_network if len(by_network) == len(by_factor) else by_factor


@effectful(type="setting")
def chosen(name: str, rule: Callable[..., Any] | None = None, *args: Any) -> Any:
    """For an argument that was left unset: the fit's setting, or outside a fit `rule(*args)`."""
    return rule and rule(*args)


def is_setting(name: str) -> bool:
    """A further site's setting has the site's name in front, as in "cited.eta"."""
    return name in WEIGHTS or name.rpartition(".")[2] in PRIORS


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """A module's own signature takes anything, so its `forward` is read."""
    return inspect.signature(function.forward if isinstance(function, Module) else function)


def takes_any_keyword(signature: inspect.Signature) -> bool:
    return any(each.kind == each.VAR_KEYWORD for each in signature.parameters.values())


def arguments(
    model: Callable[..., Any], options: Mapping[str, Any], settings: Settings
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments that the model is called with, and the settings that its blocks may ask for."""
    signature, values = signature_of(model), settings.filled_in(options)
    named, takes_any = signature.parameters, takes_any_keyword(signature)

    def is_passed(name: str) -> bool:
        if name in named:
            return name in options or named[name].default is None
        return name in options and name not in WEIGHTS and (takes_any or not is_setting(name))

    passed = {name: value for name, value in values.items() if is_passed(name)}
    # A value that the user gave by name is for the model to hand on, or not.
    unnamed = {name: value for name, value in options.items() if name not in named}
    return passed, {n: x for n, x in settings.filled_in(unnamed).items() if is_setting(n)}
