from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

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
