import pytest

from stepweave.cluster.connection import Cluster


@pytest.fixture
def no_ray(monkeypatch):
    monkeypatch.setattr(Cluster, "connect", lambda _: pytest.fail("Ray was asked for"))
