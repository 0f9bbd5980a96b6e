"""Writing to a path that is a link, a pipe or somebody's own file."""

import os

import pytest

import ppl_topics as pt
from ppl_topics.io import writing
from ppl_topics.report.folder import write_report

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This system has no named pipes.")
WRITERS = [pt.Fit.save, pt.Fit.to_gexf, write_report]


@pytest.mark.parametrize("write", WRITERS)
def test_a_link_is_written_through(fit, tmp_path, write):
    (target := tmp_path / "target").touch()
    (link := tmp_path / "link").symlink_to("target")
    write(fit, link)
    assert link.is_symlink()
    assert target.read_bytes()
    assert sorted(tmp_path.glob("[!.]*")) == [link, target]


@pytest.mark.parametrize("write", WRITERS)
def test_only_a_file_that_we_did_not_write_is_kept(review, tmp_path, write, few_refits):
    (path := tmp_path / "result.x").write_text("mine")
    with pytest.warns(UserWarning, match="result.kept-1.x"):
        write(review, path)
    first, review.topic_names = path.read_bytes(), {0: "Ants"}
    write(review, path)
    assert path.read_bytes() != first
    assert [each.read_text() for each in tmp_path.glob("*kept*")] == ["mine"]


def test_a_result_is_known_by_its_contents_and_not_by_its_time(tmp_path):
    def write(text):
        with writing.replacing(path) as scratch:
            scratch.write_text(text)

    path = tmp_path / "table.csv"
    write("first")
    os.utime(path, (0, 0))
    write("second")
    path.write_text("edited")
    with pytest.warns(UserWarning, match="table.kept-1.csv"):
        write("third")
    assert [each.read_text() for each in tmp_path.glob("*kept*")] == ["edited"]


def test_our_own_page_is_not_kept_once_a_fit_is_saved_beside_it(fit, tmp_path):
    write_report(fit, tmp_path)
    fit.save(tmp_path)
    write_report(fit, tmp_path, title="Ants")
    assert not list(tmp_path.glob("*kept*"))


@pytest.mark.parametrize("write", WRITERS)
def test_a_pipe_is_refused(fit, tmp_path, write):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(pt.InputError, match="a device or a pipe"):
        write(fit, pipe)
    assert pipe.is_fifo()


def test_a_pipe_among_a_folders_files_is_refused(tmp_path):
    os.mkfifo(pipe := tmp_path / "report.html")
    with pytest.raises(pt.InputError, match="a pipe"), writing.replacing_together(tmp_path) as new:
        (new / pipe.name).touch()
    assert pipe.is_fifo()
