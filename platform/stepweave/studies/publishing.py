"""A job's own run: it is found again when the job is repeated, and it ends with a report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from stepweave.digests import digest, digest_bytes
from stepweave.reports.comparison import Comparison
from stepweave.reports.descriptions import describe as describe_comparison
from stepweave.reports.examples import examples_csv, most_changed
from stepweave.reports.floors import Floors
from stepweave.reports.folder import write_report, written_files
from stepweave.runs.naming import report_folder
from stepweave.runs.records import OPTUNA_FILE, Run, as_params, prefixed
from stepweave.settings.job import Job
from stepweave.settings.schema import is_setting
from stepweave.settings.space import space_to_json
from stepweave.storage import Location
from stepweave.studies.lookup import with_other_texts
from stepweave.studies.plan import StudyPlan
from stepweave.studies.search import Search
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import TEST, versions
from stepweave.training.trial_keys import result_key, study_key, study_options


def job_draft(job: Job, key: str, kind: str, corpus: dict[str, object], params: dict[str, object]) -> Run:
    """For `Tracker.open`."""
    return Run(
        name=job.options.name or "",
        key=key,
        kind=kind,
        corpus=corpus,
        params=as_params(params),
        versions=versions(),
        job=job.name,
        is_named=bool(job.options.name),
        command=job.command,
        again=job.again,
        folder=job.folder,
    )


def open_study(tracker: Tracker, plans: Sequence[StudyPlan]) -> Run:
    job, examples = plans[0].job, [trial for plan in plans for trial in plan.examples]
    space = {f"space.{key}": each for key, each in space_to_json(job.space).items()}
    params = study_options(job) | job.given | space
    draft = job_draft(job, study_key(job, examples), "study", examples[0].prepared.snapshot.summary(), params)
    if not tracker.store.file(draft.key, is_job=True).exists():
        alike = (run for run in tracker.store.jobs() if _is_same_study(run, draft, plans))
        draft = replace(draft, key=next(alike, draft).key)
    return tracker.open(draft)


def _is_same_study(run: Run, draft: Run, plans: Sequence[StudyPlan]) -> bool:
    """A study keeps its run where its key has changed, as in a migration, and its trials have not."""

    def design(each: Run) -> object:
        # A command may now name what was the default then. The trials' keys below vouch for such settings.
        params = {
            key: value for key, value in each.params.items() if key in run.params or not is_setting(key)
        }
        return each.kind, each.job, params | {"corpus": "", "tagger": ""}  # these two may have moved

    if design(run) != design(draft):
        return False
    firsts = [trial for plan in plans for trial in Search(plan, len(plans)).first_seeds + plan.baselines]
    stored = [each for each in run.trials if each.seed == run.seeds[0]]
    finished = {each.run_key for each in stored if each.finished}
    is_same_training = {each.key for each in stored} <= {trial.key for trial in firsts}
    return is_same_training and bool(finished) and finished <= set(map(result_key, firsts))


def publish(
    tracker: Tracker, earlier: Run, run: Run, optuna: Callable[[], bytes] | None = None
) -> Comparison:
    """Ends a job's run with its report. `earlier` is the run as the job opened it."""
    store, run = tracker.store, with_other_texts(tracker.store, run)
    comparison, folder = Comparison.of(run), report_folder(run, store.workspace)
    if row := comparison.headline:
        figures = {name: each for view in row.views for name, each in prefixed(view, row.means(view)).items()}
        figures |= {} if row.val_loss is None else {"val/loss": row.val_loss}
        run = replace(run, objective=row.objective, figures=figures | floor_figures(run.floors))
    run = replace(run, has_ended=True)
    if _as_if_new(run) == _as_if_new(earlier) and run.report == _report_digest(run, written_files(folder)):
        run = earlier  # a repeated job keeps the report that it has
    else:
        others = {OPTUNA_FILE: optuna()} if optuna else {}
        files = write_report(
            comparison,
            folder,
            changes=most_changed(store, comparison),
            others=others | examples_csv(store, comparison),
            is_own=True,
        )
        run = replace(
            run,
            description=describe_comparison(comparison),
            files={f"report/{file.name}": store.workspace.path_of(file) for file in files},
            report=_report_digest(run, written_files(folder)),
            optuna=store.attach(others[OPTUNA_FILE]) if others else "",
        )
    tracker.close(run)
    return comparison


def floor_figures(floors: Floors) -> dict[str, float]:
    tested = {name: views[TEST.name].values for name, views in floors.items() if TEST.name in views}
    return {f"floor/{name}/{metric}": each for name in tested for metric, each in tested[name].items()}


def _as_if_new(run: Run) -> Run:
    return replace(run, trials=[replace(trial, reused=False) for trial in run.trials])


def _report_digest(run: Run, files: Iterable[Location]) -> str:
    return digest(run.name, {file.name: digest_bytes(file.read_bytes()) for file in files})
