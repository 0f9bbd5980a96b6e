"""Bibliographic exports: how each is recognised, and what its columns are called."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ppl_topics.tables.columns import plain_name


@dataclass(frozen=True)
class Export:
    name: str
    signs: list[set[str]]  # a table with all the plain column names of one set is this export
    columns: dict[str, str]  # role -> plain column names, best first


EXPORTS = [
    Export(
        "Scopus",
        [{"eid", "title"}, {"authorsid", "title"}, {"sourcetitle", "title", "citedby"}],
        {
            "id": "id",
            "accession": "eid",
            "doi": "doi",
            "title": "title",
            "abstract": "abstract",
            "keywords": "authorkeywords",
            "authors": "authorfullnames authors",
            "year": "year",
            "venue": "sourcetitle",
            "volume": "volume",
            "page": "pagestart",
            "article": "artno",
            "references": "references",
        },
    ),
    Export(
        "Web of Science",
        [{"pt", "ti"}, {"ut", "ti"}, {"au", "ti", "py"}, {"utuniquewosid", "articletitle"}],
        {
            "accession": "ut utuniquewosid",
            "doi": "di doi",
            "title": "ti articletitle",
            "abstract": "ab abstract",
            "keywords": "de authorkeywords",
            "authors": "af au authorfullnames authors",
            "cited_name": "au authors",
            "year": "py publicationyear",
            "venue": "so sourcetitle",
            "cited_venue": "j9 journalabbreviation",
            "volume": "vl volume",
            "page": "bp startpage",
            "article": "ar articlenumber",
            "references": "cr citedreferences",
        },
    ),
    Export(
        "OpenAlex",
        [
            {"id", "displayname", "publicationyear"},
            {"id", "referencedworks"},
            {"id", "authorships"},
            {"id", "authorshipsauthordisplayname"},
        ],
        {
            "id": "id",
            "doi": "doi idsdoi",
            "title": "title displayname",
            "abstract": "abstract",
            "authors": "authorshipsauthordisplayname authorships authorshipsrawauthorname",
            "year": "publicationyear",
            "venue": "primarylocationsourcedisplayname hostvenuedisplayname",
            "volume": "bibliovolume",
            "page": "bibliofirstpage",
            "references": "referencedworks",
        },
    ),
    Export(
        "Semantic Scholar",
        [{"paperid", "title"}, {"corpusid", "title"}],
        {
            "id": "paperid corpusid",
            "doi": "externalidsdoi doi",
            "title": "title",
            "abstract": "abstract",
            "authors": "authors",
            "year": "year",
            "venue": "venue journalname",
            "volume": "journalvolume",
            "page": "journalpages",
            "references": "references",
            "cited_by": "citations",
        },
    ),
]

# A notice is short and ends the abstract. "(C)" alone also labels the items of a list.
_NOTICE = re.compile(
    r"(?:(?:Crown )?Copyright:? *)?(?:©|Ⓒ|\([Cc]\) *(?:19|20)\d\d\b)"
    r"|(?:Crown )?(?:Copyright|COPYRIGHT):? (?:19|20)\d\d\b|All [Rr]ights [Rr]eserved"
    r"|Published by Elsevier|This article is protected by copyright|Copyright (?:is )?held by"
    r"|(?<=\. )(?:19|20)\d\d (?:IEEE|ACM|Elsevier|Springer)\b[\w .+]{0,40}$"  # its sign was lost
)
_NOTICE_SIGNS = (  # quicker to look for
    *("©", "Ⓒ", "(C)", "(c)", "opyr", "COPYR", "All r", "All R", "Elsevier", ". 19", ". 20"),
)
_LONGEST_NOTICE = 700
_OPENING_NOTICE = re.compile(  # up to a full stop that does not follow an author's initial
    r".{0,200}?(?<!\s[A-Z])\.\s*(?:All [Rr]ights [Rr]eserved\.\s*)?(?=[A-Z][^.])"
)


def export_of(columns: Iterable[Any]) -> Export | None:
    columns = list(columns)
    names = set(map(plain_name, columns))
    if "text" in names:
        return None
    for export in EXPORTS:
        # `paper_id` is anyone's column; only `paperId` is Semantic Scholar's.
        ours = export.name != "Semantic Scholar" or {"paperId", "corpusId", "corpusid"} & {*columns}
        if ours and any(sign <= names for sign in export.signs):
            return export
    return None


def without_notices(abstract: str) -> str:
    """An abstract without its publisher's copyright notice."""
    if abstract[:30].lower() == "[no abstract available]":
        return ""
    if start := _NOTICE.match(abstract):  # some years of Scopus put it first
        opening = _OPENING_NOTICE.match(abstract)
        if opening is None and len(abstract) < 200:
            return ""
        abstract = abstract[(opening or start).end() :]
    if not any(map(abstract[-_LONGEST_NOTICE:].__contains__, _NOTICE_SIGNS)):
        return abstract
    for notice in _NOTICE.finditer(abstract, max(0, len(abstract) - _LONGEST_NOTICE)):
        if not abstract[notice.start() - 1 : notice.start()].isalnum():  # not a name's © mark
            return abstract[: notice.start()].rstrip()
    return abstract
