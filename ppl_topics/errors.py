"""What the library raises and warns, and the checks that refuse an argument by name."""

import math
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Data, an option or a saved fit cannot be used. The message names the cause.

    Examples
    --------
    >>> try:
    ...     pt.read_network("documents.csv", text="summary")
    ... except pt.InputError as error:
    ...     print("summary" in str(error))
    True
    """


class ModelError(ValueError):
    """A model or potential cannot be fitted as written. The message names the cause.

    Examples
    --------
    >>> def forgets_to_sum(source, target):
    ...     return source * target
    >>> try:
    ...     pt.fit(pt.models.itopic, net, topics=3, potential=forgets_to_sum)
    ... except pt.ModelError:
    ...     print("refused")
    refused
    """


class DataWarning(UserWarning):
    """Something in the input was dropped or merged.

    Examples
    --------
    To stop at such input instead, turn the warning into an error:

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=pt.DataWarning):
    ...     net.with_links([("p0", "p3"), ("p0", "no such paper")])
    Traceback (most recent call last):
    ppl_topics.errors.DataWarning: ...
    """


class ConvergenceWarning(UserWarning):
    """A fit stopped before it converged.

    Examples
    --------
    To stop a fit early on purpose, silence the warning:

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=pt.ConvergenceWarning):
    ...     rough = pt.fit(pt.models.lda, net, topics=3, method=pt.inference.EM(max_iter=1))
    >>> rough.converged
    False
    """


def require_count(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def require_amount(name: str, value: Any, *, finite: bool = False) -> None:
    """A limit may be infinite, to say that there is none. A weight must be `finite`."""
    if not isinstance(value, Real) or not float(value) >= 0 or (finite and value == math.inf):
        kind = "finite number" if finite else "number"
        raise InputError(f"{name} must be a {kind} of 0 or more, not {value!r}.")


def require_share(name: str, value: Any, *, inclusive: bool = False) -> None:
    if not isinstance(value, Real) or not (0 < float(value) < 1 or (inclusive and value in (0, 1))):
        raise InputError(f"{name} must be a number between 0 and 1, not {value!r}.")


def require_choice(name: str, value: Any, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = " or ".join(f'"{choice}"' for choice in choices)
        raise InputError(f"{name} must be {listed}, not {value!r}.")


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)
