"""The `evaluate` job: a trained run predicts and is scored again, and never trains."""

from dataclasses import replace
from typing import Any

from stepweave.cluster.connection import Cluster
from stepweave.errors import InputError
from stepweave.features.encoders import find_encoder
from stepweave.features.fair_splits import shared_with_model, with_fair_splits
from stepweave.features.remaking import has_todays_key
from stepweave.features.shards import Prepared
from stepweave.features.snapshot import Snapshot
from stepweave.features.sources import read_corpus
from stepweave.jobs.outside import evaluate_outside
from stepweave.jobs.result import JobResult, announce
from stepweave.jobs.training import closing_fields, publish_one, run_one, view_document
from stepweave.migration import open_store
from stepweave.progress import Progress
from stepweave.settings.defaults import reads_titles, restated
from stepweave.settings.job import Job
from stepweave.studies.lookup import find_trial
from stepweave.studies.notes import notes_before
from stepweave.studies.plan import StudyPlan
from stepweave.studies.planner import absolute, find_embeddings, keep_plugins, require_pictures, tree_kinds
from stepweave.studies.recording import Recorder
from stepweave.studies.summary import training_command
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import TEST, Trial
from stepweave.training.trial_keys import decoding_key, result_key
from stepweave.workspace import Workspace

# A model that trained on eight GPUs must be able to predict on a laptop.
_RESOURCES = {"workers": 1, "cpus": 1, "gpus": None}
_OTHER_CODE = "Decoding has changed since this run was scored. This release predicts again, in a new run."


def evaluate(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> JobResult:
    if job.options.predictions:
        return evaluate_outside(job, workspace, cluster, progress)
    resources: dict[str, Any] = {key: job.given.get(key, default) for key, default in _RESOURCES.items()}
    _, stored = find_trial(open_store(job.options.workspace), str(job.options.run))
    with Tracker(workspace) as tracker:
        _check(stored, job)
        trial = _restated(_on_corpus(stored, job, progress), job)
        cluster.check_early(replace(trial.settings, **resources))
        plan = StudyPlan(job, lambda _: trial, resources)
        notes = notes_before([trial]) + _about_floors(trial.prepared)
        if decoding_key(stored) != stored.decoding_key:
            notes.append(_OTHER_CODE)
        announce(notes)
        trial, result = run_one(plan, recorder := Recorder(tracker, job), cluster, progress)
        unknown = {}
        if source := trial.prepared.trained_on:
            here, there = (each.unknown_words("test") for each in (trial.prepared, source))
            unknown = {"unknown_words": here}
            notes.append(
                f"The model was trained on {source.snapshot.corpus.name}. Its vocabulary lacks {here:.1f}% "
                f"of the words of this test split, and {there:.1f}% of those of its own."
            )
            announce(notes[-1:])
        trained_by = training_command(stored, job)
        comparison = publish_one(plan, trial, result, notes, recorder, progress, trained_by)
    shown = [view for view in plan.views if view.hidden is not None] or [TEST]
    document = {
        "run_id": result.run_id,
        "results": [view_document(trial, comparison, view) for view in shown],
        **unknown,
        **closing_fields(comparison.run, workspace),
    }
    return JobResult(document, comparison)


def _restated(trial: Trial, job: Job) -> Trial:
    """With this job's way to decode and score. The training, and so its key, stays as it was."""
    workspace = trial.prepared.workspace
    settings = restated(
        trial.settings, {key: each for key, each in job.given.items() if key not in _RESOURCES}
    )
    trial = replace(
        trial,
        settings=replace(settings, tagger=absolute(settings.tagger)),
        # The run's generator keeps the code that it trained with. Metrics come from this job's plugins too.
        plugins=(*trial.plugins, *keep_plugins(job.options.plugins, workspace)),
        embeddings=find_embeddings(job.options, workspace, trial.prepared.snapshot.synthetic),
    )
    require_pictures(trial)
    result_key(trial)  # reads the tagger, so that a bad one is refused before Ray starts
    return replace(trial, decoding_key=decoding_key(trial))


def _on_corpus(trial: Trial, job: Job, progress: Progress) -> Trial:
    """With the test split of the job's corpus, if that is another."""
    prepared, corpus = trial.prepared, job.options.corpus
    if not corpus:
        return trial
    workspace, allow_leaks = prepared.workspace, job.options.allow_leaks

    def is_its_own(snapshot: Snapshot) -> bool:
        has_other_titles = snapshot.titles("test") != prepared.snapshot.titles("test")
        return snapshot.digest == prepared.snapshot.digest and not (
            has_other_titles and reads_titles(trial.settings)
        )

    if is_its_own(other := read_corpus(corpus, workspace, progress, needs_splits=False)):
        return trial
    if not other.splits["test"].size:
        raise InputError(f'corpus={corpus} has no test split. Give some of its procedures "split": "test".')
    reading = _reading_photos_of(other, trial, job)
    if is_its_own(
        other := with_fair_splits(other, workspace, allow_leaks, ways_out=None, needs_splits=False)
    ):
        return trial
    seen = shared_with_model((prepared.trained_on or prepared).snapshot, other, workspace)
    if seen and not allow_leaks:
        raise InputError(
            f"corpus={corpus} is not new to run {job.options.run}. {seen} Remove them from the test split, "
            "or give allow_leaks=true to score them all the same."
        )
    prepared = reading.applied_to(replace(other, shared=seen or other.shared))
    kinds = {name: tree_kinds(prepared.snapshot, name, trial.settings.trees) for name in ("val", "test")}
    return replace(trial, prepared=prepared, tree_kinds=trial.tree_kinds | kinds)


def _reading_photos_of(other: Snapshot, trial: Trial, job: Job) -> Prepared:
    prepared, settings, named = trial.prepared, trial.settings, f"run {job.options.run}"
    if other.feature_width not in (None, prepared.photo_width):
        raise InputError(
            f"{other.corpus} has ready vectors of {other.feature_width} numbers, and {named} reads "
            f"{prepared.photo_width}. Give it vectors from the same encoder."
        )
    if not other.images and other.feature_width is None and (prepared.encoder or prepared.photo_width > 1):
        raise InputError(
            f"No step of {other.corpus} has a photo or a vector, and {named} reads them. Add some."
        )
    if not other.images:
        return prepared
    if prepared.encoder is None:
        raise InputError(
            f"{other.corpus} has images, but {named} was trained without any, and has no encoder. Give their "
            'vectors as "features".'
        )
    found = find_encoder(
        prepared.encoder.name, settings.weights or "hub", settings.precision, prepared.encoder.resizing
    )
    if found.key != prepared.encoder.key:
        raise InputError(
            f"weights={settings.weights} no longer gives the {found.name} that {named} was trained with. "
            "Restore those weights, or train it again."
        )
    return replace(prepared, encoder=found)


def _about_floors(prepared: Prepared) -> list[str]:
    if not (source := prepared.trained_on):
        return []
    owner = source if prepared.is_borrowed("train") else prepared
    return [f"The floors draw on the training split of {owner.snapshot.corpus.name}."]


def _check(trial: Trial, job: Job) -> None:
    prepared = trial.prepared.trained_on or trial.prepared
    if not trial.is_trained:
        raise InputError(
            f"run={job.options.run}: its files in {trial.folder} are lost or damaged. Run its job again."
        )
    if not prepared.has_shards() and not has_todays_key(prepared):
        raise InputError(
            f"run={job.options.run}: its shards in {prepared.folder} are lost, and this release would make "
            "others. Restore them, or train it again."
        )
