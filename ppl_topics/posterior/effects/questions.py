"""What is asked of a regression on a formula: its terms, a contrast of two values, or a curve."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import DataWarning, InputError
from ppl_topics.inference.handlers import Choices
from ppl_topics.inference.isolation import in_turn
from ppl_topics.models import design
from ppl_topics.models.covariates import blank, covariate, dates_in, in_years
from ppl_topics.network import DocumentNetwork
from ppl_topics.posterior.effects.clusters import cluster_columns
from ppl_topics.tables.columns import listed, plain_name
from ppl_topics.tables.ids import as_text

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
    formula = design.checked_formula(formula)
    if contrast is not None and over is not None:
        raise InputError("Give contrast or over, not both.")
    rows = _usable(net, [*design.variables(formula), *cluster_columns(cluster)])
    table = design.covariates(net if len(rows) == len(net) else net.subset(rows), formula)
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
    is_category = design.is_categorised(formula, str(values.name))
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
    return in_years(dates_in(pd.Index([str(value)])))[0]


class _Coding:
    """A formula's terms, with the levels and knots of one table, at other values of a column."""

    def __init__(self, formula: str, table: pd.DataFrame, ids: pd.Index) -> None:
        self.formula, self.table, self.ids = formula, table, ids
        self.remembered: dict[str, Any] = {}
        self.design = self._design(table)

    def _design(self, table: pd.DataFrame) -> design.Design:
        ids = self.ids[table.index]
        counts = np.ones((len(table), 1))
        net = DocumentNetwork.from_counts(counts, ids=ids, metadata=table.set_axis(ids))
        with in_turn(), Choices(self.remembered):
            return design.design(net, self.formula)

    def column(self, name: Any) -> str:
        for column in self.table:
            if isinstance(name, str) and plain_name(column) == plain_name(name):
                return str(column)
        raise InputError(f"{name!r} is not a column of the formula {self.formula!r}.")

    def mean_terms(self, name: str, value: Any) -> np.ndarray:
        """The documents' mean row, had all of them this value, and all else as it is."""
        own = self.table[name]
        is_number = pd.api.types.is_numeric_dtype(own)
        coded = _as_number(value) if is_number else as_text([value])[0]
        if not is_number or design.is_categorised(self.formula, name):
            if coded not in set(own):
                raise InputError(f"{name!r} is never {value!r}; it is {listed(sorted(set(own)))}.")
        elif not own.min() <= coded <= own.max():
            span = f"{own.min():.10g} to {own.max():.10g}"
            raise InputError(f"{name!r} runs from {span}, not to {value!r}.")
        changed = self.table.assign(**{name: coded})
        kinds = changed.groupby(list(changed), sort=False).ngroup()
        return np.average(self._design(changed.drop_duplicates()).matrix, 0, np.bincount(kinds))
