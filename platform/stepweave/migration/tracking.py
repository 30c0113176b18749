"""Reads the runs that earlier releases kept only in MLflow. Nothing else reads from there."""

import json
import logging
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stepweave.addresses import without_secrets
from stepweave.storage import DiskLocation
from stepweave.tracking import names
from stepweave.tracking.database import EXPERIMENT, tracking_uri
from stepweave.workspace import Workspace, tracking_server

KEY = "stepweave.key"  # a tag that every run had then, and that none gets now
PUBLISHED = "stepweave.record"  # a tag that a job got with its report


@dataclass(frozen=True)
class OldRun:
    id: str
    name: str
    created: int
    ended: int | None
    tags: dict[str, str]
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)


class LocalRuns:
    """Those in the workspace's own database, which today's MLflow may be unable to open."""

    is_shared = False  # with other workspaces

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def runs(self) -> list[OldRun]:
        """The oldest first."""
        database = self._workspace.tracking_database
        if isinstance(database, DiskLocation) and database.exists():
            try:
                return _read_database(database.path)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                    raise OSError(0, "a job is using it", str(database)) from None
        if tracking_server():
            return []
        if self._workspace.trials.children():
            logging.getLogger("stepweave").warning(
                "%s is missing or damaged, and held the runs' names and commands. If the runs are on a "
                "tracking server, set MLFLOW_TRACKING_URI. If not, repeat their jobs, which trains nothing.",
                database,
            )
        return list(self._by_their_artifacts())

    def names(self, run_id: str, folder: str = "") -> list[str]:
        """Of the artifacts in a folder."""
        files = (self._workspace.artifacts / run_id / "artifacts" / folder).children()
        return [f"{folder}/{file.name}".lstrip("/") for file in files if not file.is_folder()]

    def read(self, run_id: str, name: str) -> bytes:
        return (self._workspace.artifacts / run_id / "artifacts" / name).read_bytes()

    def read_json(self, run_id: str, name: str) -> Any:
        """None if it is lost or damaged."""
        if name in self.names(run_id, name.rpartition("/")[0]):
            with suppress(ValueError):
                return json.loads(self.read(run_id, name))
        return None

    def _by_their_artifacts(self) -> Iterator[OldRun]:
        """What is left of the studies and the finished trials without the database."""
        for folder in self._workspace.artifacts.children():
            run_id = folder.name
            tags = {KEY: "", names.STATUS: "finished", names.KIND: "trial", names.PARENT: ""}
            if study := self.read_json(run_id, "study.json"):
                tags |= {names.KIND: study.get("kind", "study"), PUBLISHED: ""}
            elif study := self.read_json(run_id, "progress.json"):
                tags |= {names.KIND: "study", names.STATUS: "interrupted"}
            if trial := self.read_json(run_id, "trial.json"):
                files = (name.removeprefix("scores/") for name in self.names(run_id, "scores"))
                views = [name.removesuffix(".json") for name in files if "+" not in name]
                tags |= {names.TRIAL: trial["trial"]["key"], names.VIEWS: " ".join(views)}
            if study or trial:
                dates = [int(1000 * file.modified) for file in folder.walk()]
                yield OldRun(run_id, study["name"] if study else "trial", min(dates), max(dates), tags)


class ServerRuns(LocalRuns):
    """Those at `MLFLOW_TRACKING_URI`. Any failure there is a `ConnectionError`."""

    is_shared = True

    def runs(self) -> list[OldRun]:
        from mlflow import MlflowClient

        from stepweave.tracking.mirror import search_runs

        with self._failures():
            self._client = MlflowClient(tracking_uri(self._workspace))
            experiment = self._client.get_experiment_by_name(EXPERIMENT)
            if experiment is None:
                return []
            found = search_runs(self._client, experiment.experiment_id, f"tags.`{KEY}` != ''")
        return [
            OldRun(
                run.run_id, run.run_name, run.start_time, run.end_time, data.tags, data.params, data.metrics
            )
            for run, data in ((each.info, each.data) for each in found)
        ]

    def names(self, run_id: str, folder: str = "") -> list[str]:
        """A database without a server kept the artifacts in the workspace."""
        if own := super().names(run_id, folder):
            return own
        with self._failures():
            return [
                file.path for file in self._client.list_artifacts(run_id, folder or None) if not file.is_dir
            ]

    def read(self, run_id: str, name: str) -> bytes:
        with suppress(FileNotFoundError):
            return super().read(run_id, name)
        with self._failures(), tempfile.TemporaryDirectory() as scratch:
            return Path(self._client.download_artifacts(run_id, name, scratch)).read_bytes()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        logging.getLogger("mlflow").setLevel(logging.CRITICAL)
        try:
            yield
        except Exception as error:  # MLflow passes on those of every database and every artifact store
            cause = without_secrets(str(error)).partition("\n")[0][:300].rstrip(".")
            raise ConnectionError(
                f"MLflow at {without_secrets(str(tracking_server()))} failed: {cause}."
            ) from None


def _read_database(database: Path) -> list[OldRun]:
    with closing(sqlite3.connect(database, timeout=20)) as connection:
        rows = connection.execute(
            "SELECT run_uuid, runs.name, start_time, end_time "
            "FROM runs JOIN experiments USING (experiment_id) "
            "WHERE experiments.name = ? AND runs.lifecycle_stage = 'active' ORDER BY start_time",
            [EXPERIMENT],
        )
        runs = {run_id: OldRun(run_id, name, start, end, {}) for run_id, name, start, end in rows}
        for table, part in {"tags": "tags", "params": "params", "latest_metrics": "metrics"}.items():
            for run_id, key, value in connection.execute(f"SELECT run_uuid, key, value FROM {table}"):
                if run_id in runs:
                    getattr(runs[run_id], part)[key] = value
    return [run for run in runs.values() if KEY in run.tags]
