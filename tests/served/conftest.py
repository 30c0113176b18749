import pytest

from tests.served.mock import KEY, serving


@pytest.fixture
def server(monkeypatch):
    with serving() as mock:
        monkeypatch.setenv("OPENAI_BASE_URL", mock.address)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield mock
