"""A design matrix from a formula, coded once so that new documents and minibatches agree.

A formula is saved with its fit, so it must never run code. Formulaic would pass each factor to
`eval`. Here it only expands the terms and codes the categories; `Expression` works out the values.
"""

import ast
import inspect
import re
import warnings
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.expressions import Expression
from ppl_topics.data.ids import as_text
from ppl_topics.errors import DataWarning, InputError
from ppl_topics.io.columns import listed
from ppl_topics.models import priors, tensors
from ppl_topics.models.encodings import covariate, times

MOST_TERMS = 1000
MOST_DEGREE = 20
_MOST_EXPANDED = 5 * MOST_TERMS  # before repeated and redundant terms are dropped
_FUNCTIONS = ("C", "I", "Treatment", "bs", "cc", "cr", "s", "poly", "center", "scale")


@dataclass(frozen=True, eq=False)
class Design:
    """`matrix` is [documents, terms], in float64 and in the columns' own units."""

    matrix: np.ndarray
    terms: pd.Index
    centres: np.ndarray  # of each term over the fitted documents; 0 without an intercept
    scales: np.ndarray  # 1 for a term that is only ever 0 or 1

    @cached_property
    def standardised(self) -> Tensor:
        """The matrix in units where one prior suits every term."""
        values = (self.matrix - self.centres) / self.scales
        return torch.tensor(values, dtype=torch.get_default_dtype())

    def in_own_units(self, coefficients: Tensor) -> Tensor:
        """Coefficients [..., terms, n] of `standardised`, as those of `matrix`."""
        return self._unscaling @ coefficients.double()

    @cached_property
    def _unscaling(self) -> Tensor:
        unscaling = np.diag(1 / self.scales)
        unscaling[0] -= self.centres / self.scales
        return torch.tensor(unscaling)


def design(net: DocumentNetwork, formula: str | None) -> Design:
    """The design matrix of a formula over the metadata.

    Dates count in years. Other text is a category, coded against its first value in sorted order.
    New documents get the fitted documents' levels, knots and scales.

    Parameters
    ----------
    net : DocumentNetwork
        The documents.
    formula : str or None
        Such as "s(year) + venue". None gives the intercept alone.

    Returns
    -------
    Design
        With the names of the `terms`, the [documents, terms] `matrix`, and that matrix as a
        `standardised` tensor, in whose units one prior suits every term.

    Examples
    --------
    >>> blocks.design(net, "year + venue").terms.tolist()
    ['Intercept', 'year', 'venue[T.Botany]', 'venue[T.Cookery]']
    """
    formula = "1" if formula is None else checked_formula(formula)
    # The fitted columns are what is remembered: they fix every level, knot and mean.
    fitted = priors.default(f"design:{formula}", _remembered, net, formula)
    kind = torch.get_default_dtype(), torch.get_default_device()
    key = "design", formula, fitted["digest"], *kind
    return tensors.cached(net, key, lambda: _design(net, formula, fitted))


def checked_formula(formula: Any) -> str:
    """Its terms, without R's leading tilde. A blank one is the intercept."""
    if not isinstance(formula, str):
        raise InputError(f'A formula is text, such as "year + venue", not {formula!r:.60}.')
    return formula.strip().removeprefix("~").strip() or "1"


def _remembered(net: DocumentNetwork, formula: str) -> dict[str, Any]:
    table = covariates(net, formula)
    digest = pd.util.hash_pandas_object(table.assign(**{"": 0}), index=False).sum()
    columns = {name: table[name].to_numpy() for name in table}
    return {"columns": columns, "digest": str(digest), "as_python": False}


def covariates(net: DocumentNetwork, formula: str, text: Container[str] = ()) -> pd.DataFrame:
    """The formula's columns, as numbers or as text. Those in `text` are never read as dates."""
    columns = {}
    for name in variables(formula):
        values = covariate(net, name).infer_objects()
        is_time = values.dtype.kind == "M" or not (name in text or is_categorised(formula, name))
        if is_time and (years := times(net, name)) is not None:
            values = pd.Series(years)
        if pd.api.types.is_numeric_dtype(values):
            columns[name] = _whole_if_possible(values.to_numpy(float))
        else:
            columns[name] = as_text(values).to_numpy(object)
    return pd.DataFrame(columns, pd.RangeIndex(len(net)))


def _whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    """So that a category is labelled 2010, not 2010.0."""
    is_whole = (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all()
    return numbers.astype(np.int64) if is_whole else numbers


def is_categorised(formula: str, name: str) -> bool:
    """Whether the formula asks for this column as categories."""
    return re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", formula) is not None


def variables(formula: str) -> list[str]:
    """The columns that it names."""
    _, factors = _parsed(formula)
    return list(dict.fromkeys(name for factor in factors.values() for name in factor.columns))


def _parsed(formula: str, as_python: bool = False) -> tuple[Any, dict[str, Expression]]:
    """The terms, in which every factor is a plain name, and the expression for each name."""
    from formulaic import SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos import tokenize
    from formulaic.parser.types import Factor, Term

    aliases: dict[str, str] = {}  # by a factor's label
    expressions: dict[str, Expression] = {}

    def outlined(token: Any) -> str:
        """Formulaic's parser is given only numbers, operators, and f0, f1, ... for the factors."""
        text, kind = token.token, token.kind.value
        if kind == "name":
            expression = Expression(ast.Name(text), as_python)
        elif kind == "python":
            expression = Expression.parse(text, _FUNCTIONS, as_python)
        elif text == "in" or re.fullmatch(r"[-+*/:^()\[\]\d.]+", text):
            return "%in%" if text == "in" else text
        else:
            raise InputError(f'Give only the terms, such as "year + venue", not {formula!r:.200}.')
        expressions[label := str(expression)] = expression
        return aliases.setdefault(label, f"f{len(aliases)}")

    def labelled(text: str) -> str:
        labels = list(aliases)
        return re.sub(r"\bf(\d+)\b", lambda alias: labels[int(alias[1])], text)

    parser = DefaultFormulaParser()
    try:
        outline = " ".join(map(outlined, tokenize(formula)))
    except (FormulaicError, RecursionError) as error:
        raise _unusable(formula, error) from None
    try:
        _require_few_terms(formula, parser.get_ast(outline))
        terms = [
            Term(Factor(labelled(x.expr), eval_method=x.eval_method) for x in term.factors)
            for term in parser.get_terms(outline).root
        ]
    except InputError:
        raise
    except Exception as error:  # formulaic raises many kinds for a malformed formula
        raise _unusable(formula, labelled(str(error).partition("\n")[0])) from None
    used = (factor.expr for term in terms for factor in term.factors)
    return SimpleFormula(terms), {name: expressions[name] for name in used if name in expressions}


def _require_few_terms(formula: str, tree: Any) -> None:
    """Counted before they are expanded, since a * b * c * ... doubles them with each factor."""
    nodes, sizes = [tree], dict[int, int]()
    for node in nodes:
        nodes += getattr(node, "args", ())
    for node in reversed(nodes):
        parts = [sizes[id(part)] for part in getattr(node, "args", ())]
        symbol = node.operator.symbol if parts else ""
        if symbol in ("**", "^"):
            size = max(parts[0], 2) ** min(int(node.args[1].token), 64)
        else:
            size = {"": 1, ":": prod(parts), "*": sum(parts) + prod(parts)}.get(symbol, sum(parts))
        sizes[id(node)] = size
        if size > _MOST_EXPANDED:
            raise _too_wide(formula)


def _too_wide(formula: str) -> InputError:
    return InputError(
        f"{formula!r:.200} expands past the limit of {MOST_TERMS:,} terms: use fewer "
        "interactions, or pool rare values."
    )


class _Factors:
    """Works out the factors' values. The first table fixes every knot, centre and scale."""

    def __init__(self, formula: str, expressions: dict[str, Expression]) -> None:
        self.formula, self.expressions = formula, expressions
        self.states: dict[str, dict[str, Any]] = {}
        self.widths: dict[str, int] = {}  # each factor's most columns

    def of(self, table: pd.DataFrame) -> dict[str, Any]:
        found, columns = {}, {name: table[name].to_numpy() for name in table}
        for label, expression in self.expressions.items():
            values = expression.evaluate(columns, partial(self._call, expression))
            found[label] = pd.Series(values, table.index) if _is_plain(values) else values
            self.widths[label] = _width(found[label], expression)
            if sum(self.widths.values()) > _MOST_EXPANDED:
                raise _too_wide(self.formula)
        return found

    def _call(self, expression: Expression, node: Any, x: Any, /, *more: Any, **named: Any) -> Any:
        from formulaic.transforms import TRANSFORMS

        name = node.func.id
        for setting in (*more, *named.values()):
            if isinstance(setting, np.ndarray) or np.size(setting) > MOST_TERMS:
                raise ValueError(f"{name} takes one column, and then a few constants")
        if name == "C" and np.asarray(x).dtype.kind == "f":
            x = _whole_if_possible(x)
        if name in ("C", "I", "Treatment"):
            return TRANSFORMS[name](x, *more, **named)
        function = TRANSFORMS["bs" if name == "s" else name]
        if name in ("bs", "s"):  # beyond the fitted range a spline stays level
            named = {
                "extrapolation": "clip",
                **({"df": 5} if name == "s" and not more else {}),
            } | named
        given = inspect.signature(function).bind(x, *more, **named).arguments
        if (given.get("df") or 0) > MOST_TERMS or given.get("degree", 0) > MOST_DEGREE:
            raise ValueError(f"df may be {MOST_TERMS:,} at most, and a degree {MOST_DEGREE}")
        state = self.states.setdefault(ast.unparse(node), {})
        return function(expression.numbers(x), *more, **named, _state=state)


def _is_plain(values: Any) -> bool:
    """One column or a constant, with none of formulaic's instructions for coding it."""
    return np.isscalar(values) or (type(values) is np.ndarray and values.ndim < 2)


def _width(values: Any, expression: Expression) -> int:
    if isinstance(values, dict):  # a spline's columns
        return len(values)
    is_category = hasattr(values, "__formulaic_metadata__") and np.ndim(values) == 1
    if is_category or np.asarray(values).dtype == object:
        given = (len(getattr(node, "elts", ())) for node in ast.walk(expression.tree))  # levels=
        return max(2, len(pd.unique(np.asarray(values))), *given)
    return prod(np.shape(values)[1:])


def _design(net: DocumentNetwork, formula: str, remembered: dict[str, Any]) -> Design:
    columns = remembered["columns"]
    own = covariates(net, formula, [name for name, x in columns.items() if x.dtype.kind in "OU"])
    fitted = pd.DataFrame(columns) if columns else own
    for name in columns:
        _require_few_levels(formula, name, fitted[name])
    # A fit from release 0.2 lacks the key, and keeps the meaning that its operators had.
    parsed, expressions = _parsed(formula, remembered.get("as_python", True))
    if any(isinstance(x, ast.BitXor) for each in expressions.values() for x in ast.walk(each.tree)):
        text = f"This fit took ^ in {formula!r} for XOR, and still does. For a power, fit it again."
        warnings.warn(text, DataWarning, stacklevel=2)
    factors = _Factors(formula, expressions)
    try:
        values = factors.of(fitted)
        widths = (prod(factors.widths.get(x.expr, 1) for x in term.factors) for term in parsed)
        if sum(widths) > _MOST_EXPANDED:
            raise _too_wide(formula)
        with np.errstate(all="ignore"):
            whole = mine = parsed.get_model_matrix(fitted[[]], context=values, na_action="ignore")
            if is_new := not own.equals(fitted):
                values = factors.of(_like_fitted(net, own, fitted))
            _require_known(net, values, whole.model_spec)
            if is_new:
                mine = whole.model_spec.get_model_matrix(own[[]], context=values)
    except InputError:
        raise
    except Exception as error:  # formulaic passes on whatever a term raises
        raise _unusable(formula, error) from None
    terms, matrix, reference = pd.Index(list(whole)), mine.to_numpy(float), whole.to_numpy(float)
    if not 0 < len(terms) <= MOST_TERMS:
        raise InputError(f"{formula!r} has {len(terms):,} terms; it may have 1 to {MOST_TERMS:,}.")
    if len(odd := np.argwhere(~np.isfinite(matrix))):
        raise InputError(f"{terms[odd[0, 1]]!r} is not finite for {net.ids[odd[0, 0]]!r}.")
    centres = reference.mean(0) * (terms != "Intercept") * (terms[0] == "Intercept")
    scales = np.sqrt(np.square(reference - centres).mean(0))
    is_plain = np.isin(reference, (0, 1)).all(0) | (scales <= 1e-12 * np.abs(centres))
    return Design(matrix, terms.rename("term"), centres, np.where(is_plain, 1, scales))


def _require_few_levels(formula: str, name: str, values: pd.Series) -> None:
    if pd.api.types.is_numeric_dtype(values):
        if not is_categorised(formula, name):
            return
    elif (numbers := pd.to_numeric(values, errors="coerce").notna()).mean() > 0.9 > numbers.all():
        raise InputError(
            f"{name!r} is mostly numbers but holds {values[~numbers].iloc[0]!r:.40}: mend such "
            "cells, or leave those documents out."
        )
    if (levels := values.nunique()) > MOST_TERMS:
        raise InputError(
            f"{name!r} has {levels:,} values, past the limit of {MOST_TERMS:,} terms in a formula: "
            "pool the rare ones."
        )


def _like_fitted(net: DocumentNetwork, own: pd.DataFrame, fitted: pd.DataFrame) -> pd.DataFrame:
    """New documents' columns as numbers where the fitted ones were, and otherwise as text."""
    own = own.copy()
    for name in fitted:
        is_number = pd.api.types.is_numeric_dtype(fitted[name])
        own[name] = pd.to_numeric(own[name], errors="coerce") if is_number else as_text(own[name])
        if (odd := own[name].isna()).any():
            raise InputError(
                f"{name!r} is {as_text(covariate(net, name))[odd.argmax()]!r} in the new document "
                f"{net.ids[odd.argmax()]!r}, but the fit knows only numbers."
            )
    return own


def _require_known(net: DocumentNetwork, values: dict[str, Any], spec: Any) -> None:
    """Formulaic would code an unknown category as the first one."""
    for label, (kind, state) in spec.encoder_state.items():
        if kind.value == "categorical":
            cells = pd.Series(np.asarray(values[label]))
            if (odd := ~cells.isin(state["categories"])).any():
                raise InputError(
                    f"{label!r} is {as_text(cells)[odd.argmax()]!r} in the document "
                    f"{net.ids[odd.argmax()]!r}, but the fit knows only "
                    f"{listed(state['categories'])}."
                )


def _unusable(formula: str, error: Exception | str) -> InputError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    if cause.startswith("Missing operator"):
        cause += ". Join terms with +, and write the spaces in a column's name as underscores"
    return InputError(f"The formula {formula!r:.200} cannot be used: {cause}.")
