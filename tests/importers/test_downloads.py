import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stepweave import import_corpus
from stepweave.corpus import limits
from stepweave.importers import downloads, importing
from tests.importers.sources import Imported, imported, photo, write


class Photos(BaseHTTPRequestHandler):
    """The path names the behaviour. `busy` and `cut` mend at the third try."""

    def do_GET(self):
        name = self.path.strip("/")
        self.server.asked[name] += 1
        is_early = self.server.asked[name] < 3
        status = {"gone": 404, "down": 500, "moved": 302, "busy": 503 if is_early else 200}
        body = {"page": b"<html>Sign in</html>", "huge": photo() + bytes(10_000)}.get(name, photo())
        self.send_response(status.get(name.rstrip("0123456789"), 200))
        self.send_header("Location", "/good")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:50] if name == "cut" and is_early else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(downloads, "_FIRST_WAIT", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Photos) as server:
        server.asked = Counter()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def table(server, *names):
    rows = "".join(f"1,Look.,http://127.0.0.1:{server.server_port}/{name}\n" for name in names)
    return {"a.csv": f"id,text,image\n{rows}"}


def test_nothing_is_fetched_unasked_and_it_can_be_fetched_later(tmp_path, server):
    corpus = imported(tmp_path, table(server, "good"))
    assert (corpus.photos, corpus.skipped("photo", "without --download"), server.asked) == ([None], 1, {})
    assert imported(tmp_path, corpus.folder, download=True).photos == [photo()]


def test_passing_faults_are_retried_and_the_rest_count_as_missing(tmp_path, server, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10_000)
    files = table(server, "busy", "cut", "moved", "busy", "gone", "down", "page", "huge")
    corpus = imported(tmp_path, files, download=True)
    assert corpus.photos == [photo()] * 4 + [None] * 4
    assert server.asked == {
        "busy": 3,
        "cut": 3,
        "moved": 1,
        "good": 1,
        "gone": 1,
        "down": 4,
        "page": 1,
        "huge": 1,
    }
    assert corpus.skipped("photo", "download failed") == 4


def test_a_host_that_keeps_failing_is_left_alone(tmp_path, server):
    corpus = imported(tmp_path, table(server, *(f"down{n}" for n in range(60))), download=True)
    assert corpus.skipped("photo") == 60
    assert 20 <= len(server.asked) < 24  # Four are fetched at once.


def test_a_second_try_fetches_only_what_is_lacking(tmp_path, server, monkeypatch):
    source, dest = write(tmp_path / "source", table(server, "good", "gone")), tmp_path / "corpus"

    def stop(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(importing, "Survey", stop)
        with pytest.raises(KeyboardInterrupt):
            import_corpus(source, dest, download=True)
    assert not dest.exists()
    import_corpus(source, dest, download=True)
    corpus = Imported(dest, import_corpus(source, dest, download=True, overwrite=True))
    assert (corpus.photos, server.asked) == ([photo(), None], {"good": 1, "gone": 3})
    assert {child.name for child in tmp_path.iterdir()} == {"source", "corpus"}
