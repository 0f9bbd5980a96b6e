"""What each format calls its fields, how an export is recognised, and how its cells are tidied."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pandas as pd

from ppl_topics.data.authors import Mention, mentions_in, only_match, parsed_name
from ppl_topics.data.dates import date_parts
from ppl_topics.data.ids import as_text, id_key
from ppl_topics.io.citations import dois_in
from ppl_topics.io.columns import cell_text, is_filled, is_list, plain_name, ungrouped
from ppl_topics.io.markup import without_markup

_ORCID = re.compile(r"(?:.*orcid\.org/)?(\d{4})-?(\d{4})-?(\d{4})-?(\d{3}[\dX])")
_MOST_COMPARED = 200  # authors of one paper


@dataclass(frozen=True)
class Export:
    name: str
    signs: str = ""  # a table with all the plain names between two commas is this export
    id_scheme: str = "orcid"  # whose ids its authors have


SCOPUS = Export("Scopus", "eid title, authorsid title, sourcetitle title citedby", "scopus")
WOS = Export(
    "Web of Science",
    "pt ti, ut ti, au ti py, utuniquewosid articletitle, publicationtype articletitle authors",
)
OPENALEX = Export(
    "OpenAlex",
    "id displayname publicationyear, id referencedworks, id authorships, "
    "id authorshipsauthordisplayname, workid title author, workid title citationcount, "
    "title author citationcount openaccess, title author citationcount authorids",
    "openalex",
)
SCHOLAR = Export("Semantic Scholar", "paperid title, corpusid title", "semanticscholar")
LENS = Export("Lens", "lensid title")
DIMENSIONS = Export(
    "Dimensions",
    "publicationid title pubyear, publicationid title dimensionsurl, id title referenceids",
    "dimensions",
)
ZOTERO = Export("Zotero", "key itemtype title, abstractnote title")
CSL = Export(
    "Crossref or CSL",
    "title issueddateparts, title publisheddateparts, title containertitle, title issuedraw, "
    "title issuedliteral, id type title issued, title isreferencedbycount, doi title reference",
)
PUBMED = Export("PubMed", "pmid title journalbook")
SPRINGER = Export("Springer", "itemtitle itemdoi")
RIS, BIBTEX = Export("RIS"), Export("BibTeX")
EXPORTS = [SCOPUS, WOS, OPENALEX, SCHOLAR, LENS, DIMENSIONS, ZOTERO, CSL, PUBMED, SPRINGER]

ANY, TABLE = "any format", "a table that is no export"
# Role -> format -> plain names, the best first. In an export, its own names come before those of
# any format, and each column fills the blanks of those before it. In another table, two columns
# whose names stand between the same commas are equally likely.
FIELDS: dict[str, dict[Export | str, str]] = {
    "doi": {
        ANY: "doi, paperdoi articledoi documentdoi itemdoi idsdoi externalidsdoi, linkeddoi, "
        "digitalobjectidentifier",
        WOS: "di",
        RIS: "do",
    },
    "id": {
        TABLE: "id, docid documentid paperid articleid nodeid recordid, key identifier uid, "
        "responseid respondentid",
        SCOPUS: "id",
        OPENALEX: "id workid",
        SCHOLAR: "paperid corpusid",
        DIMENSIONS: "id",
    },
    # A database's number for a record, and a reference manager's. Only the first tells works apart.
    "accession": {
        TABLE: "pmid, pubmedid, lensid, arxivid",
        SCOPUS: "eid",
        WOS: "ut utuniquewosid",
        LENS: "lensid",
        DIMENSIONS: "publicationid",
        PUBMED: "pmid",
        RIS: "scopuseid an",
        BIBTEX: "uniqueid scopuseid",
    },
    "database": {RIS: "db"},
    "key": {ZOTERO: "key", CSL: "id", RIS: "id", BIBTEX: "key"},
    "text": {TABLE: "text"},
    "title": {
        ANY: "title, papertitle articletitle documenttitle itemtitle",
        TABLE: "headline, titel titre título titulo titolo",
        WOS: "ti",
        OPENALEX: "title displayname",
        PUBMED: "ti bti tt",
        RIS: "ti t1 ct bt",
    },
    "subtitle": {ANY: "subtitle"},
    "abstract": {
        ANY: "abstract, abstractnote",
        TABLE: "body selftext content contents fulltext texts summary description, "
        "zusammenfassung résumé resumen resumo",
        WOS: "ab",
        PUBMED: "ab oab",
        RIS: "ab n2",
    },
    "keywords": {
        TABLE: "keywords, authorkeywords",
        SCOPUS: "authorkeywords",
        WOS: "de authorkeywords",
        LENS: "keywords",
        ZOTERO: "manualtags",
        CSL: "keyword",
        PUBMED: "ot",
        RIS: "kw",
        BIBTEX: "authorkeywords keywords",
    },
    "references": {
        ANY: "references, citedreferences referencedworks referenceids",
        TABLE: "refs outlinks outcitations, cites citations",
        WOS: "cr",
        CSL: "reference",
        PUBMED: "cr",
        RIS: "cr",
    },
    "cited_by": {SCHOLAR: "citations"},
    "parent": {TABLE: "parentid replyto inreplyto, parent"},
    "author_ids": {
        ANY: "authorids authorsid authorid",
        OPENALEX: "authorshipsauthorid",
        PUBMED: "auid",
    },
    "authors": {
        ANY: "authors, author, authornames, inventors inventor inventorauthor",
        TABLE: "creators creator, contributors, byline, autor autoren autores auteur auteurs",
        SCOPUS: "authorfullnames",
        WOS: "af authorfullnames au",
        OPENALEX: "authorshipsauthordisplayname authorships authorshipsrawauthorname",
        PUBMED: "au",
        RIS: "au a1",
    },
    "orcids": {WOS: "oi orcids", BIBTEX: "orcidnumbers"},
    "researcher_ids": {WOS: "ri researcherids", BIBTEX: "researcheridnumbers"},
    "cited_name": {WOS: "au authors"},
    "year": {
        ANY: "year, publicationyear pubyear yearpublished, py, jahr année año ano",
        TABLE: "dcdateissued, yr anno jaar år vuosi rok yıl год 年",
        WOS: "py publicationyear ey ea earlyaccessdate",
        CSL: "issueddateparts issued issuedraw issuedliteral publisheddateparts "
        "publishedprintdateparts publishedonlinedateparts",
        PUBMED: "dp dep",
        RIS: "py y1 da c6",
        BIBTEX: "year date earlyaccessdate",
    },
    "date": {ANY: "publicationdate datepublished pubdate coverdate, date, published", RIS: "da"},
    "venue": {
        ANY: "venue, conference, journal journaltitle journalname, sourcetitle booktitle, "
        "publicationtitle containertitle pubtitle, publication",
        TABLE: "publicationname ispartof, zeitschrift revue revista, source",
        WOS: "so",
        OPENALEX: "primarylocationsourcedisplayname hostvenuedisplayname source "
        "primarylocationdisplayname",
        DIMENSIONS: "sourcetitle sourcetitleanthologytitle anthologytitle",
        ZOTERO: "publicationtitle conferencename",
        BIBTEX: "journal journaltitle booktitle eventtitle",
        PUBMED: "jt journalbook ta bti",
        SPRINGER: "publicationtitle bookseriestitle",
        RIS: "jf t2 jo ja j1 c3 j2 bt",
    },
    "cited_venue": {
        ANY: "abbreviatedsourcetitle abbrevsourcetitle journalabbreviation shortcontainertitle",
        WOS: "j9",
        PUBMED: "ta",
        RIS: "j9 j2 ja",
        BIBTEX: "journaliso shortjournal",
    },
    "volume": {ANY: "volume, journalvolume bibliovolume", WOS: "vl", PUBMED: "vi", RIS: "vl"},
    "page": {
        ANY: "page, firstpage startpage pagestart bibliofirstpage, pagination journalpages, pages",
        WOS: "bp",
        PUBMED: "pg",
        RIS: "sp",
    },
    "article": {ANY: "articlenumber artnumber artno", WOS: "ar", RIS: "c7"},
    "citation_count": {
        ANY: "citationcount citedbycount timescited isreferencedbycount citingworkscount, "
        "numcitations ncitation ncitations articlecitationcount scholarlycitationscount, "
        "citedbypatentcount, citedby, tc",
        TABLE: "totalcitations numberofcitations citationscount timescitedalldatabases, "
        "forwardcitations patentcitations patentcitationcount, citations, cites",
        WOS: "tc timescitedwoscore z9 timescitedalldatabases",
    },
    "type": {
        ANY: "documenttype, publicationtype publicationtypes, contenttype itemtype, dt, type",
        TABLE: "doctype doctypes papertype articletype",
        WOS: "dt documenttype",
        PUBMED: "pt",
        RIS: "pt m3 ty",
        BIBTEX: "documenttype type entrytype",
    },
    "language": {ANY: "language, languageoforiginaldocument", WOS: "la", PUBMED: "la", RIS: "la"},
}


def name_tiers(role: str, *formats: Export | str) -> list[list[str]]:
    names = FIELDS.get(role, {})
    return [tier.split() for each in formats if each in names for tier in names[each].split(",")]


def usual_names(role: str) -> list[str]:
    """What any format may call it."""
    return [name for tier in name_tiers(role, ANY) for name in tier]


def export_of(table: pd.DataFrame) -> Export | None:
    """The export that a file's reader named, or else the one whose columns the table has."""
    if "export" in table.attrs:
        return table.attrs["export"]
    names = set(map(plain_name, table))
    if "text" in names:
        return None
    for export in EXPORTS:
        # `paper_id` is anyone's column; only `paperId` is Semantic Scholar's.
        ours = export != SCHOLAR or {"paperId", "corpusId", "corpusid"} & {*table}
        if ours and any(names.issuperset(sign.split()) for sign in export.signs.split(",")):
            return export
    return None


def columns_for(table: pd.DataFrame, export: Export, role: str) -> list[Any]:
    by_name = {plain_name(name): name for name in reversed(table.columns)}
    names = dict.fromkeys(name for tier in name_tiers(role, export, ANY) for name in tier)
    return [by_name[name] for name in names if name in by_name]


def tidied(table: pd.DataFrame, export: Export, roles: dict[str, Any], chosen: Any) -> pd.DataFrame:
    """The table with each role's column filled, plain and in the common form.

    The column of authors' ids is entered in `roles`, if it is new.
    """
    cells: dict[str, list[Any]] = {}
    for role in (role for role in FIELDS if role in roles and role not in chosen):
        columns = [table[name].tolist() for name in columns_for(table, export, role)]
        if role == "year":  # an empty cell may be filled from a date
            columns += [table[name].tolist() for name in columns_for(table, export, "date")]
            columns = [years_in(column) for column in columns]
        if columns:
            cells[role] = [
                next(filter(is_filled, row), row[0]) for row in zip(*columns, strict=True)
            ]
    if "doi" in cells:
        cells["doi"] = [_doi(cell_text(cell)) for cell in cells["doi"]]
    if export in _NAME_REPAIRS and "authors" in cells:
        repair = _NAME_REPAIRS[export]
        cells["authors"] = [repair(c) if isinstance(c, str) else c for c in cells["authors"]]
    for role in cells.keys() & {"abstract", "authors"}:
        cells[role] = [_plain(cell) for cell in cells[role]]
    if "references" in cells:  # the semicolon of "&amp;" would split one
        cells["references"] = [c if is_list(c) else _plain(c) for c in cells["references"]]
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
    kept = {"id", "date", "cited_name", "cited_venue", "orcids", "researcher_ids"}
    return table.assign(
        **{
            str(roles[role]): pd.Series(values, table.index, object)
            for role, values in cells.items()
            if role not in kept
        }
    )


def years_in(cells: Iterable[Any]) -> list[str]:
    return as_text(date_parts(map(cell_text, map(ungrouped, cells)))[0]).tolist()


def _doi(cell: str) -> str:
    """Without what stands around it, such as a library's proxy."""
    is_plain = id_key(cell).startswith("10.") and " " not in cell
    return cell if is_plain else next(iter(dois_in(cell)), cell)


def _parted(names: str) -> str:
    """Springer writes "Tilda BraskMats Olund". McKay and JoAnn are one name each."""
    starts = [0]
    for place in range(1, len(names) * (";" not in names)):
        if names[place].isupper() and names[place - 1].islower():
            words = names[starts[-1] : place].split()
            if len(words) > 1 and not re.fullmatch(r"(.*-)?(Ma?c|D[aeiu]|L[ae]|V[ao]n)", words[-1]):
                starts.append(place)
    return "; ".join(names[start:end] for start, end in pairwise([*starts, len(names)]))


_NAME_REPAIRS = {SPRINGER: _parted, PUBMED: lambda names: names.removesuffix(".")}


def _plain(cell: Any) -> Any:
    if is_list(cell):
        return [without_markup(item) if isinstance(item, str) else item for item in cell]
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
        if (place := only_match(wanted, names)) is not None:
            name, ids = team[place]
            name = other.name if wanted.is_full and not names[place].is_full else name
            team[place] = Mention(name, tuple(dict.fromkeys(ids + other.ids)))
    return team


def names_cell(team: list[Mention]) -> str:
    return "; ".join(name for name, _ in team if name)


def ids_cell(team: list[Mention]) -> str:
    return "; ".join(" ".join(ids) for _, ids in team) if any(ids for _, ids in team) else ""
