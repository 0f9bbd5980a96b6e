"""A folder holds one set of files, whole; and what is printed is safe to print."""

import io
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

from ppl_topics.cli import main
from ppl_topics.io import writing

FIT = ("fit", "documents.csv", "--topics", 3, "--out", "out")
NAMES = ("a.csv", "b.csv", "c.csv")
DYING = """
import os, sys
from pathlib import Path
from ppl_topics.io import writing
left, real = int(sys.argv[2]), os.replace
def replace(*paths):
    global left
    if (left := left - 1) < 0:
        os._exit(9)
    real(*paths)
os.replace = replace
with writing.replacing_together(Path(sys.argv[1])) as new:
    for name in "abc":
        (new / f"{name}.csv").write_text("new")
"""


def write(folder, text):
    with writing.replacing_together(folder) as new:
        for name in NAMES:
            (new / name).write_text(text)


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("moves", range(7))
def test_a_killed_writer_never_mixes_files_and_the_next_leaves_no_litter(tmp_path, moves):
    write(tmp_path, "old")
    dying = subprocess.run([sys.executable, "-c", DYING, tmp_path, str(moves)], check=False)
    assert dying.returncode == 9
    assert len({path.read_text() for path in tmp_path.glob("*.csv")}) <= 1
    with writing.held(tmp_path):
        assert contents(tmp_path) == dict.fromkeys(NAMES, "old" if moves < 4 else "new")


@pytest.mark.parametrize(("call", "expected"), [("fsync", "old"), ("replace", "new")])
def test_ctrl_c_stops_the_writing_only_while_nothing_has_changed(
    tmp_path, monkeypatch, call, expected
):
    write(tmp_path, "old")
    real, handler = getattr(os, call), signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(os, call, lambda *a: signal.raise_signal(signal.SIGINT) or real(*a))
    try:
        write(tmp_path, "new")
    except KeyboardInterrupt:
        assert expected == "old"
    assert contents(tmp_path) == dict.fromkeys(NAMES, expected)
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_file_that_cannot_be_moved_leaves_all_the_old_ones(tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if Path(source) == tmp_path / "b.csv":  # as on Windows, while a spreadsheet has it open
            raise PermissionError
        real(source, target)

    write(tmp_path, "old")
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(PermissionError):
        write(tmp_path, "new")
    assert contents(tmp_path) == dict.fromkeys(NAMES, "old")


def test_a_second_writer_waits_for_the_first(tmp_path):
    second = threading.Thread(target=write, args=(tmp_path, "second"))
    with writing.replacing_together(tmp_path) as new:
        (new / "a.csv").write_text("first")
        second.start()
        second.join(0.2)
        assert second.is_alive()
    second.join()
    assert contents(tmp_path) == dict.fromkeys(NAMES, "second")


def test_an_earlier_fits_tables_and_scratch_go_and_the_users_files_stay(command, corpus):
    command(*FIT, "--links", "links.csv")
    assert Path("out/topic_links.csv").exists()
    for name in ("notes.txt", ".0123abcd-fit.npz", ".0123abcd-notes.txt"):
        Path("out", name).write_text("")
    assert command(*FIT)[0] == 0
    assert not Path("out/topic_links.csv").exists() and Path("out/notes.txt").exists()
    assert [path.name for path in Path("out").glob(".*")] == [".0123abcd-notes.txt"]


def test_redirected_output_is_utf_8_without_control_characters(command, corpus, monkeypatch):
    command(*FIT)
    ids = ["Łódź", "\x1b[2Ja\x9b"]
    pd.DataFrame({"id": ids, "text": "word1 word2"}).to_csv("new.csv", index=False)
    command("transform", "out", "new.csv", "--out", "kept.csv")
    assert pd.read_csv("kept.csv")["id"].tolist() == ids
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert main(["transform", "out", "new.csv"]) == 0
    assert pd.read_csv(io.BytesIO(written.getvalue()))["id"].tolist() == ["Łódź", r"\x1b[2Ja\x9b"]
