"""From a job's results to its best setting, and to the record that its report is made from."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean
from typing import Any

from pydantic import TypeAdapter

from stepweave.corpus.photos import BadFile, decode_photo
from stepweave.corpus.records import Step
from stepweave.digests import digest
from stepweave.evaluation.scoring import scored_units
from stepweave.features.floor_texts import constant_texts
from stepweave.features.snapshot import Snapshot, Split
from stepweave.reports.thumbnails import inline_jpeg
from stepweave.runs.records import FoldRecord, Sample
from stepweave.runs.records import Run as StudyRecord
from stepweave.runs.records import TrialResult as TrialRecord
from stepweave.settings.defaults import (
    FOR_A_SMALL_CORPUS,
    SMALL_CORPUS,
    has_tree,
    keys_that_give,
    minimises,
    writes_text,
)
from stepweave.settings.job import Job
from stepweave.settings.schema import OPTIONS, command_line
from stepweave.settings.space import space_to_json
from stepweave.studies.plan import Plan
from stepweave.studies.pooling import common_views, pool, pool_settings, row_params
from stepweave.studies.results import TrialResult
from stepweave.studies.scoring import Floors, Output, score_floors, score_references
from stepweave.training.trial import TEST, Params, Trial, versions

_SAMPLES = 4
_THUMBNAIL = 240  # pixels
_AIMS = {
    "rouge_l": "for ROUGE-L",
    "ingredients": "for ingredients",
    "actions": "for actions",
    "bleu": "for all else",
}
_REPEATED_OPTIONS = (
    "plugins",
    "folds",
    "hide_step",
    "swap_photos",
    "metrics",
    "meaning_model",
    "grounding_model",
)


def best_result(plan: Plan, results: Sequence[TrialResult]) -> TrialResult | None:
    """The first seed of the setting with the best validation mean in the plan's fold.

    One that lost a seed ranks behind.
    """
    by_setting: dict[str, list[TrialResult]] = {}
    for result in results:
        if result.finished and result.trial.fold == plan.fold and plan.can_be_best(result.trial):
            by_setting.setdefault(repr(result.trial.params), []).append(result)

    def rank(seeds: list[TrialResult]) -> tuple[int, float]:
        mean = fmean(each.kept[each.trial.objective] for each in seeds)
        return -len(seeds), mean if minimises(seeds[0].trial.settings.select) else -mean

    return min(by_setting.values(), key=rank)[0] if by_setting else None


def summarise(
    plans: Sequence[Plan], results: Sequence[TrialResult], run_id: str, notes: list[str]
) -> StudyRecord:
    """`plans` has one for each fold."""
    job, trials = plans[0].job, [result.trial for result in results]
    bests = [best_result(plan, results) for plan in plans]
    shown = [best.trial if best else plan.examples[0] for plan, best in zip(plans, bests, strict=True)]
    rows: dict[object, TrialResult] = {}
    params_of = row_params(trials)
    for result in results:  # settings that differ only in what the model ignores are one row
        trial = result.trial
        rows.setdefault((repr(params_of(trial)), trial.settings.seed, trial.fold), result)
    each_trial = [trial.settings.flat() for trial in trials if not trial.baseline]
    values: dict[str, set[Any]] = {
        key: {each.get(key) for each in each_trial} - {None} for key in dict.fromkeys(chain(*each_trial))
    }
    has_text = all(best and writes_text(best.trial.settings) for best in bests)
    record = describe_test(job, shown, run_id, notes)
    record = replace(
        record,
        settings={
            key: min(found)
            for key, found in values.items()
            if len(found) == 1 and key not in (*job.space, "seed")
        },
        space=space_to_json(job.space),
        seeds=list(plans[0].seeds),
        select=shown[0].settings.select,
        prefers_less=minimises(shown[0].settings.select),
        best=shown[0].effective_params if bests[0] and not record.folds else None,
        trials=[_trial_record(result, params_of(result.trial), job) for result in rows.values()],
        floors=record.floors | _chain(plans, shown),
        samples=draw_samples([Output.of(trial, TEST) for trial in shown]) if has_text else [],
        sampled=job.is_sampled,
        kind="study" if job.kind == "study" else "trial",
    )
    if not record.folds:
        return record
    folds = [
        replace(fold, best=params_of(best.trial) if best else None)
        for fold, best in zip(record.folds, bests, strict=True)
    ]
    chosen = [
        result
        for result in rows.values()
        if any(result.trial.fold == fold.name and params_of(result.trial) == fold.best for fold in folds)
    ]
    by_seed = ([each for each in chosen if each.trial.settings.seed == seed] for seed in record.seeds)
    has_choice = len({repr(params_of(trial)) for trial in trials if not trial.baseline}) > 1
    return replace(
        record,
        folds=folds,
        pooled=pool_settings(list(rows.values()), len(folds)),
        best_per_fold=[pool(each, {}, len(folds)) for each in by_seed if each and has_choice],
    )


def summarise_so_far(plans: Sequence[Plan], results: Sequence[TrialResult], run_id: str) -> StudyRecord:
    """Enough for the terminal's table. Folds are not yet pooled, so each is a row without test scores."""
    job, example, has_folds = plans[0].job, plans[0].examples[0], len(plans) > 1
    finished = [result.trial for result in results if result.finished and not has_folds]
    best, rows = None if has_folds else best_result(plans[0], results), {}
    for result in results:
        params = result.trial.effective_params | ({"fold": result.trial.fold} if has_folds else {})
        row = replace(_trial_record(result, params, job), history=result.history[-1:])
        rows[repr(params), row.seed] = replace(row, scores={}) if has_folds else row
    return StudyRecord(
        name=job.name,
        job=job.name,
        run_id=run_id,
        corpus=example.prepared.snapshot.summary(),
        settings={key: value for key, value in example.settings.flat().items() if key not in job.space},
        space=space_to_json(job.space),
        seeds=list(plans[0].seeds),
        select=example.settings.select,
        prefers_less=minimises(example.settings.select),
        best=best.trial.effective_params if best else None,
        trials=list(rows.values()),
        floors=score_floors(finished[:1], [TEST]) if finished else {},
        samples=[],
        notes=[],
        versions={},
    )


def describe_test(job: Job, trials: Sequence[Trial], run_id: str, notes: list[str]) -> StudyRecord:
    """A record with no rows yet: the corpus and the floors, by one trial for each fold."""
    snapshots = [trial.prepared.snapshot for trial in trials]
    corpus, folds = snapshots[0].summary(), []
    if snapshots[1:]:
        folds = [FoldRecord(each.fold or 0, each.summary()["splits"]) for each in snapshots]
        tested = sum(fold.splits["test"] for fold in folds)
        corpus |= {"digest": digest([each.digest for each in snapshots]), "splits": {"test": tested}}
    parts = [part for each in snapshots for part in each.splits["test"].parts]
    return StudyRecord(
        name=job.name,
        job=job.name,
        run_id=run_id,
        corpus=corpus,
        settings={},
        space={},
        seeds=[],
        select="loss",
        best=None,
        trials=[],
        floors=score_floors(trials, common_views(trials)),
        samples=[],
        notes=notes,
        versions=versions(),
        command=job.command,
        references=score_references(trials),
        constant_texts=_constant_texts(trials[0]),
        domains=_domains(trials),
        folds=folds,
        snapshot=TypeAdapter(Snapshot).dump_python(
            replace(snapshots[0], splits={"test": Split(parts)}, leaks=[]), mode="json"
        ),
    )


def training_command(trial: Trial, job: Job) -> str:
    """It names every setting that matters, so it needs neither the study nor its file."""
    options = {key: getattr(job.options, key) for key in _REPEATED_OPTIONS}
    corpus = job.options.corpus if job.kind != "evaluate" else None
    if trial.fold is not None and not job.options.folds:  # the job is about one fold of an earlier study
        options["folds"] = trial.prepared.snapshot.folds
    keys, settings = keys_that_give(trial.settings), trial.settings
    if options["folds"] and settings.preset == SMALL_CORPUS and "min_words" not in job.given | trial.params:
        keys.pop("min_words", None)  # each fold derives its own
        keys |= {key: getattr(settings, key) for key in ("preset", *FOR_A_SMALL_CORPUS)}
    return command_line(
        "train",
        {"corpus": corpus or str((trial.prepared.trained_on or trial.prepared).snapshot.corpus)}
        | keys
        | {"seed": trial.settings.seed}
        | {key: value for key, value in options.items() if value != OPTIONS[key].default},
    )


def _chain(plans: Sequence[Plan], shown: Sequence[Trial]) -> Floors:
    """Against the tree models' own truth: the best setting may have no tree, and so ignore `trees`."""
    trials = [
        trial
        for plan, best in zip(plans, shown, strict=True)
        if (trial := next((each for each in (best, *plan.examples) if has_tree(each.settings)), None))
    ]
    floors = score_floors(trials, common_views(trials)) if trials else {}
    return {name: floor for name, floor in floors.items() if name == "chain"}


def _constant_texts(trial: Trial) -> dict[str, str]:
    paragraphs = constant_texts(trial.prepared, trial.settings.max_steps)
    fold = "" if trial.fold is None else f", in fold {trial.fold}"
    return {
        f"{purpose} ({language}{fold})": by_aim[aim]
        for language, by_aim in paragraphs.items()
        for aim, purpose in _AIMS.items()
        if by_aim[aim]
    }


def _domains(trials: Sequence[Trial]) -> dict[str, list[str]]:
    procedures = [procedure for trial in trials for procedure in trial.truths("test")]
    domains: dict[str, list[str]] = {}
    for unit, (first, *_) in scored_units(procedures, trials[0].settings.score_by).items():
        domains.setdefault(first.domain or "no domain", []).append(unit)
    return dict(sorted(domains.items())) if len(domains) > 1 else {}


def _trial_record(result: TrialResult, params: Params, job: Job) -> TrialRecord:
    trial = result.trial
    return TrialRecord(
        params=params,
        seed=trial.settings.seed,
        run_id=result.run_id,
        status=result.status,
        reused=result.reused,
        cause=result.cause,
        baseline=trial.baseline,
        parameters=result.parameters,
        history=result.history,
        kept_epoch=int(result.kept["epoch"]) if result.finished else None,
        val_loss=result.kept["val/loss"] if result.finished else None,
        objective=None if result.status == "failed" else result.objective,
        scores=result.scores,
        key=trial.key,
        fold=trial.fold,
        command=training_command(trial, job),
        hardware=result.hardware,
        workers=trial.settings.workers,
        versions=result.versions,
    )


def draw_samples(folds: Sequence[Output]) -> list[Sample]:
    """Picked by a hash of the id: the same in every study, and never for how well they came out."""
    snapshot, workspace = folds[0].trial.prepared.snapshot, folds[0].trial.prepared.workspace
    entries = (entry for fold in folds for entry in fold.trial.prepared.snapshot.entries(workspace, "test"))
    predictions = {each.id: each for fold in folds for each in fold.predictions}
    samples = []
    for entry in sorted(entries, key=lambda entry: digest(entry.procedure.id))[:_SAMPLES]:
        procedure, prediction = entry.procedure, predictions[entry.procedure.id]
        photos = zip(procedure.steps, entry.photos, strict=True)
        samples.append(
            Sample(
                id=procedure.id,
                title=procedure.title,
                materials=list(procedure.materials),
                photos=[_thumbnail(snapshot, step, photo) for step, photo in photos],
                reference=[step.text for step in procedure.steps],
                generated=list(prediction.steps or ()),
                tree=prediction.tree,
            )
        )
    return samples


def _thumbnail(snapshot: Snapshot, step: Step, photo: str | None) -> str | None:
    if step.image is None or photo is None:
        return None
    try:
        image = decode_photo(snapshot.read_photo(step.image, photo))
    except BadFile:  # it has changed since the model saw it
        return None
    return inline_jpeg(image, _THUMBNAIL)
