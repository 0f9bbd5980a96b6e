import signal
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data that lies beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def real_network(shared):
    """Read a real data set by name, once. Tests must not change what it returns."""
    from functools import cache

    import ppl_topics as pt

    @cache
    def read(name):
        folder = shared / "data" / name
        links = folder / "links.csv"
        documents = next(folder.glob("documents.csv*"))
        return pt.read_network(documents, links if links.exists() else None)

    return read


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
