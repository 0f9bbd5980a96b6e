"""A user's own files and folders on the command line."""

import os
from pathlib import Path

import pytest


def test_a_model_file_imports_its_neighbours_and_out_must_be_a_file(command, corpus):
    Path("own").mkdir()
    Path("own/neighbouring_model.py").write_text("from ppl_topics.models import lda\n")
    Path("own/main.py").write_text("from neighbouring_model import lda as model\n")
    fitting = "fit", "documents.csv", "--topics", 3, "--model", "own/main.py", "--out", "out"
    assert command(*fitting)[0] == 0
    status, _, messages = command("transform", "out", "documents.csv", "--out", "own")
    assert status == 1
    assert "own is a folder" in messages


@pytest.mark.parametrize("make", ["mkdir", "mkfifo"])
def test_an_out_that_is_no_file_is_refused_before_the_work(command, corpus, make):
    if not hasattr(os, make):
        pytest.skip("This system has no named pipes.")
    getattr(os, make)("taken")
    status, output, messages = command(
        "compare", "documents.csv", "--topics", 3, "--models", "lda", "--out", "taken"
    )
    assert (status, output) == (1, "")
    assert "--out must name a file" in messages


def test_a_syntax_error_names_the_file_that_has_it(command, corpus):
    Path("broken_neighbour.py").write_text("\n\ndef model(:\n")
    Path("main.py").write_text("from broken_neighbour import model\n")
    _, _, messages = command("fit", "documents.csv", "--model", "main.py", "--out", "out")
    assert "broken_neighbour.py, line 3: SyntaxError" in messages


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This system has no named pipes.")
def test_a_report_goes_through_a_link_and_leaves_a_pipe(command, corpus):
    assert command("fit", "documents.csv", "--topics", 3, "--model", "lda", "--out", "out")[0] == 0
    for target in ("page.html", "out/page.html"):
        (link := Path("link.html")).symlink_to(target)
        assert command("report", "out", "--out", link)[0] == 0
        assert link.is_symlink()
        assert Path(target).is_file()
        link.unlink()
    for pipe in ("pipe", "out/pipe"):
        os.mkfifo(pipe)
        assert "--out must name a file" in command("report", "out", "--out", pipe)[2]
        assert Path(pipe).is_fifo()
