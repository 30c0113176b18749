"""Where the records are: a job's in `runs/`, and a trial's in `results/`, each under its key.

A record is small, is replaced whole, and holds its own checksum. Its large values, such as scores and curves,
are in `attachments/`. These are named by their content, so records share them, and they never change.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from stepweave.activity import is_at_work
from stepweave.digests import digest_bytes
from stepweave.evaluation.scores import Scores
from stepweave.runs.records import FoldRecord, Run, Sample, TrialResult
from stepweave.storage import DamagedFile, Location
from stepweave.storage.integrity import readable
from stepweave.workspace import Workspace

_FORMAT = 1
_LARGE = 1000  # bytes of JSON
_ROWS = ("trials", "pooled", "best_per_fold")

log = logging.getLogger("stepweave")


@dataclass
class Store:
    workspace: Workspace
    # By the value's id, which the value beside it keeps taken. A running study is written many times.
    _attached: dict[int, tuple[object, Any]] = field(default_factory=dict)

    def file(self, key: str, is_job: bool) -> Location:
        return (self.workspace.runs if is_job else self.workspace.results) / f"{key}.json"

    def read(self, key: str, is_job: bool, brief: bool = False) -> Run:
        """A `brief` record lacks the large values, and is quick to read."""
        run = self._from_json(self._document(self.file(key, is_job)), brief)
        if run.owner and is_at_work(self.workspace, run.owner):
            return run
        trials = [replace(each, status=each.status.replace("running", "interrupted")) for each in run.trials]
        return replace(run, owner="", trials=trials)

    def whole(self, brief: Run) -> Run:
        return self.read(brief.key, brief.is_job)

    def find(self, key: str, is_job: bool) -> Run | None:
        """For a job that is about to write it anew. Of a damaged record, it gives what is left."""
        try:
            return self.read(key, is_job)
        except FileNotFoundError:
            return None
        except DamagedFile as damage:
            log.warning("%s is damaged, so it is made again.", damage.args[0])
        with suppress(DamagedFile):
            return replace(self.read(key, is_job, brief=True), status="interrupted", has_ended=False)
        return None

    def jobs(self) -> list[Run]:
        """Brief, and the newest first."""
        return sorted(self._all(is_job=True), key=lambda run: -run.started)

    def trials(self) -> list[Run]:
        """Brief."""
        return self._all(is_job=False)

    def write(self, run: Run) -> None:
        self.file(run.key, run.is_job).write_bytes(self._encoded(run))

    def create(self, run: Run) -> bool:
        """Whether it was the first with its key. Of several jobs at once, one is."""
        self.add_id(run.run_id, run.key)
        try:
            self.file(run.key, run.is_job).create(self._encoded(run))
        except FileExistsError:
            return False
        return True

    def add_id(self, run_id: str, key: str) -> None:
        """The file's name says it all, so one listing gives every id."""
        (self.workspace.ids / f"{run_id}.{key}").write_bytes(b"")

    def ids(self) -> dict[str, str]:
        """The key for each run's id, and for each id that MLflow has given a run since."""
        names = (file.name.partition(".") for file in self.workspace.ids.children())
        return {run_id: key for run_id, _, key in names if run_id and key}

    def attach(self, data: bytes) -> str:
        name = digest_bytes(data)
        try:
            self.attachment(name)
        except DamagedFile:
            (self.workspace.attachments / name).write_bytes(data)
        return name

    def attachment(self, name: str) -> bytes:
        file = self.workspace.attachments / name
        with suppress(FileNotFoundError):
            if digest_bytes(data := file.read_bytes()) == name:
                return data
        raise DamagedFile(file)

    def attachments_of(self, run: Run) -> set[str]:
        document = self._document(self.file(run.key, run.is_job))
        large = (holder[name] for holder, name in _large_values(document))
        return {each for each in (*large, run.optuna) if each and isinstance(each, str)}

    def plan_of(self, run: Run) -> dict[str, Any] | None:
        plan = self._document(self.file(run.key, run.is_job))["plan"]
        return dict(json.loads(self.attachment(plan))) if isinstance(plan, str) else plan

    def views_of(self, run: Run) -> set[str]:
        """The names of its scores, which a brief record lacks."""
        rows = self._document(self.file(run.key, run.is_job))["trials"]
        return {view for row in rows for view in row["scores"]}

    def _all(self, is_job: bool) -> list[Run]:
        def read(file: Location) -> Run | None:
            try:
                return self.read(file.name.removesuffix(".json"), is_job, brief=True)
            except FileNotFoundError:  # `clean` has just removed it
                return None
            except DamagedFile as damage:
                log.warning("%s is damaged. Restore it, or delete it and run its job again.", damage.args[0])
                return None

        folder = self.workspace.runs if is_job else self.workspace.results
        files = [file for file in folder.children() if is_record(file.name)]
        return list(filter(None, folder.map(read, files)))

    def _encoded(self, run: Run) -> bytes:
        document: dict[str, Any] = vars(run) | {
            "folds": list(map(vars, run.folds)),
            "floors": {name: dict(views) for name, views in run.floors.items()},
        }
        for rows in _ROWS:
            document[rows] = [vars(trial) | {"scores": dict(trial.scores)} for trial in document[rows]]
        for holder, name in _large_values(document):
            holder[name] = self._small_or_attached(holder[name])
        return _json({"version": _FORMAT, "checksum": digest_bytes(_json(document)), "run": document})

    def _small_or_attached(self, value: object) -> Any:
        if id(value) not in self._attached:
            data = _json(value)
            self._attached[id(value)] = value, self.attach(data) if len(data) > _LARGE else json.loads(data)
        return self._attached[id(value)][1]

    def _document(self, file: Location) -> dict[str, Any]:
        with suppress(KeyError, TypeError, ValueError):
            stored = readable(file.read_json(), _FORMAT, file)
            if digest_bytes(_json(stored["run"])) == stored["checksum"]:
                return dict(stored["run"])
        raise DamagedFile(file)

    def _from_json(self, document: dict[str, Any], brief: bool) -> Run:
        places = [(holder, name) for holder, name in _large_values(document) if isinstance(holder[name], str)]
        if brief:
            for holder, name in places:
                del holder[name]
        else:
            contents = self.workspace.attachments.map(self.attachment, [each[name] for each, name in places])
            for (holder, name), data in zip(places, contents, strict=True):
                holder[name] = json.loads(data)
        return run_from_json(document)


def is_record(name: str) -> bool:
    key, _, ending = name.partition(".")
    return ending == "json" and len(key) == len(digest_bytes(b"")) and key.isalnum()


def run_from_json(document: dict[str, Any]) -> Run:
    def views(by_view: dict[str, Any]) -> dict[str, Scores]:
        return {view: Scores.from_json(scores) for view, scores in by_view.items()}

    parts: dict[str, Any] = {
        rows: [TrialResult(**row | {"scores": views(row["scores"])}) for row in document.get(rows, ())]
        for rows in _ROWS
    } | {
        "floors": {name: views(by_view) for name, by_view in document["floors"].items()},
        "references": document.get("references") and Scores.from_json(document["references"]),
        "samples": [Sample(**sample) for sample in document.get("samples", ())],
        "folds": [FoldRecord(**fold) for fold in document.get("folds", ())],
    }
    return Run(**document | parts)


def _large_values(document: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """The places of those that may be large: a mapping, and a name in it."""
    rows = [row for each in _ROWS for row in document[each]]
    yield from ((document, name) for name in ("plan", "references", "samples", "snapshot", "domains"))
    yield from ((row, "history") for row in rows)
    for by_view in (*(row["scores"] for row in rows), *document["floors"].values()):
        yield from ((by_view, view) for view in by_view)


def _json(value: object) -> bytes:
    def plain(each: Scores | Sample) -> dict[str, Any]:
        return each.to_json() if isinstance(each, Scores) else vars(each)

    return json.dumps(value, default=plain, allow_nan=False).encode()
