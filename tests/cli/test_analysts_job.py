"""From one command to named topics, and on to next year's papers."""

import shutil
from pathlib import Path

import pandas as pd

import ppl_topics as pt

FIT = ("fit", "documents.csv", "--links", "links.csv")


def test_fit_name_and_refit(command, corpus):
    status, _, messages = command(*FIT, "--out", "out")
    assert status == 0 and "Chose 3 topics" in messages and "2 broader topics" in messages
    kept = {name: Path("out", name).read_bytes() for name in ("doc_topics.csv", "topic_words.csv")}
    assert kept["doc_topics.csv"].startswith(b"id,topic_0,topic_1,topic_2\n")

    topics = pd.read_csv("out/topics.csv")
    names = ["=Ants", topics["name"][1], "Wasps; hornets"]
    topics.assign(name=names).to_csv("out/topics.csv", sep=";", index=False)
    assert command("report", "out", "--names", "out/topics.csv")[0] == 0
    assert pt.load("out").topic_names.tolist() == names
    assert all(Path("out", name).read_bytes() == before for name, before in kept.items())
    for name in ("topics", "top_documents", "topic_links", "leading_topics"):
        assert "'=Ants" in pd.read_csv(f"out/{name}.csv")["name"].tolist()
    page = Path("out/report.html").read_text("utf-8")
    assert "Wasps; hornets" in page and "Chose 3 topics" in page

    # Next year, the topic of the first document gains as many again, with words of their own.
    papers = pd.read_csv("documents.csv", dtype=str)
    fresh = "novel modern recent latest current fresh " * 6
    new = papers[::3].assign(id=lambda x: "n" + x["id"], text=lambda x: fresh + x["text"])
    pd.concat([new, papers[::-1]]).to_csv("documents.csv", index=False)
    status, output, _ = command(*FIT, "--init", "out", "--out", "next")
    earlier, later = pt.load("out"), pt.load("next")
    grown = earlier.theta[0].argmax()
    assert status == 0 and later.topic_names.tolist() == names
    assert (
        later.doc_topics.loc[earlier.net.ids]
        .idxmax(axis=1)
        .equals(earlier.doc_topics.idxmax(axis=1))
    )
    assert f"1 of the 3 topics changed much since the earlier fit.\nTopic {grown} has new" in output
    changes = pd.read_csv("next/topic_changes.csv")
    assert changes["changed"].tolist() == [topic == grown for topic in range(3)]
    assert changes["new_documents"][grown] == 30 and "novel" in changes["words_gained"][grown]
    assert later.changes_from(earlier)["changed"].equals(changes["changed"])


def test_bad_names_change_nothing_and_the_command_prints_the_pages_cautions(command, corpus):
    _, output, messages = command(*FIT, "--topics", 30, "--max-iter", 5, "--out", "out")
    marks = pd.read_csv("out/topics.csv", keep_default_na=False)["caution"]
    printed = [line.partition("  (weak: ")[2][:-1] for line in output.splitlines()[2:32]]
    assert printed == marks.tolist() and any(printed)
    cautions = pt.load("out").cautions()
    assert "too few for 30 topics" in cautions[0]
    assert all(f"caution: {each}" in messages for each in cautions)
    again = command("report", "out")[2]
    assert f"caution: {cautions[0]}" in again and "Do not rely on these topics" in again
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    Path("names.csv").write_text("topic,name\n0,Ants\n30,Bees\n")
    status, _, messages = command("report", "out", "--names", "names.csv")
    assert status == 1 and "no topic '30'" in messages
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_released_fit_takes_names(command, corpus):
    released = Path(__file__).parents[1] / "released/version_1/itopic-em.npz"
    Path("out").mkdir()
    Path("names.csv").write_text("topic,name\n0,Ants\n")
    for copy, given in ("out/fit.npz", "out"), ("other.npz", "other.npz"):
        shutil.copyfile(released, copy)
        assert command("report", given, "--names", "names.csv", "--out", "page.html")[0] == 0
        assert pt.load(given).topic_names[0] == "Ants"
        assert pt.load(given).doc_topics.equals(pt.load(released).doc_topics)
        assert ">Ants<" in Path("page.html").read_text("utf-8")
    assert Path("out/topics.csv").exists() and not Path("topics.csv").exists()
