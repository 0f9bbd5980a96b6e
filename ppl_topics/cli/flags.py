"""Reading the values of flags."""

import argparse
import ast
from typing import Any


def literal(text: str) -> Any:
    """A number, list or other Python literal; anything else stays text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}
