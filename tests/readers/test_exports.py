import gzip
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.io import works
from ppl_topics.io.citations import first_author
from ppl_topics.io.markup import without_notices

FOXES = "Foxes in winter: a survey of dens, tracks and diets"
HENS = "Counting hens with hidden Markov models"

WOS = [
    {"AU": ["van Alpha, AB"], "TI": [FOXES], "J9": ["J FOX"], "PY": ["2001"], "VL": ["7"]}
    | {"BP": ["11"], "DI": ["10.1000/FOX"], "UT": ["WOS:1"], "AB": ['"Red dens']},
    {"AU": ["Beta, B", "Gamma, C"], "TI": ["Counting hens with", "hidden Markov models"]}
    | {"J9": ["J HEN"], "PY": ["2002"], "VL": ["8"], "BP": ["e22"], "UT": ["WOS:2"]}
    | {
        "CR": [
            "VANALPHA AB, 2001, J FOX, V7, P11",
            "Delta D., 1990, J OUT, V1, P2, DOI [10.1000/typo, DOI 10.1000/OUT]",
        ]
    },
    {"AU": ["Gamma, C"], "TI": ["Owls"], "PY": ["2003"], "UT": ["WOS:3"], "AB": ['Barn"']}
    | {
        "CR": [
            "[Anonymous], 2001, OTHER SPELLING, DOI DOI 10.1000/fox",
            "Beta B, 2002, J HEN, V8, pE22, DOI 10.1000/hen",
            "Delta D, 1990, J OUT, V1, P2",
            "Beta B, 2002, J HEN, V8, P23",
            "van Alpha AB, 2001, J FOX, V7, P11, DOI 10.1000/another",
        ]
    },
]


def wos_plain(records=WOS):
    lines = ["FN Clarivate Analytics Web of Science", "VR 1.0"]
    for record in records:
        lines += ["PT J", *(f"{tag} " + "\n   ".join(v) for tag, v in record.items()), "ER", ""]
    return "\n".join([*lines, "EF"])


def wos_tabs():
    tags = ["AU", "TI", "AB", "CR", "J9", "PY", "VL", "BP", "DI", "UT"]
    rows = [[(" " if t == "TI" else "; ").join(r.get(t, [])) for t in tags] for r in WOS]
    return "\t".join(["PT", *tags]) + "\r\n" + "".join("\t".join(["J", *r, "\r\n"]) for r in rows)


def scopus(references=""):
    return pd.DataFrame(
        {
            "Authors": ["van Alpha A.B.", "Beta B.; Gamma C.", "Delta D.", "Epsilon E."],
            "Title": [FOXES, HENS, "Editorial", "Bats"],
            "Year": [2001, 2002, 2002, 2004],
            "DOI": ["10.1000/fox", None, None, None],
            "Abstract": ["Red dens. © 2001 Publisher Ltd.", "[No abstract available]", "", "Wings"],
            "References": ["", "", "", references],
            "EID": [f"2-s2.0-{number}" for number in range(4)],
        }
    )


@pytest.mark.parametrize(
    "content",
    [wos_plain().encode("utf-8-sig"), wos_tabs().encode("utf-16"), wos_tabs().encode("utf-8-sig")],
    ids=["plain", "tabs-utf16", "tabs-utf8"],
)
def test_web_of_science(tmp_path, content):
    (path := tmp_path / "savedrecs.txt").write_bytes(content)
    net = pt.read_network(path, directed=True)
    assert list(net.ids) == ["10.1000/FOX", "WOS:2", "WOS:3"]
    assert list(net.titles) == [FOXES, HENS, "Owls"]
    assert list(net.metadata["year"]) == [2001, 2002, 2003]
    assert net.links.toarray().tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0]]
    assert "Resolved 3 of 7 references" in net.notes[-1]
    # Both the paper inside and the one outside are cited once by DOI and once without.
    assert pt.link_builders.bibliographic_coupling(net).matrix[1, 2] == 2


def test_a_cut_export_is_refused(tmp_path):
    (path := tmp_path / "savedrecs.txt").write_text(wos_plain()[:-30])
    with pytest.raises(pt.InputError, match="record 3 has no ER"):
        pt.read_network(path)


@pytest.mark.parametrize(
    ("references", "cited", "count"),
    [
        (f"van Alpha A.B.; Zeta Z., {FOXES.upper()}, J Fox, 7, pp. 11-12, (2001)", [0], 1),
        (f"Other O., Else, (1999); Beta B.; Gamma C., {HENS}., J Hen, (2002)", [1], 2),
        (f"Beta, B., Gamma, C., {HENS} (2002) J Hen, 8; Other, O., Else (1999) J, 1", [1], 2),
        (f"Other O., A page with no year at all; Beta B., {HENS}, (2002)", [1], 2),
        ("Other O., Misspelt, (2001), https://doi.org/10.1000/FOX.", [0], 1),
        ("Delta D., Editorial, J, (2002)", [2], 1),
        ("Other O., Editorial, J, (2002)", [], 1),
        (f"Beta B., {HENS}, J Hen, (2012)", [], 1),
        (f"Beta B., {HENS} and more, J Hen, (2002)", [], 1),
    ],
)
def test_scopus_references_match_by_title_and_year(references, cited, count):
    net = pt.read_network(scopus(references), directed=True)
    assert list(net.links[[3]].indices) == cited
    assert net.references.cited.nnz == count
    assert not {"publisher", "abstract", "available"} & set(net.vocabulary)


@pytest.mark.parametrize(
    ("abstract", "kept"),
    [
        ("Dens. Copyright © 2020 Author A. All rights reserved.", "Dens."),
        ("Dens. (C) 2015 Publisher B.V. All rights reserved.", "Dens."),
        ("© 2016 ABC. Dens are deep.", "Dens are deep."),
        ("© 2016 Publisher Ltd. Dens are deep.", "Dens are deep."),
        ("© 2016 Publisher B.V.Dens are deep.", "Dens are deep."),
        ("Copyright law (c) covers Tool© too.", "Copyright law (c) covers Tool© too."),
    ],
)
def test_copyright_notices(abstract, kept):
    assert without_notices(abstract) == kept


@pytest.mark.parametrize(
    "name",
    ["van Älpha, Aa B. (123); Beta, B", "van Alpha A.B., Beta B.", "VANALPHA AB", "Aa van Alpha"],
)
def test_first_author_in_each_databases_spelling(name):
    assert first_author(name) == ("vanalpha", "a")


WORKS = [
    {
        "id": "https://openalex.org/W1",
        "doi": "https://doi.org/10.1000/fox",
        "display_name": FOXES,
        "publication_year": 2001,
        "abstract_inverted_index": {"dens": [1, 3], "red": [0], "deep": [2]},
        "authorships": [{"author": {"id": "A1", "display_name": "Author A"}}],
        "primary_location": {"source": {"display_name": "J Fox"}},
        "referenced_works": [],
    },
    {
        "id": "https://openalex.org/W2",
        "doi": None,
        "display_name": "Moles",
        "publication_year": 2005,
        "abstract_inverted_index": None,
        "authorships": [],
        "primary_location": None,
        "referenced_works": ["https://openalex.org/W1", "https://openalex.org/W9"],
    },
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"meta": {"count": 2}, "results": WORKS, "group_by": []}).encode(),
        json.dumps([{"results": WORKS[:1]}, {"results": WORKS}]).encode(),
        gzip.compress("\n".join(map(json.dumps, WORKS)).encode()),
    ],
    ids=["answer", "pages", "snapshot"],
)
def test_openalex(tmp_path, content):
    (path := tmp_path / "part_000").write_bytes(content)
    net = pt.read_network(path, directed=True, phrases=["red dens deep dens"])
    assert "red dens deep dens" in net.vocabulary
    assert net.links.toarray().tolist() == [[0, 0], [1, 0]]
    assert net.metadata.iloc[0][["authors", "venue"]].tolist() == ["Author A", "J Fox"]
    by_doi = pt.read_network(path, pd.DataFrame({"source": ["10.1000/FOX"], "target": ["W2"]}))
    assert by_doi.links.nnz == 2


def test_openalex_csv_with_inverted_abstracts(tmp_path):
    table = pd.DataFrame(WORKS)[["id", "display_name", "publication_year"]]
    table["abstract_inverted_index"] = [json.dumps(WORKS[0]["abstract_inverted_index"]), None]
    table["referenced_works"] = ["|".join(work["referenced_works"]) for work in WORKS]
    table.to_csv(tmp_path / "works.csv", index=False)
    net = pt.read_network(tmp_path / "works.csv", directed=True)
    assert "deep" in net.vocabulary
    assert net.links.toarray().tolist() == [[0, 0], [1, 0]]


def test_semantic_scholar(tmp_path):
    papers = [
        {"paperId": "a1", "title": "Foxes", "abstract": None, "citations": [{"paperId": "c3"}]},
        {"paperId": "b2", "title": "Hens", "authors": [{"authorId": "1", "name": "Author A"}]}
        | {"references": [{"paperId": "a1", "title": "Foxes"}, {"paperId": None, "title": "X y"}]},
        {"paperId": "c3", "title": "Owls", "externalIds": {"DOI": "10.1000/owl", "CorpusId": 3}},
    ]
    wrapped = [{"citingPaper": paper} for paper in papers]
    for answer in [{"total": 3, "data": papers}, [*papers, None], {"data": wrapped}]:
        (path := tmp_path / "papers.json").write_text(json.dumps(answer))
        net = pt.read_network(path, directed=True)
        assert list(net.ids) == ["a1", "b2", "c3"]
        assert net.links.toarray().tolist() == [[0, 0, 0], [1, 0, 0], [1, 0, 0]]


@settings(max_examples=6)
@given(st.permutations(["wos.txt", "scopus.csv", "works.json", "wos.txt"]))
def test_databases_merge_in_any_order(tmp_path_factory, names):
    folder = tmp_path_factory.getbasetemp()
    (folder / "wos.txt").write_text(wos_plain())
    (folder / "works.json").write_text(json.dumps(WORKS))
    scopus(f"Beta B., {HENS}, (2002)").to_csv(folder / "scopus.csv", index=False)
    net = pt.read_network([folder / name for name in names], directed=True)
    assert sorted(net.titles) == sorted([FOXES, HENS, "Owls", "Editorial", "Bats", "Moles"])
    assert {(net.titles[a], net.titles[b]) for a, b, _ in net.networks["links"].to_numpy()} == {
        (HENS, FOXES),
        ("Owls", FOXES),
        ("Owls", HENS),
        ("Bats", HENS),
        ("Moles", FOXES),
    }
    assert net.metadata[net.columns["year"]].sum() == 2001 + 2002 + 2003 + 2002 + 2004 + 2005


def test_namesakes_with_different_dois_or_pages_stay_apart():
    table = scopus().assign(Title=FOXES, Year=2001, Authors="Author A", DOI=list("1234"))
    assert len(pt.read_network(table.assign(DOI="10.1000/" + table["DOI"]))) == 4
    paged = table.assign(**{"Page start": [1, 1, 5, 9]})
    assert len(pt.read_network(paged)) == 4  # Scopus gives each its own id
    assert len(pt.read_network(paged.assign(EID=["a", "", "", ""]))) == 3


def test_a_reference_is_compared_with_one_title_however_many_there_are(monkeypatch):
    names = [f"A study of the animal numbered {number}" for number in range(500)]
    table = pd.DataFrame({"EID": range(500), "Title": names, "Year": 2000})
    table["References"] = [f"Author A., {name}, J, (2000)" for name in reversed(names)]
    compared, candidates = [], works.TitleIndex._candidates
    monkeypatch.setattr(
        works.TitleIndex, "_candidates", lambda *given: compared.append(1) or candidates(*given)
    )
    assert list(pt.read_network(table, directed=True).links.indices) == list(range(499, -1, -1))
    assert len(compared) == 500


def test_real_exports(shared):
    files = sorted((shared / "exports").iterdir())
    openalex, scopus, wos = map(pt.read_network, files)
    assert len(openalex) == len(scopus) == len(wos) == 8
    assert not {"creativecommons", "reserved", "informa"} & set(scopus.vocabulary)
    assert wos.references.cited.sum(axis=1).tolist() == list(wos.metadata["NR"])
    text = files[2].read_text().lower()
    assert wos.references.citations().nnz == sum(text.count(f"doi {i.lower()}") for i in wos.ids)
    dois = {doi.lower().split("doi.org/")[-1] for doi in [*openalex.metadata["doi"], *wos.ids]}
    assert len(pt.read_network(files + files)) == len(dois) + len(scopus)
