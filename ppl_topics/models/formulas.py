"""A design matrix from a formula, coded once so that new documents and minibatches agree."""

import ast
import re
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ppl_topics.data import DocumentNetwork
from ppl_topics.data.ids import as_text
from ppl_topics.errors import InputError
from ppl_topics.io.columns import listed
from ppl_topics.models import priors, tensors
from ppl_topics.models.encodings import covariate, dates_in, in_years

MOST_TERMS = 1000
_CALLS = "C I Treatment bs cc cr s poly center scale log log1p log2 log10 exp sqrt"
_SYNTAX = (ast.Expression, ast.Call, ast.keyword, ast.Name, ast.Load, ast.Constant, ast.List)
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop)
_QUOTED = re.compile(r"`([^`]*)`")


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
    """The terms of a formula such as "s(year) + venue", over the metadata. None is the intercept.

    Dates count in years. Other text is a category, coded against its first value in sorted order.
    """
    formula = "1" if formula is None else checked_formula(formula)
    # The fitted columns are what is remembered: they fix every level, knot and mean.
    fitted = priors.default(f"design:{formula}", _remembered, net, formula)
    kind = torch.get_default_dtype(), torch.get_default_device()
    key = "design", formula, fitted["digest"], *kind
    return tensors.cached(net, key, lambda: _design(net, formula, fitted["columns"]))


def checked_formula(formula: Any) -> str:
    """Its terms, without R's leading tilde. A blank one is the intercept."""
    if not isinstance(formula, str):
        raise InputError(f'A formula is text, such as "year + venue", not {formula!r:.60}.')
    return formula.strip().removeprefix("~").strip() or "1"


def _remembered(net: DocumentNetwork, formula: str) -> dict[str, Any]:
    table = covariates(net, formula)
    digest = pd.util.hash_pandas_object(table.assign(**{"": 0}), index=False).sum()
    return {"columns": {name: table[name].to_numpy() for name in table}, "digest": str(digest)}


def covariates(net: DocumentNetwork, formula: str, text: Container[str] = ()) -> pd.DataFrame:
    """The formula's columns, as numbers or as text. Those in `text` are never read as dates."""
    columns = {}
    for name in variables(formula):
        values = covariate(net, name).infer_objects()
        if pd.api.types.is_datetime64_any_dtype(values):
            values = pd.Series(in_years(pd.DatetimeIndex(values)))
        elif not (
            pd.api.types.is_numeric_dtype(values) or name in text or is_categorised(formula, name)
        ):
            values = _years_if_dates(name, values)
        if pd.api.types.is_numeric_dtype(values):
            is_whole = (values % 1 == 0).all() if values.dtype.kind == "f" else True
            columns[name] = values.to_numpy(np.int64 if is_whole else float)
        else:
            columns[name] = as_text(values).to_numpy(object)
    return pd.DataFrame(columns, pd.RangeIndex(len(net)))


def is_categorised(formula: str, name: str) -> bool:
    """Whether the formula asks for this column as categories."""
    return re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", formula) is not None


def _years_if_dates(name: str, values: pd.Series) -> pd.Series:
    text = as_text(values)
    if not text.str.match(r"\d{4}-\d\d").any():
        return values
    if (known := (dates := dates_in(text)).notna()).all():
        return pd.Series(in_years(dates))
    if text.str.match(r"\d{4}-\d\d-\d\d").mean() > 0.5:  # 2019-20 may be a season
        raise InputError(
            f"{name!r} is mostly dates but holds {text[known.argmin()]!r:.40}: write it as "
            "2021-03-31, or leave such documents out."
        )
    return values


def _parsed(formula: str) -> Any:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        parsed = Formula(formula)
    except (FormulaicError, SyntaxError) as error:
        raise _unusable(formula, error) from None
    if not isinstance(parsed, SimpleFormula):
        raise InputError(f'Give only the terms, such as "year + venue", not {formula!r}.')
    return parsed


def variables(formula: str) -> list[str]:
    """The columns that it names. A formula is saved with a fit, so it may hold no other code."""
    names = []
    for factor in (factor for term in _parsed(formula) for factor in term.factors):
        if factor.eval_method.value == "lookup":
            names.append(factor.expr)
        elif factor.eval_method.value == "python":
            names += _QUOTED.findall(factor.expr)
            nodes = list(ast.walk(ast.parse(_QUOTED.sub("0", factor.expr), mode="eval")))
            called = [node.func for node in nodes if isinstance(node, ast.Call)]
            known = all(getattr(name, "id", None) in _CALLS.split() for name in called)
            if not known or not all(isinstance(node, _SYNTAX + _ARITHMETIC) for node in nodes):
                raise InputError(
                    f"A formula may hold columns, arithmetic and {', '.join(_CALLS.split())}, but "
                    f"not {factor.expr}: work that out as a column of the metadata."
                )
            names += [n.id for n in nodes if isinstance(n, ast.Name) and n not in called]
    return list(dict.fromkeys(names))


def _functions() -> dict[str, Any]:
    """Beyond the fitted range a spline stays level."""
    from formulaic.transforms import basis_spline, stateful_transform

    def bs(x: Any, df: int | None = None, _state: Any = None, **options: Any) -> Any:
        return basis_spline(x, df, _state=_state, **{"extrapolation": "clip", **options})

    def s(x: Any, df: int = 5, _state: Any = None) -> Any:
        return bs(x, df, _state)

    splines = {"bs": stateful_transform(bs), "s": stateful_transform(s)}
    return {"sqrt": np.sqrt, "log1p": np.log1p, **splines}


def _design(net: DocumentNetwork, formula: str, columns: dict[str, np.ndarray]) -> Design:
    own = covariates(net, formula, [name for name, x in columns.items() if x.dtype.kind in "OU"])
    fitted = pd.DataFrame(columns) if columns else own
    for name in columns:
        _require_few_levels(formula, name, fitted[name])
    options: Any = {"context": _functions(), "na_action": "ignore"}
    try:
        with np.errstate(all="ignore"):
            whole = mine = _parsed(formula).get_model_matrix(fitted, **options)
            if not own.equals(fitted):
                _require_known(net, own, fitted, whole.model_spec)
                mine = whole.model_spec.get_model_matrix(own, context=options["context"])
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


def _require_known(
    net: DocumentNetwork, own: pd.DataFrame, fitted: pd.DataFrame, spec: Any
) -> None:
    """Formulaic would code an unknown category as the first one."""
    categories = {
        name
        for factor, (kind, _) in spec.encoder_state.items()
        if kind.value == "categorical"
        for name in fitted
        if factor == name or is_categorised(factor, name)
    }
    for name in fitted:
        is_number = pd.api.types.is_numeric_dtype(fitted[name])
        own[name] = pd.to_numeric(own[name], errors="coerce") if is_number else as_text(own[name])
        odd = ~own[name].isin(fitted[name]) if name in categories else own[name].isna()
        if odd.any():
            known = listed(sorted(set(fitted[name]))) if name in categories else "numbers"
            raise InputError(
                f"{name!r} is {as_text(covariate(net, name))[odd.argmax()]!r} in the new document "
                f"{net.ids[odd.argmax()]!r}, but the fit knows only {known}."
            )


def _unusable(formula: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    if cause.startswith("Missing operator"):
        cause += ". Join terms with +, and write the spaces in a column's name as underscores"
    return InputError(f"The formula {formula!r} cannot be used: {cause}.")
