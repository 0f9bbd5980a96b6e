"""The cache of compiled kernels, on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ppl_topics

KERNELS = Path(ppl_topics.__file__).parent / "kernels"
OUTER = """
from inner import factor
from simd import compiled

@compiled()
def scaled(x):
    return factor() * x

print(scaled(10), sum(scaled.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    shutil.copy(KERNELS / "simd.py", tmp_path)
    (tmp_path / "outer.py").write_text(OUTER)

    def run(factor, **variables):
        inner = f"import numba\n@numba.njit\ndef factor():\n    return {factor}\n"
        (tmp_path / "inner.py").write_text(inner)
        command, env = [sys.executable, "-B", "outer.py"], os.environ | variables
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    return run


def test_a_kernel_is_cached_until_a_file_that_it_uses_changes(run):
    assert [run(2), run(2), run(3)] == [["20", "0"], ["20", "1"], ["30", "0"]]


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's cache folder")
def test_with_no_folder_to_write_it_compiles_all_the_same(run, tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # a file stops even the superuser
    assert run(2, XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR=str(blocked)) == ["20", "0"]
