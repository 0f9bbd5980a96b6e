"""Bibliographic exports: how each is recognised, what its columns are called, and its cells."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ppl_topics.data.authors import Mention, mentions_in, parsed_name
from ppl_topics.data.dates import YEAR
from ppl_topics.io.columns import cell_text, is_list, plain_name
from ppl_topics.io.markup import without_markup


@dataclass(frozen=True)
class Export:
    name: str
    signs: list[set[str]]  # a table with all the plain column names of one set is this export
    columns: dict[str, str]  # role -> plain column names; each fills the blanks of those before
    id_scheme: str = "orcid"  # whose ids its authors have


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
            "author_ids": "authorsid authorids",
            "year": "year",
            "venue": "sourcetitle",
            "cited_venue": "abbreviatedsourcetitle",
            "volume": "volume",
            "page": "pagestart",
            "article": "artno",
            "citation_count": "citedby",
            "type": "documenttype",
            "references": "references",
        },
        "scopus",
    ),
    Export(
        "Web of Science",
        [
            *({"pt", "ti"}, {"ut", "ti"}, {"au", "ti", "py"}),
            *({"utuniquewosid", "articletitle"}, {"publicationtype", "articletitle", "authors"}),
        ],
        {
            "accession": "ut utuniquewosid",
            "doi": "di doi",
            "title": "ti articletitle",
            "abstract": "ab abstract",
            "keywords": "de authorkeywords",
            "authors": "af authorfullnames au authors",
            "orcids": "oi orcids",
            "researcher_ids": "ri researcherids",
            "cited_name": "au authors",
            "year": "py publicationyear ey ea earlyaccessdate",
            "venue": "so sourcetitle",
            "cited_venue": "j9 journalabbreviation",
            "volume": "vl volume",
            "page": "bp startpage",
            "article": "ar articlenumber",
            "citation_count": "tc timescitedwoscore z9 timescitedalldatabases",
            "type": "dt documenttype",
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
            {"workid", "title", "author"},
            {"workid", "title", "citationcount"},
            {"title", "author", "citationcount", "openaccess"},
            {"title", "author", "citationcount", "authorids"},
        ],
        {
            "id": "id workid",
            "doi": "doi idsdoi",
            "title": "title displayname",
            "abstract": "abstract",
            "authors": "authorshipsauthordisplayname authorships authorshipsrawauthorname author "
            "authornames",
            "author_ids": "authorshipsauthorid authorids",
            "year": "publicationyear year publicationdate",
            "venue": "primarylocationsourcedisplayname hostvenuedisplayname source "
            "primarylocationdisplayname",
            "volume": "bibliovolume",
            "page": "bibliofirstpage",
            "citation_count": "citedbycount citationcount",
            "type": "type",
            "references": "referencedworks",
        },
        "openalex",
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
            "author_ids": "authorids",
            "year": "year publicationdate",
            "venue": "venue journalname",
            "volume": "journalvolume",
            "page": "journalpages",
            "citation_count": "citationcount",
            "type": "publicationtypes",
            "references": "references",
            "cited_by": "citations",
        },
        "semanticscholar",
    ),
    Export(
        "Lens",
        [{"lensid", "title"}],
        {
            "accession": "lensid",
            "doi": "doi",
            "title": "title",
            "abstract": "abstract",
            "keywords": "keywords",
            "authors": "authors",
            "year": "publicationyear yearpublished datepublished",
            "venue": "sourcetitle",
            "volume": "volume",
            "page": "startpage",
            "citation_count": "citingworkscount scholarlycitationscount",
            "type": "publicationtype",
            "references": "references",
        },
    ),
    Export(
        "Dimensions",
        [
            {"publicationid", "title", "pubyear"},
            {"publicationid", "title", "dimensionsurl"},
            {"id", "title", "referenceids"},
        ],
        {
            "id": "id",
            "accession": "publicationid",
            "doi": "doi",
            "title": "title",
            "abstract": "abstract",
            "authors": "authors",
            "author_ids": "authorids",
            "year": "pubyear year publicationdate",
            "venue": "sourcetitle sourcetitleanthologytitle anthologytitle journaltitle",
            "volume": "volume",
            "page": "pagination pages",
            "citation_count": "timescited",
            "type": "publicationtype type",
            "references": "citedreferences referenceids",
        },
        "dimensions",
    ),
    Export(
        "Zotero",
        [{"key", "itemtype", "title"}, {"abstractnote", "title"}],
        {
            "accession": "key",
            "doi": "doi",
            "title": "title",
            "abstract": "abstractnote",
            "keywords": "manualtags",
            "authors": "author",
            "year": "publicationyear date",
            "venue": "publicationtitle conferencename",
            "cited_venue": "journalabbreviation",
            "volume": "volume",
            "page": "pages",
            "type": "itemtype",
        },
    ),
    Export(
        "Crossref or CSL",
        [
            *({"title", "issueddateparts"}, {"title", "publisheddateparts"}),
            *({"title", "containertitle"}, {"title", "isreferencedbycount"}),
            {"doi", "title", "reference"},
        ],
        {
            "accession": "id",
            "doi": "doi",
            "title": "title",
            "abstract": "abstract",
            "keywords": "keyword",
            "authors": "author",
            "author_ids": "authorids",
            "year": "issueddateparts publisheddateparts publishedprintdateparts "
            "publishedonlinedateparts issuedraw year",
            "venue": "containertitle",
            "cited_venue": "shortcontainertitle",
            "volume": "volume",
            "page": "page",
            "article": "articlenumber",
            "citation_count": "isreferencedbycount",
            "type": "type",
            "references": "reference",
        },
    ),
    Export(
        "PubMed",
        [{"pmid", "title", "journalbook"}],
        {
            "accession": "pmid",
            "doi": "doi",
            "title": "ti title bti tt",
            "abstract": "ab abstract oab",
            "keywords": "ot",
            "authors": "au authors",
            "author_ids": "auid",
            "year": "publicationyear dp dep",
            "venue": "jt journalbook ta bti",
            "cited_venue": "ta",
            "volume": "vi",
            "page": "pg",
            "type": "pt",
        },
    ),
    Export(
        "RIS",
        [],
        {
            "accession": "scopuseid an id",
            "doi": "do linkeddoi",
            "title": "ti t1 ct bt",
            "abstract": "ab n2",
            "keywords": "kw",
            "authors": "au a1",
            "year": "py y1 da c6",
            "venue": "t2 jf jo c3 ja j2 bt",
            "cited_venue": "j9 j2 ja",
            "volume": "vl",
            "page": "sp",
            "article": "c7",
            "citation_count": "citationcount",
            "type": "m3 ty",
            "references": "cr",
        },
    ),
    Export(
        "BibTeX",
        [],
        {
            "accession": "uniqueid scopuseid key",
            "doi": "doi linkeddoi",
            "title": "title",
            "abstract": "abstract",
            "keywords": "authorkeywords keywords",
            "authors": "author",
            "orcids": "orcidnumbers",
            "researcher_ids": "researcheridnumbers",
            "year": "year date earlyaccessdate",
            "venue": "journal journaltitle booktitle",
            "cited_venue": "journaliso abbrevsourcetitle",
            "volume": "volume",
            "page": "pages",
            "article": "articlenumber artnumber",
            "citation_count": "timescited citationcount",
            "type": "documenttype type entrytype",
            "references": "citedreferences references",
        },
    ),
]


_USUAL_NAMES = {
    "authors": ["author"],
    "author_ids": ["authorsid", "authorid"],
    "venue": ["conference", "journal"],
    "citation_count": ["citedby", "citedbycount", "timescited", "tc"],
    "type": ["documenttype", "dt"],
    "year": ["year", "publicationyear", "pubyear", "py", "jahr", "année", "año"],
    "date": ["date", "publicationdate", "published"],
}


def usual_names(role: str) -> list[str]:
    return _USUAL_NAMES.get(role, [])


def export_of(table: pd.DataFrame) -> Export | None:
    """The export that a file's reader named, or else the one whose columns the table has."""
    if named := table.attrs.get("export"):
        return next(export for export in EXPORTS if export.name == named)
    names = set(map(plain_name, table))
    if "text" in names:
        return None
    for export in EXPORTS:
        # `paper_id` is anyone's column; only `paperId` is Semantic Scholar's.
        ours = export.name != "Semantic Scholar" or {"paperId", "corpusId", "corpusid"} & {*table}
        if ours and any(sign <= names for sign in export.signs):
            return export
    return None


def columns_for(table: pd.DataFrame, export: Export, role: str) -> list[Any]:
    by_name = {plain_name(name): name for name in reversed(table.columns)}
    return [by_name[name] for name in export.columns.get(role, "").split() if name in by_name]


_ORCID = re.compile(r"(?:.*orcid\.org/)?(\d{4})-?(\d{4})-?(\d{4})-?(\d{3}[\dX])")
_MOST_COMPARED = 200  # authors of one paper


def tidied(table: pd.DataFrame, export: Export, roles: dict[str, Any], chosen: Any) -> pd.DataFrame:
    """The table with each role's column filled, plain and in the common form.

    The column of authors' ids is entered in `roles`, if it is new.
    """
    cells: dict[str, list[Any]] = {}
    for role in (role for role in export.columns if role in roles and role not in chosen):
        columns = [table[name].tolist() for name in columns_for(table, export, role)]
        if role == "year":
            columns = [[_year(cell) for cell in column] for column in columns]
        if columns:
            cells[role] = [next(filter(_filled, row), row[0]) for row in zip(*columns, strict=True)]
    for role in cells.keys() & {"abstract", "authors", "references"}:
        cells[role] = [_plain(cell) for cell in cells[role]]
    if "authors" in cells:
        teams = [
            [Mention(name, _with_scheme(ids, export.id_scheme)) for name, ids in team]
            for team in mentions_in(cells["authors"], cells.get("author_ids"), trusted=True)
        ]
        for role, scheme in [("orcids", "orcid"), ("researcher_ids", "researcherid")]:
            for number, cell in enumerate(cells.get(role, ())):
                teams[number] = with_ids(teams[number], _signed_ids(cell, scheme))
        written = zip(teams, cells["authors"], strict=True)
        cells["authors"] = [names_cell(team) or cell_text(cell) for team, cell in written]
        if any(ids := [ids_cell(team) for team in teams]):
            cells["author_ids"], roles["author_ids"] = ids, "author_ids"
    kept = {"id", "cited_name", "cited_venue", "orcids", "researcher_ids"}
    return table.assign(
        **{
            str(roles[role]): pd.Series(values, table.index, object)
            for role, values in cells.items()
            if role not in kept
        }
    )


def _filled(cell: Any) -> bool:
    return bool(len(cell) if is_list(cell) else cell_text(cell))


def _year(cell: Any) -> str:
    return match[1] if (match := re.search(YEAR, cell_text(cell))) else ""


def _plain(cell: Any) -> Any:
    if is_list(cell):
        return [_plain(item) for item in cell]
    return without_markup(cell) if isinstance(cell, str) else cell


def _with_scheme(ids: Iterable[str], scheme: str) -> tuple[str, ...]:
    def named(id: str) -> str:
        if orcid := _ORCID.fullmatch(id):
            return "orcid:" + "-".join(orcid.groups())
        return id if re.match(r"[a-z]+:(?!/)", id) else f"{scheme}:{id.rpartition('/')[2]}"

    return tuple(map(named, ids))


def _signed_ids(cell: Any, scheme: str) -> list[Mention]:
    """Web of Science lists "Name/id" for the authors who have one, in any order."""
    entries = (entry.rpartition("/") for entry in cell_text(cell).split(";"))
    return [Mention(n.strip(), _with_scheme(id.split(), scheme)) for n, _, id in entries if n]


def with_ids(team: list[Mention], others: list[Mention]) -> list[Mention]:
    """A paper's authors, each with the ids of those `others` whose name fits theirs alone."""
    team, names = list(team), [parsed_name(name) for name, _ in team[:_MOST_COMPARED]]
    for other in others[: 2 * _MOST_COMPARED]:
        wanted = parsed_name(other.name)
        fitting = [place for place, name in enumerate(names) if name.could_be(wanted)]
        if other.name and len(fitting) == 1:
            name, ids = team[fitting[0]]
            fuller = wanted.is_full and not names[fitting[0]].is_full
            team[fitting[0]] = Mention(
                other.name if fuller else name, tuple(dict.fromkeys(ids + other.ids))
            )
    return team


def names_cell(team: list[Mention]) -> str:
    return "; ".join(name for name, _ in team if name)


def ids_cell(team: list[Mention]) -> str:
    return "; ".join(" ".join(ids) for _, ids in team) if any(ids for _, ids in team) else ""
