import gc
import signal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from hypothesis import settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The imported libraries never become garbage, so spare each collection a walk through them."""
    gc.freeze()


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


@pytest.fixture(scope="module")
def few_refits():
    """Refit one pair of halves, for tests that need a fit's tables but not their precision."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ppl_topics.results.refits.SPLITS", 1)
        yield


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


COMMITS = {
    "kimiyoung/planetoid": "af6abf468a772cc055bec88c52e4d6f51b7c37e3",
    "cran/lda": "9a32665454fe40e098defb17bcfafbf5c8d71288",
    "thunlp/CANE": "a0e7e7802c3e0f9daf3c230ca6ba91e314f3a749",
}


@pytest.fixture
def server(shared, tmp_path, monkeypatch):
    """The sources on loopback, at their pinned commits only, and an empty cache.

    `requests` lists what was asked for; `replaced` maps a file's name to other bytes to serve.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            owner, name, commit, *path = self.path.strip("/").split("/")
            file = shared.joinpath("data", "sources", owner, name, *path)
            running.requests.append(file.name)
            if COMMITS.get(f"{owner}/{name}") != commit or not file.is_file():
                self.send_error(404)
                return
            body = running.replaced.get(file.name) or file.read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.replaced = [], {}
        running.url, running.cache = f"http://127.0.0.1:{running.server_port}", tmp_path / "cache"
        monkeypatch.setenv("PPL_TOPICS_MIRROR", running.url)
        monkeypatch.setenv("PPL_TOPICS_CACHE", str(running.cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()
