"""Showing users' text, which could hold a terminal's control characters."""


def printable(text: str, filler: str) -> str:
    return "".join(c if c.isprintable() else filler for c in text)
