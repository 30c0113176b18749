"""MLflow's own server on a workspace, for this machine alone."""

import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stepweave.addresses import LOOPBACK, without_secrets
from stepweave.errors import InputError, JobError
from stepweave.runs.store import Store
from stepweave.services import mlflow_server
from stepweave.tracking.mirror import Mirror
from stepweave.workspace import Workspace, tracking_server


def serve(workspace: Workspace, port: int, say: Callable[[str], None]) -> None:
    """Brings MLflow up to date first, and returns on Ctrl-C."""
    _check_port(port)
    mirror = Mirror(Store(workspace))
    mirror.connect()
    mirror.catch_up()
    if mirror.failure:
        raise JobError(f"{mirror.failure} `stepweave runs` and `stepweave report` work without it.")
    if mirror.uri is None:
        raise InputError(
            "For a workspace on S3, MLflow needs a tracking server. Start one, and name it:\n"
            "  mlflow server --backend-store-uri sqlite:///mlflow.db --artifacts-destination FOLDER_OR_S3\n"
            "  export MLFLOW_TRACKING_URI=http://127.0.0.1:5000"
        )
    if mirror.uri.startswith("http"):
        return say(f"MLFLOW_TRACKING_URI names a server with its own UI: {mirror.page()}")

    log = Path(tempfile.mkdtemp(prefix="stepweave-ui-")) / "mlflow.log"
    # A database's URI may hold a password, which a command line would show to every user.
    store = {"MLFLOW_BACKEND_STORE_URI": mirror.uri}
    options = ["--no-serve-artifacts", f"--default-artifact-root={workspace.artifacts.uri}"]
    server = mlflow_server(port, options, log, store)
    try:
        with suppress(KeyboardInterrupt):
            server.start()
            server.wait_until_ready()
            say(f"MLflow is at {mirror.page(f'http://{LOOPBACK}:{port}')}  (Ctrl-C stops it)")
            while True:
                server.check()
                time.sleep(0.5)
    finally:
        server.stop()


def server_page(workspace: Workspace) -> str | None:
    """Where the tracking server shows the runs, if there is one."""
    if not (server := tracking_server() or "").startswith("http"):
        return None
    mirror = Mirror(Store(workspace))
    mirror.connect()
    return mirror.page() or without_secrets(server)


def _check_port(port: int) -> None:
    try:
        if port == 0:
            raise OverflowError("port must be 1-65535")
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Give another with --port.") from None
