"""One run of SVI: the guide's parameters, a step on a batch, and the state that resumes it."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.infer import Trace_ELBO
from pyro.optim import PyroOptim
from pyro.params.param_store import normalize_param_name
from torch import Tensor
from torch.distributions import constraints

from ppl_topics import _compat
from ppl_topics.data import pieces
from ppl_topics.errors import InputError
from ppl_topics.inference import tracing
from ppl_topics.inference.method import Saved
from ppl_topics.inference.parts import Part, unwrap
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.structure import dirichlet_concentration
from ppl_topics.inference.svi import families
from ppl_topics.inference.svi.batches import Batches, OwnGuide, Rows, add_rows, call, sites_drawn
from ppl_topics.inference.svi.families import NaturalGradient
from ppl_topics.inference.tracing import reseed
from ppl_topics.models.distributions import log_normaliser, unexpanded

# The negative ELBO from one draw.
#
# The default guide's Dirichlet terms are scored at the draw, with no gradient through the guide's
# density (Roeder, Wu and Duvenaud, 2017). Their noise then cancels most of the words'. Those of a
# user's guide are in closed form, because its draws may have underflowed.


def negative_elbo(model: Callable[[], Any], guide: Callable[[], Any]) -> Tensor:
    """Pyro's `TraceMeanField_ELBO` would ignore a scale that the model puts on a prior."""
    drawn = {n: s for n, s in tracing.replay(guide, {}).sites.items() if tracing.is_scored(s)}
    if not all(site["fn"].has_rsample for site in drawn.values()):
        return Trace_ELBO().differentiable_loss(model, guide)
    scored = tracing.replay(model, {name: site["value"] for name, site in drawn.items()}).sites
    terms = []
    for name, site in drawn.items():
        if (fitted := dirichlet_concentration(site)) is None:
            terms.append(-tracing.log_density(site))
            continue
        fitted = fitted.double()  # the terms are large and nearly cancel
        if hasattr(site["value"], "logs"):
            fitted, logs = fitted.detach(), site["value"].logs.double()
        else:
            logs = fitted.digamma() - fitted.sum(-1, keepdim=True).digamma()
        terms.append(-_expected_log_density(site, fitted, logs))
        if name in scored and (prior := dirichlet_concentration(scored[name])) is not None:
            terms.append(_expected_log_density(scored.pop(name), prior, logs))
    terms += [tracing.log_density(site) for site in scored.values() if tracing.is_scored(site)]
    return -torch.stack(terms).sum()


def _expected_log_density(site: tracing.Site, concentration: Tensor, logs: Tensor) -> Tensor:
    """E log Dirichlet(x; concentration), where `logs` is E log x or a draw of log x."""
    unwrap(site)
    rows = ((unexpanded(concentration) - 1) * logs).sum(-1) + log_normaliser(concentration)
    return scale_and_mask(rows, site["scale"], site["mask"]).sum()


PREFIX = "guide."
# A module's weights are often a neural network's, which needs shorter steps.
_MODULE_RATE = 0.1
_NATURAL_RATE = 5.0  # over Adam's
_DRAWS_FOR_A_MEAN = 30


class Training:
    """With no `batches`, every step takes the whole network."""

    def __init__(
        self,
        problem: Problem,
        start: Point,
        batches: Batches | None,
        own_guide: OwnGuide | None,
        optimiser: PyroOptim | float,
    ) -> None:
        self.problem, self.batches, self.own_guide = problem, batches, own_guide
        self.rows = Rows(batches) if batches else None
        self.part: Part | None = None
        self.seed, self.steps = torch.initial_seed(), 0
        problem.set_params(start.params)
        latents, own = problem.structure.latents, set()
        if own_guide is not None:
            if self.rows is not None:
                add_rows(own_guide, self.rows)
            part = self._part(0)
            with self._serving(part):
                own = sites_drawn(own_guide, part.problem if part else problem, latents)
        self.sites = {name: site for name, site in latents.items() if name not in own}
        self._add_default_params(start)
        self.optimiser = self._fresh(optimiser)
        self.svi = pyro.infer.SVI(self._model, self._guide, self.optimiser, negative_elbo)

    @property
    def epoch_length(self) -> int:
        return len(self.batches) if self.batches else 1

    def _add_default_params(self, start: Point) -> None:
        lengths = torch.as_tensor(pieces.word_totals(self.problem.net), dtype=self.problem.dtype)
        for site in self.sites.values():
            arguments = families.first_arguments(self.problem, site, start.latents, lengths)
            for argument, value in arguments.items():
                name = f"{PREFIX}{site.name}.{argument}"
                if self.rows is not None and site.per_document:
                    order = torch.as_tensor(np.concatenate(self.rows.batches.groups))
                    self.rows.add(name, value[order], constraints.real)
                else:
                    pyro.param(name, value)

    def _fresh(self, optimiser: PyroOptim | float) -> PyroOptim:
        if isinstance(optimiser, PyroOptim):
            return _compat.unused_copy(optimiser)

        stored = self._leaves().items()
        weights = {normalize_param_name(n) for n, x in stored if isinstance(x, torch.nn.Parameter)}
        simplices = tuple(f"{PREFIX}{n}.log_" for n, site in self.sites.items() if site.is_simplex)

        def settings(name: str) -> dict[str, Any]:
            # Global parameters take a step for each batch, and a document's one for each epoch.
            rate = 1.0 if name.endswith("]") else self.epoch_length**-0.5
            rate *= _MODULE_RATE if name in weights else 1.0
            if name.startswith(simplices):
                return {"kind": NaturalGradient, "lr": min(1, _NATURAL_RATE * optimiser * rate)}
            return {"kind": torch.optim.Adam, "lr": optimiser * rate, "betas": (0.8, 0.99)}

        return PyroOptim(lambda params, kind, **given: kind(params, **given), settings)

    def _part(self, number: int) -> Part | None:
        return self.batches[number] if self.batches else None

    def _serving(self, part: Part | None) -> Any:
        return self.rows.serving(part) if self.rows and part else nullcontext()

    def _model(self) -> None:
        (self.part or self.problem)()

    def _guide(self) -> None:
        part = self.part
        with self._serving(part), part.counting() if part else nullcontext():
            if self.own_guide is not None:
                call(self.own_guide, part.problem if part else self.problem)
            for name, site in self.sites.items():
                arguments = {
                    argument: pyro.param(f"{PREFIX}{name}.{argument}")
                    for argument in families.argument_names(site)
                }
                fn = families.distribution(site, arguments)
                # The plates are left out: their sizes change from batch to batch.
                pyro.sample(name, fn)

    def step(self) -> float:
        """Take the next batch. Returns its estimate of the whole network's ELBO."""
        number = self.steps % self.epoch_length
        # Seeding each step spares a checkpoint the generators' states.
        reseed(self.seed * 1_000_003 + self.steps, self.problem.device)
        self.part = self._part(number)
        loss = self.svi.step()
        if self.rows is not None:
            self.optimiser(leaves := self.rows.due(number))
            for leaf in leaves:
                leaf.grad = None
        self.steps += 1
        return -loss

    @torch.no_grad()
    def elbo(self) -> float:
        """The whole network's, from one draw for each batch."""
        total = 0.0
        for number in range(self.epoch_length):
            self.part = self._part(number)
            total -= negative_elbo(self._model, self._guide).item()
        return total / self.epoch_length

    def advance_schedule(self, loss: float) -> None:
        for each in self.optimiser.optim_objs.values():
            each.step(*[loss] * isinstance(each, torch.optim.lr_scheduler.ReduceLROnPlateau))

    def slow_down(self, factor: float) -> None:
        for each in self.optimiser.optim_objs.values():
            for group in getattr(each, "optimizer", each).param_groups:
                group["lr"] /= factor

    def _leaves(self) -> dict[str, Tensor]:
        return dict(pyro.get_param_store().named_parameters())

    def state(self) -> Saved:
        return {
            "steps": self.steps,
            "params": self._leaves(),
            "waiting": self.rows.waiting if self.rows else {},
            "optimiser": self.optimiser.get_state(),
        }

    def resume(self, state: Saved) -> None:
        shapes = [{n: x.shape for n, x in p.items()} for p in (state["params"], self._leaves())]
        if shapes[0] != shapes[1]:
            raise InputError(
                "The checkpoint belongs to a fit with another guide; "
                "remove it or name another file to start afresh."
            )
        self.steps = state["steps"]
        for name, leaf in self._leaves().items():
            leaf.data.copy_(state["params"][name])
        for name, waiting in self.rows.waiting.items() if self.rows else ():
            waiting.copy_(state["waiting"][name])
        # `set_state` would wait for each parameter's next step, and so miss a `slow_down`.
        leaves = self._leaves()
        for name, saved in state["optimiser"].items():
            self.optimiser([leaves[name]])  # with no gradient, this only makes its optimiser
            _compat.load_optimiser_state(self.optimiser.optim_objs[leaves[name]], saved)

    def guide_params(self) -> dict[str, Tensor]:
        """Unconstrained values by name, with per-document ones in the network's order."""
        found = (
            {name: self.rows.by_document(name) for name in self.rows.tables} if self.rows else {}
        )
        for name, leaf in self._leaves().items():
            if name not in self.problem.structure.params and name.rpartition("[")[0] not in found:
                found[name] = leaf.detach().clone()
        return found

    @torch.no_grad()
    def means(self, draws: int = _DRAWS_FOR_A_MEAN) -> dict[str, Tensor]:
        """Each site's mean under the guide: exact where it is known, otherwise over some draws."""
        latents = self.problem.structure.latents
        means = {name: torch.zeros(site.shape) for name, site in latents.items()}
        exact = self.own_guide is None and all(site.is_simplex for site in latents.values())
        draws = 1 if exact else draws
        for number in range(self.epoch_length):
            self.part = part = self._part(number)
            for _ in range(draws):
                with poutine.block():
                    drawn = tracing.replay(self._guide, {}).sites
                for name, site in latents.items():
                    mean = _mean(drawn[name]) / draws
                    if part and site.per_document:
                        means[name][part.own] += mean[: len(part.own)]
                    elif number == 0:
                        means[name] += mean
        return means


def _mean(site: tracing.Site) -> Tensor:
    try:
        return site["fn"].mean
    except NotImplementedError:
        return site["value"]
