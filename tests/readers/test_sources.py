"""Planted papers, written as each database writes them, come back as they were."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics import limits

PEOPLE = [("Brask", "Tilda"), ("Olm", "Ravi"), ("van Venn", "Kaja Li"), ("Däce", "Piet")]
TOPICS = ["reed", "marsh", "burrow", "tide", "rotor", "seabed", "crème"]


def planted(seed, size=5):
    random = np.random.default_rng(seed)
    return [
        {
            "title": f"Survey {'abcdefgh'[n] * 3} of {' and '.join(random.choice(TOPICS, 4))}",
            "abstract": " ".join(random.choice(TOPICS, 12)),
            "authors": [PEOPLE[k] for k in random.permutation(4)[: random.integers(1, 4)]],
            "year": 2000 + n,
            "doi": f"10.5555/p_{n}",
            "count": int(random.integers(50)),
            "cites": [k for k in range(n) if random.random() < 0.5],
        }
        for n in range(size)
    ]


def names(paper, form="{}, {}"):
    return [form.format(*person) for person in paper["authors"]]


def in_scopus_style(paper):
    surname, given = paper["authors"][0]
    return f"{surname}, {given[0]}., {paper['title']} ({paper['year']}) Letters, 1, pp. 1-9"


def wrapped(text, indent):
    return text.replace(" and ", f" and\n{indent}", 1)


def ris(papers):
    lines = ["Provider: Invented", ""]
    for p in papers:
        lines += ["TY  - JOUR", f"T1  - {wrapped(p['title'], '')}", f"N2  - {p['abstract']}"]
        lines += [f"A1  - {name}" for name in names(p)]
        lines += [f"Y1  - {p['year']}/01/02/", "JF  - Letters", f"DO  - {p['doi']}"]
        lines += [f"N1  - Export Date: 1 May 2024; Cited By: {p['count']}"]
        if cited := ";\n".join(in_scopus_style(papers[k]) for k in p["cites"]):
            lines += [f"N1  - References: {cited}"]
        lines += ["ER  -", ""]
    return "\n".join(lines)


def bibtex(papers):
    entries = ['Scopus\nEXPORT DATE: 1 May 2024\n\n@string{let = "Let"}']
    for p in papers:
        cited = "\n   ".join(f"Anon, 2000, LETTERS, DOI 10.5555/p\\_{k}." for k in p["cites"])
        authors = " and\n  ".join(names(p)).replace("ä", '{\\"a}')
        abstract = p["abstract"].replace("è", "\\`{e}").replace(" ", " 5% & $ ", 1)
        entries.append(
            f"@ARTICLE{{same2000,\nTitle = {{{{{wrapped(p['title'], '   ')}}}}},\n"
            f'author = {{{authors}}},\nyear = {p["year"]},\njournal = let # "ters",\n'
            f"Abstract = {{{abstract}}},\ndoi = {{{p['doi']}}},\n"
            f"note = {{cited By {p['count']}}},\nCited-References = {{{cited}}},\n}}"
        )
    return "\n\n".join(entries)


def medline(papers):
    lines = []
    for n, p in enumerate(papers):
        lines += [f"PMID- {n + 1}", f"DP  - {p['year']} Jan", "JT  - Letters"]
        lines += [f"TI  - {wrapped(p['title'], ' ' * 6)}.", f"AB  - {p['abstract']}"]
        for surname, first in p["authors"]:
            lines += [f"FAU - {surname}, {first}", f"AU  - {surname} {first[0]}", "AD  - A place."]
        lines += ["LID - e1 [pii]", f"LID - {p['doi']} [doi]", ""]
    return "\n".join(lines)


def crossref(papers):
    def reference(k):
        cited = papers[k]
        parts = {"author": cited["authors"][0][0], "year": cited["year"], "journal-title": "Lett"}
        styles = [{"DOI": cited["doi"]}, {"unstructured": in_scopus_style(cited)}]
        return [*styles, parts | {"article-title": cited["title"]}][k % 3] | {"key": "r"}

    works = [
        {
            "DOI": p["doi"],
            "title": [p["title"]],
            "abstract": f"<jats:title>Abstract</jats:title><jats:p>{p['abstract']}</jats:p>",
            "author": [{"family": family, "given": given} for family, given in p["authors"]],
            "issued": {"date-parts": [[p["year"], 3]]},
            "container-title": ["Letters"],
            "is-referenced-by-count": p["count"],
            "reference": [reference(k) for k in p["cites"]],
        }
        for p in papers
    ]
    return "\n".join(json.dumps({"status": "ok", "message": work}) for work in works)


def table(papers, columns, above=""):
    rows = [[cell(n, p) for cell in columns.values()] for n, p in enumerate(papers)]
    return above + pd.DataFrame(rows, columns=list(columns)).to_csv(index=False)


def field(name):
    return lambda n, paper: paper[name]


COMMON = {"Title": field("title"), "DOI": field("doi")}


def lens(papers):
    return table(
        papers,
        COMMON
        | {"Lens ID": lambda n, p: f"000-{n}", "Abstract": field("abstract")}
        | {
            "Author/s": lambda n, p: "; ".join(names(p, "{1} {0}")),
            "Source Title": lambda *_: "Letters",
        }
        | {"Publication Year": field("year"), "Citing Works Count": field("count")}
        | {"References": lambda n, p: "; ".join(f"000-{k}" for k in [*p["cites"], 99])},
    )


def dimensions(papers):
    def cited(n, p):
        return ";".join(
            f"[One, A; Two, B]|[ur.1; ur.2]|Letters|2000|1||1-9|{'10.5555/x' * (k > 9)}|pub.{k}|3"
            for k in [*p["cites"], 99]
        )

    return table(
        papers,
        COMMON
        | {"Publication ID": lambda n, p: f"pub.{n}", "Abstract": field("abstract")}
        | {"Authors": lambda n, p: "; ".join(names(p)), "PubYear": field("year")}
        | {"Source title/Anthology title": lambda *_: "Letters", "Times cited": field("count")}
        | {"Cited references": cited},
        above='"About the data: Exported on May 1, 2024. Criteria: reed, marsh."\n',
    )


def zotero(papers):
    return table(
        papers,
        COMMON
        | {"Key": lambda n, p: f"KEY{n}", "Item Type": lambda *_: "journalArticle"}
        | {"Author": lambda n, p: "; ".join(names(p)), "Abstract Note": field("abstract")}
        | {"Publication Year": field("year"), "Publication Title": lambda *_: "Letters"},
    )


def openalex_web(papers):
    return table(
        papers,
        COMMON
        | {"Work ID": lambda n, p: f"W{n}", "Abstract": field("abstract"), "Year": field("year")}
        | {"Author": lambda n, p: "|".join(names(p, "{1} {0}")), "Source": lambda *_: "Letters"}
        | {"Author IDs": lambda n, p: "|".join(f"A{PEOPLE.index(a)}" for a in p["authors"])}
        | {"Citation count": field("count")},
    )


WRITERS = [ris, bibtex, medline, crossref, lens, dimensions, zotero, openalex_web]


@pytest.mark.parametrize("write", WRITERS)
@settings(max_examples=5)
@given(
    st.integers(0, 999), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), st.booleans()
)
def test_planted_papers_come_back(tmp_path_factory, write, seed, encoding, windows):
    papers, path = planted(seed), tmp_path_factory.getbasetemp() / "export.txt"
    path.write_text(write(papers), encoding, newline="\r\n" if windows else "\n")
    net = pt.read_network(path)
    expected = pt.DocumentNetwork.from_texts([f"{p['title']} {p['abstract']}" for p in papers])
    assert net.vocabulary.equals(expected.vocabulary)
    assert (net.counts != expected.counts).nnz == 0
    for role in ("title", "year", "doi"):
        assert net.column(role).tolist() == [p[role] for p in papers]
    assert set(net.column("venue")) == {"Letters"}
    members = net.authors.members
    shared = [[len({*p["authors"]} & {*q["authors"]}) for q in papers] for p in papers]
    assert (members @ members.T).toarray().tolist() == shared
    if write not in (medline, zotero):
        assert net.column("citation_count").tolist() == [p["count"] for p in papers]
    if write not in (medline, zotero, openalex_web) and any(p["cites"] for p in papers):
        assert net.citations.tolil().rows.tolist() == [p["cites"] for p in papers]


def test_all_the_databases_in_one_folder_give_each_paper_and_author_once(tmp_path):
    papers = planted(1)
    for write, ending in zip(WRITERS, ["ris", "bib", "txt", "jsonl", *["csv"] * 4], strict=True):
        (tmp_path / f"{write.__name__}.{ending}").write_text(write(papers), "utf-8")
    net = pt.read_network(tmp_path)
    assert list(net.titles) == [p["title"] for p in papers]
    assert len(net.authors.names) == len({a for p in papers for a in p["authors"]})
    assert net.citations.tolil().rows.tolist() == [p["cites"] for p in papers]


@pytest.fixture
def read(tmp_path):
    def read(content, name="export.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return pt.read_network(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    ("latex", "title"),
    [
        (
            r"M{\"u}ller, Fran\c cois, \v{S}ima, Mart\'{\i}n, Stra{\ss}e",
            "Müller, François, Šima, Martín, Straße",
        ),
        (r"{CO}$_2$ in \emph{Mus {m}usculus} \& $\alpha$-voles", "CO_2 in Mus musculus & α-voles"),
        (
            r"{\em Voles}~cost $5 or $6, 10% of {[}pp. 1--9]",
            "Voles cost $5 or $6, 10% of [pp. 1–9]",
        ),
    ],
)
def test_latex_becomes_its_characters(read, latex, title):
    assert read(f"@article{{a,\ntitle = {{{latex}}}\n}}").titles.iloc[0] == title


@pytest.mark.parametrize("stray", ["{", "}"])
def test_a_stray_brace_loses_no_entry_or_field(read, stray):
    papers = planted(2)
    net = read(bibtex(papers).replace("5%", stray, 2))
    assert net.column("citation_count").tolist() == [p["count"] for p in papers]


def test_medlines_orcids_tell_namesakes_apart(read):
    record = "PMID- {0}\nTI  - Voles {0}\nFAU - Olm, Ravi\nAU  - Olm R\nAUID- ORCID: {1}\n\n"
    orcids = ["0000-0001-0000-0001", "0000-0001-0000-0002", "https://orcid.org/0000000100000001"]
    net = read("".join(record.format(*pair) for pair in enumerate(orcids)))
    assert net.authors.members.toarray().tolist() == [[1, 0], [0, 1], [1, 0]]


HEADER = [
    "Title",
    "Source title",
    "Funding Text 1",
    "Funding Text 2",
    "References",
    "Source",
    "EID",
]


@given(
    st.lists(st.integers(0, 4), min_size=3, max_size=3), st.sampled_from(["csv", "xlsx", "frame"])
)
@settings(max_examples=12)
def test_scopus_rows_with_any_number_of_funding_texts(tmp_path_factory, fundings, form):
    rows = [
        [
            f"Paper {'abc'[n] * 3}",
            "J",
            *["A grant"] * k,
            "2-s2.0-0;" * (n > 0),
            "Scopus",
            f"2-s2.0-{n}",
        ]
        for n, k in enumerate(fundings)
    ]
    given = path = tmp_path_factory.getbasetemp() / f"scopus.{form}"
    if form == "xlsx":
        pd.DataFrame(map(pd.Series, [HEADER, *rows])).to_excel(path, header=False, index=False)
    else:
        csv.writer(stream := io.StringIO()).writerows([HEADER, *rows])
        path.write_text(stream.getvalue())
        given = pd.read_csv(path) if form == "frame" and max(fundings) <= 2 else path
    net = pt.read_network(given)
    assert list(net.ids) == [f"2-s2.0-{n}" for n in range(3)]
    assert net.citations.tolil().rows.tolist() == [[], [0], [0]]


def test_rows_that_leave_out_their_last_empty_cells(read):
    net = read("id,text,year\n1,red fox,2001\n2,barn owl\n")
    assert net.counts.sum(axis=1).tolist() == [2, 2]
    assert "end early" in net.notes[0]


COLLECTION = [{"id": "a", "text": "red fox"}, {"id": "b", "text": "barn owl"}]


@pytest.mark.parametrize(
    "value",
    [
        {"anything": COLLECTION, "next": None},
        {"title": "My notes", "id": 7, "entries": COLLECTION},
        {"response": {"found": 2, "docs": COLLECTION}},
        {"nodes": COLLECTION, "links": [{"source": "a", "target": "b"}] * 2},
        {"kind": "Listing", "data": {"children": [{"kind": "t1", "data": r} for r in COLLECTION]}},
        {"a": {"text": "red fox"}, "b": {"text": "barn owl"}},
        {"columns": ["id", "text"], "data": [["a", "red fox"], ["b", "barn owl"]]},
    ],
)
def test_records_are_found_in_any_wrapping(read, value):
    net = read(json.dumps(value))
    assert (list(net.ids), net.counts.sum(axis=1).tolist()) == (["a", "b"], [2, 2])


BOMB = "".join(f"@string{{s{n + 1} = s{n} # s{n}}}\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,text,year,kind\n1,red fox,2001,\n2,2002,x\n3,owl,2003,y\n", "line 3.*fewer cells"),
        ("id,text,year\n1,red fox,2001\n2,2002\n3,owl,2003\n", "line 3.*fewer cells"),
        ('id,text,year\n1,"a 5" nail, bent",2001\n', "line 2.*quotation mark"),
        (
            ",".join(HEADER) + '\nT,J,,,"A (2001) J, p. 1",x",B (2002) J p. 2,Scopus,2-s2.0-1',
            "quot",
        ),
        ("Notes of 3 May: voles\nWe saw many voles today\nThey dug, and then ate\n", "not a table"),
        ("Notes of 3 May: voles\nWe saw many voles today\nThey dug and then ate\n", "not a table"),
        ('<?xml version="1.0"?>\n<PubmedArticleSet>\n<a>one two three</a>\n', "XML"),
        ("%0 Journal Article\n%T Voles in the reeds\n", "EndNote"),
        ("Scopus\nEXPORT DATE: 1 May 2024\n\nOlm R.\nVoles in the reeds\n", "Scopus's plain text"),
        ("1. Letters. 2001;1:1-9.\n\nVoles in the reeds.\n\nPMID: 1\n", "PubMed's summary"),
        ("<!DOCTYPE html><p>Voles in the reeds</p>", "give the folder"),
        ('{"error": "Invalid query parameters", "message": "It is not a valid field"}', "server"),
        ('[{"paperId": "a", "title": "Voles"}, {"offset": 100}]', "Record 2"),
        ("TY  - JOUR\nTI  - Voles\nTY  - JOUR\nTI  - Seals\nER  - \n", "record 1 has no ER"),
        ("@article{a,\ntitle = {Voles},\n}\n@article{b,\ntitle = {Sea", "starts '@article{b,'"),
        ("@article{a,\ntitle = " + "{" * 100 + "}" * 100 + "}", "nested too deeply"),
        (BOMB + "@article{a, title = s40}", f"limit of {limits.MAX_STRING_GROWTH:,}"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "Excel workbook"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_a_file_that_is_not_understood_is_refused_by_name(read, content, cause):
    with pytest.raises(pt.InputError, match=cause) as caught:
        read(content)
    assert "export.txt" in str(caught.value)


@pytest.mark.parametrize("ids", ["a b c", "t3_a t1_b t1_c"])
@pytest.mark.parametrize("parents", ["- a b", "- t3_a t1_b"])
def test_replies_with_or_without_reddits_prefixes(ids, parents):
    posts = pd.DataFrame({"id": ids.split(), "parent_id": parents.split(), "author": "ana"})
    posts = posts.assign(selftext=["red fox", "", ""], body=["", "[deleted]", "barn owl"])
    net = pt.read_network(posts)
    assert net.citations.tolil().rows.tolist() == [[], [0], [1]]
    assert list(net.vocabulary) == ["barn", "fox", "owl", "red"]
    new = pt.read_network(posts[2:], like=pt.read_network(posts[:2]))
    assert new.references.earlier.to_numpy().tolist() == [ids.split()[:0:-1]]
