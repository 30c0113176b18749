"""From the RUN that a user names to a trained trial."""

from stepweave.errors import InputError
from stepweave.jobs.result import announce
from stepweave.studies.selectors import trials_of
from stepweave.studies.study_runs import best_run_id, read_study
from stepweave.studies.trial_runs import finished_run, read_trial
from stepweave.tracking.tracker import Run, Tracker
from stepweave.training.trial import Trial
from stepweave.workspace import Workspace


def find_trial(tracker: Tracker, workspace: Workspace, run: str) -> tuple[Run, Trial]:
    """`run` is a trial's id, `STUDY:key=value` for a setting's first seed, or a study's id for its best."""
    run_id, colon, setting = run.partition(":")
    named = tracker.get(run_id, *(() if colon else ("trial",)), "study")
    if colon:
        run_id = trials_of(read_study(tracker, named), setting)[0].run_id
    elif named.kind == "study":
        run_id = best_run_id(tracker, named)
    found = finished_run(tracker, run_id)
    if named.kind == "study":
        announce([f"{run} stands for its trial {found.id[:8]}: {found.name}."])
    trial = read_trial(tracker, found, workspace)
    if not trial.is_trained:
        raise InputError(
            f"The model of run {found.id} is not in {workspace.root}. Name the workspace in which it was "
            "trained, with --workspace DIR."
        )
    return found, trial
