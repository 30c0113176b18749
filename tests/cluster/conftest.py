import socket

import pytest

from tests.cluster.rig import running_rig


@pytest.fixture(scope="module")
def rig(request, after_prepare, tmp_path_factory):
    """Two nodes with one CPU each, or as many as the module's NODES."""
    with running_rig(
        after_prepare[0], tmp_path_factory.mktemp("cluster"), nodes=getattr(request.module, "NODES", 2)
    ) as rig:
        yield rig


@pytest.fixture
def silent_port():
    """It accepts connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]
