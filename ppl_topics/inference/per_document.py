"""Which sites and options have a row for each document.

The blocks declare theirs. For any other that is as long as the documents are many, the model is
run on another number of documents, which shows whether that length is a coincidence.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyro
import torch

from ppl_topics.inference.tracing import Replay
from ppl_topics.network import DocumentNetwork, pieces

_TRIAL_DOCUMENTS = 23
_MOST_TRIALS = 32


class PerDocument(NamedTuple):
    sites: frozenset[str]
    options: frozenset[str]
    priors: frozenset[str]  # those of the options that a block takes as a concentration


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
    trace: Callable[[DocumentNetwork, Mapping[str, Any]], Replay],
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
    if unsure or candidates:
        rows = np.arange(_TRIAL_DOCUMENTS + (len(net) == _TRIAL_DOCUMENTS)) % len(net)
        cut = {
            key: rows_of(in_order(options[key], net.ids), rows) for key in [*priors, *candidates]
        }
        piece = pieces.piece(net, rows, len(rows), len(rows))
        candidates, other = _trial(piece, options, cut, candidates, trace)
        unsure = {n: x for n, x in unsure.items() if n not in other or other[n] != x}
    return PerDocument(*map(frozenset, (sites | unsure.keys(), {*priors, *candidates}, priors)))


def _trial(
    piece: DocumentNetwork,
    options: Mapping[str, Any],
    cut: Mapping[str, Any],
    candidates: Collection[str],
    trace: Callable[[DocumentNetwork, Mapping[str, Any]], Replay],
) -> tuple[list[str], dict[str, torch.Size]]:
    """The most candidates that can be cut to the piece's rows, and the sites' shapes there."""
    spared = (
        some for size in range(len(candidates) + 1) for some in combinations(candidates, size)
    )
    for whole in islice(spared, _MOST_TRIALS):
        changed = {key: value for key, value in cut.items() if key not in whole}
        # A model can fail in any way on documents that it did not expect.
        with suppress(Exception), pyro.get_param_store().scope(), torch.random.fork_rng([]):
            sites = trace(piece, {**options, **changed}).sites
            shapes = {name: site["value"].shape for name, site in sites.items()}
            return [key for key in candidates if key not in whole], shapes
    return list(candidates), {}  # it is tied to these documents, so no part of them is ever fitted
