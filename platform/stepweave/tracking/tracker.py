"""Runs, with their metrics and files."""

import json
import logging
import os
import socket
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from stepweave.activity import killed_jobs
from stepweave.addresses import without_secrets
from stepweave.digests import digest
from stepweave.errors import InputError, JobError
from stepweave.private_hooks import move_mlflow_artifacts
from stepweave.storage import DiskLocation, Location
from stepweave.tracking.database import EXPERIMENT, tracking_uri
from stepweave.tracking.runs import (
    BEST,
    HOST,
    JOB,
    KIND,
    MAIN_METRICS,
    NAME,
    PARENT,
    PROCESS,
    PUBLISHED,
    STATUS,
    Run,
    local_runs,
    newest_first,
)
from stepweave.workspace import Workspace, tracking_server

DESCRIBED = "stepweave.description"  # a tag: the digest of the description that we wrote

_KEY, _DESCRIPTION = "stepweave.key", "mlflow.note.content"
LONGEST_TAG = 5000
_VIEW = "stepweave"
_LONGEST_NAME = 250  # of a run. SQLite would take more, and PostgreSQL does not.
# MLflow has no status for a run that was stopped on purpose, so the STATUS tag has the exact word.
_MLFLOW_STATUS = {"finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED", "interrupted": "KILLED"}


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
        killed = killed_jobs(self._workspace)
        for run in self._search(f"tags.`{HOST}` != '' and attributes.status = 'RUNNING'"):
            if run.is_abandoned(killed):
                with suppress(MlflowException):  # on a full disk, `clean` must still start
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
        query = f"workflowType=machine_learning&viewStateShareKey={self._share_view()}"
        return f"{root}/#/experiments/{self.experiment}/runs?{query}"

    def _share_view(self) -> str:
        """Stores a choice of columns, as MLflow's Share button does, and returns its key."""
        jobs = self.job_runs()
        metrics = [name for name in MAIN_METRICS if any(name in run.metrics for run in jobs)]
        columns = [f"metrics.`{name}`" for name in metrics or MAIN_METRICS[:3]]
        columns = [f"tags.`{NAME}`", f"tags.`{BEST}`", *columns]
        view = json.dumps(
            {
                "selectedColumns": columns,
                "columnOrder": columns,
                "columnWidths": dict.fromkeys(columns[:2], 200),
            }
        )
        self._client.set_experiment_tag(self.experiment, f"mlflow.sharedViewState.{_VIEW}", view)
        return _VIEW

    def find(self, key: str) -> Run | None:
        return next(iter(self._search(f"tags.`{_KEY}` = '{key}'")), None)

    def reread(self, run_id: str) -> Run:
        return _as_run(self._client.get_run(run_id))

    def all_runs(self) -> list[Run]:
        """The oldest first. Those that stand for no job may lack their metrics and parameters."""
        return self._search(f"tags.`{KIND}` != ''") if tracking_server() else local_runs(self._workspace)

    def job_runs(self) -> list[Run]:
        """The newest first."""
        if not tracking_server():
            return newest_first(local_runs(self._workspace))
        wanted = [f"tags.`{KIND}` != 'trial'", f"tags.`{JOB}` != ''", f"tags.`{PUBLISHED}` != ''"]
        return newest_first(list({run.id: run for each in wanted for run in self._search(each)}.values()))

    def with_id(self, prefix: str) -> list[Run]:
        """`prefix` must be hexadecimal, as it goes into a query."""
        return self._search(f"attributes.run_id LIKE '{prefix}%'")

    def describe(self, run_id: str, text: str) -> None:
        """A description that a person has written or edited stays."""
        tags, text = self.reread(run_id).tags, text[:LONGEST_TAG]
        if _DESCRIPTION not in tags or tags.get(DESCRIBED) == digest(tags[_DESCRIPTION]):
            self.tag(run_id, {_DESCRIPTION: text, DESCRIBED: digest(text)})

    def move(self, run_id: str, study: str | None) -> None:
        if study:
            self.tag(run_id, {PARENT: study})
        else:
            self._client.delete_tag(run_id, PARENT)

    def delete(self, run_id: str) -> None:
        self._client.delete_run(run_id)

    def open(self, key: str, name: str, params: Mapping[str, Any], tags: Mapping[str, str]) -> Run:
        """The run with this key, made if there is none. It is RUNNING until it is closed."""
        owner = {STATUS: "running", HOST: socket.gethostname(), PROCESS: str(os.getpid())}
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
        self._client.log_batch(run_id, tags=[RunTag(key, value[:LONGEST_TAG]) for key, value in tags.items()])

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

    def log_latest(self, run_id: str, figures: Mapping[str, float]) -> None:
        """For figures that a later job may change. MLflow shows the newest."""
        known = self.reread(run_id).metrics
        self.log_curves(
            run_id, {0: {name: each for name, each in figures.items() if known.get(name) != each}}
        )

    def attach_once(self, run_id: str, file: Location, name: str, twins: Mapping[str, str]) -> None:
        """A server gets no second copy if a run with the tags `twins` has one. The workspace links it."""
        folder, _, base = name.rpartition("/")
        if own := self._own_artifacts(run_id):
            return (own / name).write_copy_of(file)
        others = self._search(" and ".join(f"tags.`{tag}` = '{value}'" for tag, value in twins.items()))
        for other in (other for other in others if other.id != run_id):
            if self.artifact_sizes(other.id, folder).get(base) == file.size():
                return self.tag(run_id, {f"stepweave.{folder}": f"runs:/{other.id}/{name}"})
        return self.attach(run_id, file, folder)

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
        runs: list[Run] = []
        token, order = None, ["attributes.start_time"]
        while True:
            page = self._client.search_runs([self.experiment], condition, order_by=order, page_token=token)
            runs += map(_as_run, page)
            if not (token := page.token):
                return runs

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
    info, data = run.info, run.data
    return Run(info.run_id, info.run_name, data.tags, data.metrics, info.start_time, data.params)
