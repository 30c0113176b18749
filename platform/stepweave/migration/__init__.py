"""Brings a workspace of an earlier release to today's format, when a command first opens it.

It removes nothing, and marks the workspace last. So it can be killed and repeated, and loses nothing.
"""

import logging
import os
from typing import Any

from stepweave.addresses import without_secrets
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.runs.store import Store
from stepweave.storage import StorageError
from stepweave.workspace import FORMAT, Workspace, tracking_server


def open_store(given: str | os.PathLike[str] | None) -> Store:
    """The runs of the workspace that a command names."""
    workspace = Workspace.locate(given)
    if not workspace.exists():
        raise InputError(
            f"There is no workspace at {workspace.root}. Run a job first, or name one with --workspace DIR."
        )
    migrate(workspace)
    return Store(workspace)


def migrate(workspace: Workspace) -> None:
    """Its runs may be on any tracking server that it is used with later, so each of those is read once."""
    if workspace.exists():
        marker: dict[str, Any] = workspace.marker.read_json()
    else:  # it is new, or has lost that file and may be of any age
        marker = {"version": 1 if workspace.trials.children() else FORMAT}
    server = digest(without_secrets(uri).rstrip("/")) if (uri := tracking_server()) else None
    is_old = marker["version"] < FORMAT
    if not (is_old or (server and server not in marker.get("servers_read", [server]))):
        return
    from stepweave.migration.runs import copy_runs
    from stepweave.migration.tracking import LocalRuns, ServerRuns

    log, read = logging.getLogger("stepweave"), marker.get("servers_read", [])
    try:
        if is_old:
            log.warning(
                "%s is from an earlier release, so its runs are being copied into it.", workspace.root
            )
            copy_runs(LocalRuns(workspace), Store(workspace))
        if server:
            try:
                copy_runs(ServerRuns(workspace), Store(workspace))
                read.append(server)
            except ConnectionError as error:
                log.warning("%s The runs that are only there will be copied once it answers.", error)
        workspace.marker.write_json({"version": FORMAT, "servers_read": read})
    except StorageError:
        raise
    except OSError as error:
        raise InputError(
            f"{workspace.root} is from an earlier release, and cannot be brought up to date "
            f"({error.strerror}: {error.filename}). Open a copy of it that you can write in."
        ) from None
