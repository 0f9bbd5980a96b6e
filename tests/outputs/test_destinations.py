"""Writing to a path that is a link or a pipe."""

import os

import pytest

import ppl_topics as pt
from ppl_topics.io import writing
from ppl_topics.report.folder import write_report

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This system has no named pipes.")
WRITERS = [pt.Fit.save, pt.Fit.to_gexf, write_report]


@pytest.mark.parametrize("write", WRITERS)
def test_a_link_is_written_through(fit, tmp_path, write):
    (target := tmp_path / "target").write_text("old")
    (link := tmp_path / "link").symlink_to("target")
    write(fit, link)
    assert link.is_symlink()
    assert target.read_bytes() != b"old"
    assert sorted(tmp_path.iterdir()) == [link, target]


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
