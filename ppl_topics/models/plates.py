"""The plate over the documents."""

import pyro

from ppl_topics.network import DocumentNetwork


class DocumentPlate(str):
    """The name of a plate that runs over documents."""


def documents(net: DocumentNetwork, name: str) -> pyro.plate:
    """A plate over the documents, for the site `name`."""
    return pyro.plate(DocumentPlate(f"{name}_documents"), len(net), dim=-1)
