"""The methods, the counts of a flow diagram and the figures that a review is submitted with."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import ppl_topics as pt
from ppl_topics.report import methods

SEARCH = ("first search.csv", "it's `second`.csv")


@pytest.fixture
def searches(corpus):
    """Two exports of 60 papers that share 30. Two are errata, and 20 are from before 2002."""
    texts = pd.read_csv("documents.csv")["text"]
    papers = pd.DataFrame(
        {
            "DOI": [f"10.5555/p{row}" for row in range(90)],
            "Title": [f"Études of the subject numbered {row} in detail" for row in range(90)],
            "Abstract": texts,
            "Year": [2000 + row // 10 for row in range(90)],
            "Document Type": ["Article"] * 88 + ["Erratum"] * 2,
            "References": [f"10.5555/p{row - 12}" for row in range(90)],
        }
    )
    papers[:60].to_csv(SEARCH[0], index=False)
    papers[30:].to_csv(SEARCH[1], index=False)


def test_the_counts_add_up_and_the_command_repeats_the_fit(command, searches):
    flags = "--where", "year >= 2002", "--min-df", "2", "--topics", "3", "--out", "out"
    assert command("fit", *SEARCH, *flags)[0] == 0
    assert pd.read_csv("out/flow.csv")["records"].tolist() == [60, 60, 120, 30, 90, 2, 20, 0, 68]
    merged = pd.read_csv("out/duplicates.csv").query("outcome == 'merged'")
    assert sorted(merged["document"]) == [f"10.5555/p{row}" for row in range(30, 60)]
    assert set(merged["file"]) <= set(SEARCH) and merged["reason"].str.contains("DOI").all()
    assert len(pd.read_csv("out/excluded.csv")) == 22

    text = Path("out/methods.md").read_text("utf-8")
    paragraph = text.split("\n\n")[1]
    for fact in [
        *("120 records", "30 duplicates", "2 records as errata", "`year >= 2002`", "68 documents"),
        *("2002 to 2008", "fewer than 2 documents", "56 citation links", "3 topics", "seed=0"),
        *(
            f"ppl_topics {pt.__version__}",
            "expectation maximisation",
            "`same_topic`",
            r"it's \`second\`.csv (60)",
        ),
    ]:
        assert fact in paragraph
    cited = re.findall(r"([A-Z][\w-]+)(?: et al\.| & \w+)?, (\d{4})[);]", paragraph)
    listed = re.findall(r"(?m)^([\w-]+), [A-Z]\..*?\((\d{4})\)", text)
    assert set(cited) == set(listed) >= {("Sun", "2009")}

    program, *again = shlex.split(re.search(r"`+sh\n(.*)\n", text)[1])
    assert (program, *again) == ("ppl-topics", "fit", *SEARCH, *flags)
    fit = pt.load("out")
    pt.write_results(fit, "out")
    assert Path("out/methods.md").read_text("utf-8") == text
    assert command("report", "out", "--set-aside", 1)[0] == 0
    commands = Path("out/methods.md").read_text("utf-8").partition("`sh\n")[2]
    assert re.findall(r"ppl-topics (\w+)", commands) == ["fit", "report"]


def test_python_gives_the_record_and_how_the_count_was_chosen(searches):
    net = pt.read_network([Path(name).absolute() for name in SEARCH])
    choice = pt.suggest_topics(net)
    fit = pt.fit(pt.models.lda, net, topics=choice.best)
    text = (pt.write_results(fit, "out", choice=choice) / "methods.md").read_text("utf-8")
    assert "We chose 3 topics" in text and "does not use links" in text
    assert not any(str(Path.cwd()).encode() in x.read_bytes() for x in Path("out").iterdir())
    with pytest.raises(pt.InputError, match="TopicChoice"):
        pt.write_results(fit, "out", choice=3)


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a POSIX shell.")
def test_a_shell_reads_the_command_back_and_the_home_folder_is_not_spelled_out(monkeypatch):
    monkeypatch.setenv("HOME", "/home/somebody")
    arguments = ["/home/somebody/my papers.csv", "", "a'b\"c", "$(x); `y` *", "~", "x\ny"]
    line = methods.command_line(arguments)
    printing = line.replace("ppl-topics", r"printf '%s\0'")
    printed = subprocess.run(["sh", "-c", printing], capture_output=True, text=True, check=True)
    assert printed.stdout.split("\0")[:-1] == arguments and "somebody" not in line


def test_figures_follow_the_names_until_they_are_turned_off(command, searches):
    command("fit", *SEARCH, "--topics", 3, "--out", "out")
    assert "pdf, svg" in command("report", "out", "--figures", "gif")[2]
    report = "-X", "importtime", "-m", "ppl_topics", "report", "out", "--figures", "svg,pdf"
    done = subprocess.run([sys.executable, *report], capture_output=True, text=True, check=True)
    assert not re.search(r"\| +torch$", done.stderr, re.M)
    assert Path("out/figure_map.pdf").read_bytes().startswith(b"%PDF")
    name = "Social insects and how their colonies divide the work of finding food in the tropics"
    Path("names.csv").write_text(f"topic,name\n1,{name}\n")
    command("report", "out", "--names", "names.csv", "--figures", "svg")
    kinds = "shares", "words", "map", "topic_links", "by_year"
    assert {x.name for x in Path("out").glob("figure*")} == {f"figure_{x}.svg" for x in kinds}
    for figure in Path("out").glob("figure*"):
        assert name in " ".join(re.findall(r">([^<]*)</text>", figure.read_text("utf-8")))
    command("report", "out", "--figures", "none")
    assert not list(Path("out").glob("figure*"))


def test_the_terminal_counts_each_network(command, searches):
    output = command("fit", *SEARCH, "--network", "citations,words", "--topics", 3, "--out", "o")[1]
    words = pt.load("o").net.link_sets["words"].count
    assert f"76 citation links and {words:,} shared-word links" in output


def test_the_strength_of_the_links_is_said_once_in_each_place_and_saved(command, corpus):
    flags = "--links", "links.csv", "--topics", "3", "--out", "out"
    printed = command("fit", "documents.csv", *flags)[1]
    (sentence,) = re.findall("A link is .* times as likely within a topic.*", printed)
    assert command("report", "out", "--set-aside", "none")[0] == 0
    for name in ("report.html", "methods.md"):
        assert Path("out", name).read_text("utf-8").count(sentence) == 1
