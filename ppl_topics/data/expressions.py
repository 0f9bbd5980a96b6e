"""Expressions over columns, as in a row filter or a formula's term.

An expression may come from someone else's saved fit, so it never reaches `eval`. Python only
parses it, and `Expression` works out the few kinds of node that are listed here.
"""

import ast
import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics.errors import InputError
from ppl_topics.io.columns import cell_text, column_named

_MATHS = {name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "exp", "sqrt")}
_ARITHMETIC: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    # These four are met only in an expression that is parsed `as_python`.
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.Invert: np.invert,
}
_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_NODES = {
    *(ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Call, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, *_ARITHMETIC, ast.BoolOp, ast.And, ast.Or, ast.Not),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.In, ast.NotIn, *_ORDERS),
}
# R's operators, and words in any letter case. Replacing them before parsing gives R's precedence.
_SPELLINGS = {"^": "**", "%%": "%", "%/%": "//", "!": "not", "~": "not"}
_SPELLINGS |= {"&": "and", "&&": "and", "|": "or", "||": "or"}
_SPELLINGS |= {word.lower(): word for word in ("and", "or", "not", "in", "True", "False")}
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|%/?%|&&|\|\||!=|\w+|\S""")
_ISO_DATE = re.compile(r"\d{4}(-\d\d-\d\d|-\d\d$|$)")


@dataclass(frozen=True)
class Expression:
    """Its values are constants, lists of them, and arrays of numbers or text with a cell a row."""

    tree: ast.expr
    as_python: bool  # the meaning in release 0.2: ^ is XOR, and whole numbers wrap round

    @classmethod
    def parse(
        cls, text: str, functions: Collection[str] = (), as_python: bool = False
    ) -> "Expression":
        """`functions` are those that the caller will work out, beyond log, exp and sqrt."""
        quoted: dict[str, str] = {}

        def respelled(token: re.Match[str]) -> str:
            if len(word := token[0]) > 1 and word[0] == "`":
                quoted[alias := f"_quoted_{len(quoted)}"] = word
                return f" {alias} "
            spelling = None if as_python else _SPELLINGS.get(word.lower())
            return f" {spelling} " if spelling else word

        try:
            tree = ast.parse(_TOKEN.sub(respelled, text).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(
                f"{text!r:.200} cannot be read. Compare with ==, and put quotes round text or a "
                "date, and backticks round a name with spaces: `Document Type` == 'Review'."
            ) from None
        allowed = [*functions, *_MATHS]
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = quoted.get(node.id, node.id)
            if type(node) not in _NODES or (
                isinstance(node, ast.Call) and getattr(node.func, "id", None) not in allowed
            ):
                raise InputError(
                    f"An expression may hold columns, arithmetic, comparisons and "
                    f"{', '.join(allowed)}, but not {text:.200}: work that out as a column."
                )
        return cls(tree, as_python)

    def __str__(self) -> str:
        return ast.unparse(self.tree)

    @property
    def columns(self) -> list[str]:
        nodes = list(ast.walk(self.tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        return [n.id.strip("`") for n in nodes if isinstance(n, ast.Name) and n not in called]

    def evaluate(self, columns: Mapping[str, Any], call: Callable[..., Any] | None = None) -> Any:
        """`call(node, *arguments, **keywords)` works out the caller's own functions."""

        def value(node: ast.expr) -> Any:
            match node:
                case ast.Constant(constant):
                    return constant
                case ast.Name(name):
                    return np.asarray(columns[name.strip("`")])
                case ast.List(items) | ast.Tuple(items):
                    return list(map(value, items))
                case ast.UnaryOp(ast.Not(), operand):
                    return ~_truth(value(operand), operand)
                case ast.BoolOp(op, operands):
                    join = operator.and_ if isinstance(op, ast.And) else operator.or_
                    return reduce(join, (_truth(value(each), each) for each in operands))
                case ast.UnaryOp(op, operand):
                    return _ARITHMETIC[type(op)](self.numbers(value(operand)))
                case ast.BinOp(left, op, right):
                    return _ARITHMETIC[type(op)](*map(self.numbers, (value(left), value(right))))
                case ast.Compare(left, ops, others):
                    sides = list(map(value, [left, *others]))
                    return reduce(operator.and_, map(_compared, sides, ops, sides[1:]))
                case ast.Call(ast.Name(name), [argument], []) if name in _MATHS:
                    return _MATHS[name](self.numbers(value(argument)))
                case ast.Call(ast.Name(name), arguments, keywords) if call and name not in _MATHS:
                    named = {str(keyword.arg): value(keyword.value) for keyword in keywords}
                    return call(node, *map(value, arguments), **named)
            raise ValueError(f"{ast.unparse(node)} must have one argument")

        with np.errstate(all="ignore"):
            return value(self.tree)

    def numbers(self, values: Any) -> np.ndarray:
        """In floating point, where nothing wraps round and no power takes long."""
        if np.ndim(values) > 1 or isinstance(values, list) or not _is_numeric(values):
            raise ValueError("arithmetic needs single columns of numbers")
        return np.asarray(values, None if self.as_python else float)


def _is_numeric(values: Any) -> bool:
    return np.asarray(values).dtype.kind in "biuf"


def _truth(values: Any, node: ast.expr) -> np.ndarray:
    if not _is_numeric(values) or not np.isin(np.nan_to_num(values), (0, 1)).all():
        raise ValueError(f"{ast.unparse(node)} is not true or false, so compare it with something")
    return np.equal(values, 1)


def _compared(left: Any, op: ast.cmpop, right: Any) -> Any:
    """A blank cell equals '' and nothing else, and is neither less nor greater than anything."""
    if isinstance(op, ast.NotEq | ast.NotIn):
        return ~_compared(left, ast.Eq() if isinstance(op, ast.NotEq) else ast.In(), right)
    if isinstance(op, ast.In):
        if isinstance(right, list):
            return reduce(operator.or_, (_compared(left, ast.Eq(), x) for x in right), np.False_)
        if isinstance(left, str) and isinstance(right, np.ndarray) and right.dtype == object:
            return np.array([left in cell for cell in right], bool)
        raise ValueError("write type in ['a', 'b'] for a choice, or 'word' in title for a part")
    if not all(isinstance(x, np.ndarray) or np.isscalar(x) for x in (left, right)):
        raise ValueError("compare with one number or text, with '' for a blank, or use in [...]")
    if _is_numeric(left) or _is_numeric(right):
        left, right = _read_as_numbers(left), _read_as_numbers(right)
        blanks = np.isnan(left), np.isnan(right)
    else:
        left, right = _to_precision_of(left, right), _to_precision_of(right, left)
        blanks = np.asarray(left == ""), np.asarray(right == "")
    if isinstance(op, ast.Eq):
        return (left == right) | (blanks[0] & blanks[1])
    return _ORDERS[type(op)](left, right) & ~(blanks[0] | blanks[1])


def _read_as_numbers(values: Any) -> Any:
    if _is_numeric(values):
        return values
    cells = np.atleast_1d(np.asarray(values, object))
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    if (odd := np.isnan(numbers) & (cells != "")).any():
        raise ValueError(f"{cells[odd.argmax()]!r:.40} is compared with a number, but is not one")
    return numbers.reshape(np.shape(values))


def _to_precision_of(cells: Any, bound: Any) -> Any:
    """Dates are cut to the bound's length, so that date <= '2021-03' takes in all of March."""
    if not isinstance(cells, np.ndarray) or not isinstance(bound, str) or not bound:
        return cells
    if not any(cells) or not all(_ISO_DATE.match(cell) for cell in cells if cell):
        return cells
    if not _ISO_DATE.match(bound):
        raise ValueError(f"write the date {bound!r:.40} as '2021-03-31', '2021-03' or '2021'")
    return np.array([cell[: len(bound)] for cell in cells], object)


def where(metadata: pd.DataFrame, expression: str) -> np.ndarray:
    """Which rows meet a condition such as "year >= 2010 and type != 'Review'".

    Names and text match in any letter case. A blank cell equals only '', so it passes `!=` and
    `not in`, and fails every other comparison.
    """
    if not isinstance(expression, str):
        raise InputError(f'A condition is text, such as "year >= 2010", not {expression!r:.60}.')
    parsed = Expression.parse(expression)
    for node in ast.walk(parsed.tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = node.value.strip().casefold()
    columns = {name: _cells(metadata[column_named(metadata, name)]) for name in parsed.columns}
    try:
        return np.full(len(metadata), _truth(parsed.evaluate(columns), parsed.tree))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"The condition {expression!r:.200} cannot be used: {error}.") from None


def _cells(column: pd.Series) -> np.ndarray:
    column = column.astype(object).where(column.notna(), np.nan).infer_objects()
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy()
    text = np.array([cell_text(cell).strip().casefold() for cell in column], object)
    if set(text) <= {"true", "false", ""} and any(text):
        return np.where(text == "", np.nan, text == "true")
    return text
