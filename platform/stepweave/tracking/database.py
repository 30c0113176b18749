"""Where the mirror is: at `MLFLOW_TRACKING_URI`, or else in an SQLite file in the workspace."""

import logging
import re
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from urllib.parse import quote

from stepweave.errors import InputError
from stepweave.storage import DiskLocation
from stepweave.workspace import Workspace, tracking_server

EXPERIMENT = "stepweave"
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY)


def check_tracking() -> None:
    if re.fullmatch(r"[\w.-]+:\d+/?", server := tracking_server() or ""):
        raise InputError(f"MLFLOW_TRACKING_URI is {server}. Write http://{server}")


def tracking_uri(workspace: Workspace) -> str | None:
    """None for a workspace on S3 without a server, as SQLite needs a disk. Raises OSError if it is down."""
    check_tracking()
    if server := tracking_server():
        _require_answer(server)
        return server
    if not isinstance(database := workspace.tracking_database, DiskLocation):
        return None
    if database.exists() and (fault := _fault(database.path)):
        _set_aside(database.path, fault)
    if not database.exists():
        with suppress(FileExistsError):  # another job was quicker
            database.create(_empty_database())
    return _sqlite_uri(database.path)


def warm_up(workspace: Workspace) -> None:
    """Does the slow part of connecting ahead, and changes no file."""
    import_module("mlflow")
    if not tracking_server() and not workspace.tracking_database.exists():
        _empty_database()


def _require_answer(server: str) -> None:
    """MLflow would retry for minutes."""
    if server.startswith("http"):
        import requests

        try:
            requests.get(f"{server.rstrip('/')}/health", timeout=3)
        except requests.exceptions.SSLError:
            pass  # MLflow has its own settings for certificates
        except (requests.RequestException, ValueError):
            raise ConnectionError("no server answers there") from None


def _fault(database: Path) -> str | None:
    """Why it cannot be used again. One that is only locked, or on a full disk, raises that error."""
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    try:
        with closing(sqlite3.connect(database, timeout=20)) as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                return "is damaged"
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                return "is empty"
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _BUSY:
            raise
        return "is damaged"
    try:
        MlflowClient(_sqlite_uri(database))
    except MlflowException as error:
        if "schema" not in error.message:
            raise
        return "is from another version of MLflow"
    return None


def _set_aside(database: Path, fault: str) -> None:
    aside = database.with_name(f"mlflow-{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 10**4:04}.db")
    for ending in ("-journal", "-wal", "-shm", ""):  # a journal that stayed would be applied to the new file
        with suppress(FileNotFoundError):
            Path(f"{database}{ending}").rename(f"{aside}{ending}")
    logging.getLogger("stepweave").warning(
        "%s %s. It is kept as %s, and a new one is filled from the workspace.", database, fault, aside.name
    )


@cache
def _empty_database() -> bytes:
    """Built aside and once: MLflow's migrations take seconds, and survive neither a kill nor a second job."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory() as scratch:
        MlflowClient(_sqlite_uri(draft := Path(scratch) / "mlflow.db")).search_experiments()
        return draft.read_bytes()


def _sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"
