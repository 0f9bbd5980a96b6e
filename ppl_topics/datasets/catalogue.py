"""The data sets by name, with their credit and licence."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import NamedTuple

import pandas as pd

from ppl_topics.datasets import parsers
from ppl_topics.datasets.downloads import Files, Repository
from ppl_topics.errors import InputError
from ppl_topics.network import DocumentNetwork

_PLANETOID = Repository(
    "kimiyoung/planetoid", "af6abf468a772cc055bec88c52e4d6f51b7c37e3", "data", "MIT"
)
_R_LDA = Repository(
    "cran/lda", "9a32665454fe40e098defb17bcfafbf5c8d71288", "data", "LGPL 2.1 or later"
)
_CANE = Repository(
    "thunlp/CANE", "a0e7e7802c3e0f9daf3c230ca6ba91e314f3a749", "datasets/cora", "MIT"
)


class _Entry(NamedTuple):
    parse: Callable[..., DocumentNetwork]  # takes its files and `directed`, if it has them
    repository: Repository | None
    has_direction: bool
    description: str
    credit: str

    @property
    def licence(self) -> str:
        return self.repository.licence if self.repository else "BSD 3-Clause"

    @property
    def source(self) -> str:
        return f"github.com/{self.repository.name}" if self.repository else "the installed SciPy"


_ENTRIES = {
    "cora": _Entry(
        partial(parsers.planetoid, "cora"),
        _PLANETOID,
        False,
        "Machine learning papers and their citations; words are placeholders",
        "McCallum et al. (2000); Sen et al. (2008); Yang, Cohen and Salakhutdinov (2016)",
    ),
    "citeseer": _Entry(
        partial(parsers.planetoid, "citeseer"),
        _PLANETOID,
        False,
        "Computer science papers and their citations; words are placeholders",
        "Giles et al. (1998); Sen et al. (2008); Yang, Cohen and Salakhutdinov (2016)",
    ),
    "cora-abstracts": _Entry(
        parsers.cora_abstracts,
        _CANE,
        True,
        "Abstracts of Cora papers and their citations",
        "McCallum et al. (2000); Tu et al. (2017)",
    ),
    "cora-r": _Entry(
        parsers.cora_r,
        _R_LDA,
        True,
        "Cora papers with titles, real words and citations",
        "McCallum et al. (2000); Chang's R package lda",
    ),
    "poliblog": _Entry(
        parsers.poliblog,
        _R_LDA,
        False,
        "Political blog posts, rated liberal (-100) or conservative (100)",
        "Chang's R package lda",
    ),
    "newsgroups": _Entry(
        parsers.newsgroups,
        _R_LDA,
        False,
        "Posts to twenty newsgroups",
        "Lang (1995); Chang's R package lda",
    ),
    "scipy": _Entry(
        parsers.scipy,
        None,
        True,
        'SciPy\'s docstrings, linked by "See Also"',
        "The SciPy developers",
    ),
}


def about() -> pd.DataFrame:
    """A row for each data set: what it is, whom to credit, and its source's licence."""
    columns = ["description", "credit", "source", "licence"]
    rows = [[getattr(entry, column) for column in columns] for entry in _ENTRIES.values()]
    return pd.DataFrame(rows, pd.Index(list(_ENTRIES), name="name"), columns)


def load(
    name: str,
    *,
    directed: bool = False,
    cache: str | PathLike[str] | None = None,
    mirror: str | None = None,
) -> DocumentNetwork:
    """A data set listed in `about()`, downloaded the first time. Its `notes` give the credit.

    directed: let links run from the citing document to the cited one, where the source says.
    cache: the folder for downloads; by default `PPL_TOPICS_CACHE`, or the user's cache folder.
    mirror: a server that has the files at OWNER/REPOSITORY/COMMIT/PATH; or `PPL_TOPICS_MIRROR`.
    """
    entry = _ENTRIES.get(str(name).lower().replace("_", "-"))
    if entry is None:
        raise InputError(f"There is no data set named {name!r}; they are {', '.join(_ENTRIES)}.")
    if directed and not entry.has_direction:
        raise InputError(f"{name} has no directed links.")
    files = [Files(entry.repository, cache, mirror)] if entry.repository else []
    net = entry.parse(*files, **({"directed": directed} if entry.has_direction else {}))
    net.notes.append(f"Credit: {entry.credit}. From {entry.source}; licence: {entry.licence}.")
    return net
