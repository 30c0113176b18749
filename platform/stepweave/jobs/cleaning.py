"""`clean`: what takes a workspace's space, and which of it can go."""

import filecmp
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from stepweave.activity import activities, at_work
from stepweave.errors import InputError
from stepweave.features.remaking import can_be_remade
from stepweave.features.shards import CLEANED, Prepared
from stepweave.jobs.pairing import texts_digest
from stepweave.reports.labels import count
from stepweave.storage import DiskLocation, StoredFile
from stepweave.studies.lookup import CHECKPOINT, TRIAL_FILE, listed_runs, read_all_texts, read_prepared
from stepweave.tracking.naming import find_run
from stepweave.tracking.runs import HOST, JOB, PARENT, PROCESS, TRIAL, Run
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace

_UNFINISHED_FOR = 86_400  # seconds, after which nothing is still writing such a file
_OURS = re.compile(r"[0-9a-f]{24}|\d{8}-\d{6}-[0-9a-f]{4}|[0-9a-f]{32}\.json|.+-[0-9a-f]{8}")
_UNKNOWN_FOR = 7 * 86_400  # seconds, after which a job that cannot be seen is taken to have ended
_HOLDS = {
    "prepared": "preprocessed data, which is rebuilt when needed",
    "embedding_models": "copies of the models of meaning and grounding",
    "logs": "Ray's output",
    "mlflow.db": "MLflow's list of runs",
    "corpora": "the synthetic corpora that jobs generated",
    "reports": "each run's report",
    "trials": "trained models, predictions, and pruned trials' checkpoints",
    "artifacts": "MLflow's files",
    "photos": "photo features, kept because they are slow to compute",
    "embeddings": "vectors for meaning and grounding, also slow to compute",
    "language_models": "the weights that pretrained models build on",
    "judgments": "what people answered, which is never removed",
    "uploads": "what was submitted",
}


@dataclass
class _Removal:
    files: list[StoredFile] = field(default_factory=list)
    links: list[tuple[StoredFile, DiskLocation]] = field(default_factory=list)  # a copy, and its original
    runs: list[Run] = field(default_factory=list)
    adopted: dict[str, str | None] = field(default_factory=dict)  # by a trial's run that stays, its new study
    notes: list[str] = field(default_factory=list)


def clean(given: str | None, workspace: Workspace, dry_run: bool) -> dict[str, Any]:
    if not workspace.exists():
        raise InputError(f"There is no workspace at {workspace.root}. Name one with --workspace DIR.")
    with Tracker(workspace) as tracker, nullcontext() if dry_run else at_work(workspace, is_cleaning=True):
        survey = _Survey(tracker, workspace)
        named = find_run(tracker, given) if given else None
        removal = survey.of_run(named) if named else survey.of_remakeable()
        if named:
            trials = count(len(removal.runs) - 1, "trial")
            removal.notes.insert(
                0, f"{'It would delete' if dry_run else 'Deleted'} {named.job_name} and {trials}."
            )
        if not dry_run:
            _carry_out(removal, tracker, workspace)
    sizes = _by_part(survey.files)
    freed = _by_part(removal.files + [copy for copy, _ in removal.links], only_whole=True)
    return {
        "dry_run": dry_run,
        "bytes": sizes.total(),
        "freed": freed.total(),
        "parts": [
            {"name": name, "bytes": size, "freed": freed[name], "holds": _HOLDS.get(name, "")}
            for name, size in sizes.most_common()
        ],
        "removed_runs": [run.id for run in removal.runs],
        "notes": removal.notes,
    }


class _Survey:
    def __init__(self, tracker: Tracker, workspace: Workspace) -> None:
        self._tracker, self._workspace = tracker, workspace
        self._runs = {run.id: run for run in tracker.all_runs()}
        self.files = list(workspace.root.walk())
        self._below: dict[tuple[str, ...], list[StoredFile]] = {}
        for file in self.files:
            for depth in (1, 2):
                self._below.setdefault(file.parts[:depth], []).append(file)

        jobs = [each for each in activities(workspace) if not each.is_cleaning]
        # Stepweave 0.1 tells of its jobs by their runs alone.
        known = {(each.host, str(each.process)) for each in jobs}
        unknown = [
            run
            for run in self._runs.values()
            if run.is_job and run.status == "running" and JOB not in run.tags
            if (run.tags[HOST], run.tags[PROCESS]) not in known
            and time.time() - run.created / 1000 < _UNKNOWN_FOR
        ]
        self._is_busy = bool(jobs or unknown)
        self._may_need_any = bool(unknown) or any(each.needs is None for each in jobs)
        self._needs = {key for each in jobs for key in each.needs or ()}

    def of_remakeable(self) -> _Removal:
        removal = _Removal(links=list(self._copies()))
        litter = [file for file in self.files if file.is_unfinished]
        litter += (
            file for file in self._in("running") if _OURS.fullmatch(file.parts[1]) and not self._is_busy
        )
        removal.files += (file for file in litter if time.time() - file.modified > _UNFINISHED_FOR)
        if self._is_busy:
            removal.notes.append(
                "A job is running, so files that it may need are kept. Clean again when it has ended."
            )
        else:
            for part in ("logs", "embedding_models"):
                removal.files += (file for name in self._folders(part) for file in self._in(part, name))
        by_key = self._prepared()
        known = {run.tags.get(TRIAL) for run in self._runs.values()}
        has_strangers = not known >= set(self._folders("trials"))  # as when their runs are on another server
        for key in self._unneeded("prepared"):
            shards = [
                f for f in self._in("prepared", key) if f.parts[-1].endswith((".parquet", ".safetensors"))
            ]
            if shards and key not in by_key and has_strangers:
                removal.notes.append(
                    f"prepared/{key} stays, as a model that MLflow does not know may need it."
                )
            elif shards and key in by_key and not can_be_remade(by_key[key]):
                removal.notes.append(
                    f"prepared/{key} stays, as its corpus or its tokeniser has changed since."
                )
            else:
                removal.files += shards
        for key in self._unneeded("trials"):
            removal.files += self._spent_epochs(key)
        removal.files = list(dict.fromkeys(removal.files))
        return removal

    def of_run(self, named: Run) -> _Removal:
        """The run and its trials, but for those that something else lists."""
        if not named.is_job:
            raise InputError(f"{named.id} is one trial of a study. Name the study, to remove it whole.")
        if named.kind not in ("study", "trial", "system"):
            raise InputError(
                f"{named.job_name} is a {named.kind} run, which `clean` does not remove. Name a study."
            )
        if named.status == "running":
            raise InputError(f"{named.job_name} is running. Stop it, and then remove it.")
        if self._may_need_any:
            raise InputError(
                "A job is running that may need these trials. Try again in a minute, or when it ends."
            )
        studies = [run for run in self._runs.values() if run.kind == "study"]
        listed = {study.id: self._listed_by(study) for study in studies}
        own = listed.pop(named.id, set())
        elsewhere = {run_id: study for study, run_ids in listed.items() for run_id in run_ids}
        judged = self._judged([named, *(self._runs[run_id] for run_id in own)])
        if named.id in judged or named.id in elsewhere:
            by = (
                "People have judged"
                if named.id in judged
                else f"{self._runs[elsewhere[named.id]].job_name} lists"
            )
            raise InputError(f"{by} {named.job_name}, so it stays.")

        def is_wanted(run: Run) -> bool:
            return run.id in elsewhere or run.id in judged or run.is_job or run.tags[TRIAL] in self._needs

        trials = [self._runs[run_id] for run_id in sorted(own)]
        removal = _Removal(runs=[*(run for run in trials if not is_wanted(run)), named])
        if kept := list(filter(is_wanted, trials)):
            removal.notes.append(
                f"{len(kept)} of its {len(trials)} trials stay, as other jobs or judgments use them."
            )
            removal.adopted = {
                run.id: elsewhere.get(run.id) for run in kept if run.tags.get(PARENT) == named.id
            }
        gone = {run.id for run in removal.runs}
        staying = {run.tags.get(TRIAL) for run in self._runs.values() if run.id not in gone} | self._needs
        for key in sorted({run.tags[TRIAL] for run in removal.runs if TRIAL in run.tags} - staying):
            removal.files += self._in("trials", key)
        reports = [
            name
            for name in self._folders("reports")
            if name.rpartition("-")[2] in {each[:8] for each in gone}
        ]
        removal.files += (file for name in reports for file in self._in("reports", name))
        removal.files += (file for run in removal.runs for file in self._in("artifacts", run.id))
        if self._tracker.has_server:
            removal.notes.append("The server keeps the files of deleted runs until `mlflow gc` is run on it.")
        return removal

    def _in(self, *parts: str) -> list[StoredFile]:
        return self._below.get(parts, [])

    def _folders(self, part: str) -> list[str]:
        """Those that Stepweave has named. A workspace may also hold the user's own files."""
        names = dict.fromkeys(file.parts[1] for file in self._in(part) if file.parts[2:])
        return [name for name in names if _OURS.fullmatch(name)]

    def _judged(self, runs: Sequence[Run]) -> set[str]:
        """A round knows its two runs by their texts, and is there from before its first judgment."""
        rounds = (file for file in self._in("judgments") if file.parts[-1] == "round.json")
        wanted = {texts for file in rounds for texts in file.location.read_json()["runs"]}
        judged = set()
        for run in runs if wanted else ():
            with suppress(InputError, FileNotFoundError):  # it has no texts
                if wanted.intersection(
                    map(texts_digest, read_all_texts(self._tracker, self._workspace, run))
                ):
                    judged.add(run.id)
        return judged

    def _unneeded(self, part: str) -> list[str]:
        return [] if self._may_need_any else [key for key in self._folders(part) if key not in self._needs]

    def _listed_by(self, study: Run) -> set[str]:
        children = {run.id for run in self._runs.values() if run.tags.get(PARENT) == study.id}
        return children | (listed_runs(self._tracker, study) & self._runs.keys())

    def _prepared(self) -> dict[str, Prepared]:
        """Those that a stored model would be evaluated on."""
        found: dict[str, Prepared] = {}
        for run in (run for run in self._runs.values() if run.kind == "trial" and run.status == "finished"):
            if TRIAL_FILE in self._tracker.artifact_sizes(run.id, ""):
                read_prepared(self._tracker, run.id, self._workspace, found)
        return found

    def _spent_epochs(self, key: str) -> list[StoredFile]:
        """An interrupted trial goes on from its last. A trained or pruned one does not."""
        files = self._in("trials", key)
        epochs = [file for file in files if file.parts[2] == "epochs" and not file.is_unfinished]
        if not epochs or {"trained.json", "model.safetensors"} <= {file.parts[2] for file in files}:
            return epochs
        with suppress(ValueError, KeyError):
            prunings = [file.location.read_json() for file in files if file.parts[2] == "pruned"]
            if max(len(each["history"]) for each in prunings) >= max(int(f.parts[3][:5]) for f in epochs):
                return epochs
        return []

    def _copies(self) -> Iterator[tuple[StoredFile, DiskLocation]]:
        """Stepweave 0.1 copied a model into each of its runs, and so does a copy of the workspace."""
        for run in (run for run in self._runs.values() if TRIAL in run.tags):
            models = [
                file
                for file in self._in("trials", run.tags[TRIAL])
                if file.parts[2:] == ("model.safetensors",)
            ]
            for copy in self._in("artifacts", run.id) if models else ():
                source, place = models[0].location, copy.location
                if "/".join(copy.parts[3:]) != CHECKPOINT or copy.identity == models[0].identity:
                    continue
                if isinstance(source, DiskLocation) and isinstance(place, DiskLocation):
                    with suppress(FileNotFoundError):
                        if filecmp.cmp(source.path, place.path, shallow=False):
                            yield copy, source


def _carry_out(removal: _Removal, tracker: Tracker, workspace: Workspace) -> None:
    """In an order that lets the same command finish what an interruption leaves."""
    records = [file for file in removal.files if file.parts[-1] == "trained.json"]
    artifacts = [file for file in removal.files if file.parts[0] == "artifacts"]
    _remove(records, workspace)  # without its record a trial is untrained, and not damaged
    _remove([file for file in removal.files if file.parts[0] != "artifacts"], workspace)
    for key in {file.parts[1] for file in removal.files if file.parts[0] == "prepared"}:
        (workspace.prepared(key) / CLEANED).write_bytes(b"")
    for copy, source in removal.links:
        copy.location.write_copy_of(source)
    for run_id, study in removal.adopted.items():
        tracker.move(run_id, study)
    for run in removal.runs:
        tracker.delete(run.id)
    _remove(artifacts, workspace)


def _remove(files: Sequence[StoredFile], workspace: Workspace) -> None:
    workspace.root.map(lambda file: file.location.remove(), files)
    for folder in {file.parts[:2] for file in files if file.parts[2:]}:
        (workspace.root / "/".join(folder)).remove_empty_folders()


def _by_part(files: Iterable[StoredFile], only_whole: bool = False) -> Counter[str]:
    """A file of several names counts once. With `only_whole`, it counts if all its names are among these."""
    names: dict[object, list[StoredFile]] = {}
    for file in files:
        names.setdefault(file.identity, []).append(file)
    sizes = Counter[str]()
    for same in names.values():
        if not only_whole or len(same) >= same[0].names:
            sizes[max(file.parts[0] for file in same)] += same[0].size  # trials, rather than artifacts
    return sizes
