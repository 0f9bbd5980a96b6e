"""Merging in any order, notices, filters, and the record of them all."""

import numpy as np
import pandas as pd
import pytest

import ppl_topics as pt

WORDS = np.array("vole reed marsh tide rotor seal kelp dune heron otter gull sedge".split())  # noqa: SIM905
NAMES = np.array(["Brask, T.", "Brask, Tilda", "Brask, Tom", "Olm, R.", "Wang, Y.", "Venn, K."])
DATABASES = [
    "EID,Title,Year,Authors,DOI,Volume,Page start,Source title,Cited by,References",
    "UT,TI,PY,AU,DI,VL,BP,SO,TC,CR",
    "Key,Title,Publication Year,Author,DOI,Volume,Pages,Publication Title,Extra,Abstract Note",
]


def exports(rng):
    """Overlapping exports of 16 works, in which namesakes, gaps and disagreements abound."""
    titles = [" ".join(rng.choice(WORDS, 7)) for _ in range(9)]
    teams = ["; ".join(rng.choice(NAMES, 2, replace=False)) for _ in titles]
    tables = []
    for number, names in enumerate(DATABASES * 2):
        rows = []
        for work in rng.choice(16, 10, replace=False):
            cited = [
                f"Olm R, 2001, LETT, V{other}, P1" + f", DOI 10.5555/{other}" * rng.integers(2)
                for other in rng.choice(24, 6)
            ]
            known = [
                f"10.5555/{work}",
                work,
                rng.choice([1, 1, 1, 661]),
                rng.choice(["Lett", "LETT"]),
            ]
            known = [cell if rng.random() < 0.6 else "" for cell in known]
            own = [f"{number % 3}-{work}", titles[work % 9], 2001 + (rng.random() < 0.1)]
            rows.append([*own, teams[work % 9], *known, rng.integers(9), "; ".join(cited)])
        tables.append(pd.DataFrame(rows, columns=names.split(",")))
    return tables


def described(net):
    net = net.subset(np.argsort(net.ids))
    roles = ["title", "year", "authors", "doi", "venue", "citation_count"]
    matrices = [net.counts, net.citations, *(links.matrix for links in net.link_sets.values())]
    matrices.append(net.authors.members @ net.authors.members.T)
    return [
        *(list(net.ids), list(net.vocabulary), net.flow()),
        *(net.column(role).astype(str).fillna("").tolist() for role in roles),
        *(matrix.toarray().round(9).tolist() for matrix in matrices),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_files_and_rows_gives_the_same_network(seed):
    def read(tables):
        return described(pt.read_network(tables, network="citations,coupling,authors,words"))

    tables = exports(rng := np.random.default_rng(seed))
    expected = read(tables)
    assert expected[2]["merged"] > 20
    for _ in range(2):
        shuffled = [table.sample(frac=1, random_state=rng) for table in tables]
        assert read([shuffled[n] for n in rng.permutation(len(tables))]) == expected


TITLE = "Burrow depth of marsh voles in flooded meadows"
PAPERS = pd.DataFrame(
    [
        ["a", TITLE, 2018, "10.5555/a", "Article", "English", ""],
        ["b", TITLE, 2018, "10.5555/b", "Conference Paper", "English", "10.5555/a; 10.5555/d"],
        ["c", "Voles again", 2019, "", "Erratum", "English", ""],
        ["d", "Seals", 2005, "10.5555/d", "Review", "German", ""],
        ["e", "Tides", 2020, "", "Retracted", "English", "10.5555/d"],
    ],
    columns=["EID", "Title", "Year", "DOI", "Document Type", "Language", "References"],
)


@pytest.mark.parametrize(("other", "documents"), [("Embase", 2), ("ERIC", 1)])
def test_two_ids_from_one_database_are_two_records(tmp_path, other, documents):
    record = f"TY  - JOUR\nTI  - {TITLE}\nDO  - 10.5555/a\nDB  - {{}}\nAN  - {{}}\nER  - \n"
    (tmp_path / "a.ris").write_text(record.format("Embase", 11) + record.format(other, 12))
    net = pt.read_network(tmp_path / "a.ris")
    assert len(net) == documents
    reason = "same DOI" + ", but another id in the same database" * (documents - 1)
    assert list(net.screening.table()["reason"]) == [reason]


def test_every_record_is_accounted_for_after_saving(tmp_path):
    PAPERS.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "b.ris").write_text("TY  - JOUR\nAB  - Voles\nDO  - 10.5555/A\nER  - \n")
    net = pt.read_network([tmp_path / "b.ris", tmp_path / "a.csv"], where="year >= 2010")
    assert list(net.ids) == ["10.5555/a", "10.5555/b", "e"]
    assert net.citations.toarray().tolist() == [[0, 0, 0], [1, 0, 0], [0, 0, 0]]
    assert pt.link_builders.bibliographic_coupling(net).count == 1  # both cite the filtered one
    assert "seals" not in net.vocabulary
    pt.write_network(net.subset([0, 1]), tmp_path / "net")
    net = pt.open_network(tmp_path / "net")
    assert [(f["format"], f["records"]) for f in net.screening.files] == [("RIS", 1), ("Scopus", 5)]
    assert list(net.flow().values()) == [6, 1, 5, 1, 1, 1, 2, 0]
    assert net.screening.table().drop(columns=["title", "year"]).to_numpy().tolist() == [
        ["b.ris", 1, "10.5555/A", "merged", "10.5555/a", "same DOI"],
        ["a.csv", 2, "10.5555/b", "kept apart", "10.5555/a", "same title, but another DOI"],
        ["a.csv", 3, "c", "notice", "", "its type is Erratum"],
        ["a.csv", 4, "10.5555/d", "filtered", "", "fails year >= 2010"],
    ]


def test_filters_know_the_roles_and_keep_links_and_vectors_in_line(recwarn):
    condition = "language == 'english' and type != 'Conference Paper'"
    vectors = np.arange(1.0, 11).reshape(5, 2)
    links = np.eye(5, k=4) + np.eye(5, k=1)
    net = pt.read_network(PAPERS, links, where=condition, embeddings=vectors, directed=True)
    assert (list(net.ids), net.links.toarray().tolist()) == (["10.5555/a", "e"], [[0, 1], [0, 0]])
    assert net.embeddings.vectors[:, 0] / net.embeddings.vectors[:, 1] == pytest.approx([0.5, 0.9])
    assert not recwarn.list
    with pytest.raises(pt.InputError, match=r"No record is left.*year > 3000"):
        pt.read_network(PAPERS, where="year > 3000")


@pytest.mark.parametrize(
    ("title", "is_notice"),
    [
        ("Erratum to: Voles", True),
        ("Corrigendum to “Voles”", True),
        ("Author Correction: Voles", True),
        ("Correction to: Voles", True),
        ("Retraction Note: Voles", True),
        ("Voles (vol 12, pg 34, 2018)", True),
        ("Correction for attenuation in counts of voles", False),
        ("Corrections: an introduction", False),
        ("Errata in journals on voles", False),
        ("Retraction of the claws of voles", False),
        ("RETRACTED: Voles", False),
    ],
)
def test_notices_are_known_by_their_titles(title, is_notice):
    papers = pd.DataFrame({"EID": ["a", "b"], "Title": ["Seals", title]})
    assert len(net := pt.read_network(papers)) == 2 - is_notice
    assert len(pt.read_network(papers, keep_notices=True)) == 2
    assert len(pt.read_network(papers, like=net)) == 2
    assert len(pt.read_network(papers.rename(columns={"EID": "id"}))) == 2  # posts, for all we know
