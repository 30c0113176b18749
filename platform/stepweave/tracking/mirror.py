"""Copies the workspace's runs into MLflow. No command reads a result back from there.

So MLflow may fail at any moment. The job then goes on, and a later one copies what is missing.
"""

import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.entities import Run as MlflowRun
from mlflow.exceptions import MlflowException

from stepweave.addresses import without_secrets
from stepweave.digests import digest
from stepweave.private_hooks import move_mlflow_artifacts
from stepweave.runs.records import CHECKPOINT, MAIN_FIGURES, Run, prefixed
from stepweave.runs.store import Store
from stepweave.storage import DamagedFile, Location
from stepweave.storage.integrity import read_checked
from stepweave.tracking import names
from stepweave.tracking.database import EXPERIMENT, check_tracking, tracking_uri
from stepweave.workspace import tracking_server

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_TAG, _LONGEST_NAME = 5000, 250  # SQLite would take longer names, and PostgreSQL does not
_VIEW = "stepweave"
_RETRY_AFTER = 60  # seconds
# MLflow has no status for a run that was stopped on purpose, so a tag has the exact word.
_STATUS = {"finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED", "interrupted": "KILLED"}


def _if_up(method: Callable[Concatenate["Mirror", P], T]) -> Callable[Concatenate["Mirror", P], T | None]:
    @wraps(method)
    def guarded(mirror: "Mirror", /, *arguments: P.args, **options: P.kwargs) -> T | None:
        if mirror.uri is None:
            return None
        try:
            return method(mirror, *arguments, **options)
        except Exception as error:  # MLflow passes on those of every database and every artifact store
            mirror.give_up(error)
            return None

    return guarded


class Mirror:
    def __init__(self, store: Store) -> None:
        self._store, self._workspace = store, store.workspace
        self.uri: str | None = None  # while it is up
        self.failure: str | None = None
        self._ids: dict[str, str] = {}  # MLflow's, by the run's key
        self._unpushed: dict[tuple[str, bool], Run] = {}

    def connect(self) -> None:
        check_tracking()
        logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # it logs tracebacks of what it also raises
        self._ids = {}
        try:
            if uri := tracking_uri(self._workspace):
                self._client = MlflowClient(uri)
                self._experiment = self._find_experiment(uri)
            self.uri, self.failure = uri, None
        except Exception as error:
            self.give_up(error)

    def give_up(self, error: Exception) -> None:
        place = without_secrets(tracking_server() or str(self._workspace.tracking_database))
        cause = (without_secrets(str(error)).splitlines() or [type(error).__name__])[0][:300].rstrip(".")
        self.uri, self.failure = None, f"MLflow at {place} failed: {cause}."
        self._failed_at = time.monotonic()

    @_if_up
    def new_id(self, run: Run) -> str:
        """A run takes its id from MLflow, so that MLflow's own client finds it."""
        self._ids[run.key] = self._create(run, {})
        return self._ids[run.key]

    @_if_up
    def discard(self, run: Run) -> None:
        """Another job was quicker to make a run for this key."""
        self._delete(self._ids.pop(run.key))

    @_if_up
    def delete(self, run: Run) -> None:
        if known := self._find(run):
            self._client.delete_run(known.info.run_id)

    def push(self, run: Run) -> None:
        """Adds whatever MLflow lacks of it, now or once MLflow is up again."""
        self._unpushed[run.key, run.is_job] = run
        self._retry()
        self._push_all()

    def push_curves(self, run: Run, history: Sequence[dict[str, float]]) -> None:
        self._retry()
        self._push_all()
        self._push_curves(run, history)

    @_if_up
    def catch_up(self) -> None:
        """Pushes each job that MLflow lacks or has in an earlier state. What was deleted there stays so."""
        found = self._search(f"tags.`{names.JOB}` != ''", ViewType.ALL)
        known = {each.data.tags.get(names.RUN_ID, each.info.run_id): each for each in reversed(found)}
        behind = [job for job in reversed(self._store.jobs()) if self._is_behind(known.get(job.run_id), job)]
        if not behind:
            return
        keys = {job.key for job in behind}
        listed = keys | {trial.run_key for job in behind for trial in job.trials}
        trials = [each for each in self._store.trials() if each.key in listed or each.parent in {*keys, ""}]
        for run in (*trials, *behind):  # the jobs last, so that they stay behind until all is there
            with suppress(FileNotFoundError, DamagedFile):  # the job that reads it tells of the damage
                if (mirrored := self._find_or_create(run)).info.lifecycle_stage != "deleted":
                    self._update(mirrored, self._store.whole(run))

    @_if_up
    def page(self, server: str | None = None) -> str:
        """Where a browser finds the runs. It stores a view of them, as MLflow's Share button does."""
        view = json.dumps(names.first_view(self._store.jobs()))
        self._client.set_experiment_tag(self._experiment, f"mlflow.sharedViewState.{_VIEW}", view)
        root = (server or without_secrets(str(self.uri))).rstrip("/")
        # Without the first of these, MLflow shows its menus for tracing.
        query = f"workflowType=machine_learning&viewStateShareKey={_VIEW}"
        return f"{root}/#/experiments/{self._experiment}/runs?{query}"

    def _retry(self) -> None:
        if self.failure and time.monotonic() - self._failed_at > _RETRY_AFTER:
            self.connect()

    @_if_up
    def _push_all(self) -> None:
        for place, run in sorted(self._unpushed.items(), key=lambda each: each[1].is_job):
            known = self._find_or_create(run)
            if known.info.lifecycle_stage == "deleted":
                self._client.restore_run(known.info.run_id)
            self._update(known, run)
            del self._unpushed[place]

    @_if_up
    def _push_curves(self, run: Run, history: Sequence[dict[str, float]]) -> None:
        self._log_curves(self._find_or_create(run), history)

    def _is_behind(self, known: MlflowRun | None, job: Run) -> bool:
        if known is None:
            return True
        if job.owner or known.info.lifecycle_stage == "deleted":  # a running job pushes its own
            return False
        name, version = names.version_tag(job)
        folder = self._own_artifacts(known.info.run_id)
        return known.data.tags.get(name) != version or bool(job.files and folder and not folder.exists())

    def _update(self, known: MlflowRun, run: Run) -> None:
        mlflow_id, (name, version) = known.info.run_id, names.version_tag(run)
        is_changed = known.data.tags.get(name) != version
        self._add_files(mlflow_id, run, is_changed)
        if not is_changed:
            return
        if not run.is_job:
            self._log_curves(known, run.trials[0].history)
        # MLflow shows a metric's value at its highest step, and lists metrics in the order that they came.
        now, step = int(time.time() * 1000), int(run.figures.get("reports", 0))
        figures = {key: run.figures[key] for key in MAIN_FIGURES if key in run.figures} | run.figures
        self._client.log_batch(
            mlflow_id,
            [
                Metric(key, each, now, step)
                for key, each in figures.items()
                if known.data.metrics.get(key) != each
            ],
            [Param(key, each) for key, each in run.params.items() if key not in known.data.params],
            [RunTag(key, each[:_LONGEST_TAG]) for key, each in self._changed_tags(known, run).items()],
        )
        if not run.is_job and not run.parent and names.PARENT in known.data.tags:
            self._client.delete_tag(mlflow_id, names.PARENT)
        if run.owner:
            self._client.update_run(mlflow_id, status="RUNNING")
        elif known.info.status != _STATUS[run.status]:
            self._client.set_terminated(mlflow_id, _STATUS[run.status], run.ended or None)
        self._client.set_tag(mlflow_id, name, version)

    def _changed_tags(self, known: MlflowRun, run: Run) -> dict[str, str]:
        there = known.data.tags
        tags = names.provenance(run) | there | names.tags_of(run)
        if run.is_job:
            tags[names.RUN_NAME] = run.name[:_LONGEST_NAME]
        if run.parent:
            with suppress(FileNotFoundError, DamagedFile):
                tags[names.PARENT] = self._ids.get(run.parent) or self._parent_id(run.parent)
        # A description that a person has written or edited stays, and a job's takes the place of its trial's.
        is_ours = names.DESCRIPTION not in there or there.get(names.DESCRIBED) == digest(
            there[names.DESCRIPTION]
        )
        if run.description and is_ours and (run.is_job or names.JOB not in there):
            text = run.description[:_LONGEST_TAG]
            tags |= {names.DESCRIPTION: text, names.DESCRIBED: digest(text)}
        return {key: each for key, each in tags.items() if there.get(key, "") != each}

    def _parent_id(self, key: str) -> str:
        return str(self._find_or_create(self._store.read(key, is_job=True, brief=True)).info.run_id)

    def _log_curves(self, known: MlflowRun, history: Sequence[dict[str, float]]) -> None:
        """They have a prefix, as `val/loss` is the kept epoch's and MLflow shows a curve's last value."""
        now, points = int(time.time() * 1000), []
        for row in (row for row in history if row["epoch"] > known.data.metrics.get("epochs", -1)):
            curves = prefixed(
                "curve", {key: each for key, each in row.items() if key not in ("epoch", "hidden")}
            )
            step = int(row["epoch"])
            points += [Metric(key, each, now, step) for key, each in ({"epochs": step} | curves).items()]
        if points:
            self._client.log_batch(known.info.run_id, metrics=points)

    def _add_files(self, mlflow_id: str, run: Run, is_changed: bool) -> None:
        """They are copies, so that editing an artifact cannot damage a result."""
        scores = (
            {} if run.is_job else {f"scores/{view}.json": each for view, each in run.trials[0].scores.items()}
        )
        folders = {name.rpartition("/")[0] for name in (*scores, *run.files)}
        sizes = {name: size for folder in folders for name, size in self._artifacts(mlflow_id, folder)}
        for name in (name for name in scores if is_changed or name not in sizes):
            self._upload(mlflow_id, name, json.dumps(scores[name].to_json()).encode())
        for name, path in run.files.items():
            with suppress(FileNotFoundError, DamagedFile):  # the job that needs it tells, or makes it again
                file = self._workspace.root / path
                if sizes.get(name) == file.size() and not (is_changed and run.is_job):
                    continue
                if name != CHECKPOINT or not self._points_to_its_model(mlflow_id, run, file.size()):
                    self._upload(mlflow_id, name, read_checked(file))

    def _points_to_its_model(self, mlflow_id: str, run: Run, size: int) -> bool:
        """Runs that only decode or score differently share one copy."""
        for other in self._search(f"tags.`{names.TRIAL}` = '{run.trials[0].key}'"):
            other_id, is_alike = (
                other.info.run_id,
                other.data.metrics.get("val/loss") == run.figures["val/loss"],
            )
            if is_alike and (CHECKPOINT, size) in self._artifacts(other_id, CHECKPOINT.partition("/")[0]):
                self._client.set_tag(mlflow_id, names.CHECKPOINT_OF, f"runs:/{other_id}/{CHECKPOINT}")
                return True
        return False

    def _artifacts(self, mlflow_id: str, folder: str) -> Iterator[tuple[str, int]]:
        """Their paths and sizes."""
        if own := self._own_artifacts(mlflow_id):
            files = (file for file in (own / folder).children() if not file.is_folder())
            return ((f"{folder}/{file.name}".lstrip("/"), file.size()) for file in files)
        return (
            (file.path, file.file_size or 0)
            for file in self._client.list_artifacts(mlflow_id, folder or None)
        )

    def _upload(self, mlflow_id: str, name: str, data: bytes) -> None:
        if own := self._own_artifacts(mlflow_id):
            return (own / name).write_bytes(data)
        folder, _, base = name.rpartition("/")
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch) / base).write_bytes(data)
            self._client.log_artifact(mlflow_id, str(file), folder or None)
        return None

    def _own_artifacts(self, mlflow_id: str) -> Location | None:
        """Of the workspace's own database. MLflow's client would remember where a copied run used to be."""
        return None if tracking_server() else self._workspace.artifacts / mlflow_id / "artifacts"

    def _find(self, run: Run) -> MlflowRun | None:
        known: MlflowRun | None
        try:
            known = self._client.get_run(self._ids.get(run.key, run.run_id))
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            known = next(iter(self._with_our_id(run)), None)
        if known:
            self._ids[run.key] = known.info.run_id
        return known

    def _find_or_create(self, run: Run) -> MlflowRun:
        if known := self._find(run):
            return known
        self._store.add_id(self._create(run, {names.RUN_ID: run.run_id}), run.key)
        # Another job, or a request that was sent twice, may have made one too. The oldest counts.
        known, *doubles = self._with_our_id(run)
        for double in doubles:
            self._delete(double.info.run_id)
        self._ids[run.key] = known.info.run_id
        return known

    def _with_our_id(self, run: Run) -> list[MlflowRun]:
        found = self._search(f"tags.`{names.RUN_ID}` = '{run.run_id}'", ViewType.ALL)
        return sorted(found, key=lambda each: each.info.lifecycle_stage == "deleted")

    def _create(self, run: Run, tags: dict[str, str]) -> str:
        name = run.name[:_LONGEST_NAME]
        created = self._client.create_run(self._experiment, run.created, tags | {names.KIND: run.kind}, name)
        return str(created.info.run_id)

    def _delete(self, mlflow_id: str) -> None:
        with suppress(MlflowException):  # another job was quicker
            self._client.set_terminated(mlflow_id, "KILLED")
            self._client.delete_run(mlflow_id)

    def _search(self, condition: str, view: Any = ViewType.ACTIVE_ONLY) -> list[MlflowRun]:
        return search_runs(self._client, self._experiment, condition, view)

    def _find_experiment(self, uri: str) -> str:
        here = self._workspace.artifacts.uri
        if not self._client.get_experiment_by_name(EXPERIMENT):
            # A server places artifacts itself. A database would put them in the current folder.
            artifacts = None if uri.startswith("http") else here
            with suppress(MlflowException):  # another job was quicker
                kind = {"mlflow.experimentKind": "custom_model_development"}  # else the UI takes it for GenAI
                return str(self._client.create_experiment(EXPERIMENT, artifacts, kind))
        experiment = self._client.get_experiment_by_name(EXPERIMENT)
        if experiment is None:
            raise MlflowException(f"It does not let us create the experiment {EXPERIMENT!r}")
        if experiment.lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment.experiment_id)
        before = experiment.artifact_location
        if not tracking_server() and before != here and before.startswith("file:"):
            move_mlflow_artifacts(uri, experiment.experiment_id, before, here)
        return str(experiment.experiment_id)


def search_runs(
    client: MlflowClient, experiment: str, condition: str, view: Any = ViewType.ACTIVE_ONLY
) -> list[MlflowRun]:
    """The oldest first."""
    runs: list[MlflowRun] = []
    token = None
    while True:
        page = client.search_runs([experiment], condition, view, order_by=["start_time"], page_token=token)
        runs += page
        if not (token := page.token):
            return runs
