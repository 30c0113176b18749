"""Runs, with their metrics and files."""

import json
import logging
import os
import re
import socket
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from stepweave.addresses import without_secrets
from stepweave.errors import InputError, JobError
from stepweave.private_hooks import move_mlflow_artifacts
from stepweave.storage import DiskLocation, Location
from stepweave.tracking.database import EXPERIMENT, tracking_uri
from stepweave.workspace import Workspace, tracking_server

KIND, STATUS = "stepweave.kind", "stepweave.status"

_KEY, _HOST, _PROCESS = "stepweave.key", "stepweave.host", "stepweave.process"
_LONGEST_NAME = 250  # of a run. SQLite would take more, and PostgreSQL does not.
# MLflow has no status for a run that was stopped on purpose, so the STATUS tag has the exact word.
_MLFLOW_STATUS = {"finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED", "interrupted": "KILLED"}


@dataclass(frozen=True)
class Run:
    id: str
    name: str
    tags: Mapping[str, str]
    metrics: Mapping[str, float]  # the latest value of each

    @property
    def kind(self) -> str:
        """study, trial, system, preparation, tagger or judging."""
        return self.tags.get(KIND, "")

    @property
    def status(self) -> str:
        """running, finished, failed, pruned or interrupted."""
        return self.tags.get(STATUS, "")


class Tracker:
    """A context: whichever way it is left, no run that it opened stays RUNNING."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._open: dict[str, bool] = {}  # whether each had finished before

    def __enter__(self) -> Self:
        logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # it logs tracebacks of what it also raises
        self.uri = tracking_uri(self._workspace)
        self.shown_uri = without_secrets(self.uri)
        self.has_server = self.uri.startswith("http")
        try:
            self._client = MlflowClient(self.uri)
            self.experiment = self._find_experiment()
        except MlflowException as error:
            raise self._unusable(error) from None
        for run in self._search(f"tags.`{_HOST}` != '' and attributes.status = 'RUNNING'"):
            if run.tags[_HOST] == socket.gethostname() and not _is_alive(int(run.tags[_PROCESS])):
                self.close(run.id, "interrupted")
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, MlflowException):  # the next job closes its runs
            raise self._unusable(error) from None
        with suppress(MlflowException):
            fate = "failed" if isinstance(error, Exception) else "interrupted"
            for run_id, had_finished in list(self._open.items()):
                self.close(run_id, "finished" if had_finished else fate)

    def page(self, server: str | None = None) -> str:
        """Where a browser finds the runs. Without the query, MLflow shows its menus for tracing."""
        root = (server or self.shown_uri).rstrip("/")
        return f"{root}/#/experiments/{self.experiment}/runs?workflowType=machine_learning"

    def find(self, key: str) -> Run | None:
        return next(iter(self._search(f"tags.`{_KEY}` = '{key}'")), None)

    def reread(self, run_id: str) -> Run:
        return _as_run(self._client.get_run(run_id))

    def get(self, given: str, *kinds: str) -> Run:
        """The run with this id, or whose id starts so. `kinds` are those that the caller can use."""
        is_id = re.fullmatch("[0-9a-f]{6,32}", given)
        found = self._search(f"attributes.run_id LIKE '{given}%'") if is_id else []
        if len(found) == 1 and found[0].kind in kinds:
            return found[0]
        fault = f"There is no run {given!r} in {self.shown_uri}"
        if found:
            fault = f"{given} starts several ids" if found[1:] else f"{given} is a {found[0].kind} run"
        usable = [run for kind in kinds for run in self._search(f"tags.`{KIND}` = '{kind}'")[-5:]]
        latest = "".join(f"\n  {run.id}  {run.name}" for run in usable)
        elsewhere = "unset MLFLOW_TRACKING_URI" if tracking_server() else "name another workspace"
        way_out = f"Give the id of a {' or '.join(kinds)} (six characters will do), or {elsewhere}."
        raise InputError(f"{fault}. {way_out}{latest and ' The latest are:'}{latest}")

    def open(self, key: str, name: str, params: Mapping[str, Any], tags: Mapping[str, str]) -> Run:
        """The run with this key, made if there is none. It is RUNNING until it is closed."""
        owner = {STATUS: "running", _HOST: socket.gethostname(), _PROCESS: str(os.getpid())}
        if run := self.find(key):
            self._client.update_run(run.id, status="RUNNING")
        else:
            self._client.create_run(self.experiment, None, {_KEY: key, **tags, **owner}, name[:_LONGEST_NAME])
            # Another job, or a request that was sent twice, may have made one too. The oldest counts.
            run, *doubles = self._search(f"tags.`{_KEY}` = '{key}'")
            for double in doubles:
                with suppress(MlflowException):  # that job was quicker to remove it
                    self._client.set_terminated(double.id, "KILLED")
                    self._client.delete_run(double.id)
        self._open.setdefault(run.id, run.status == "finished")
        # A parameter can never change, so a run keeps the spelling of the job that made it.
        known = self._client.get_run(run.id).data.params
        new = [
            Param(key, f"[{','.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value))
            for key, value in params.items()
            if value is not None and key not in known
        ]
        self._client.log_batch(run.id, params=new, tags=[RunTag(*tag) for tag in owner.items()])
        return run

    def holds(self, run_id: str) -> bool:
        """Whether this context has opened the run, and has not yet closed it."""
        return run_id in self._open

    def close(self, run_id: str, status: str, tags: Mapping[str, str] | None = None) -> None:
        self.tag(run_id, {**(tags or {}), STATUS: status})
        self._client.set_terminated(run_id, _MLFLOW_STATUS[status])
        self.let_go(run_id)

    def let_go(self, run_id: str) -> None:
        """The run has its status, which leaving this context must not change."""
        self._open.pop(run_id, None)

    def retire(self, run_id: str) -> None:
        """A finished run stays as it is, and its key is free for a new one."""
        self.tag(run_id, {_KEY: "retired"})
        self.close(run_id, "finished")

    def tag(self, run_id: str, tags: Mapping[str, str]) -> None:
        self._client.log_batch(run_id, tags=[RunTag(key, value[:5000]) for key, value in tags.items()])

    def log_curves(self, run_id: str, by_step: Mapping[int, Mapping[str, float]]) -> None:
        now = int(time.time() * 1000)
        points = [
            Metric(key, value, now, step) for step, row in by_step.items() for key, value in row.items()
        ]
        self._client.log_batch(run_id, metrics=points)

    def log_results(self, run_id: str, figures: Mapping[str, float]) -> None:
        """Dated to the run's start: MLflow drops a point that it has, so a repeat doubles none."""
        start = self._client.get_run(run_id).info.start_time
        self._client.log_batch(
            run_id, metrics=[Metric(key, value, start, 0) for key, value in figures.items()]
        )

    def attach(self, run_id: str, file: Location, folder: str | None = None) -> None:
        if own := self._own_artifacts(run_id):
            (own / (folder or "") / file.name).write_bytes(file.read_bytes())
        else:
            with file.on_disk() as path:
                self._client.log_artifact(run_id, str(path), folder)

    def attach_json(self, run_id: str, name: str, document: Mapping[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            (file := DiskLocation(Path(scratch)) / name).write_json(document)
            self.attach(run_id, file, name.rpartition("/")[0] or None)

    def attach_missing(self, run_id: str, files: Mapping[str, Location | bytes]) -> list[str]:
        """Those that the run lacks, or holds in another size. Returns their names."""
        folders = {name.rpartition("/")[0] for name in files}
        sizes = {folder: self.artifact_sizes(run_id, folder) for folder in folders}
        attached = []
        with tempfile.TemporaryDirectory() as scratch:
            for name, file in files.items():
                folder, _, base = name.rpartition("/")
                if isinstance(file, bytes):
                    (Path(scratch) / base).write_bytes(file)
                    file = DiskLocation(Path(scratch) / base)
                if sizes[folder].get(base) != file.size():
                    self.attach(run_id, file, folder or None)
                    attached.append(name)
        return attached

    def artifact_sizes(self, run_id: str, folder: str) -> dict[str, int]:
        """By the file's name."""
        if own := self._own_artifacts(run_id):
            return {file.name: file.size() for file in (own / folder).children() if not file.is_folder()}
        files = self._client.list_artifacts(run_id, folder or None)
        return {file.path.rpartition("/")[2]: file.file_size or 0 for file in files}

    def read_bytes(self, run_id: str, name: str) -> bytes:
        folder, _, base = name.rpartition("/")
        if base not in self.artifact_sizes(run_id, folder):  # a server would be asked for it for minutes
            raise _lost(run_id, name)
        if own := self._own_artifacts(run_id):
            return (own / name).read_bytes()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                return Path(self._client.download_artifacts(run_id, name, scratch)).read_bytes()
            except (OSError, MlflowException):
                raise _lost(run_id, name) from None

    def read_json(self, run_id: str, name: str) -> Any:
        try:
            return json.loads(self.read_bytes(run_id, name))
        except ValueError:
            raise _lost(run_id, name) from None

    def _own_artifacts(self, run_id: str) -> Location | None:
        """In the workspace's own database. MLflow's client would remember where a copied run used to be."""
        return None if tracking_server() else self._workspace.artifacts / run_id / "artifacts"

    def _search(self, condition: str) -> list[Run]:
        """The oldest first, so that jobs which both made a run for one key agree on which counts."""
        found = self._client.search_runs([self.experiment], condition, order_by=["attributes.start_time"])
        return list(map(_as_run, found))

    def _find_experiment(self) -> str:
        if not self._client.get_experiment_by_name(EXPERIMENT):
            # A server places artifacts itself. A database would put them in the current folder.
            artifacts = None if self.has_server else self._workspace.artifacts.uri
            with suppress(MlflowException):  # another job was quicker
                kind = {"mlflow.experimentKind": "custom_model_development"}  # else the UI takes it for GenAI
                return str(self._client.create_experiment(EXPERIMENT, artifacts, kind))
        experiment = self._client.get_experiment_by_name(EXPERIMENT)
        if experiment is None:
            raise MlflowException(f"It does not let us create the experiment {EXPERIMENT!r}")
        if experiment.lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment.experiment_id)
        before, here = experiment.artifact_location, self._workspace.artifacts.uri
        if not tracking_server() and before != here and before.startswith("file:"):
            move_mlflow_artifacts(self.uri, experiment.experiment_id, before, here)
        return str(experiment.experiment_id)

    def _unusable(self, error: MlflowException) -> JobError:
        cause = without_secrets(str(error.message)).splitlines()[0][:300]
        return JobError(
            f"MLflow at {self.shown_uri} failed: {cause}\n"
            "The workspace keeps all finished work. Mend or unset MLFLOW_TRACKING_URI, and run the job again."
        )


def _lost(run_id: str, name: str) -> InputError:
    return InputError(f"Run {run_id} has no readable {name} in MLflow. Run its job again to restore it.")


def _as_run(run: Any) -> Run:
    return Run(run.info.run_id, run.info.run_name, run.data.tags, run.data.metrics)


def _is_alive(process: int) -> bool:
    try:
        os.kill(process, 0)  # signal 0 only asks
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
