"""How topics vary with what is known about the documents."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse, stats

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.dates import in_years
from ppl_topics.data.ids import as_text
from ppl_topics.errors import DataWarning, InputError, require_share
from ppl_topics.inference import Stop, tracing
from ppl_topics.inference.sampling.diagnostics import MOST_ENTRY_RHAT
from ppl_topics.inference.structure import find_tables, word_likelihoods
from ppl_topics.inference.tracing import Choices, in_turn
from ppl_topics.io.columns import find_column, listed
from ppl_topics.kernels.communities import communities
from ppl_topics.models import formulas
from ppl_topics.models.encodings import blank, covariate
from ppl_topics.models.likelihoods import WordMixture
from ppl_topics.results.posterior import Draw, Posterior, moved_topics, posterior_of, withheld
from ppl_topics.results.state import FittedState


def cluster_columns(cluster: Any) -> list[str]:
    """The metadata that a choice of clusters reads."""
    if not isinstance(cluster, str | None):
        raise InputError(f'cluster must be "links", a column or None, not {cluster!r:.60}.')
    return [] if cluster is None or cluster == "links" else [cluster]


def clusters(fit: FittedState, cluster: str | None, rows: np.ndarray) -> np.ndarray:
    """A number for each of these documents: its community in the links, or its column's value."""
    if cluster is None:
        return rows
    if cluster == "links":
        return fit.memo("link communities", lambda: _communities(fit.net))[rows]
    codes, labels = pd.factorize(covariate(fit.net, cluster, complete=False).iloc[rows])
    if len(labels) < 2:
        raise InputError(f"cluster needs two or more groups, but {cluster!r} has one value.")
    return codes


def _communities(net: DocumentNetwork) -> np.ndarray:
    """Every network counts alike, and the topics play no part."""
    parts = [x.matrix / x.matrix.sum() for x in net.link_sets.values() if x.matrix.nnz]
    total = sum(parts, sparse.csr_array((len(net), len(net))))
    return communities(sparse.csr_array(total + total.T))


_CURVE_POINTS = 50


@dataclass(frozen=True)
class Question:
    rows: np.ndarray  # the documents that are used
    matrix: np.ndarray  # [rows, terms]
    terms: pd.Index
    contrasts: np.ndarray  # [results, terms]
    labels: pd.Index  # of the results, named as their column


def question(
    net: DocumentNetwork, formula: str, contrast: Any, over: Any, cluster: Any
) -> Question:
    formula = formulas.checked_formula(formula)
    if contrast is not None and over is not None:
        raise InputError("Give contrast or over, not both.")
    rows = _usable(net, [*formulas.variables(formula), *cluster_columns(cluster)])
    table = formulas.covariates(net if len(rows) == len(net) else net.subset(rows), formula)
    coding = _Coding(formula, table, net.ids[rows])
    labels, contrasts = coding.design.terms, np.eye(len(coding.design.terms))
    if over is not None:
        name = coding.column(over)
        labels = pd.Index(_grid(table[name], formula), name=over)
        contrasts = np.stack([coding.mean_terms(name, value) for value in labels])
    if contrast is not None:
        if not isinstance(contrast, tuple | list) or len(contrast) != 3:
            raise InputError('contrast is a column and two values, as in ("venue", "A", "B").')
        name, one, other = coding.column(contrast[0]), contrast[1], contrast[2]
        labels = pd.Index([f"{name}[{one}] - {name}[{other}]"], name="term")
        contrasts = (coding.mean_terms(name, one) - coding.mean_terms(name, other))[None]
    return Question(rows, coding.design.matrix, coding.design.terms, contrasts, labels)


def _usable(net: DocumentNetwork, columns: list[str]) -> np.ndarray:
    """A document without words says nothing about its topics that the prior did not."""
    usable = net.counts.sum(axis=1) > 0
    for name in columns:
        missing = np.asarray(blank(covariate(net, name, complete=False))) & usable
        if missing.sum() == usable.sum():
            raise InputError(f"No document has words and a value for each of {listed(columns)}.")
        if missing.any():
            text = f"The effects leave out {missing.sum():,} of the documents, with no {name!r}."
            warnings.warn(text, DataWarning, stacklevel=5)
        usable &= ~missing
    return np.flatnonzero(usable)


def _grid(values: pd.Series, formula: str) -> np.ndarray:
    distinct = np.unique(values)
    is_category = formulas.is_categorised(formula, str(values.name))
    if is_category or len(distinct) <= _CURVE_POINTS or not pd.api.types.is_numeric_dtype(values):
        return distinct
    return np.linspace(distinct[0], distinct[-1], _CURVE_POINTS)


def _as_number(value: Any) -> Any:
    """As a formula counts it, also from text: true is 1, and a date is in years. Otherwise NaN."""
    text = str(value).strip().casefold()
    if text in ("false", "true"):
        return int(text == "true")
    if pd.notna(number := pd.to_numeric(value if isinstance(value, Real) else text, "coerce")):
        return number
    return in_years([str(value)])[0]


class _Coding:
    """A formula's terms, with the levels and knots of one table, at other values of a column."""

    def __init__(self, formula: str, table: pd.DataFrame, ids: pd.Index) -> None:
        self.formula, self.table, self.ids = formula, table, ids
        self.remembered: dict[str, Any] = {}
        self.design = self._design(table)

    def _design(self, table: pd.DataFrame) -> formulas.Design:
        ids = self.ids[table.index]
        counts = np.ones((len(table), 1))
        net = DocumentNetwork.from_counts(counts, ids=ids, metadata=table.set_axis(ids))
        with in_turn(), Choices(self.remembered):
            return formulas.design(net, self.formula)

    def column(self, name: Any) -> str:
        if isinstance(name, str) and (column := find_column(self.table, name)) is not None:
            return str(column)
        raise InputError(f"{name!r} is not a column of the formula {self.formula!r}.")

    def mean_terms(self, name: str, value: Any) -> np.ndarray:
        """The documents' mean row, had all of them this value, and all else as it is."""
        own = self.table[name]
        is_number = pd.api.types.is_numeric_dtype(own)
        coded = _as_number(value) if is_number else as_text([value])[0]
        if not is_number or formulas.is_categorised(self.formula, name):
            if coded not in set(own):
                raise InputError(f"{name!r} is never {value!r}; it is {listed(sorted(set(own)))}.")
        elif not own.min() <= coded <= own.max():
            span = f"{own.min():.10g} to {own.max():.10g}"
            raise InputError(f"{name!r} runs from {span}, not to {value!r}.")
        changed = self.table.assign(**{name: coded})
        kinds = changed.groupby(list(changed), sort=False).ngroup()
        return np.average(self._design(changed.drop_duplicates()).matrix, 0, np.bincount(kinds))


# Least squares for many outcomes, with errors that allow for dependence within clusters.
#
# The variance is the bias-reduced sandwich (CR2) with the degrees of freedom of Bell and McCaffrey
# (2002), which holds its level with few or uneven clusters.

_SINGULAR = 1e-9


class Regression:
    """Estimates `contrasts` [results, terms] of the coefficients of `matrix` [documents, terms]."""

    def __init__(self, matrix: np.ndarray, terms: pd.Index, contrasts: np.ndarray) -> None:
        if len(matrix) <= len(terms):
            raise InputError(
                f"The formula has {len(terms):,} terms, so it needs more than the "
                f"{len(matrix):,} documents that can be used."
            )
        self.basis, triangle = np.linalg.qr(matrix)
        redundant = np.abs(triangle.diagonal()) <= _SINGULAR * np.linalg.norm(matrix, axis=0)
        if redundant.any():
            raise InputError(
                f"The term {terms[redundant.argmax()]!r} is constant, or follows from the terms "
                "before it, so its effect cannot be told apart: simplify the formula."
            )
        self.contrasts = np.linalg.solve(triangle.T, contrasts.T).T
        self.freedom = len(matrix) - len(terms)
        leverages = np.square(self.basis).sum(1, keepdims=True)
        weighted = self.basis.T @ (self.basis * leverages)
        self._unseen = (self.contrasts @ weighted * self.contrasts).sum(1)

    def fit(self, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Estimates [results, outcomes], and residuals."""
        projected = self.basis.T @ outcomes
        return self.contrasts @ projected, outcomes - self.basis @ projected

    def unseen_variance(self, residuals: np.ndarray) -> np.ndarray:
        """[results, outcomes]: the pooled variance, for each document as far as it fits itself.

        A category's only document has no residual, and a few may all lack a topic by chance, so a
        sandwich alone would call their mean certain.
        """
        return np.outer(self._unseen, np.square(residuals).sum(0) / self.freedom)


class Sandwich:
    """A regression's sampling variance, if documents with different `clusters` are independent."""

    def __init__(self, regression: Regression, clusters: np.ndarray) -> None:
        basis, self.contrasts = regression.basis, regression.contrasts
        order = np.arange(len(clusters))
        self.members = sparse.csr_array((np.ones(len(order)), (clusters, order)))
        self.adjusted = basis * _inverse_root(1 - np.square(basis).sum(1))[:, None]
        for rows in np.split(self.members.indices, self.members.indptr[1:-1]):
            if len(rows) > 1:
                left, values, right = np.linalg.svd(basis[rows], full_matrices=False)
                self.adjusted[rows] = left * (values * _inverse_root(1 - values**2)) @ right
        self.freedom = np.array([self._freedom(basis, each) for each in self.contrasts])

    def _freedom(self, basis: np.ndarray, contrast: np.ndarray) -> float:
        weights = self.adjusted @ contrast
        own, shared = self.members @ weights**2, self.members @ (basis * weights[:, None])
        lost = np.square(shared).sum(1)
        squares = own @ own - 2 * own @ lost + np.square(shared.T @ shared).sum()
        return max(1.0, (own - lost).sum() ** 2 / squares) if squares > 0 else 1.0

    def variance(self, residuals: np.ndarray) -> np.ndarray:
        """[results, outcomes]"""
        scores = (self.members @ (self.adjusted * column[:, None]) for column in residuals.T)
        return np.stack([np.square(x @ self.contrasts.T).sum(0) for x in scores], 1)


def _inverse_root(values: np.ndarray) -> np.ndarray:
    """0 where a cluster alone fixes a term, and so leaves no residual."""
    return np.where(values > _SINGULAR, np.maximum(values, _SINGULAR) ** -0.5, 0)


# Each document's shares of the topics at one draw, as the outcome of a regression.
#
# A draw of theta is shrunk towards its prior and its neighbours, so a regression on it understates
# the effect of any covariate that the model did not know. Where words come from a mixture, their
# frequencies f have the mean theta @ beta, and weighted least squares undoes the shrinkage: with
# W = 1 / the mean frequencies, f W betaᵀ (beta W betaᵀ)⁻¹ is unbiased for theta, given beta.


def shares(run: tracing.Replay, net: DocumentNetwork) -> np.ndarray:
    """[documents, topics]. Rows sum to 1, but an unbiased one may stray outside 0 to 1."""
    theta, _ = find_tables(run, *net.counts.shape)
    found = theta.double().cpu().numpy().copy()
    for name, words in word_likelihoods(run).items():
        is_whole = words.net is net and run.sites[name]["mask"] is None
        if is_whole and isinstance(words, WordMixture) and torch.equal(words.theta, theta):
            _unshrink(found, words)
            break
    return found


def _unshrink(theta: np.ndarray, words: WordMixture) -> None:
    counts, lengths = words.net.counts, words.counts.lengths.double().cpu().numpy()
    tables = words.beta.double().cpu().numpy().reshape(-1, *words.beta.shape[-2:])
    for group, beta in enumerate(tables):
        rows = (lengths > 0) & (words.groups is None or words.groups.codes == group)
        if rows.any():
            mean = theta[rows].mean(0) @ beta
            weighted = (beta / np.where(mean > 0, mean, 1)).T
            frequencies = (counts @ weighted)[rows] if rows.all() else counts[rows] @ weighted
            residuals = frequencies / lengths[rows, None] - theta[rows] @ (beta @ weighted)
            # Between topics that words cannot tell apart, the draw stands.
            theta[rows] += residuals @ np.linalg.pinv(beta @ weighted, 1e-6, hermitian=True)


_DRAWS = 120  # over all chains


def effects(
    fit: FittedState,
    formula: str,
    level: float,
    contrast: Any,
    over: Any,
    cluster: str | None,
    sampler: Any = None,
) -> pd.DataFrame:
    """The sampler runs only once the question has been found sound."""
    require_share("level", level)
    asked = question(fit.net, formula, contrast, over, cluster)
    regression = Regression(asked.matrix, asked.terms, asked.contrasts)
    # Few clusters can agree by chance, so the interval is never narrower than without them.
    groupings = [np.arange(len(asked.rows))]
    codes, distinct = pd.factorize(clusters(fit, cluster, asked.rows))
    groupings += [codes] * (1 < len(distinct) < len(codes))
    sandwiches = [Sandwich(regression, each) for each in groupings]

    sampled = posterior_of(fit, sampler)
    with sampled.opened() as problem:

        def measure(draw: Draw) -> dict[str, torch.Tensor]:
            outcomes = shares(tracing.replay(problem, draw), problem.net)[asked.rows]
            estimates, residuals = regression.fit(outcomes)
            within = np.stack([each.variance(residuals) for each in sandwiches])
            unseen = regression.unseen_variance(residuals)
            found = {"estimates": estimates, "within": within, "unseen": unseen}
            return {name: torch.from_numpy(values) for name, values in found.items()}

        posterior = Posterior(sampled, problem)
        numbers = posterior.numbers(-(-_DRAWS // len(posterior.chains)), np.inf, 1)
        found = posterior.collect(measure, numbers)

    estimates, within = found["estimates"], found["within"].mean((0, 1)) + 1e-30
    # Each chain may have a mode of its own, so their means count as that many imputations.
    chains = len(estimates)
    between = estimates.mean(1).var(0) * (chains + 1) / max(chains - 1, 1)
    unseen = found["unseen"].mean((0, 1))
    total = within + unseen + estimates.var(1).mean(0) + between
    sampling_freedom = np.stack([each.freedom for each in sandwiches])[..., None]
    parts = (within, sampling_freedom), (unseen, regression.freedom), (between, max(chains - 1, 1))
    freedom = total**2 / sum(variance**2 / degrees for variance, degrees in parts)
    reach = (stats.t.ppf((1 + level) / 2, freedom) * np.sqrt(total)).max(0)
    mean = estimates.mean((0, 1))
    values = np.stack([mean, mean - reach, mean + reach])
    if over is not None:
        values = values.clip(0, 1)
    if sampled.estimate.stop is Stop.SEVERAL_MODES:
        estimates = estimates - estimates.mean(1, keepdims=True)
    unmixed = _unmixed(estimates, total.max(0))
    # Prevalences that disagree are no concern, where the sampling error is much larger.
    if unmixed.any() or sampled.estimate.stop is Stop.INACCURATE:
        values[1:, withheld(fit, sampled, unmixed)] = np.nan
    columns = dict(zip(("estimate", "lower", "upper"), values.mT.reshape(3, -1), strict=True))
    labels = asked.labels
    if labels.name in ("topic", "name", *columns):  # the command adds each topic's name
        labels = labels.rename(f"{labels.name}_value")
    index = pd.MultiIndex.from_product([pd.RangeIndex(fit.topics, name="topic"), labels])
    return pd.DataFrame(columns, index).reset_index()


def effect_names(fit: Any) -> pd.Series:
    """A `Fit`'s names for its topics, or the posterior's where a topic has become another."""
    sampled = fit.posterior()
    has_moved = fit.topic_names.index.isin(moved_topics(fit, sampled))
    return fit.topic_names.mask(has_moved, sampled.topic_names)


def _unmixed(estimates: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Split R-hat, with the sampling error counted as spread within each chain."""
    if estimates.shape[1] < 2:
        return np.ones(variance.shape, bool)
    halves = np.concatenate([half.mean(1) for half in np.array_split(estimates, 2, axis=1)])
    return variance >= MOST_ENTRY_RHAT**2 * (variance - halves.var(0, ddof=1))
