"""What a report or a model asks of any network: authors, columns by role, and who cites whom."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.data.authors import authorship


def papers_by_author(names, ids=None):
    members, shown = authorship(names, ids)
    return {
        name: np.flatnonzero(row).tolist()
        for name, row in zip(shown, members.T.toarray(), strict=True)
    }


@given(st.lists(st.lists(st.integers(0, 7), unique=True, min_size=1, max_size=4), min_size=1))
def test_ids_decide_whatever_the_names(teams):
    spellings = ["Quill Y.", "Quill, Yara", "Wang Y."]
    names = ["; ".join(spellings[(n + k) % 3] for n in team) + ";" for k, team in enumerate(teams)]
    members, shown = authorship(names, [";".join(f"7{n}" for n in team) for team in teams])
    shared = [[len(set(one) & set(other)) for other in teams] for one in teams]
    assert (members @ members.T).toarray().tolist() == shared
    assert shown.is_unique


def test_a_common_surname_and_initial_needs_a_shared_coauthor():
    names = ["Wang Y.; Brask T.", "Brask T.; Wang Y.", "Wang Y.; Li J.", "Li J.; Wang Y."]
    found = papers_by_author([*names, "Wang, Yuling;", "Wang, Yuling;"])
    assert found["Wang Y. (1)"] == found["Brask T."] == [0, 1]
    assert (found["Wang Y. (2)"], found["Wang Y. (3)"]) == ([2], [3])
    assert found["Wang, Yuling"] == [4, 5]


def test_two_initials_are_enough_unless_many_here_have_the_surname():
    names = ["Silva, Q.T.; Brask T.", "Silva QT; Olm R.", "Silva, Q.;"]
    assert papers_by_author(names)["Silva, Q.T."] == [0, 1]
    crowd = [f"Silva, A.{letter}.;" for letter in "BCDEFGHIJK"]
    assert papers_by_author(names + crowd)["Silva, Q.T."] == [0]


def test_names_that_need_no_comparing_still_vouch_for_their_coauthors():
    names = ["Olm R.; Brask T.", "Olm, Ravi; Brask, Tilda", "Olm, Rosa; Quill Y.", "Quill Y.;"]
    found = papers_by_author(names)
    assert found == {
        "Olm, Ravi": [0, 1],
        "Brask, Tilda": [0, 1],
        "Olm, Rosa": [2],
        "Quill Y.": [2, 3],
    }


def test_a_short_name_joins_the_one_full_name_that_it_fits():
    names = ["Brask T.", "Brask, Tilda A.", "Tilda Brask", "Olm R.", "Olm, Ravi", "Olm, Rosa"]
    assert list(papers_by_author([f"{name};" for name in names]).values()) == [
        *([0, 1, 2], [3], [4], [5])
    ]


def test_a_name_without_an_id_joins_one_bearer_but_not_one_of_two():
    names = ["Venn, Kaja;"] * 2 + ["Dace, Piet;"] * 3
    assert papers_by_author(names, ["1", "", "2", "3", ""]) == {
        "Venn, Kaja": [0, 1],
        "Dace, Piet (2)": [2],
        "Dace, Piet (3)": [3],
        "Dace, Piet (no id)": [4],
    }


def test_openalexs_unknown_author_is_not_a_person():
    found = papers_by_author(["Kaja Venn", "Piet Dace"], ["https://openalex.org/A9999999999"] * 2)
    assert found == {"Kaja Venn": [0], "Piet Dace": [1]}


def test_web_of_sciences_orcids_tell_namesakes_apart():
    table = pd.DataFrame({"UT": list("abc"), "TI": ["fox", "hen", "owl"]})
    table["AF"] = ["Olm, Ravi; Venn, Kaja", "Olm, Ravi", "Venn-Dace, Kaja"]
    table["OI"] = [
        "venn, kaja/0000-0001-0000-0002; Olm, R./0000-0001-0000-0001",
        "Olm, Ravi/0000-0001-0000-0003",
        "Venn-Dace, Kaja/0000-0001-0000-0002",
    ]
    assert pt.read_network(table).links.toarray().tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]


TABLE = pd.DataFrame(
    {
        "Paper DOI": ["https://doi.org/10.5555/A", "10.5555/b", "10.5555/c"],
        "Title": ["Voles", "Reeds", "Seals"],
        "Authors": ["Olm, R.; Venn, K.", "Olm, R.", "Olm, R."],
        "Author IDs": ["1;2", "1", "3"],
        "Journal": ["One", "Two", "One"],
        "Year": [2001, 2002, None],
        "Times cited": [5, 0, 1],
        "References": ["", "10.5555/a", "10.5555/a; 10.5555/b"],
    }
)


def test_ids_apply_only_to_the_list_that_they_go_with():
    tagged = pt.read_network(TABLE.assign(tags=["fox;", "hen;", "hen;"]), authors="tags")
    assert tagged.links.toarray().tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 0]]
    first_only = papers_by_author(["Olm, R.; Venn, K.", "Venn, K.;"], ["1", "2"])
    assert first_only == {"Olm, R.": [0], "Venn, K.": [0, 1]}


@pytest.mark.parametrize("stored", ["no", "fit", "folder"])
def test_everything_survives_saving(tmp_path, stored):
    net = pt.read_network(TABLE)
    grade = pd.Categorical(["mid", None, "low"], ["low", "mid", "high"], ordered=True)
    net.metadata = net.metadata.assign(grade=grade, size=pd.Categorical([3, 1, 3], [3, 2, 1]))
    before = net.metadata
    if stored == "fit":
        pt.fit(pt.models.lda, net, topics=2).save(tmp_path / "fit.npz")
        net = pt.load(tmp_path / "fit.npz").net
    elif stored == "folder":
        pt.write_network(net, tmp_path / "net")
        net = pt.open_network(tmp_path / "net")
    assert list(net.authors.names) == ["Olm, R. (1)", "Venn, K.", "Olm, R. (3)"]
    assert net.authors.members.toarray().tolist() == [[1, 1, 0], [1, 0, 0], [0, 0, 1]]
    assert net.column("doi").tolist() == ["10.5555/a", "10.5555/b", "10.5555/c"]
    assert net.column("year").tolist()[:2] == [2001, 2002]
    assert net.column("venue").tolist() == ["One", "Two", "One"]
    assert net.column("citation_count").tolist() == [5, 0, 1]
    assert not net.directed
    assert net.citations.toarray().tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0]]
    assert net.subset([2, 0]).citations.toarray().tolist() == [[0, 1], [0, 0]]
    pd.testing.assert_frame_equal(net.metadata[["grade", "size"]], before[["grade", "size"]])


def test_a_table_of_links_keeps_its_direction_through_saving(tmp_path):
    links = pd.DataFrame({"cited": [0, 0, 2], "citing": [1, 2, 0]})
    pt.write_network(pt.DocumentNetwork.from_counts(np.eye(3), links), tmp_path / "net")
    net = pt.open_network(tmp_path / "net")
    assert not net.directed
    assert net.citations.toarray().tolist() == [[0, 0, 1], [1, 0, 0], [1, 0, 0]]
    assert net.subset([1, 0]).citations.toarray().tolist() == [[0, 1], [0, 0]]


def test_what_a_network_lacks_is_none():
    net = pt.DocumentNetwork.from_counts(np.eye(2), np.array([[0, 1], [1, 0]]))
    assert net.authors is net.citations is net.column("year") is net.column("doi") is None


@pytest.mark.parametrize("odd", ["in press", "2019a", "1,234"])
def test_one_odd_cell_leaves_a_column_numeric_and_is_kept(odd):
    table = pd.DataFrame({"text": "fox", "score": ["2001", odd, "2003", "2004"]})
    with pytest.warns(pt.DataWarning, match=f"'score'.*'{odd}'"):
        net = pt.read_network(table)
    assert np.array_equal(net.metadata["score"], [2001, np.nan, 2003, 2004], equal_nan=True)
    assert net.metadata["score (as written)"].tolist() == table["score"].tolist()


def test_the_writer_matches_a_data_frame_by_its_labels(tmp_path):
    with pt.NetworkWriter(tmp_path / "net", ["cat", "dog", "hen"]) as writer:
        writer.add_documents(pd.DataFrame({"dog": [9], "cat": [1]}, index=["x"]))
        writer.add_documents(pd.DataFrame([[1, 2, 3]]))
        with pytest.raises(pt.InputError, match="'owl'"):
            writer.add_documents(pd.DataFrame({"owl": [1]}))
    net = pt.open_network(tmp_path / "net")
    assert (list(net.ids), net.counts.toarray().tolist()) == (["x", "1"], [[1, 9, 0], [1, 2, 3]])


@pytest.mark.parametrize(
    ("cells", "sizes"),
    [
        (["Brask,Tilda", "Olm,Ravi", "van Berg,Ann Marie"], [1, 1, 1]),
        (["Brask,Tilda"], [1]),
        (["Brask,Tilda and Olm,Ravi", "Venn,Kaja"], [2, 1]),
        (["Brask, Tilda, Jr.", "Olm, Ravi"], [1, 1]),
        (["Tilda Brask,Ravi Olm", "Kaja Venn"], [2, 1]),
        (["Brask,Olm", "Olm", "Olm,Brask"], [2, 1, 2]),
        (["Brask,Olm,Venn", "Zed,Marsh"], [3, 2]),
        (["tilda,ravi", "kaja"], [2, 1]),
        (["张三,李四"], [2]),
        (["张三，李四", "李四、王五"], [2, 2]),
        ([f"Brask{n}, Tilda" for n in range(20)] + ["Food, Farms, Fish"], [1] * 20 + [3]),
    ],
)
def test_a_comma_parts_two_people_or_a_surname_from_a_given_name(cells, sizes):
    net = pt.read_network(pd.DataFrame({"text": "voles dig", "authors": cells}))
    assert net.authors.members.sum(axis=1).tolist() == sizes


def test_et_al_is_no_part_of_a_name():
    cells = ["Brask T. et al.", "Brask T., et al", "Brask T."]
    net = pt.read_network(pd.DataFrame({"text": "voles dig", "authors": cells}))
    assert list(net.authors.names) == ["Brask T."]
