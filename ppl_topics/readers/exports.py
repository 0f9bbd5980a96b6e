"""Bibliographic exports: how each is recognised, and what its columns are called."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ppl_topics.tables.columns import plain_name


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
