"""The jobs that train: `train`, which is one trial, and the studies."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stepweave.activity import declare_needs
from stepweave.cluster.connection import Cluster
from stepweave.errors import InputError, JobError
from stepweave.evaluation.scores import Scores
from stepweave.features.prepare import embed, prepare
from stepweave.jobs.result import Result, announce
from stepweave.progress import Progress
from stepweave.reports.study import Study, means_of
from stepweave.runs.records import Run as StudyRecord
from stepweave.runs.records import TrialResult as TrialRecord
from stepweave.settings.job import Job
from stepweave.settings.schema import describe
from stepweave.storage import Location
from stepweave.storage.integrity import is_whole
from stepweave.studies.experiment import Experiment
from stepweave.studies.lookup import read_study
from stepweave.studies.notes import absences, notes_after, notes_before
from stepweave.studies.plan import Plan
from stepweave.studies.pooling import row_params
from stepweave.studies.record import Recorder, open_study, publish_study
from stepweave.studies.results import TrialResult
from stepweave.studies.scoring import Output, items_to_embed, score_floors
from stepweave.studies.search import optuna_database
from stepweave.studies.standing import Standing, log_best, standing_tags
from stepweave.studies.summary import best_result, summarise
from stepweave.tracking.runs import BEST, PUBLISHED
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import SWAPPED, TEST, View
from stepweave.workspace import Workspace


def train(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> Result:
    [plan] = Plan.for_each_fold(job, workspace, progress)
    announce(notes := notes_before(plan.examples))
    with Tracker(workspace) as tracker:
        result = run_one(plan, tracker, cluster, progress)
        record, page = report_one(plan, result, notes, tracker, progress)
    trial = result.trial
    document = {
        "run_id": result.run_id,
        "reused": result.reused,
        "parameters": result.parameters,
        "epochs": result.epochs,
        "kept_epoch": result.kept["epoch"],
        **_figures(result),
        "floors": view_result(result, TEST)["floors"],
        "checkpoint": str(trial.model_file),
        "predictions": str(trial.predictions(TEST)),
        **beside_the_test(result, record, page),
    }
    hidden = [view_result(result, view) for view in trial.views if view.hidden is not None]
    return Result(document | ({"results": hidden} if hidden else {}), record)


def study(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> Result:
    plans = Plan.for_each_fold(job, workspace, progress)
    announce(notes := notes_before([trial for plan in plans for trial in plan.examples + plan.baselines]))
    with Tracker(workspace) as tracker:
        run_id = open_study(tracker, plans)
        has_ended_before = PUBLISHED in tracker.reread(run_id).tags
        standing = None if has_ended_before else Standing(tracker, plans, run_id)
        experiment = Experiment(plans, Recorder(tracker, job, run_id), standing)
        searches = experiment.searches.values()
        if job.is_sampled and has_ended_before:
            for search in searches:
                is_whole(search.draws_file, expected=True)  # for its note: new draws may differ
        experiment.log_standing()
        try:
            results = _run(experiment, cluster, progress)
        except KeyboardInterrupt:
            experiment.log_standing(now=True)
            raise
        progress.begin("Scoring the folds together" if plans[1:] else "Writing the report")
        announce(later := notes_after(results))
        record = summarise(plans, results, run_id, notes + later)
        announce(absent := absences(record.pooled or record.trials))
        page = publish_study(tracker, record, workspace, lambda: optuna_database(searches))
        bests = [best_result(plan, results) for plan in plans]
        named = "; ".join(describe(best.trial.effective_params) if best else "none" for best in bests)
        log_best(tracker, record)
        failed = [each for each in results if each.status == "failed"]
        tags = standing_tags(record, len(results) - len(failed), len(results)) | {BEST: named}
        tracker.close(run_id, "failed" if failed else "finished", tags)

    tied = [setting.params for setting in Study(record).tied_with_best]
    settings = {repr(each.trial.params): each.trial for each in results if each.finished}.values()
    document = {
        "run_id": run_id,
        "report": str(page),
        "best": bests[0].trial.params if bests[0] and not record.folds else None,
        "tied_with_best": [
            each.params for each in settings if each.effective_params in tied and not each.baseline
        ],
        "trials": list(map(_trial_document, results)),
        "floors": {name: floor["test"].values for name, floor in record.floors.items() if "test" in floor},
        "references": record.references and record.references.values,
        "synthetic": record.corpus["synthetic"],
        "notes": notes + later + absent,
    }
    if record.folds:
        params_of = row_params(result.trial for result in results)
        by_setting = [
            (each, [row for row in record.pooled if row.params == params_of(each)]) for each in settings
        ]
        document["pooled"] = [
            {"params": trial.params, **pooled, **({"baseline": True} if trial.baseline else {})}
            for trial, rows in by_setting
            if (pooled := _pooled_document(rows, workspace))
        ]
        if pooled := _pooled_document(record.best_per_fold, workspace):
            document["best_per_fold"] = {"params": [best and best.trial.params for best in bests], **pooled}
    return Result(document, record, _failure(failed, len(results), cluster) if failed else None)


def run_one(plan: Plan, tracker: Tracker, cluster: Cluster, progress: Progress) -> TrialResult:
    [result] = _run(Experiment([plan], Recorder(tracker, plan.job)), cluster, progress)
    if not result.finished:
        raise JobError(f"Run {result.run_id} failed: {result.cause}\nRay's log is {cluster.log_file}")
    return result


def report_one(
    plan: Plan,
    result: TrialResult,
    notes: list[str],
    tracker: Tracker,
    progress: Progress,
    trained_by: str = "",
) -> tuple[StudyRecord, Location]:
    """`trained_by` is the command of the training, where this job is not that."""
    progress.begin("Writing the report")
    announce(later := notes_after([result]) + absences([result]))
    record = summarise([plan], [result], result.run_id, notes + later)
    published = record
    if trained_by:
        published = replace(record, trials=[replace(record.trials[0], command=trained_by)])
        with suppress(InputError):  # it has no report yet, or has lost it
            earlier = read_study(tracker, tracker.reread(result.run_id))
            if _scores_in(earlier) >= _scores_in(record):  # that report says all that this one would
                published = earlier
    return record, publish_study(tracker, published, result.trial.prepared.workspace)


def _scores_in(record: StudyRecord) -> set[tuple[str, str]]:
    return {(view, metric) for view, scores in record.trials[0].scores.items() for metric in scores.values}


def _run(experiment: Experiment, cluster: Cluster, progress: Progress) -> list[TrialResult]:
    """Ray starts only if the workspace lacks something."""
    declare_needs(experiment.keys())
    examples = [trial for plan in experiment.plans for trial in plan.examples + plan.baselines]
    set_ups = {(trial.prepared.key, trial.needs): trial for trial in examples}.values()
    # A stored model holds its own fitted tensors, so only training needs them.
    to_train = experiment.still_to_train() > 0 or any(
        search.waits_for_first_seeds for search in experiment.searches.values()
    )
    with cluster:
        for trial in set_ups:
            use_gpus = trial.settings.gpus != 0
            prepare(trial.prepared, trial.needs if to_train else (), cluster, progress, use_gpus)
            for embeddings in trial.embeddings if to_train else ():
                if embeddings.model.metric == trial.settings.select:  # every epoch compares with these
                    targets = items_to_embed(Output(trial, "val", ()), trial.settings.select)
                    embed(embeddings, targets, cluster, progress, use_gpus)
        progress.begin("Looking for finished trials")
        if experiment.skip_stored():
            cluster.connect()
            from stepweave.studies.run import run_trials  # Ray may be imported only now

            progress.begin("Training" if experiment.still_to_train() else "Predicting and scoring")
            run_trials(experiment, cluster, progress)
        experiment.add_ranks(cluster, progress)
    return experiment.results()


def view_result(result: TrialResult, view: View) -> dict[str, Any]:
    floors = score_floors([result.trial], [view])
    return {
        "hide_step": view.hidden,
        "test": result.scores[view.name].values,
        "floors": {name: floor[view.name].values for name, floor in floors.items()},
        "predictions": str(result.trial.predictions(view)),
    }


def beside_the_test(result: TrialResult, record: StudyRecord, page: Location) -> dict[str, Any]:
    """What the documents of `train` and `evaluate` end with."""
    return {
        **_swapped([result.scores]),
        "references": record.references and record.references.values,
        "report": str(page),
        "synthetic": record.corpus["synthetic"],
        "notes": record.notes,
    }


def _figures(result: TrialResult) -> dict[str, dict[str, float]]:
    if not result.finished:
        return {"val": {}, "test": {}}
    val = {"loss": result.kept["val/loss"], **result.scores["val"].values}
    return {"val": val, "test": result.scores["test"].values}


def _swapped(seeds: Sequence[Mapping[str, Scores]]) -> dict[str, Any]:
    return {"swapped": means_of([each[SWAPPED.name] for each in seeds])} if SWAPPED.name in seeds[0] else {}


def _trial_document(result: TrialResult) -> dict[str, Any]:
    trial = result.trial
    return {
        "params": trial.params,
        "seed": trial.settings.seed,
        **({} if trial.fold is None else {"fold": trial.fold}),
        "run_id": result.run_id,
        "status": result.status,
        "reused": result.reused,
        "epochs": result.epochs,
        **_figures(result),
        **_swapped([result.scores]),
        **({"predictions": str(trial.predictions(TEST))} if result.finished else {}),
        **({"cause": result.cause} if result.cause else {}),
        **({"baseline": True} if trial.baseline else {}),
    }


def _pooled_document(seeds: Sequence[TrialRecord], workspace: Workspace) -> dict[str, Any]:
    """Means over the seeds that finished in every fold. It is empty if none did."""
    if not (finished := [each for each in seeds if each.predictions]):
        return {}
    return {
        "test": means_of([each.scores["test"] for each in finished]),
        **_swapped([each.scores for each in finished]),
        "predictions": [str(workspace.predictions(str(each.predictions))) for each in finished],
    }


def _failure(failed: Sequence[TrialResult], trials: int, cluster: Cluster) -> str:
    causes = [f"  {describe(result.trial.config)}: {result.cause}" for result in failed[:10]]
    return "\n".join([f"{len(failed)} of {trials} trials failed. Ray's log is {cluster.log_file}", *causes])
