"""MLflow's own server on a workspace, for this machine alone."""

import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stepweave.addresses import LOOPBACK
from stepweave.errors import InputError
from stepweave.services import mlflow_server
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace


def serve(workspace: Workspace, port: int, say: Callable[[str], None]) -> None:
    """Returns on Ctrl-C."""
    _check_port(port)
    with Tracker(workspace) as tracker:
        if tracker.has_server:
            return say(f"MLFLOW_TRACKING_URI names a server with its own UI: {tracker.page()}")

    log = Path(tempfile.mkdtemp(prefix="stepweave-ui-")) / "mlflow.log"
    # A database's URI may hold a password, which a command line would show to every user.
    store = {"MLFLOW_BACKEND_STORE_URI": tracker.uri}
    options = ["--no-serve-artifacts", f"--default-artifact-root={workspace.artifacts.uri}"]
    server = mlflow_server(port, options, log, store)
    try:
        with suppress(KeyboardInterrupt):
            server.start()
            server.wait_until_ready()
            say(f"MLflow is at {tracker.page(f'http://{LOOPBACK}:{port}')}  (Ctrl-C stops it)")
            while True:
                server.check()
                time.sleep(0.5)
    finally:
        server.stop()


def _check_port(port: int) -> None:
    try:
        if port == 0:
            raise OverflowError("port must be 1-65535")
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Give another with --port.") from None
