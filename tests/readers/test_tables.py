import csv
import gzip
import io
import json
import logging
import lzma
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.io.edge_lists import read_links

IDS = ["007", "NA", "12345678901234567890", "1"]
TABLE = pd.DataFrame(
    {
        "id": IDS,
        "text": ['café, "crème";\nnaïve', "fox fox", "", "œuvre hen"],
        "score": [1.5, 2.125, None, 1234.0],
    }
)
LINKS = pd.DataFrame({"source": IDS[:2], "target": [IDS[2], "1"], "weight": [0.5, 1.125]})


def saved(table, encoding="utf-8", above="", **options):
    return (above + table.to_csv(index=False, **options)).encode(encoding)


def binary(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def zipped(table):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", saved(table))
    return stream.getvalue()


SAVES = {
    "plain.csv": saved,
    "semicolons.csv": lambda t: saved(t, sep=";", decimal=","),
    "hint.csv": lambda t: saved(t, sep=";", above="sep=;\n"),
    "commas.csv": lambda t: saved(t, decimal=","),
    "tabs.txt": lambda t: saved(t, "utf-16", sep="\t", lineterminator="\r\n"),
    "bom.csv": lambda t: saved(t, "utf-8-sig", quoting=csv.QUOTE_ALL),
    "windows.csv": lambda t: saved(t, "cp1252"),
    "upper.csv": lambda t: saved(t.rename(columns=lambda name: f" {name.upper()} ")),
    "empty-rows.csv": lambda t: saved(t, above="\n,,\n") + b",,\n\n \n",
    "title.csv": lambda t: saved(t, above="Text\nExported, 2024, by Author A, in full\n\n"),
    "trailing.csv": lambda t: saved(t, lineterminator=",\n"),
    "total.csv": lambda t: saved(t) + b"Total,,12.5\n",
    "joined.csv": lambda t: saved(t[:1]) + saved(t[1:]),
    "packed.csv.gz": lambda t: gzip.compress(saved(t)),
    "packed.csv.xz": lambda t: lzma.compress(saved(t)),
    "packed.zip": zipped,
    "book.xlsx": lambda t: binary(lambda f: t.to_excel(f, index=False, startrow=2, startcol=1)),
    "table.parquet": lambda t: binary(t.to_parquet),
    "lines.jsonl": lambda t: t.to_json(orient="records", lines=True).encode(),
    "columns.json": lambda t: t.to_json().encode(),
    "list.json": lambda t: t.to_json(orient="records", indent=2).encode(),
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", SAVES)
def test_every_way_of_saving_gives_the_same_network(write, name):
    net = pt.read_network(write(SAVES[name](TABLE), name), write(SAVES[name](LINKS), f"l-{name}"))
    assert list(net.ids) == IDS
    assert list(net.vocabulary) == ["café", "crème", "fox", "hen", "naïve", "œuvre"]
    assert net.counts.sum(axis=1).tolist() == [3, 2, 0, 2]
    assert np.array_equal(net.metadata.iloc[:, 0], TABLE["score"], equal_nan=True)
    assert (net.links[2, 0], net.links[1, 3], net.links.nnz) == (0.5, 1.125, 4)


@given(
    st.lists(st.text("ab é,;\t\n\"'|#"), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_any_text_survives_a_delimited_file(tmp_path_factory, texts, separator, encoding):
    # A quoted line break and tab can look just like two rows with a stray quote each.
    assume(separator != "\t" or not any("\t" in text and "\n" in text for text in texts))
    table = pd.DataFrame({"id": range(len(texts) + 1), "text": [*texts, "plain words"]})
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(saved(table, encoding, sep=separator))
    net, expected = pt.read_network(path), pt.DocumentNetwork.from_texts(table["text"])
    assert net.vocabulary.equals(expected.vocabulary)
    assert np.array_equal(net.counts.toarray(), expected.counts.toarray())


def test_unquoted_tabs_keep_stray_quotes(write):
    net = pt.read_network(write('id\ttext\n1\t"fox\n2\then\n3\towl"\n'))
    assert net.counts.toarray().tolist() == np.eye(3).tolist()


def test_encodings(write):
    assert list(pt.read_network(write("id,text\n1,Ã©ÿþ ±±±§§§¶¶")).vocabulary) == ["ÿþ"]
    russian = write("id,text\n1,привет дорогой читатель".encode("cp1251"))
    with pytest.raises(pt.InputError, match="encoding="):
        pt.read_network(russian)
    assert "привет" in pt.read_network(russian, encoding="cp1251").vocabulary


def test_json_numbers_meet_text_ids(write):
    lines = [{"id": 10**19 + 1, "text": "fox", "cites": [1]}, {"id": 1, "text": "hen"}]
    net = pt.read_network(write("\n".join(map(json.dumps, lines)), "a.jsonl"), directed=True)
    assert list(net.ids) == ["10000000000000000001", "1"]
    assert net.links.toarray().tolist() == [[0, 1], [0, 0]]


PAPERS = pd.DataFrame(
    {
        "Paper Title": ["Foxes", "Hens", "Owls"],
        "Paper DOI": ["10.1/A", "10.1/(SICI)1:6<3::AID>3.0.CO;2-9", "10.1/c"],
        "Abstract": ["red", None, "night"],
        "Author names": ["Author A", "Author B", "Author A;Author C"],
        "References": [None, "https://doi.org/10.1/a", "10.1/(sici)1:6<3::aid>3.0.co;2-9;10.9/x"],
        "Citations": [0, 1, 2],
        "label": ["first class of many words"] * 3,
    }
)


def test_columns_are_found_and_reported(caplog):
    with caplog.at_level(logging.INFO, "ppl_topics"):
        net = pt.read_network(PAPERS, directed=True)
    assert list(net.vocabulary) == ["foxes", "hens", "night", "owls", "red"]
    assert list(net.titles) == ["Foxes", "Hens", "Owls"]
    assert list(net.metadata) == ["Paper Title", "Author names", "Citations", "label"]
    assert net.links.toarray().tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
    assert caplog.messages == net.notes
    assert "id from 'Paper DOI'" in net.notes[0]
    assert "Resolved 2 of 3 references" in net.notes[-1]


def test_options_override_what_is_found():
    assert pt.read_network(PAPERS, authors=True).links[0, 2] == 1
    assert pt.read_network(PAPERS, references=False).links[0, 2] == 1
    assert not pt.read_network(PAPERS, references=False, authors=False).link_sets
    both = pt.read_network(PAPERS, references=True, authors="author names")
    assert list(both.link_sets) == ["citations", "authors"]
    net = pt.read_network(PAPERS, [("Foxes", "Owls")], id="paper title", text="abstract")
    assert (list(net.vocabulary), net.links[0, 2], net.links.nnz) == (["night", "red"], 1, 2)


@pytest.mark.parametrize("cell", ["1;2", "1|2", "1, 2", "1 2", "[1, 2]", "['1' '2']", [1, 2.0]])
def test_lists_of_references_as_people_write_them(cell):
    table = pd.DataFrame({"id": [1, 2, 3], "text": "fox", "references": [None, "", cell]})
    assert pt.read_network(table).links.toarray()[2].tolist() == [1, 1, 0]


def test_new_documents_are_read_like_the_old():
    table = pd.DataFrame({"no": [5, 6], "a": ["fox hen", "fox"], "b": ["owl", "owl"]})
    net = pt.read_network(table, id="no", text="a", min_df=2)
    new = pt.read_network(table[:1], like=net)
    assert (list(new.ids), new.counts.toarray().tolist()) == (["5"], [[1]])
    assert json.loads(json.dumps(net.columns)) == net.columns


def test_a_count_of_references_is_not_a_link():
    table = pd.DataFrame({"id": [0, 1, 2], "text": "fox", "cites": [2, 0, 1]})
    assert not pt.read_network(table).link_sets
    assert pt.read_network(table, references="cites").links.nnz == 6
    assert pt.read_network(table.assign(cites=[2, None, None])).links.nnz == 2


def test_a_data_frames_index_serves_as_its_ids():
    table = pd.DataFrame({"text": ["fox", "hen", "owl"]}, index=[1, 2, 3])
    assert pt.read_network(table, [(1, 2)]).links[0, 1] == 1
    assert list(pt.read_network(TABLE.set_index("id")).ids) == IDS
    assert list(pt.read_network(TABLE[2:]).ids) == IDS[2:]


def test_half_an_emoji_in_json(write):
    path = write('{"id": 1, "title": "fox \\ud83d"}', "a.json")
    assert list(pt.read_network(path).titles) == ["fox ?"]


def test_new_papers_cite_the_old():
    new = pt.read_network(PAPERS[1:], like=pt.read_network(PAPERS[:1]))
    assert new.references.earlier.to_numpy().tolist() == [[PAPERS["Paper DOI"][1], "10.1/A"]]
    assert new.links.nnz == 2
    assert new.subset([0]).references.earlier.equals(new.references.earlier)
    assert new.subset([1]).references.earlier.empty


def test_several_files_of_one_table():
    assert list(pt.read_network([TABLE[:3], TABLE[1:]]).ids) == IDS
    with pytest.raises(pt.InputError, match="Duplicate id '007'"):
        pt.read_network([TABLE, TABLE.assign(text="other words")])


@pytest.mark.parametrize(
    "content",
    [
        "# Directed graph\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n",
        "% header\n1  2\n 2 \t3 \n",
        "1,2\n2,3",
        "first,second\n1,2\n2,3\n",
        "cited;citing\n2;1\n3;2\n",
        "Source,Target,Type,Id,Label,timeset,Weight\n1,2,Directed,0,,,1.0\n2,3,Directed,1,,,1\n",
        "a,b,kind\n1,2,x\n2,3,y\n",
    ],
)
def test_edge_lists(write, content):
    documents = pd.DataFrame({"id": [1, 2, 3], "text": "fox"})
    net = pt.read_network(documents, write(content, "edges.txt"), directed=True)
    assert net.links.toarray().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 0]]


def test_read_links_gives_text_ids(write):
    edges = read_links(write("007 NA 2.5\nNA 1 1\n"))
    assert edges.to_numpy().tolist() == [["007", "NA", 2.5], ["NA", "1", 1]]
    table = pd.DataFrame({"n": [3], "b": [2.0], "a": [1]})
    assert read_links(table, source="a", target="b", weight="n").iloc[0].tolist() == ["1", "2", 3]


@pytest.mark.parametrize(
    ("documents", "links", "cause"),
    [
        ("id,label\n1,a class of many words\n", None, "no text column.*'label'"),
        ("id,body,summary\n1,fox,hen\n", None, "'body', 'summary'.*--text"),
        ("id,text,text\n1,fox,hen\n", None, "could be the text"),
        ("doc_id,paper_id,text\n1,2,fox\n", None, "could be the id"),
        ("id,text\n1,fox\n1,fox\n", None, "Duplicate id '1'"),
        ("doi,text\n10.1/a,fox\n10.1/A,hen\n", None, "Duplicate id"),
        ("id,text\n1,fox\n,hen\n", None, "blank id"),
        ("id,text\n1,fox\n2,fox, hen\n", None, "more cells than the header"),
        ('id,text\n1,"fox\n2,hen\n3,"owl" bat\n', None, "line 2 is never closed"),
        ("id,text\n1,the\n", None, "No words are left"),
        ("id,text\n", None, "no documents"),
        ("", None, "empty"),
        (b"\0\1\2\0" * 9, None, "not text"),
        (gzip.compress(b"id,text\n1,fox\n", mtime=0)[:-9], None, "compressed"),
        ("TY  - JOUR\n", None, "RIS record 1 has no ER"),
        ("text\nfox\nhen\n", "source,target\n0,1\n", "no 'id' column"),
        ("id,text\n1,fox\n2,hen\n", "source,weight\n1,2\n", "'target'"),
        ("id,text\n1,fox\n2,hen\n", "source,kind\n1,2\n", "'target'"),
        ("id,text\n1,fox\n2,hen\n", "source,target\nx,y\n", "'x'.*'1'"),
        ("id,text\n1,fox\n2,hen\n", "source,target,weight\n1,2,-1\n", "weight -1"),
        ("id,text\n1,fox\n2,hen\n", 'source,target,weight\n1,2,"1,250"\n', "weight 1,250"),
    ],
)
def test_bad_files_name_their_cause(write, documents, links, cause):
    with pytest.raises(pt.InputError, match=cause):
        pt.read_network(write(documents), links and write(links, "links.csv"))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(pt.InputError, match=r"absent\.csv"):
        pt.read_network(tmp_path / "absent.csv")


def test_a_real_table_of_papers(shared):
    path = shared / "data" / "vis" / "papers.csv"
    table = pd.read_csv(path)
    ids = set(dois := table["Paper DOI"].str.lower())
    cited = table["References"].fillna("").str.lower().str.split(";")
    pairs = {(a, b) for a, each in zip(dois, cited, strict=True) for b in each if a != b in ids}
    edges = pt.read_network(path, directed=True).networks["links"]
    assert {(a.lower(), b.lower()) for a, b, _ in edges.to_numpy()} == pairs


@pytest.mark.parametrize("form", [lambda x: {"cites": x}, lambda x: [x], lambda x: {"cites": [x]}])
def test_links_in_a_dict_or_a_list_need_an_id_column_too(tmp_path, form):
    documents, links = tmp_path / "documents.csv", tmp_path / "links.csv"
    documents.write_text("text\nfox\nhen\nowl\n")
    links.write_text("source,target\n1,2\n")
    for table in (links, pd.read_csv(links)):
        with pytest.raises(pt.InputError, match="no 'id' column"):
            pt.read_network(documents, form(table))
    assert pt.read_network(pd.read_csv(documents), form(links)).links[1, 2] == 1
    assert pt.read_network(documents, {"cites": [(1, 2)]}).links[1, 2] == 1


def test_links_with_and_without_weights_are_refused_by_name(tmp_path):
    heavy, plain = tmp_path / "heavy.csv", tmp_path / "plain.csv"
    LINKS.to_csv(heavy, index=False)
    LINKS[["source", "target"]].to_csv(plain, index=False)
    with pytest.raises(pt.InputError, match=r"heavy\.csv have weights, but those of plain\.csv"):
        pt.read_network(TABLE, [plain, heavy])
    assert pt.read_network(TABLE, [plain, LINKS[:0]]).links.sum() == 4


def test_graphs_with_and_without_weights_are_refused_by_name(tmp_path):
    for name, attributes in {"heavy": {"weight": 2}, "plain": {}}.items():
        graph = nx.Graph([(f"{name}1", f"{name}2", attributes)])
        nx.set_node_attributes(graph, "fox hen", "text")
        nx.write_graphml(graph, tmp_path / f"{name}.graphml")
    with pytest.raises(pt.InputError, match=r"heavy\.graphml have weights"):
        pt.read_network(sorted(tmp_path.iterdir()))
