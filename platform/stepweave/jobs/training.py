"""The jobs that train. `train` is a study of one setting, and with one seed it has its trial's run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from stepweave.activity import declare_needs
from stepweave.cluster.connection import Cluster
from stepweave.errors import JobError
from stepweave.features.prepare import embed, prepare
from stepweave.jobs.result import JobResult, announce
from stepweave.progress import Progress
from stepweave.reports.comparison import Comparison
from stepweave.reports.rows import Row
from stepweave.runs.naming import report_folder
from stepweave.runs.records import PAGE, Run, TrialResult
from stepweave.settings.job import Job
from stepweave.settings.schema import describe
from stepweave.storage.integrity import is_whole
from stepweave.studies.asking import usage
from stepweave.studies.experiment import Experiment
from stepweave.studies.notes import absences, notes_after, notes_before
from stepweave.studies.outputs import Output, items_to_embed
from stepweave.studies.plan import StudyPlan
from stepweave.studies.pooling import row_params
from stepweave.studies.publishing import open_study, publish
from stepweave.studies.recording import Recorder
from stepweave.studies.search import optuna_database
from stepweave.studies.summary import Results, best_trials, summarise
from stepweave.tracking.database import warm_up
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import SWAPPED, TEST, Trial, View
from stepweave.workspace import Workspace


def train(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> JobResult:
    plans = StudyPlan.for_each_fold(job, workspace, progress)
    examples = [trial for plan in plans for trial in plan.examples + plan.baselines]
    announce(notes := notes_before(examples, plans[0].job.given))
    if not job.is_sampled and not all(trial.server or trial.folder.is_folder() for trial in examples):
        cluster.connect(meanwhile=lambda: warm_up(workspace))  # Ray's start leaves a core free for MLflow
    return (_study if job.kind == "study" else _single)(plans, notes, workspace, cluster, progress)


def _single(
    plans: Sequence[StudyPlan], notes: list[str], workspace: Workspace, cluster: Cluster, progress: Progress
) -> JobResult:
    with Tracker(workspace) as tracker:
        trial, result = run_one(plans[0], recorder := Recorder(tracker, plans[0].job), cluster, progress)
        comparison = publish_one(plans[0], trial, result, notes, recorder, progress)
    document = {
        "run_id": result.run_id,
        "reused": result.reused,
        "parameters": result.parameters,
        "epochs": result.epochs,
        "kept_epoch": result.kept_epoch,
        **_figures(result),
        "floors": comparison.floor_values(),
        **({"answers": usage(trial)} if trial.server else {"checkpoint": str(trial.model_file)}),
        "predictions": str(trial.predictions(TEST)),
        **closing_fields(comparison.run, workspace),
    }
    hidden = [view_document(trial, comparison, view) for view in trial.views if view.hidden is not None]
    return JobResult(document | ({"results": hidden} if hidden else {}), comparison)


def _study(
    plans: Sequence[StudyPlan], notes: list[str], workspace: Workspace, cluster: Cluster, progress: Progress
) -> JobResult:
    with Tracker(workspace) as tracker:
        opened = open_study(tracker, plans)
        experiment = Experiment(plans, recorder := Recorder(tracker, plans[0].job, opened))
        searches = experiment.searches.values()
        for search in searches if plans[0].job.is_sampled and opened.has_ended else ():
            is_whole(search.draws_file, expected=True)  # for its note: new draws may differ
        experiment.record_progress()
        try:
            results = _run(experiment, cluster, progress)
        except KeyboardInterrupt:
            experiment.record_progress(now=True)
            raise
        progress.begin("Scoring the folds together" if plans[1:] else "Writing the report")
        announce(later := notes_after(results))
        run = summarise(recorder.study or opened, plans, results, notes + later)
        announce(absent := absences(run.pooled or run.trials))
        comparison = publish(tracker, opened, run, lambda: optuna_database(searches))
    document = _study_document(comparison, results, workspace) | {"notes": run.notes + absent}
    failed = [f"  {describe(trial.config)}: {each.cause}" for trial, each in results.items() if each.cause]
    failure = f"{len(failed)} of {len(results)} trials failed. Ray's log is {cluster.log_file}"
    return JobResult(document, comparison, "\n".join([failure, *failed[:10]]) if failed else None)


def run_one(
    plan: StudyPlan, recorder: Recorder, cluster: Cluster, progress: Progress
) -> tuple[Trial, TrialResult]:
    [(trial, result)] = _run(Experiment([plan], recorder), cluster, progress).items()
    if not result.finished:
        raise JobError(f"Run {result.run_id} failed: {result.cause}\nRay's log is {cluster.log_file}")
    return trial, result


def publish_one(
    plan: StudyPlan,
    trial: Trial,
    result: TrialResult,
    notes: list[str],
    recorder: Recorder,
    progress: Progress,
    trained_by: str = "",
) -> Comparison:
    """`trained_by` is the command of the training, where this job is not that."""
    progress.begin("Writing the report")
    announce(later := notes_after({trial: result}) + absences([result]))
    opened = recorder.open_job(trial, result)
    run = summarise(opened, [plan], {trial: result}, notes + later)
    if trained_by:
        run = replace(run, trials=[replace(run.trials[0], command=trained_by)])
        if opened.has_ended and _scores_in(opened) >= _scores_in(run):  # its report says all that ours would
            publish(recorder.tracker, opened, opened)
            return Comparison.of(run)
    return publish(recorder.tracker, opened, run)


def _scores_in(run: Run) -> set[tuple[str, str]]:
    return {(view, metric) for view, scores in run.trials[0].scores.items() for metric in scores.values}


def _run(experiment: Experiment, cluster: Cluster, progress: Progress) -> Results:
    """Ray starts only if the workspace lacks something."""
    declare_needs(experiment.keys())
    examples = [trial for plan in experiment.plans for trial in plan.examples + plan.baselines]
    set_ups = {(trial.prepared.key, trial.needs): trial for trial in examples}.values()

    def fit() -> None:
        """A stored model holds its own fitted tensors, so only training needs them."""
        waiting = any(search.waits_for_first_seeds for search in experiment.searches.values())
        for trial in set_ups if waiting or experiment.still_to_train() else ():
            prepare(trial.prepared, trial.needs, cluster, progress, trial.settings.gpus != 0)
            for embeddings in trial.embeddings:
                if embeddings.model.metric == trial.settings.select:  # every epoch compares with these
                    targets = items_to_embed(Output(trial, "val", ()), trial.settings.select)
                    embed(embeddings, targets, cluster, progress, trial.settings.gpus != 0)

    with cluster:
        for trial in set_ups:
            prepare(trial.prepared, (), cluster, progress, trial.settings.gpus != 0)
        if experiment.job.options.minutes:  # they count from the first draw, and are for trials alone
            fit()
        experiment.ask_servers(cluster, progress)
        progress.begin("Looking for finished trials")
        if experiment.skip_stored():
            cluster.connect()
            from stepweave.studies.running import run_trials  # Ray may be imported only now

            run_trials(experiment, cluster, progress, fit)
        experiment.add_ranks(cluster, progress)
    return experiment.results()


def view_document(trial: Trial, comparison: Comparison, view: View) -> dict[str, Any]:
    return {
        "hide_step": view.hidden,
        "test": comparison.run.trials[0].scores[view.name].values,
        "floors": comparison.floor_values(view.name),
        "predictions": str(trial.predictions(view)),
    }


def closing_fields(run: Run, workspace: Workspace) -> dict[str, Any]:
    """What the document of every job with a report ends with."""
    return {
        **(_swapped(run.trials[0]) if run.kind == "trial" else {}),
        "references": run.references and run.references.values,
        "report": str(report_folder(run, workspace) / PAGE),
        "synthetic": run.corpus["synthetic"],
        "notes": run.notes,
    }


def _study_document(comparison: Comparison, results: Results, workspace: Workspace) -> dict[str, Any]:
    """A setting has the keys that the space gave it, with those that its model ignores."""
    run, params_of = comparison.run, row_params(results)
    bests = [best and best.params for best in best_trials(run, results)]
    settings = {repr(trial.params): trial for trial, each in results.items() if each.finished}.values()
    tied = [row.params for row in comparison.tied_with_best]
    document = {
        "run_id": run.run_id,
        "best": None if run.folds else bests[0],
        "tied_with_best": [each.params for each in settings if params_of(each) in tied and not each.baseline],
        **({"reference": reference.params} if (reference := comparison.reference) else {}),
        "trials": [_trial_document(trial, result) for trial, result in results.items()],
        "floors": comparison.floor_values(),
        **closing_fields(run, workspace),
    }
    if run.folds:
        document["pooled"] = [
            {
                "params": trial.params,
                **_pooled(row, workspace),
                **({"baseline": True} if row.baseline else {}),
            }
            for trial in settings
            for row in comparison.rows
            if row.params == params_of(trial) and row.finished
        ]
        if comparison.chosen and comparison.chosen.finished:
            document["best_per_fold"] = {"params": bests, **_pooled(comparison.chosen, workspace)}
    return document


def _trial_document(trial: Trial, result: TrialResult) -> dict[str, Any]:
    return {
        "params": trial.params,
        "seed": result.seed,
        **({} if trial.fold is None else {"fold": trial.fold}),
        "run_id": result.run_id,
        "status": result.status,
        "reused": result.reused,
        "epochs": result.epochs,
        **_figures(result),
        **_swapped(result),
        **({"predictions": str(trial.predictions(TEST))} if result.finished else {}),
        **({"answers": usage(trial)} if trial.server else {}),
        **({"cause": result.cause} if result.cause else {}),
        **({"baseline": True} if trial.baseline else {}),
    }


def _figures(result: TrialResult) -> dict[str, Mapping[str, float | None]]:
    if not result.finished:
        return {"val": {}, "test": {}}
    return {
        "val": {"loss": result.val_loss, **result.scores["val"].values},
        "test": result.scores["test"].values,
    }


def _swapped(result: TrialResult) -> dict[str, Any]:
    return {"swapped": result.scores[SWAPPED.name].values} if SWAPPED.name in result.scores else {}


def _pooled(row: Row, workspace: Workspace) -> dict[str, Any]:
    """Means over the seeds that finished in every fold."""
    return {
        "test": row.means(TEST.name),
        **({"swapped": row.means(SWAPPED.name)} if SWAPPED.name in row.views else {}),
        "predictions": [str(workspace.predictions(str(each.predictions))) for each in row.finished],
    }
