import pytest


@pytest.fixture
def no_ray(monkeypatch):
    monkeypatch.setattr(
        "stepweave.cluster.connection.Cluster.connect", lambda _: pytest.fail("Ray was asked for")
    )
