"""Which of a model's sites and options have a row for each document.

Minibatches, shards and new documents all need those cut to their rows. A block declares its axes.
For a raw site or an option, a length equal to the number of documents may be a coincidence, so the
model is tried on a few documents to see what changes.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyro
import torch
from pyro import poutine
from torch.distributions import biject_to

from ppl_topics.data import DocumentNetwork, pieces
from ppl_topics.inference.tracing import Failure, Replay, attempt, total_log_density

_TRIAL_DOCUMENTS = 23
_MOST_TRIALS = 32

Trace = Callable[[DocumentNetwork, Mapping[str, Any]], Replay]  # on a network and options


class PerDocument(NamedTuple):
    sites: frozenset[str]
    options: frozenset[str]
    priors: frozenset[str]  # those of the options that a block takes as a concentration
    failure: str = ""  # why the model does not run on other documents, so that these are unverified


def in_order(value: Any, ids: pd.Index) -> Any:
    """An option with a row for each of these documents, by id or by position; or else None."""
    if isinstance(value, pd.DataFrame | pd.Series):
        table = value.set_axis(value.index.astype(str))
        if table.index.is_unique and ids.isin(table.index).all():
            return table.loc[ids]
    if isinstance(value, list):
        with suppress(ValueError):  # ragged
            return np.asarray(value) if len(value) == len(ids) else None
        return np.fromiter(value, object)
    return value if getattr(value, "shape", ())[:1] == (len(ids),) else None


def rows_of(value: Any, rows: Any) -> Any:
    return value.iloc[rows] if hasattr(value, "iloc") else value[rows]


def has_own_labels(site: Any, axis: str, net: DocumentNetwork) -> bool:
    """Whether a declared axis runs over the fitted network's documents or words, not another's."""
    labels = site["infer"].get("labels", {}).get(axis)
    own = {"document": net.ids, "word": net.vocabulary}.get(axis)
    return labels is None or labels is own or (own is not None and labels.equals(own))


def find_per_document(
    run: Replay,
    net: DocumentNetwork,
    options: Mapping[str, Any],
    trace: Trace,
) -> PerDocument:
    """`run` is the model's trace on `net`, and `trace` makes one on any network and options."""
    sites, priors, consumed, unsure = set(), set(), set(), {}
    for name, site in run.sites.items():
        if site["is_observed"]:
            continue
        axes, given = site["infer"].get("axes"), site["infer"].get("concentration")
        if not axes:
            if site["value"].shape[:1] == (len(net),):
                unsure[name] = site["value"].shape
            continue
        taken = {key for key, value in options.items() if value is given and given is not None}
        consumed |= taken
        if axes[0] == "document" and has_own_labels(site, "document", net):
            sites.add(name)
            if np.ndim(given) == 2 and in_order(given, net.ids) is not None:
                priors |= taken
    ordered = {key: in_order(x, net.ids) for key, x in options.items() if key not in consumed}
    candidates = [key for key, value in ordered.items() if value is not None]
    assumed = frozenset({*sites, *unsure}), frozenset({*priors, *candidates})
    found = PerDocument(*assumed, frozenset(priors))
    if not unsure and not candidates:
        return found
    trial = _Trial(net, options, trace)
    # Cut as many options as the model can run with. One that it needs whole is not by document.
    spared = (
        some for size in range(len(candidates) + 1) for some in combinations(candidates, size)
    )
    for whole in islice(spared, _MOST_TRIALS):
        cut = found.options - set(whole)
        if not isinstance(other := attempt(trial.run, cut), Failure):
            shapes = {name: site["value"].shape for name, site in other.sites.items()}
            sites |= {name for name, shape in unsure.items() if shapes.get(name) != shape}
            for key in sorted(cut - priors):
                if attempt(trial.is_shared, key, cut, sites, other) is True:
                    cut -= {key}
            return PerDocument(frozenset(sites), cut, found.priors)
        found = found._replace(failure=found.failure or str(other))
    return found


class _Trial:
    """Runs of a model on a few of its documents, with some options cut to their rows."""

    def __init__(self, net: DocumentNetwork, options: Mapping[str, Any], trace: Trace) -> None:
        self.net, self.options, self.trace = net, options, trace
        self.rows = np.arange(_TRIAL_DOCUMENTS + (len(net) == _TRIAL_DOCUMENTS)) % len(net)

    def run(self, cut: Collection[str], order: int = 1) -> Replay:
        net, rows = self.net, self.rows[::order].copy()
        taken = {key: rows_of(in_order(self.options[key], net.ids), rows) for key in cut}
        with pyro.get_param_store().scope(), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            return self.trace(
                pieces.piece(net, rows, len(rows), len(rows)), {**self.options, **taken}
            )

    def is_shared(self, key: str, cut: frozenset[str], local: Collection[str], run: Replay) -> bool:
        """Whether the option belongs to all the documents, though the model runs with it cut.

        Then the density changes when the option is cut, but not when the documents are reversed.
        """
        generator, latents = torch.Generator().manual_seed(0), {}
        for name, site in run.sites.items():
            if not site["is_observed"]:
                real = (onto := biject_to(site["fn"].support)).inv(site["value"].detach())
                noise = torch.randn(real.shape, generator=generator, device="cpu")
                latents[name] = onto(real + noise.to(real))

        def density(cut: Collection[str], order: int = 1) -> float:
            values = {n: x.flip(0) if n in local and order < 0 else x for n, x in latents.items()}
            with poutine.condition(data=values):
                return total_log_density(self.run(cut, order).sites.values()).item()

        whole, reversed_whole = density(cut - {key}), density(cut - {key}, -1)
        return abs(whole - density(cut)) > 1e-3 + 100 * abs(whole - reversed_whole)
