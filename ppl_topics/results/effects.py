"""How topics vary with what is known about the documents."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.dates import in_years
from ppl_topics.data.ids import as_text
from ppl_topics.errors import ConvergenceWarning, DataWarning, InputError, require_share
from ppl_topics.inference import Stop
from ppl_topics.inference.tracing import Choices, in_turn
from ppl_topics.io.columns import find_column, listed
from ppl_topics.models import formulas
from ppl_topics.models.encodings import blank, covariate
from ppl_topics.report.trends import Regression
from ppl_topics.results.describing import refits_of, summary_of
from ppl_topics.results.state import FittedState

_CURVE_POINTS = 50


def effects(
    fit: FittedState, formula: str, level: float, contrast: Any, over: Any, cluster: str | None
) -> pd.DataFrame:
    """The refits run only once the question has been found sound."""
    require_share("level", level)
    asked = question(fit.net, formula, contrast, over, cluster)
    regression = Regression(asked.matrix, asked.terms, asked.contrasts)
    groups = _clusters(fit, cluster, asked.rows)
    found = regression.estimate(refits_of(fit), asked.rows, groups, level)
    if fit.estimate.draws and not fit.converged and fit.estimate.stop is not Stop.SEVERAL_MODES:
        text = f"These effects rest on a sampler that has not converged: {fit.estimate.reason}."
        warnings.warn(text, ConvergenceWarning, stacklevel=3)
    values = np.stack([found.value, found.value - found.reach, found.value + found.reach])
    if over is not None:
        values = values.clip(0, 1)
    columns = dict(zip(("estimate", "lower", "upper"), values.mT.reshape(3, -1), strict=True))
    labels = asked.labels
    if labels.name in ("topic", "name", *columns):
        labels = labels.rename(f"{labels.name}_value")
    index = pd.MultiIndex.from_product([pd.RangeIndex(fit.topics, name="topic"), labels])
    table = pd.DataFrame(columns, index).reset_index()
    return table.assign(name=np.repeat(summary_of(fit).names, len(labels)))


def prevalence_intervals(fit: FittedState, level: float) -> pd.DataFrame:
    """Each topic's mean share, as the regression on a constant."""
    require_share("level", level)
    rows = np.arange(len(fit.net))
    regression = Regression(np.ones((len(rows), 1)), pd.Index(["Intercept"]), np.eye(1))
    found, mean = regression.estimate(refits_of(fit), rows, None, level), fit.prevalence
    lower, upper = ((mean + sign * found.reach[0]).clip(0, 1) for sign in (-1, 1))
    columns = {"mean": mean, "sd": found.error[0], "lower": lower, "upper": upper}
    return pd.DataFrame(columns).assign(name=summary_of(fit).names)


def cluster_columns(cluster: Any) -> list[str]:
    """The metadata that a choice of clusters reads."""
    if not isinstance(cluster, str | None):
        raise InputError(f'cluster must be "links", a column or None, not {cluster!r:.60}.')
    return [] if cluster is None or cluster == "links" else [cluster]


def _clusters(fit: FittedState, cluster: str | None, rows: np.ndarray) -> np.ndarray | None:
    """A number for each of these documents: its community in the links, or its column's value."""
    if cluster is None:
        return None
    if cluster == "links":
        return summary_of(fit).link_clusters[rows]
    codes, labels = pd.factorize(covariate(fit.net, cluster, complete=False).iloc[rows])
    if len(labels) < 2:
        raise InputError(f"cluster needs two or more groups, but {cluster!r} has one value.")
    return codes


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
