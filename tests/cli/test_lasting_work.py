"""What users chose, named or wrote in a folder of results outlasts later runs."""

import sys
from pathlib import Path

import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.report.page import Options

FIT = ("fit", "documents.csv", "--model", "lda", "--topics", 3, "--out", "out")
CHOICES = ("--no-authors", "--report-by", "Year", "--title", "Ants")


@pytest.fixture(autouse=True)
def papers(corpus):
    table = pd.read_csv("documents.csv", dtype=str)
    table = table.assign(Year=2000 + table.index % 4, Authors="Zimmerwald, K.")
    table.to_csv("documents.csv", index=False)


def options(folder="out", name="report.html"):
    found = Options.of_page(path := Path(folder, name))
    assert ("Zimmerwald" in path.read_text("utf-8")) == found.authors
    return tuple(found)


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_choices_about_the_page_last_until_each_is_changed(command):
    command(*FIT, *CHOICES)
    Path("names.csv").write_text("topic,name\n0,Ants\n")
    Path("out/report.html").unlink()
    for again in [("report", "out"), ("report", "out", "--names", "names.csv"), FIT]:
        assert command(*again)[0] == 0
        assert options() == (["Year"], "Ants", False)
    pt.write_results(pt.load("out"), "out")
    pt.write_report(pt.load("out"), "out", title="Bees")
    command("report", "out", "--out", "copy.html", "--title", "Copy")
    command(*FIT, "--init", "out", "--out", "next")
    assert options() == options("next") == (["Year"], "Bees", False)
    assert options(".", "copy.html") == (["Year"], "Copy", False)
    for flags, expected in [
        (["--title", ""], (["Year"], None, False)),
        (["--report-by", "none"], ([], None, False)),
        (["--report-by", "auto"], (None, None, False)),
        (["--with-authors"], (None, None, True)),
    ]:
        command("report", "out", *flags)
        assert options() == expected
    assert not list(Path().glob("**/*kept*"))


def test_a_remembered_column_that_has_gone_does_not_stop_a_fit(command):
    command(*FIT, *CHOICES)
    read("documents.csv").drop(columns="Year").to_csv("documents.csv", index=False)
    status, _, messages = command(*FIT)
    assert status == 0 and "leaves out 'Year'" in messages
    assert options() == ([], "Ants", False)


@pytest.mark.parametrize("name", ["report.html", "doc_topics.csv", "methods.md"])
def test_a_file_of_ones_own_is_refused_before_the_fit(command, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    status, _, messages = command(*FIT)
    assert status == 1 and name in messages
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]


@pytest.mark.parametrize("has_ledger", [True, False])
def test_every_edited_file_is_kept_when_another_fit_replaces_or_drops_it(command, has_ledger):
    command(*FIT, *CHOICES)
    ledger = Path("out/ppl-topics.json")
    if not has_ledger:  # as release 0.2.0 left a folder
        for name in ("methods.md", "duplicates.csv", "flow.csv", ledger.name):
            Path("out", name).unlink(missing_ok=True)
    edited = {
        path.name: path.read_bytes() + b"\n" for path in set(Path("out").iterdir()) - {ledger}
    }
    for name, content in edited.items():
        Path("out", name).write_bytes(content)
    read("documents.csv").drop(columns="Authors").to_csv("documents.csv", index=False)
    status, _, messages = command(*FIT, "--topics", 2)
    assert status == 0 and "kept-1" in messages and not Path("out/top_authors.csv").exists()
    assert {path.name: path.read_bytes() for path in Path("out/kept-1").iterdir()} == edited
    assert options() == (["Year"], "Ants", False)
    assert "kept" not in command(*FIT)[2]


def test_added_columns_and_names_stay_with_the_same_fit(command):
    command(*FIT)
    topics = read("out/topics.csv").assign(name=list("ABC"), notes=["é", "=1+1", ""])
    topics[::-1].to_csv("out/topics.csv", sep=";", encoding="cp1252", index=False)
    leading = read("out/leading_topics.csv").assign(checked=lambda table: "by " + table["id"])
    leading.sort_values("topic").to_csv("out/leading_topics.csv", index=False)
    for again in [("report", "out", "--names", "out/topics.csv"), FIT]:
        assert command(*again)[0] == 0
        found = read("out/topics.csv")[["name", "notes"]].to_numpy().tolist()
        assert found == [["A", "é"], ["B", "'=1+1"], ["C", ""]]
        assert read("out/leading_topics.csv")["checked"].equals(leading["checked"])
    assert [path.name for path in Path("out").glob("kept*")] == ["kept-1"]
    assert "--init" in command(*FIT, "--topics", 2)[2]
    assert "notes" not in read("out/topics.csv") and "notes" in read("out/kept-2/topics.csv")
    assert pt.load("out/kept-2").topic_names.tolist() == list("ABC")


def test_years_can_be_left_unread(command):
    assert command(*FIT, "--year", "none")[0] == 0
    assert Path("out/topics.csv").exists() and not Path("out/trends.csv").exists()


def test_a_plot_keeps_the_file_that_it_replaces(command):
    command(*FIT)
    Path("a.svg").write_text("mine")
    assert "kept-1" in command("effects", "out", "1", "--plot", "a.svg")[2]
    assert Path("a.kept-1.svg").read_text() == "mine"


@pytest.mark.skipif(sys.platform == "win32", reason="Links need special rights there.")
def test_links_in_a_folder_bring_nothing_into_it(command):
    command(*FIT)
    Path("private").mkdir()
    Path("private/notes.csv").write_text("topic,notes\n0,secret\n")
    Path("out/topics.csv").unlink()
    Path("out/topics.csv").symlink_to("../private/notes.csv")
    Path("out/.ppl-topics-writing").mkdir()
    Path("out/.ppl-topics-writing/ready").symlink_to("../../private")
    assert command(*FIT)[0] == 0 and "secret" in Path("private/notes.csv").read_text()
    assert not any(b"secret" in path.read_bytes() for path in Path("out").rglob("*.*"))


def test_corrections_are_recorded_and_outlast_another_run(command, corpus):
    fit = "fit", "documents.csv", "--links", "links.csv", "--topics", "3", "--out", "out"
    command(*fit, "--title", "Mine")
    before = pd.read_csv("out/leading_topics.csv")["topic"]
    assert command("correct", "out", "--merge", "0,1", "--out", "two")[0] == 0
    assert pd.read_csv("two/leading_topics.csv")["topic"].equals(before // 2)
    assert command("correct", "two", "--split", "0", "--out", "two")[0] == 0
    assert pt.metrics.nmi(before, pt.load("two")) > 0.95 and not Path("two/kept-1").exists()
    text = Path("two/methods.md").read_text("utf-8")
    assert "--title Mine\nppl-topics correct out --merge 0,1 --out two\nppl-topics correct" in text
    assert "<title>Mine" in Path("two/report.html").read_text("utf-8")
    assert "Your corrections" in command(*fit[:-1], "two")[2]
    assert "no topic '3'" in command("correct", "out", "--split", "3", "--out", "two")[2]

    assert command("report", "out", "--set-aside", "1")[0] == 0
    assert "(set aside)" in command(*fit, "--figures", "svg")[1]
    assert pd.read_csv("out/topics.csv")["set_aside"].tolist() == [False, True, False]
    assert pd.read_csv("out/leading_topics.csv")["set_aside"].equals(before == 1)
    assert set(pd.read_csv("out/top_documents.csv")["topic"]) == {0, 2}
    assert 1 not in pd.read_csv("out/topic_links.csv")[["topic", "other_topic"]].to_numpy()
    for figure in ("shares", "words", "map", "topic_links"):
        drawn = Path(f"out/figure_{figure}.svg").read_text("utf-8")
        assert "2: word" in drawn and "1: word" not in drawn
    command("report", "out", "--set-aside", "none", "--figures", "none")
    assert pt.load("out").topics_set_aside == []
