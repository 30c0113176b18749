"""From a job's results to its run's record, which names the best setting."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from stepweave.digests import digest
from stepweave.evaluation.scoring import scored_units
from stepweave.features.floor_texts import constant_texts
from stepweave.features.snapshot import Split
from stepweave.reports.comparison import Comparison
from stepweave.reports.floors import Floors, add_floors
from stepweave.reports.samples import sample_of
from stepweave.runs.records import FoldRecord, Run, Sample, TrialResult
from stepweave.settings.defaults import (
    has_tree,
    keys_that_give,
    minimises,
    writes_text,
)
from stepweave.settings.job import Job
from stepweave.settings.schema import OPTIONS, command_line, describe
from stepweave.settings.space import space_to_json
from stepweave.studies.outputs import Output, Reads, score_floors, score_references
from stepweave.studies.plan import StudyPlan
from stepweave.studies.pooling import common_views, pool, pool_settings, row_params
from stepweave.training.trial import TEST, Params, Trial, versions

_SAMPLES = 4
_AIMS = {
    "rouge_l": "for ROUGE-L",
    "ingredients": "for ingredients",
    "actions": "for actions",
    "bleu": "for all else",
}
_FLOOR_KEYS = ("encoder", "weights", "precision", "max_steps", "use_materials", "model_args.title")
_REPEATED_OPTIONS = (
    "plugins",
    "folds",
    "allow_leaks",
    "hide_step",
    "swap_photos",
    "metrics",
    "meaning_model",
    "grounding_model",
)


Results = dict[Trial, TrialResult]


def summarise_so_far(run: Run, plans: Sequence[StudyPlan], results: Results, planned: int) -> Run:
    """The design, a row for each trial that has started, and the best setting. There is a plan per fold."""
    job, example, rows = plans[0].job, plans[0].examples[0], _rows(results, plans[0].job)
    each_trial = [trial.settings.flat() for trial in results or [example] if not trial.baseline]
    values: dict[str, set[Any]] = {
        key: {each.get(key) for each in each_trial} - {None} for key in dict.fromkeys(chain(*each_trial))
    }
    shared = {key: min(found) for key, found in values.items() if len(found) == 1}
    run = replace(
        run,
        settings={key: value for key, value in shared.items() if key not in (*job.space, "seed")},
        space=space_to_json(job.space),
        seeds=list(plans[0].seeds),
        sampled=job.is_sampled,
        select=plans[0].select,
        prefers_less=minimises(plans[0].select),
        reference=plans[0].reference,
        planned=planned - (len(results) - len(rows)),
        done=sum(result.status in ("finished", "pruned") for result in rows.values()),
        trials=list(rows.values()),
    )
    bests = [ranked[0][0].params if (ranked := run.ranked(plan.fold)) else None for plan in plans]
    if plans[1:]:
        splits = [plan.examples[0].prepared.snapshot.summary()["splits"] for plan in plans]
        folds = zip(plans, splits, bests, strict=True)
        return replace(run, folds=[FoldRecord(plan.fold or 0, own, best) for plan, own, best in folds])
    finished = [trial for trial, result in results.items() if result.finished]
    floors = run.floors or (score_floors(finished[:1], [TEST]) if finished else {})
    return replace(run, best=bests[0], floors=floors)


def summarise(run: Run, plans: Sequence[StudyPlan], results: Results, notes: list[str]) -> Run:
    """With the floors, samples and pooled folds that a report needs."""
    job, run = plans[0].job, summarise_so_far(run, plans, results, len(results))
    bests = best_trials(run, results)
    shown = [best or plan.examples[0] for plan, best in zip(plans, bests, strict=True)]
    has_text = all(best and writes_text(best.settings) for best in bests)
    if run.reference is not None and not (study := Comparison.of(run)).named_among(study.settings):
        notes = [
            *notes,
            f"The reference {describe(run.reference)} was never drawn, so the default stands in.",
        ]
    run = describe_test(replace(run, command=job.command, notes=notes), shown)
    run = replace(
        run,
        status="failed" if any(each.status == "failed" for each in results.values()) else "finished",
        floors=run.floors | _chain(plans, shown),
        samples=draw_samples([Output.of(trial, TEST) for trial in shown]) if has_text else [],
    )
    floors, rows, of_the_best = _with_own_floors(run.floors, _rows(results, job), len(plans))
    run = replace(run, floors=floors, trials=list(rows.values()))
    if not run.folds:
        return run
    best_of = {fold.name: fold.best for fold in run.folds}
    chosen = {trial: row for trial, row in rows.items() if row.params == best_of[row.fold or 0]}
    by_seed = ({trial: row for trial, row in chosen.items() if row.seed == seed} for seed in run.seeds)
    has_choice = len({repr(row.params) for row in rows.values() if not row.baseline}) > 1
    pooled_bests = (pool(each, {}, len(plans)) for each in by_seed if each and has_choice)
    return replace(
        run,
        pooled=pool_settings(rows, len(plans)),
        best_per_fold=[replace(each, floors=of_the_best) for each in pooled_bests],
    )


def _with_own_floors(of_the_best: Floors, rows: Results, folds: int) -> tuple[Floors, Results, list[str]]:
    """A setting that reads or writes other things than the best has floors of its own, such as its encoder's.

    Returns all floors, the rows with the names of theirs, and the names of the best setting's.
    """
    writers = {
        trial: trial.settings.flat()
        for trial, row in rows.items()
        if row.finished and writes_text(trial.settings)
    }
    varied = [key for key in _FLOOR_KEYS if len({each.get(key) for each in writers.values()}) > 1]
    alike: dict[str, list[Trial]] = {}
    for trial, settings in writers.items() if varied else ():
        alike.setdefault(describe({key: settings.get(key) for key in varied}), []).append(trial)
    floors, rows = dict(of_the_best), dict(rows)
    for label, trials in alike.items():
        if len(one_for_each_fold := list({trial.fold: trial for trial in trials}.values())) == folds:
            own = score_floors(one_for_each_fold, common_views(one_for_each_fold))
            own |= {name: views for name, views in of_the_best.items() if name == "chain"}
            names = add_floors(floors, own, f"for {label or 'the others'}")
            rows |= {trial: replace(rows[trial], floors=names) for trial in trials}
    return floors, rows, list(of_the_best)


def best_trials(run: Run, results: Results) -> list[Trial | None]:
    """The first seed of the best setting, in each fold."""
    params_of = row_params(results)
    finished = [trial for trial, result in results.items() if result.finished and not trial.baseline]
    bests: dict[object, Params | None] = {fold.name: fold.best for fold in run.folds}
    return [
        next((trial for trial in finished if trial.fold == fold and params_of(trial) == best), None)
        for fold, best in (bests or {run.trials[0].fold: run.best}).items()
    ]


def describe_test(run: Run, trials: Sequence[Trial], reads: Reads | None = None) -> Run:
    """With the corpus and the floors, by one trial for each fold."""
    snapshots = [trial.prepared.snapshot for trial in trials]
    corpus, folds = snapshots[0].summary(), run.folds
    if snapshots[1:]:
        folds = folds or [FoldRecord(each.fold or 0, each.summary()["splits"]) for each in snapshots]
        tested = sum(fold.splits["test"] for fold in folds)
        corpus |= {"digest": digest([each.digest for each in snapshots]), "splits": {"test": tested}}
    parts = [part for each in snapshots for part in each.splits["test"].parts]
    return replace(
        run,
        corpus=corpus,
        folds=folds,
        floors=score_floors(trials, common_views(trials), reads),
        versions=versions(),
        references=score_references(trials),
        constant_texts=_constant_texts(trials[0]),
        domains=_domains(trials),
        snapshot=replace(snapshots[0], splits={"test": Split(parts)}, leaks=[]).to_json(),
    )


def training_command(trial: Trial, job: Job) -> str:
    """It names every setting that matters, so it needs neither the study nor its file."""
    options = {key: getattr(job.options, key) for key in _REPEATED_OPTIONS}
    corpus = job.options.corpus if job.kind != "evaluate" else None
    if trial.fold is not None and not job.options.folds:  # the job is about one fold of an earlier study
        options["folds"] = trial.prepared.snapshot.folds
    trained_on = (trial.prepared.trained_on or trial.prepared).snapshot
    options["allow_leaks"] |= bool(trained_on.shared)
    return command_line(
        "train",
        {"corpus": corpus or str(trained_on.corpus)}
        | keys_that_give(trial.settings)
        | {"seed": trial.settings.seed}
        | {key: value for key, value in options.items() if value != OPTIONS[key].default},
    )


def _chain(plans: Sequence[StudyPlan], shown: Sequence[Trial]) -> Floors:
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


def _rows(results: Results, job: Job) -> Results:
    """Settings that differ only in what the model ignores are one row."""
    params_of, first = row_params(results), dict[object, Trial]()
    for trial in results:
        first.setdefault((repr(params_of(trial)), trial.settings.seed, trial.fold), trial)
    return {
        trial: replace(results[trial], params=params_of(trial), command=training_command(trial, job))
        for trial in first.values()
    }


def draw_samples(folds: Sequence[Output]) -> list[Sample]:
    """Picked by a hash of the id: the same in every study, and never for how well they came out."""
    snapshot, workspace = folds[0].trial.prepared.snapshot, folds[0].trial.prepared.workspace
    entries = (entry for fold in folds for entry in fold.trial.prepared.snapshot.entries(workspace, "test"))
    predictions = {each.id: each for fold in folds for each in fold.predictions}
    samples = []
    for entry in sorted(entries, key=lambda entry: digest(entry.procedure.id))[:_SAMPLES]:
        written = predictions[entry.procedure.id]
        samples.append(
            replace(sample_of(snapshot, entry), generated=list(written.steps or ()), tree=written.tree)
        )
    return samples
