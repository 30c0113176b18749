"""`clean`: what takes a workspace's space, and which of it can go.

A file goes only if something records it as Stepweave's: a checksum, a report's list of files, or a run.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from stepweave.activity import activities, at_work, read_activity
from stepweave.errors import InputError
from stepweave.evaluation.predictions import read_predictions
from stepweave.features.remaking import can_be_remade
from stepweave.features.shards import CLEANED, Prepared
from stepweave.jobs.pairing import texts_digest
from stepweave.reports.folder import written_files
from stepweave.reports.labels import count
from stepweave.runs.naming import report_folder
from stepweave.runs.records import SCORED_KINDS, TEST_TEXTS, Run
from stepweave.runs.store import Store, is_record
from stepweave.storage import DamagedFile, Location, StoredFile
from stepweave.storage.integrity import OwnFile, own_files, read_checked_json, write_checked
from stepweave.storage.location import RECORDS
from stepweave.training.trial import Trial
from stepweave.workspace import tracking_server

_UNFINISHED_FOR = 86_400  # seconds, after which nothing is still writing such a file
_SHARDS = (".parquet", ".safetensors")
_HOLDS = {
    "prepared": "preprocessed data, which is rebuilt when needed",
    "embedding_models": "copies of the models of meaning and grounding",
    "logs": "Ray's output",
    "mlflow.db": "MLflow's copy of the runs",
    "corpora": "the synthetic corpora that jobs generated",
    "reports": "each run's report",
    "trials": "trained models, predictions, and pruned trials' checkpoints",
    "runs": "each job's record",
    "results": "each trial's record",
    "attachments": "the runs' scores and curves",
    "artifacts": "MLflow's copies of models, predictions and reports",
    "photos": "photo features, kept because they are slow to compute",
    "embeddings": "vectors for meaning and grounding, also slow to compute",
    "language_models": "the weights that pretrained models build on",
    "judgments": "what judges answered, which is never removed",
    "answers": "what served models answered, which is never removed",
    "uploads": "what was submitted",
}


@dataclass
class _Removal:
    files: list[StoredFile] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    records: list[StoredFile] = field(default_factory=list)  # of those runs
    adopted: list[Run] = field(default_factory=list)  # trials that stay, each with its new study
    notes: list[str] = field(default_factory=list)


def clean(store: Store, named: Run | None, dry_run: bool) -> dict[str, Any]:
    with nullcontext() if dry_run else at_work(store.workspace, is_cleaning=True):
        survey = _Survey(store)
        removal = survey.of_run(named) if named else survey.of_remakeable()
        if named:
            trials = count(sum(run.key != named.key for run in removal.runs), "trial")
            removal.notes.insert(
                0, f"{'It would delete' if dry_run else 'Deleted'} {named.name} and {trials}."
            )
        if not dry_run:
            _carry_out(removal, store)
    files = list(dict.fromkeys(removal.files + removal.records))
    sizes, freed = _by_part(survey.files.values()), _by_part(files)
    return {
        "dry_run": dry_run,
        "bytes": sizes.total(),
        "freed": freed.total(),
        "parts": [
            {"name": name, "bytes": size, "freed": freed[name], "holds": _HOLDS.get(name, "")}
            for name, size in sizes.most_common()
        ],
        "paths": sorted("/".join(file.parts) for file in files if RECORDS not in file.parts),
        "removed_runs": list(dict.fromkeys(run.run_id for run in removal.runs)),
        "notes": removal.notes,
    }


class _Survey:
    def __init__(self, store: Store) -> None:
        self._store, self._workspace = store, store.workspace
        # These come first: a job that ends meanwhile is then among them, or its records are complete.
        self._running = [each for each in activities(self._workspace) if not each.is_cleaning]
        self._may_need_any = any(each.needs is None for each in self._running)
        self._needs = {key for each in self._running for key in each.needs or ()}
        self._jobs, self._trials = store.jobs(), {run.key: run for run in store.trials()}
        self.files = {file.parts: file for file in self._workspace.root.walk()}
        self._own: dict[tuple[str, ...], list[OwnFile]] = {}  # by the first one and two parts of their paths
        for own in own_files(self._workspace.root):
            for depth in (1, 2):
                self._own.setdefault(own.parts[:depth], []).append(own)
        records = [parts for parts in self.files if parts[0] in ("runs", "results") and is_record(parts[-1])]
        self._has_damage = len(records) > len(self._jobs) + len(self._trials)

    def of_remakeable(self) -> _Removal:
        litter = [file for file in self.files.values() if file.is_unfinished or self._is_ended_job(file)]
        removal = _Removal([file for file in litter if time.time() - file.modified > _UNFINISHED_FOR])
        if self._running:
            removal.notes.append(
                "A job is running, so files that it may need are kept. Clean again when it has ended."
            )
        else:
            removal.files += _with_checksums([*self._in("logs"), *self._in("embedding_models")])
            removal.files += self._attachments_without([])
        by_key = self._prepared()
        listed = {run.trials[0].key for run in self._trials.values()}
        has_strangers = not listed.issuperset(self._folders("trials"))
        for key in self._unneeded("prepared"):
            shards = [own for own in self._in("prepared", key) if own.parts[-1].endswith(_SHARDS)]
            if shards and key not in by_key and has_strangers:
                removal.notes.append(f"prepared/{key} stays, as a model that no run lists may need it.")
            elif shards and key in by_key and not can_be_remade(by_key[key]):
                removal.notes.append(
                    f"prepared/{key} stays, as its corpus or its tokeniser has changed since."
                )
            else:
                removal.files += _with_checksums(shards)
        for key in self._unneeded("trials"):
            removal.files += _with_checksums(self._spent_epochs(key))
        return removal

    def of_run(self, named: Run) -> _Removal:
        """The run and its trials, but for those that something else uses."""
        self._require_removable(named)
        others = [job for job in self._jobs if job.key != named.key]
        users = {key: job for job in reversed(others) for key in self._trials_of(job)}
        trials = [self._trials[key] for key in self._trials_of(named)]
        judged = self._judged([named, *trials])
        if named.key in judged or named.key in users:
            by = "A round of judging has" if named.key in judged else f"{users[named.key].name} lists"
            raise InputError(f"{by} {named.name}, so it stays.")

        kept = [run for run in trials if run.key in users.keys() | judged or run.trials[0].key in self._needs]
        removal = _Removal(runs=[*(run for run in trials if run not in kept), named])
        if kept:
            removal.notes.append(
                f"{len(kept)} of its {len(trials)} trials stay, as other jobs or judgments use them."
            )
        for run in (run for run in kept if run.parent == named.key):
            studies = (job.key for job in others if job.kind == "study" and run.key in self._trials_of(job))
            removal.adopted.append(replace(self._store.whole(run), parent=next(studies, "")))
        gone = {run.key for run in removal.runs}
        models = {run.trials[0].key for run in removal.runs if not run.is_job}
        sharing = [
            run for run in self._trials.values() if run.key not in gone and run.trials[0].key in models
        ]
        removal.adopted += [self._store.whole(run) for run in sharing if run.parent != named.key]
        for key in sorted(models - {run.trials[0].key for run in sharing} - self._needs):
            removal.files += _with_checksums(self._in("trials", key))
        for name in sorted(_pooled_texts([named]) - _pooled_texts(others)):
            removal.files += _with_checksums(self._in("predictions", f"{name}.jsonl"))
        for run in removal.runs:
            removal.files += self._found(written_files(report_folder(run, self._workspace)))
            removal.records += self._found([self._store.file(run.key, run.is_job)])
        removal.files += self._artifacts(removal.runs)
        removal.records += self._found(
            self._workspace.ids / f"{run_id}.{key}"
            for run_id, key in self._store.ids().items()
            if key in gone
        )
        removal.records += [] if self._running else self._attachments_without(removal.runs)
        if (tracking_server() or "").startswith("http"):
            removal.notes.append("The server keeps the files of deleted runs until `mlflow gc` is run on it.")
        return removal

    def _require_removable(self, named: Run) -> None:
        if not named.is_job:
            raise InputError(f"{named.run_id} is one trial of a study. Name the study, to remove it whole.")
        if named.kind not in SCORED_KINDS:
            raise InputError(
                f"{named.name} is a {named.kind} run, which `clean` does not remove. Name a study."
            )
        if any(job.key == named.key and job.owner for job in self._jobs):
            raise InputError(f"{named.name} is running. Stop it, and then remove it.")
        if self._may_need_any:
            raise InputError(
                "A job is running that may need these trials. Try again in a minute, or when it ends."
            )
        if self._has_damage:
            raise InputError("A damaged record may list these trials. Restore it, or delete it.")

    def _trials_of(self, job: Run) -> list[str]:
        """The keys of their runs. A study that was killed may not have listed its last."""
        children = (run.key for run in self._trials.values() if run.parent == job.key)
        keys = dict.fromkeys([job.key, *(trial.run_key for trial in job.trials), *children])
        return [key for key in keys if key in self._trials]

    def _in(self, *parts: str) -> list[OwnFile]:
        return self._own.get(parts, [])

    def _folders(self, part: str) -> list[str]:
        return list(dict.fromkeys(own.parts[1] for own in self._in(part) if own.file and own.parts[2:]))

    def _unneeded(self, part: str) -> list[str]:
        return [] if self._may_need_any else [key for key in self._folders(part) if key not in self._needs]

    def _found(self, files: Iterable[Location]) -> list[StoredFile]:
        """Those that are there, each with any checksums."""
        found = []
        for parts in (tuple(self._workspace.path_of(file).split("/")) for file in files):
            found += [self.files[parts]] if parts in self.files else []
            found += (record for own in self._in(*parts[:2]) if own.parts == parts for record in own.records)
        return found

    def _is_ended_job(self, file: StoredFile) -> bool:
        activity = read_activity(file.location) if file.parts[0] == "running" else None
        return bool(activity and activity.is_over)

    def _artifacts(self, runs: Sequence[Run]) -> list[StoredFile]:
        """The copies that MLflow was given."""
        ids, files = self._store.ids(), []
        for run in runs:
            views = self._store.views_of(run)
            for run_id in (run_id for run_id, key in ids.items() if key == run.key):
                folder = self._workspace.artifacts / run_id / "artifacts"
                files += [folder / name for name in (*run.files, *(f"scores/{view}.json" for view in views))]
        return self._found(files)

    def _attachments_without(self, gone: Sequence[Run]) -> Iterator[StoredFile]:
        """Those that no other run holds."""
        staying = [run for run in (*self._jobs, *self._trials.values()) if run not in gone]
        held = {name for run in staying for name in self._store.attachments_of(run)}
        for parts, file in self.files.items() if not self._has_damage else ():
            if parts[0] == "attachments" and parts[1] not in held:
                with suppress(DamagedFile):  # its name is not its digest, so it may be the user's
                    self._store.attachment("/".join(parts[1:]))
                    yield file

    def _judged(self, runs: Sequence[Run]) -> set[str]:
        """A round knows its two runs by their texts, and is there from before its first judgment."""
        rounds = (file for parts, file in self.files.items() if parts[::2] == ("judgments", "round.json"))
        wanted = {texts for file in rounds for texts in _judged_texts(file.location)}
        # A round's own run knows them too, even if their texts are lost.
        named = {run_id for job in self._jobs if job.kind == "judging" for run_id in job.params.values()}
        judged = {run.key for run in runs if run.run_id in named}
        for run in runs if wanted else ():
            files = [self._workspace.predictions(name) for name in _pooled_texts([run])]
            files += [self._workspace.root / run.files[TEST_TEXTS]] if TEST_TEXTS in run.files else []
            if any(texts_digest(read_predictions(file)) in wanted for file in files if file.exists()):
                judged.add(run.key)
        return judged

    def _prepared(self) -> dict[str, Prepared]:
        """Those that a stored model would be evaluated on, by key."""
        plans = (self._store.plan_of(run) for run in self._trials.values())
        shards = [Trial.from_json(plan, self._workspace).prepared for plan in plans if plan]
        return {each.key: each for prepared in shards for each in (prepared, prepared.trained_on) if each}

    def _spent_epochs(self, key: str) -> list[OwnFile]:
        """An interrupted trial goes on from its last. A trained or pruned one does not."""
        files = [own for own in self._in("trials", key) if own.file]
        epochs = [own for own in files if own.parts[2] == "epochs"]
        if not epochs or {"trained.json", "model.safetensors"} <= {own.parts[2] for own in files}:
            return epochs
        with suppress(ValueError, KeyError):
            pruned = (self._workspace.root / "/".join(own.parts) for own in files if own.parts[2] == "pruned")
            longest = max(len(read_checked_json(file)["history"]) for file in pruned)
            if longest >= max(int(own.parts[3][:5]) for own in epochs):
                return epochs
        return []


def _judged_texts(round_file: Location) -> list[str]:
    try:
        return list(read_checked_json(round_file)["runs"])
    except (KeyError, TypeError):
        raise DamagedFile(round_file) from None


def _pooled_texts(runs: Iterable[Run]) -> set[str]:
    return {row.predictions for run in runs for row in run.pooled + run.best_per_fold if row.predictions}


def _with_checksums(files: Iterable[OwnFile]) -> list[StoredFile]:
    return [each for own in files for each in (own.file, *own.records) if each]


def _carry_out(removal: _Removal, store: Store) -> None:
    """In an order that makes room first, and lets the same command finish what an interruption leaves."""
    workspace = store.workspace

    def remove(files: Sequence[StoredFile]) -> None:
        workspace.root.map(lambda file: file.location.remove(), files)
        for folder in {file.parts[:2] for file in files if file.parts[2:]}:
            (workspace.root / "/".join(folder)).remove_empty_folders()

    # Without this file a trial is untrained, and not damaged.
    remove([file for file in removal.files if file.parts[-1] == "trained.json"])
    remove([file for file in removal.files if RECORDS not in file.parts])
    remove([file for file in removal.files if RECORDS in file.parts])
    for key in {file.parts[1] for file in removal.files if file.parts[0] == "prepared"}:
        write_checked(workspace.prepared(key) / CLEANED, b"")
    if removal.runs:
        from stepweave.tracking.mirror import Mirror  # MLflow takes seconds to import

        mirror = Mirror(store)
        mirror.connect()
        for run in removal.runs:
            mirror.delete(run)
        for run in removal.adopted:
            store.write(run)
            mirror.push(run)
        if mirror.failure:
            removal.notes.append(f"{mirror.failure} If it still shows these runs, delete them there.")
    for file in removal.records:
        file.location.remove()


def _by_part(files: Iterable[StoredFile]) -> Counter[str]:
    sizes = Counter[str]()
    for file in files:
        sizes[file.parts[0]] += file.size
    return sizes
