"""Fitting new documents' rows while everything already fitted stays still."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.ids import as_text
from ppl_topics.errors import InputError, ModelError
from ppl_topics.inference import probes
from ppl_topics.inference.init import embedding
from ppl_topics.inference.init.initialiser import shares_by_words
from ppl_topics.inference.method import Estimate
from ppl_topics.inference.problem import Point, Problem
from ppl_topics.inference.sampling.sampler import centre
from ppl_topics.inference.tracing import ScaleLinks, Volumes, in_turn
from ppl_topics.io.columns import find_column
from ppl_topics.kernels import layout
from ppl_topics.models import tensors
from ppl_topics.results import new_documents
from ppl_topics.results.rankings import by_document
from ppl_topics.results.state import FittedState, as_table, require_supplied

_WORD_STEPS = 25  # of EM on the words alone, which cost about as much as two runs of the model
_LEAST_PSEUDO_COUNT = 1e-3  # a share that had reached 0 could never grow


class HiddenResponses(Messenger):
    """Leaves response columns unread, and `blocks.response` sites and those named unscored.

    A silenced site keeps its distribution in `infer["predictive"]`.
    """

    def __init__(self, names: Collection[str] = ()) -> None:
        super().__init__()
        self.names = names

    def _pyro_response(self, msg: Any) -> None:
        msg["value"] = np.full(len(msg["args"][0]), np.nan)

    def _pyro_sample(self, msg: Any) -> None:
        infer = msg["infer"]
        value = msg["value"] if msg["is_observed"] else None
        blank = type(value) is Tensor and bool(value.isnan().any())  # new documents lack it
        silent = blank or msg["name"] in self.names or "response" in infer
        if silent and "predictive" not in infer:
            msg["infer"] = {**infer, "predictive": msg["fn"]}
            msg["fn"] = msg["fn"].mask(False)


def _covariates(fit: FittedState) -> list[str]:
    """The columns that the model reads. It is refused if it reads them across documents."""
    by_document = fit.described.per_document
    options = sorted(by_document.options - by_document.priors)
    if not len(fit.net.metadata.columns) and not options:
        return []
    with fit.opened() as problem, HiddenResponses():
        columns = probes.covariates(problem)
        if (columns or options) and (site := probes.reading_other_rows(problem)):
            raise ModelError(
                f"A document's term in {site!r} depends on which others are beside it, as when the "
                f"model itself standardises or codes {' or '.join(map(repr, columns + options))}, "
                "so new documents would be put on another scale. Work such figures out once, with "
                "priors.default, or prepare the column beforehand."
            )
    return columns


def with_covariates(fit: FittedState, new: DocumentNetwork) -> DocumentNetwork:
    """`new`, with the columns that the model reads under their fitted names, or a refusal."""
    metadata: pd.DataFrame = new.metadata
    for column in fit.net.metadata.columns.difference(metadata.columns, sort=False):
        spare = metadata.columns.difference(fit.net.metadata.columns, sort=False)
        if (spelling := find_column(spare, column)) is not None:
            metadata = metadata.rename(columns={spelling: column})
    for column in fit.memo(probes.covariates, lambda: _covariates(fit)):
        if column not in metadata:
            raise InputError(
                f"The model reads the column {column!r}, which the new documents do not have: "
                "give them as a table with that column."
            )
        if (blank := metadata[column].isna()).any() and fit.net.metadata[column].notna().all():
            raise InputError(
                f"The model reads the column {column!r}, which is blank for the new document "
                f"{blank.idxmax()!r}."
            )
    return new if metadata is new.metadata else new._replace(metadata=metadata)


@dataclass(frozen=True)
class Folded:
    """`problem` is opened, over the new documents and then their fitted neighbours."""

    problem: Problem
    estimate: Estimate
    ids: pd.Index  # of the new documents

    @property
    def theta(self) -> np.ndarray:
        theta, _ = self.estimate.tables or self.problem.tables(self.estimate.point)
        return as_table(theta[: len(self.ids)])


@contextmanager
def folded_in(
    fit: FittedState, new: Any, links: Any, options: Mapping[str, Any]
) -> Iterator[Folded]:
    require_supplied(fit.problem)
    new = with_covariates(fit, new_documents.as_network(new, fit.net))
    if "embeddings" in (options := dict(options)):
        new = new.with_embeddings(options.pop("embeddings"))
    net, halo = new_documents.joined(
        new, fit.net, links, fit.memo(_has_choices, lambda: _has_choices(fit))
    )
    rows = _options_for(fit.described, new, halo, options)
    bound = replace(fit.described, net=net, options={**fit.problem.options, **rows})
    fitted = fit.memo(Volumes, lambda: _fitted_volumes(fit))  # plain data, so a fit still pickles
    volumes = Volumes(lambda name, *_: fitted.get(name))
    with in_turn(), HiddenResponses(), volumes, bound.opened(fit.seed) as problem:
        is_new = torch.arange(len(net)) < len(new)
        start = _start(fit, problem, halo)
        if not any(links.count for links in net.link_sets.values()):
            _start_from_words(problem, start.point, len(new))
        elif _has_balanced_links(problem):
            # Under the full link weight, a new document would take its neighbours' topic at once,
            # whatever its words. So it first climbs under a weaker one.
            with ScaleLinks(embedding.FIRST_PULL):
                climb = _mode if fit.method.is_posterior else fit.method.fold_in
                start = replace(start, point=_finished(climb(problem, start, is_new)).point)
        yield Folded(problem, _finished(fit.method.fold_in(problem, start, is_new)), new.ids)


def _start_from_words(problem: Problem, point: Point, new: int) -> None:
    """Moves the new rows of theta most of the way, if the model observes only their words."""
    structure = problem.structure
    if not structure.theta or not structure.beta or structure.others:
        return
    theta, prior = point.latents[structure.theta], structure.latents[structure.theta].concentration
    if prior is not None:
        counts, beta = tensors.counts(problem.net, theta), point.latents[structure.beta]
        pseudo_counts = (prior - 1).clamp(min=_LEAST_PSEUDO_COUNT)
        theta[:new] = shares_by_words(counts, beta, pseudo_counts, _WORD_STEPS)[:new]


def _mode(problem: Problem, start: Estimate, is_new: Tensor) -> Estimate:
    return centre(problem, lambda _: start.point, is_new)


def _finished(estimate: Estimate) -> Estimate:
    if estimate.interrupted:
        raise KeyboardInterrupt
    return estimate


def _has_choices(fit: FittedState) -> bool:
    if not fit.net.link_sets:
        return False
    with fit.opened() as problem:
        return not all(factor.is_sum for factor in problem.structure.links.values())


def _has_balanced_links(problem: Problem) -> bool:
    return any(
        factor.balance is not None and problem.net.link_sets[factor.network].count
        for factor in problem.structure.links.values()
        if factor.weight != 0
    )


def _fitted_volumes(fit: FittedState) -> dict[str, Tensor]:
    """Each balanced factor's topic volumes in the fit. New documents are too few to change them."""
    found: dict[str, Tensor] = {}

    def record(name: str, sums: Tensor, total: Tensor) -> None:
        found[name] = sums / total.clamp(min=1e-300)

    if fit.net.link_sets:
        with fit.opened() as problem, Volumes(record), torch.no_grad():
            problem.replay(fit.estimate.point)
    return found


def transform(fit: FittedState, new: Any, links: Any, options: Mapping[str, Any]) -> pd.DataFrame:
    new = new_documents.as_network(new, fit.net)
    links = new_documents.citations(new, fit.net) if links is None else links
    with folded_in(fit, new, links, options) as folded:
        return by_document(folded.theta, folded.ids)


def _options_for(
    problem: Problem, new: DocumentNetwork, halo: np.ndarray, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Each per-document option, for the new documents and then the fitted neighbours."""
    fitted = problem.per_document_options
    if unknown := [name for name in given if name not in fitted]:
        raise InputError(f"{unknown[0]!r} is not one of this fit's per-document options.")
    options = {}
    for name, value in fitted.items():
        old = np.asarray(value.cpu() if isinstance(value, Tensor) else value)
        if name not in given and name not in problem.per_document.priors:
            cause = problem.per_document.failure
            raise InputError(
                f"{name} has a row for each document, so pass the new ones' {name}=."
                + (cause and f" Without some of its documents, the model raised {cause}.")
            )
        rows = _by_id(given[name], new.ids, value) if name in given else np.median(old, axis=0)
        try:
            rows = np.concatenate([np.broadcast_to(rows, (len(new), *old.shape[1:])), old[halo]])
        except ValueError:
            raise InputError(
                f"{name} must have a row for each of {len(new)} new documents."
            ) from None
        options[name] = _as_fitted(rows, new.ids.append(problem.net.ids[halo]), value)
    return options


def _by_id(rows: Any, ids: pd.Index, fitted: Any) -> Any:
    """A table that names the new documents, or the fitted columns, is put in their order."""
    if not isinstance(rows, pd.DataFrame | pd.Series):
        return rows
    if rows.ndim == 2 and isinstance(fitted, pd.DataFrame) and set(rows) == set(fitted):
        rows = rows[fitted.columns]
    own = as_text(rows.index)
    named = rows.ndim == np.ndim(fitted) and own.is_unique and ids.isin(own).all()
    return rows.iloc[own.get_indexer(ids)] if named else rows


def _as_fitted(rows: np.ndarray, ids: pd.Index, fitted: Any) -> Any:
    """The rows in the type that the model was given."""
    if isinstance(fitted, pd.DataFrame):
        return pd.DataFrame(rows, ids, fitted.columns).infer_objects()
    if isinstance(fitted, pd.Series):
        return pd.Series(rows, ids, name=fitted.name)
    return torch.as_tensor(rows).to(fitted) if isinstance(fitted, Tensor) else rows


def _start(fit: FittedState, problem: Problem, halo: np.ndarray) -> Estimate:
    """The fitted values. A per-document site gets central values for its new rows."""
    fitted, structure = fit.estimate, problem.structure
    new = len(problem.net) - len(halo)
    latents, arrays = {}, dict(fitted.arrays)
    for name, site in structure.latents.items():
        old = fitted.point.latents.get(name)
        if old is None:
            raise InputError(f"This is not the model that was fitted: it has a new site {name!r}.")
        local = site.per_document
        latents[name] = torch.cat([site.initial[:new], old[halo]]) if local else old
        if local and name in arrays:
            arrays[name] = torch.cat([site.initial[:new], arrays[name][halo]])
        _require_same_shape(name, latents[name].shape, site.shape)
    if structure.beta and layout.is_fusable(beta := latents[structure.beta]):
        # A loaded fit's is not laid out for the kernels, which would copy it at every step.
        by_word = fit.memo(layout.view, lambda: layout.view(layout.padded(beta.T), len(beta)))
        latents[structure.beta] = by_word.T
    params = {}
    for name, leaf in structure.params.items():
        if name not in fitted.point.params:
            raise InputError(
                f"This is not the model that was fitted: it has a new parameter {name!r}."
            )
        params[name] = fitted.point.params[name]
        _require_same_shape(name, params[name].shape, leaf.shape)
    return Estimate(Point(latents, params), arrays=arrays)


def _require_same_shape(name: str, fitted: torch.Size, wanted: torch.Size) -> None:
    if fitted != wanted:
        raise ModelError(
            f"{name!r} has shape {list(wanted)} for the new documents but {list(fitted)} in the "
            "fit; only latent sites with a row for each document can be fitted anew."
        )
