from pathlib import Path

import pandas as pd

INPUT = ("documents.csv", "--links", "links.csv")


def test_choose_topics(command, corpus):
    status, output, _ = command(
        "choose-topics", *INPUT, "--candidates", "2-4,6", "--runs", 1, "--out", "o"
    )
    assert status == 0
    assert "3 topics are best by modularity" in output
    assert list(pd.read_csv("o/topic_counts.csv")["topics"]) == [2, 3, 4, 6]
    assert Path("o/topic_counts.png").read_bytes().startswith(b"\x89PNG")


def test_hierarchy(command, corpus):
    status, output, _ = command(
        "hierarchy", *INPUT, "--candidates", "2-4", "--levels", 1, "--out", "o"
    )
    members = pd.read_csv("o/hierarchy_members.csv", dtype=str)
    assert status == 0
    assert output.count("(30 documents)") == 3
    assert sorted(members["id"]) == [f"{i:03}" for i in range(1, 91)]


def test_compare_passes_options_to_the_models_that_have_them(command, corpus):
    Path("repel.py").write_text(
        "def repel(source, target):\n    return -(source * target).sum(-1)\n"
    )
    rivals = ("--models", "lda", "--potentials", "repel.py", "--link-weight", 200)
    status, _, _ = command("compare", *INPUT, "--topics", 3, *rivals, "--out", "table.csv")
    assert status == 0
    assert list(pd.read_csv("table.csv")["model"]) == ["lda", "itopic + repel.py"]
    assert "lam" in command("compare", *INPUT, "--topics", 3, "--models", "lda", "--lam", 0.5)[2]
