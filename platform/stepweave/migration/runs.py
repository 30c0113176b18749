"""Makes a record in the workspace from each run that an earlier release kept in MLflow, with the same id.

A run was its tags there, with `study.json` for a job's results, and `trial.json` and `scores/` for a trial's.
Stepweave 0.1 stored no names and no commands.
"""

import json
import logging
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any

from stepweave.corpus.records import PROCEDURES_FILE
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.scores import Scores
from stepweave.evaluation.scoring import unavailable
from stepweave.features.snapshot import SHARED_EARLIER
from stepweave.migration.files import migrate_files, read_old_trial
from stepweave.migration.tracking import KEY, PUBLISHED, LocalRuns, OldRun
from stepweave.reports.folder import written_files
from stepweave.runs.naming import as_name, report_folder
from stepweave.runs.records import CHECKPOINT, OPTUNA_FILE, Run, TrialResult, system_key
from stepweave.runs.store import Store, run_from_json
from stepweave.storage import location_of
from stepweave.storage.integrity import readable
from stepweave.studies.lookup import with_other_texts
from stepweave.tracking import names
from stepweave.training.trial import Trial
from stepweave.training.trial_keys import result_key

_STUDY_FORMAT = 2
_STUDIES = ("ablation", "demo", "infill_schedule", "labeled_ratio", "lambda_grid", "search", "temperature")
_CURVES = ("curve/", "epochs")
_JOBS = {"trial": "train", "preparation": "prepare", "generation": "generate", "judging": "judge"}


def copy_runs(source: LocalRuns, store: Store) -> None:
    found = [run for run in source.runs() if names.KIND in run.tags]
    copier = _Copier(source, store, found)
    migrate_files(store.workspace, filter(None, copier.plans.values()))
    # A run that was retired had given up its key to a newer one.
    for old in sorted(found, key=lambda old: old.tags[KEY] == "retired"):
        if old.tags[names.KIND] == "trial":
            copier.copy_trial(old)
    for old in filter(_is_job, found):
        copier.copy_job(old)
    copier.link_trials(found)
    for file in store.workspace.artifacts.walk():
        if file.names > 1 and "/".join(file.parts[2:]) == CHECKPOINT:  # a hard link to the only model
            file.location.write_bytes(file.location.read_bytes())


class _Copier:
    def __init__(self, source: LocalRuns, store: Store, found: list[OldRun]) -> None:
        self._source, self._store, self._workspace = source, store, store.workspace
        self._keys = {run_id: key for run_id, key in store.ids().items() if self._has_record(key)}
        self._old = {old.id: old for old in found}
        self._studies = {old.id: self._study_file(old) for old in filter(_is_job, found)}
        listed = (row for study in self._studies.values() if study for row in study["trials"])
        self._rows = {(row["run_id"], row["status"]): row for row in listed}
        self._here = {folder.name for folder in self._workspace.trials.children()}
        # A trial that failed at once has no folder.
        self._here |= {
            self._old[row["run_id"]].tags[names.TRIAL]
            for study in self._studies.values()
            if study and self._is_here(study)
            for row in study["trials"]
            if row["run_id"] in self._old
        }

        trials = (old for old in found if old.tags[names.KIND] == "trial" and old.id not in self._keys)
        own = [old.id for old in trials if old.tags[names.TRIAL] in self._here or not source.is_shared]
        self.plans = {run_id: source.read_json(run_id, "trial.json") for run_id in own}  # of those to copy

    def copy_trial(self, old: OldRun) -> None:
        key, status = old.tags[names.TRIAL], _status(old)
        if old.id not in self.plans:
            return
        row = self._rows.get((old.id, status)) or {"seed": int(old.params.get("seed", 0))}
        result = TrialResult(
            **row | {"params": {}, "run_id": old.id, "status": status, "scores": {}, "key": key}
        )
        run = replace(
            self._common(old),
            notes=old.tags.get(names.NOTES, "").splitlines(),
            workers=old.tags.get(names.WORKERS, "").split(),
            select=old.params.get("select", "loss"),
            trials=[replace(result, baseline=False, reused=False, cause=old.tags.get(names.CAUSE) or None)],
        )
        if views := old.tags.get(names.VIEWS, "").replace("?", "").split():
            try:
                run = self._finished(run, list(dict.fromkeys(views)))
            except (LookupError, OSError, ValueError) as error:
                if isinstance(error, ConnectionError):
                    raise
                _note_loss(old)
                run = replace(run, status="interrupted", trials=[replace(result, status="interrupted")])
        key = self._free_key(run, is_job=False)
        self._create(replace(run, key=key, trials=[replace(run.trials[0], run_key=key)]))

    def copy_job(self, old: OldRun) -> None:
        kind, study = old.tags[names.KIND], self._studies[old.id]
        if old.id in self._keys and self._store.file(self._keys[old.id], is_job=True).exists():
            return
        if self._source.is_shared and not self._is_own_job(old):
            return
        job = old.tags.get(names.JOB) or _JOBS.get(kind, "evaluate" if kind == "system" else old.name)
        run = self._common(old)
        if study:
            run = self._with_results(run, study, old)
        elif kind == "trial":
            own = self._store.read(self._keys[old.id], is_job=False)
            run = replace(run, select=own.select, notes=own.notes, trials=own.trials)
        elif PUBLISHED in old.tags:
            _note_loss(old)
        corpus = run.corpus or ({"name": old.params["corpus"]} if "corpus" in old.params else {})
        if corpus and any(note.startswith(f"{PROCEDURES_FILE}:") for note in run.notes):  # only leaks' did
            corpus = corpus | {"shared": SHARED_EARLIER}
        name = old.tags.get(names.NAME) or as_name(job, corpus.get("name", ""), old.id[:4])
        run = replace(
            run,
            name=name,
            job=job,
            corpus=corpus,
            is_named=name == old.name,
            former_names=json.loads(old.tags.get("stepweave.former_names", "[]")),
            started=int(old.tags.get(names.STARTED, old.created)),
            again=old.tags.get(names.COMMAND) or _command(old),
            folder=old.tags.get(names.FOLDER, ""),
        )
        run = replace(run, files=self._files(run))
        self._create(replace(run, key=self._keys.get(old.id) or self._free_key(run, is_job=True)))

    def link_trials(self, found: list[OldRun]) -> None:
        """To their studies, which have their keys only now."""
        for old in found:
            key, parent = self._keys.get(old.id), self._keys.get(old.tags.get(names.PARENT, ""))
            if key and parent and not self._store.read(key, is_job=False, brief=True).parent:
                self._store.write(replace(self._store.read(key, is_job=False), parent=parent))

    def _common(self, old: OldRun) -> Run:
        def below(prefix: str) -> dict[str, Any]:
            return {tag[len(prefix) :]: each for tag, each in old.tags.items() if tag.startswith(prefix)}

        corpus = below("corpus.")
        return Run(
            name=old.name,
            run_id=old.id,
            key=old.tags[KEY] if old.tags[KEY] not in ("", "retired") else digest(old.id),
            kind=old.tags[names.KIND],
            status=_status(old),
            created=old.created,
            ended=old.ended or 0,
            corpus=corpus and corpus | {"synthetic": corpus.get("synthetic") == "true"},
            params=old.params,
            figures={key: each for key, each in old.metrics.items() if not key.startswith(_CURVES)},
            versions=below("version."),
            description=old.tags.get(names.DESCRIPTION, ""),
        )

    def _finished(self, run: Run, views: list[str]) -> Run:
        """A trial's own run, with its plan, its scores and its files."""
        [result], workspace = run.trials, self._workspace
        if not (stored := self.plans[run.run_id]):
            raise LookupError
        trial = read_old_trial(stored, workspace)
        record = trial.record_file.read_json() if trial.record_file.exists() else {}
        if len(result.history) < max(1, result.epochs):  # a running study's record had only the last epoch
            kept = record["history"][max(0, trial.kept_epoch(record) - 1)]
            result = replace(result, history=record["history"], parameters=record["parameters"])
            result = replace(result, kept_epoch=int(kept["epoch"]), val_loss=kept["val/loss"])
            result = replace(result, objective=kept[trial.objective], hardware=record.get("hardware"))
        scores = {view: self._scores(run.run_id, view, RANKS) for view in views}
        result = replace(result, status="finished", seed=trial.settings.seed, fold=trial.fold, scores=scores)
        files = {
            f"predictions/{view}.jsonl": f"predictions/{trial.decoding_key}/{view}.jsonl" for view in views
        }
        files = {
            name: workspace.path_of(trial.folder / path)
            for name, path in (files | {CHECKPOINT: trial.model_file.name}).items()
        }
        with suppress(InputError, OSError):  # without its tagger or its plugin, no job can ask for it
            # Nor may a job that cannot compute all its scores, as without Java, take its place.
            if not scores[views[0]].values.keys() & unavailable(trial.score_options("test")):
                run = replace(run, key=result_key(_with_moved_tagger(trial)))
        return replace(
            run,
            status="finished",
            corpus=trial.prepared.snapshot.summary(),
            select=trial.settings.select,
            plan=trial.to_json(),
            trials=[replace(result, versions=record.get("versions", run.versions))],
            figures={"val/loss": result.val_loss or 0} | run.figures,
            files=files | self._left_in_mlflow(run, "trial.json"),
        )

    def _with_results(self, run: Run, study: dict[str, Any], old: OldRun) -> Run:
        rows = [row | {"scores": {}, "run_key": self._keys.get(row["run_id"], "")} for row in study["trials"]]
        for row in (row for row in rows if row["run_id"] in self._old):
            row.setdefault("key", self._old[row["run_id"]].tags[names.TRIAL])  # 0.1 did not list it
        kept = {key: each for key, each in study.items() if key not in ("name", "title", "ranks", "run_id")}
        results = run_from_json(kept | {"trials": rows})
        has_ended = PUBLISHED in old.tags
        try:
            for trial, row in zip(results.trials, study["trials"], strict=True):
                for view in row["scores"]:
                    trial.scores[view] = self._scores(trial.run_id, view, study.get("ranks", ()))
        except LookupError:
            _note_loss(old)
            results, has_ended = replace(results, trials=[]), False
        run = replace(run, **{key: getattr(results, key) for key in kept}, has_ended=has_ended)
        run = with_other_texts(self._store, run) if has_ended else run
        if run.kind == "system":
            run = replace(run, key=system_key(run))
        if f"report/{OPTUNA_FILE}" in self._source.names(old.id, "report"):
            run = replace(run, optuna=self._store.attach(self._source.read(old.id, f"report/{OPTUNA_FILE}")))
        if run.kind != "study":
            return run
        done, _, planned = old.tags.get(names.TRIALS, f"{len(rows)} of {len(rows)}").split()
        objective = old.tags.get(names.OBJECTIVE, "").rpartition(" ")[2]
        if not objective and (ranked := run.ranked()):
            objective = str(fmean(each.objective or 0 for each in ranked[0]))
        return replace(
            run, done=int(done), planned=int(planned), objective=float(objective) if objective else None
        )

    def _scores(self, run_id: str, view: str, ranks: Collection[str]) -> Scores:
        """Each rank was in a file of its own."""
        if not (stored := self._source.read_json(run_id, f"scores/{view}.json")):
            raise LookupError
        scores, there = Scores.from_json(stored), self._source.names(run_id, "scores") if ranks else []
        for name in (f"scores/{view}+{rank}.json" for rank in ranks):
            if name in there and (stored := self._source.read_json(run_id, name)):
                scores = scores.with_those_of(Scores.from_json(stored))
        return scores

    def _files(self, run: Run) -> dict[str, str]:
        """Those of a job."""
        workspace = self._workspace
        files = {f"report/{each.name}": each for each in written_files(report_folder(run, workspace))}
        if run.kind == "tagger":
            files = {run.key: workspace.tagger(run.key)}
        for name in self._source.names(run.run_id, "predictions") if run.kind == "generation" else ():
            places = (folder / name.rpartition("/")[2] for folder in workspace.generated("").children())
            files |= ((name, place) for place in places if place.exists())
        paths = {name: workspace.path_of(file) for name, file in files.items()}
        return paths | self._left_in_mlflow(run, "study.json", "progress.json")

    def _left_in_mlflow(self, run: Run, *artifacts: str) -> dict[str, str]:
        """They are listed with the run's files, so that `clean` knows them as ours."""
        files = {name: self._workspace.artifacts / run.run_id / "artifacts" / name for name in artifacts}
        return {name: self._workspace.path_of(file) for name, file in files.items() if file.exists()}

    def _study_file(self, old: OldRun) -> dict[str, Any] | None:
        stored = self._source.read_json(old.id, "study.json" if PUBLISHED in old.tags else "progress.json")
        return readable(stored, _STUDY_FORMAT, f"Study {old.id}") if stored else None

    def _is_own_job(self, old: OldRun) -> bool:
        """A tracking server has the runs of other workspaces too."""
        kind, workspace = old.tags[names.KIND], self._workspace
        if study := self._studies[old.id]:
            return self._is_here(study)
        if kind in ("generation", "tagger"):
            return any((workspace.root / path).exists() for path in self._files(self._common(old)).values())
        if kind == "judging":
            return old.params["first"] in self._keys
        return bool(workspace.prepared("").children()) if kind == "preparation" else old.id in self._keys

    def _is_here(self, study: dict[str, Any]) -> bool:
        trials = (self._old.get(row["run_id"]) for row in study["trials"])
        texts = (row["predictions"] for row in study.get("pooled", ()) if row["predictions"])
        return any(each and each.tags[names.TRIAL] in self._here for each in trials) or any(
            self._workspace.predictions(name).exists() for name in texts
        )

    def _has_record(self, key: str) -> bool:
        return any(self._store.file(key, is_job).exists() for is_job in (True, False))

    def _free_key(self, run: Run, is_job: bool) -> str:
        """A second command that migrates at the same time makes the same record, under the same key."""
        if not self._store.file(run.key, is_job).exists():
            return run.key
        is_ours = self._store.read(run.key, is_job, brief=True).run_id == run.run_id
        return run.key if is_ours else digest(run.key, run.run_id)

    def _create(self, run: Run) -> None:
        self._store.create(run)
        self._keys[run.run_id] = run.key


def _with_moved_tagger(trial: Trial) -> Trial:
    """The workspace may have moved, with the tagger that it holds."""
    tagger = trial.settings.tagger
    if tagger and (moved := trial.prepared.workspace.tagger(location_of(tagger).name)).exists():
        return replace(trial, settings=replace(trial.settings, tagger=str(moved)))
    return trial


def _is_job(old: OldRun) -> bool:
    """A study's trial was none, unless `train` or `evaluate` had asked for it too."""
    tags = old.tags
    return tags[names.KIND] != "trial" or names.JOB in tags or PUBLISHED in tags or names.PARENT not in tags


def _status(old: OldRun) -> str:
    return old.tags.get(names.STATUS, "running").replace("running", "interrupted")


def _command(old: OldRun) -> str:
    """A study's parameters are its keys."""
    if old.tags[names.KIND] != "study" or not old.params:
        return ""
    keys = (f"{key}={value.replace(chr(39), '')}" for key, value in old.params.items() if value != "[]")
    return shlex.join(["stepweave", "run", old.name if old.name in _STUDIES else f"{old.name}.yaml", *keys])


def _note_loss(old: OldRun) -> None:
    logging.getLogger("stepweave").warning(
        "Run %s had lost files in MLflow. Run its job again to restore its scores, which trains nothing.",
        old.id,
    )
