import shutil

import pytest

from stepweave.cluster.connection import Cluster
from stepweave.workspace import Workspace


@pytest.fixture
def no_ray(monkeypatch):
    monkeypatch.setattr(Cluster, "connect", lambda _: pytest.fail("Ray was asked for"))


@pytest.fixture
def project(project, after_prepare):
    """Its workspace has only the photos' perceptual hashes, which take longer than planning a trial."""
    Workspace.locate(project.workspace).create()
    shutil.copytree(after_prepare[0].workspace / "findings", project.workspace / "findings")
    return project
