"""What both servers refuse."""

import pytest

from stepweave.corpus.annotations import annotations_of
from stepweave.errors import InputError
from stepweave.web.guard import BODY_BYTES
from stepweave.web.server import token_for
from tests.web.rig import WHOLE


def test_another_site_can_neither_write_nor_borrow_the_address(annotating, corpus):
    client = annotating()
    shown = client.next_procedure()
    for headers, status in [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
    ]:
        client.session.headers = headers
        assert client.save(shown, WHOLE).status_code == status
    client.session.headers = {}
    assert client.request("GET", "/", headers={"Host": "127.0.0.1.other.example:80"}).status_code == 403
    assert client.save(shown, WHOLE, person="x" * BODY_BYTES).status_code == 413
    assert annotations_of(corpus).newest() == {}

    client.session.headers = {"Origin": client.url.rstrip("/"), "Sec-Fetch-Site": "same-origin"}
    answer = client.save(shown, WHOLE)
    assert answer.ok
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_only_loopback_goes_without_a_token(monkeypatch):
    assert {token_for(host) for host in ("127.0.0.1", "127.0.0.2", "::1", "localhost")} == {None}
    tokens = {token_for(host) for host in ("0.0.0.0", "", "::", "192.0.2.1", "lab.example")}
    assert len(tokens - {None}) == 5
    monkeypatch.setenv("STEPWEAVE_TOKEN", "short")
    with pytest.raises(InputError, match="STEPWEAVE_TOKEN"):
        token_for("0.0.0.0")


def test_with_a_token_nothing_is_served_until_the_link_is_opened(annotating, monkeypatch):
    monkeypatch.setenv("STEPWEAVE_TOKEN", token := "sixteen-letters-or-more")
    client = annotating()
    assert client.url.endswith(f"/?token={token}")
    for path in ("/", "/?token=ごぼう", "/static/page.js", "/api/procedures", "/photos/a/0"):
        assert client.request("GET", path).status_code == 401
    assert client.post("/api/procedures/a").status_code == 401

    assert token not in client.request("GET", f"/?token={token}").url
    assert client.save(client.next_procedure(), WHOLE).ok
