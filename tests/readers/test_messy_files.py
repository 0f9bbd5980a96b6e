"""Files as other tools save them, which could be misread without any sign."""

import pandas as pd
import pytest

import ppl_topics as pt

DOCUMENTS = pd.DataFrame({"id": list("1234"), "text": ["red fox", "hen", "owl", "cat"]})
PROSE = ["graph layout of large networks with many nodes", "volume rendering on a card is fast"]


def pairs(net):
    links = net.links.tocoo()
    return {(net.ids[i], net.ids[j]): w for i, j, w in zip(*links.coords, links.data, strict=True)}


def links_of(tmp_path, text, **options):
    (tmp_path / "links.txt").write_text(text)
    return pt.read_network(DOCUMENTS, tmp_path / "links.txt", **options)


@pytest.mark.parametrize(
    "text",
    [
        ",0,1\n0,1,2\n1,3,2\n",  # pandas' row numbers
        ",a,b\n0,1,2\n1,3,2\n",
        '"","V1","V2"\n"1",1,2\n"2",3,2\n',  # R's
        "cited,paper\n2,1\n2,3\n",
        "paper,cited_by\n2,1\n2,3\n",
        "to_doc,from_doc\n2,1\n2,3\n",
        "Target Document,Source Document\n2,1\n2,3\n",
        "Target Document\tSource Document\n2\t1\n2\t3\n",
        "1 2 1082040961\n3 2 1082155839\n",  # times, not weights
        "1 2 {}\n3 2 {'kind': 'reply'}\n",  # networkx's write_edgelist
        "1;2;1,0\n3;2;1,0\n",
        ";1;2;3\n1;0;1;0\n2;0;0;0\n3;0;1;0\n",  # Gephi's matrix
        "0,1,0,0\n0,0,0,0\n0,1,0,0\n0,0,0,0\n",
    ],
)
def test_links_keep_their_ends_and_direction(tmp_path, text):
    assert pairs(links_of(tmp_path, text, directed=True)) == {("1", "2"): 1, ("3", "2"): 1}


def test_an_adjacency_list_is_refused_rather_than_cut_to_two_columns(tmp_path):
    with pytest.raises(pt.InputError, match="adjacency list"):
        links_of(tmp_path, "1;2;3;4\n2;3\n")


def test_a_gephi_table_is_an_edge_list_so_it_is_undirected_unless_asked(tmp_path):
    text = "Source,Target,Type\n1,2,Directed\n3,2,Undirected\n"
    net = links_of(tmp_path, text)
    assert not net.directed
    assert any("--directed" in note for note in net.notes)
    directed = links_of(tmp_path, text, directed=True)
    assert pairs(directed).keys() == {("1", "2"), ("3", "2"), ("2", "3")}


def test_a_column_of_class_names_is_not_text():
    table = pd.DataFrame({"cluster_title": ["Sports", "Politics"] * 5, "message": PROSE * 5})
    assert pt.read_network(table).columns["text"] == ["message"]


def test_short_prose_is_not_lost_beside_a_shorter_title():
    table = pd.DataFrame({"title": ["Good", "Bad"], "review": PROSE})
    assert pt.read_network(table).columns["text"] == ["title", "review"]


def test_a_pmid_names_a_document_whose_id_is_its_doi():
    table = pd.DataFrame(
        {"pmid": [11, 12], "doi": ["10.1000/a", ""], "title": PROSE, "references": ["12;99", ""]}
    )
    assert pairs(pt.read_network(table, directed=True)) == {("10.1000/a", "12"): 1}
    assert pairs(pt.read_network(table, [["10.1000/a", "12"]])) == pairs(
        pt.read_network(table, pd.DataFrame({"source": [11], "target": [12]}))
    )


def test_a_table_with_scopus_column_names_keeps_its_own_id():
    table = {"Title": PROSE, "Source title": "J", "Cited by": 1, "doc_id": ["p", "q"]}
    assert pt.read_network(pd.DataFrame(table)).ids.tolist() == ["p", "q"]


@pytest.mark.parametrize("cell", ['c("2", "3")', "{'2', '3'}", "('2', '3')", "{2,3}"])
def test_references_as_r_and_python_print_them(cell):
    net = pt.read_network(DOCUMENTS.assign(references=[cell, "", "", ""]), directed=True)
    assert pairs(net).keys() == {("1", "2"), ("1", "3")}


def test_initials_after_a_short_surname_are_not_an_author():
    authors = ["Aa, X., Bb, Y.", "Cc, X., Dd, Y.", "Ee, Z., Aa, X.", "Ff, Y."]
    net = pt.read_network(DOCUMENTS.assign(authors=authors))
    assert pairs(net) == {("1", "3"): 1, ("3", "1"): 1}


def scopus(**columns):
    usual = {"EID": ["a", "b"], "Authors": "Author, A.B.", "Title": PROSE, "Year": 2001}
    return pd.DataFrame({**usual, "Volume": [12, 13], "Page start": 34, **columns})


@pytest.mark.parametrize(
    "reference",
    [
        "Author, AB, 2001, J EXAMPLE, V12, P34",
        "Author, A.B., Other, C., (2001) J Example, 12 (3), pp. 34-56",
        "Author A.B., J Example, 12, 3, pp. 34-56, (2001)",
        f"Author, A.B., 2001, {PROSE[0]}, J Example",
    ],
)
def test_more_styles_of_reference(reference):
    table = scopus(References=[reference.replace("2001", "2002").replace("12", "13"), reference])
    assert pairs(pt.read_network(table, directed=True)) == {("b", "a"): 1}


def test_volume_and_page_decide_between_namesakes():
    assert len(pt.read_network(scopus(Title=PROSE[0], EID=""))) == 2
    assert len(pt.read_network(scopus(Title="Editorial", Volume=12, EID=["a", ""]))) == 1


@pytest.mark.parametrize(
    "notice",
    [
        "This article is protected by copyright. All rights reserved.",
        "Copyright held by the owner/author(s).",
        "2020 IEEE.",
    ],
)
def test_notices_without_a_copyright_sign(notice):
    net = pt.read_network(scopus(Abstract=f"Foxes. {notice}"), text="Abstract")
    assert net.vocabulary.tolist() == ["foxes"]


@pytest.mark.parametrize("saved", [False, True])
def test_tables_made_of_an_apis_records(tmp_path, saved):
    def read(records, **options):
        table = pd.DataFrame(records)
        table.to_csv(tmp_path / "records.csv", index=False)
        return pt.read_network(tmp_path / "records.csv" if saved else table, **options)

    papers = [
        {"paperId": "p", "title": "fox", "references": [{"paperId": "q", "title": "hen"}]},
        {"paperId": "q", "title": "hen", "references": []},
    ]
    assert pairs(read(papers, directed=True)) == {("p", "q"): 1}
    works = [
        {
            "id": f"W{number}",
            "title": "fox",
            "authorships": [{"author": {"id": None, "display_name": f"Author {name}"}}],
            "abstract_inverted_index": {"barn": [0], "owl": [1]} if number else None,
        }
        for number, name in enumerate("ABA")
    ]
    net = read(works)
    assert pairs(net).keys() == {("W0", "W2"), ("W2", "W0")}
    assert net.vocabulary.tolist() == ["barn", "fox", "owl"]


def test_a_folders_several_files_of_links_are_not_its_documents(tmp_path):
    for name, text in {"1": "fox", "2": "hen", "3": "owl", "a": "1 2", "b": "2 3"}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    net = pt.read_network(tmp_path, [tmp_path / "a.txt", tmp_path / "b.txt"])
    assert list(net.ids) == ["1", "2", "3"]
    assert net.links.nnz == 4


def test_a_folders_links_and_readme_are_not_its_documents(tmp_path):
    DOCUMENTS.to_csv(tmp_path / "documents.csv", index=False)
    (tmp_path / "README.txt").write_text("about my search")
    (tmp_path / "links.txt").write_text("1 2\n")
    net = pt.read_network(tmp_path, tmp_path / "links.txt")
    assert net.ids.tolist() == list("1234")
    assert net.links.nnz == 2
