"""Refusing an argument of the wrong kind, by name."""

from numbers import Integral, Real
from typing import Any

from ppl_topics.errors import InputError


def require_count(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def require_amount(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not float(value) >= 0:
        raise InputError(f"{name} must be a number of 0 or more, not {value!r}.")
