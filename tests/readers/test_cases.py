"""A small, invented file for each kind of export, with what it should give."""

from pathlib import Path

import pytest

import ppl_topics as pt
from ppl_topics.cli import main

CASES = Path(__file__).parent / "cases"


def read(*names, **options):
    return pt.read_network([CASES / name for name in names], **options)


def pairs(matrix):
    return sorted(zip(*(ends.tolist() for ends in matrix.nonzero()), strict=True))


CITED_BY_ALL = [(1, 0), (2, 0), (3, 0)]


@pytest.mark.parametrize(
    ("name", "citations"),
    [
        ("scopus_short_rows.csv", [(1, 0), (2, 0), (3, 2)]),
        ("scopus_online_first.csv", [(1, 0), (2, 0)]),
        ("wos_early_access.txt", [(1, 0)]),
        ("crossref.json", CITED_BY_ALL),
        ("scopus.ris", CITED_BY_ALL),
        ("wos.bib", CITED_BY_ALL),
        ("lens_markup.csv", CITED_BY_ALL),
        ("forum_replies.csv", [(1, 0), (3, 2)]),
        ("vault", [(0, 3), (1, 0), (3, 2)]),
        ("gephi_0_9.gexf", [(0, 1), (1, 2), (2, 1)]),
    ],
)
def test_who_cites_whom(name, citations):
    net = read(name)
    assert pairs(net.citations) == citations
    assert pairs(net.links + net.links.T) == pairs(net.citations + net.citations.T)


@pytest.mark.parametrize(
    ("name", "links", "years"),
    [
        ("scopus_homonyms.csv", [(0, 1)], [2020] * 4),
        ("openalex_web.csv", [(0, 1)], [2020, 2021, 2022]),
        ("wos_savedrecs.xls", [(0, 1), (2, 3)], [2018, 2019, 2020, 2021]),
        ("pubmed.nbib", [(0, 1), (2, 3)], [2018, 2019, 2020, 2021]),
        ("zotero.csv", [(0, 1), (2, 3)], [2018, 2019, 2020, 2021]),
        ("wos_shared_doi.txt", [], [2018, 2020, 2019]),
        ("s2_recommended.json", [], [2021, 2022]),
    ],
)
def test_who_shares_an_author(name, links, years):
    net = read(name)
    assert [(a, b) for a, b in pairs(net.links) if a < b] == links
    assert net.column("year").tolist() == years


@pytest.mark.parametrize(
    ("name", "gone", "there"),
    [
        ("lens_markup.csv", "jats mml mi math", "burrow"),
        ("openalex_web.csv", "sub amp", "co2"),
        ("vault", "aliases permalink svg md https mice icon", "note"),
        ("german.csv", "der die und", "wühlmaus"),
        ("chinese.csv", "田鼠在草地里挖洞", "田鼠"),
        ("zotero.csv", "journalarticle", "measured"),
    ],
)
def test_words(name, gone, there):
    words = set(read(name).vocabulary)
    assert there in words
    assert not words & set(gone.split())


def test_columns():
    assert set(read("scopus_short_rows.csv").column("type")) == {"Article"}
    assert read("wos_early_access.txt").column("year").tolist() == [2018, 2023]
    web = read("openalex_web.csv")
    assert (web.ids[0], web.column("venue").iloc[0]) == ("W9000000001", "Invented Letters")
    assert web.titles.iloc[0] == "CO2 uptake in marsh reeds & sedges"


@pytest.mark.parametrize("step", [1, -1])
def test_two_databases_give_one_of_everything(step):
    net = read(*["merge_scopus.csv", "merge_wos.txt"][::step])
    assert sorted(net.authors.names) == ["Brask, Tilda", "Olm, Ravi", "Venn, Kaja"]
    assert net.column("citation_count").sort_index().tolist() == [7, 7, 5]
    assert set(net.column("type")) == {"Article"}
    assert set(net.column("venue")) == {"Invented Letters"}
    assert pt.link_builders.bibliographic_coupling(net).count == 3


def test_a_refused_page_is_named():
    with pytest.raises(pt.InputError, match=r"s2_refused_page\.json.*Too Many Requests"):
        read("s2_recommended.json", "s2_refused_page.json")


@pytest.mark.usefixtures("few_refits")
def test_reading_flags(tmp_path, capsys):
    def fitted(name, flags):
        command = ["fit", str(CASES / name), "--topics", "2", "--out", str(tmp_path), *flags]
        assert main(command) == 0
        return pt.load(tmp_path).net

    stop = str(CASES / "extra_stop.txt")
    assert not {"the", "study"} & set(
        fitted("extra_stop.csv", ["--extra-stop-words", stop]).vocabulary
    )
    assert "the" in fitted("extra_stop.csv", ["--stop-words", stop]).vocabulary
    assert "replace the usual ones" in capsys.readouterr().err
    assert "und" in fitted("german.csv", ["--language", "english"]).vocabulary
    assert {"blade", "blades"} <= set(fitted("zotero.csv", ["--keep-plurals"]).vocabulary)
    net = fitted("scopus_short_rows.csv", ["--network", "citations,coupling,co-citation,words"])
    assert {name: links.count for name, links in net.link_sets.items()} == {
        "citations": 3,
        "coupling": 4,
        "words": 3,
    }
    assert main(["transform", str(tmp_path), str(CASES / "scopus_online_first.csv")]) == 0
    uncited = ["fit", str(CASES / "zotero.csv"), "--out", str(tmp_path), "--network", "coupling"]
    assert main(uncited) == 1
    assert "who cites whom" in capsys.readouterr().err
