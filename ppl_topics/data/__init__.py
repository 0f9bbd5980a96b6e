"""Documents as word counts, with the links between them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ppl_topics.data.links import Links as Links
    from ppl_topics.data.network import DocumentNetwork as DocumentNetwork
    from ppl_topics.data.network import References as References
    from ppl_topics.data.tokeniser import Tokeniser as Tokeniser
else:
    # Each is imported on first use: they import readers, and those import this folder's helpers.
    _HOMES = {
        "DocumentNetwork": "network",
        "Links": "links",
        "References": "network",
        "Tokeniser": "tokeniser",
    }

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
