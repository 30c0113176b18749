"""From the RUN that a user names to a trained trial."""

from stepweave.errors import InputError
from stepweave.studies.study_runs import best_run_id
from stepweave.studies.trial_runs import finished_run, read_trial
from stepweave.tracking.tracker import Run, Tracker
from stepweave.training.trial import Trial
from stepweave.workspace import Workspace


def find_trial(tracker: Tracker, workspace: Workspace, run: str) -> tuple[Run, Trial]:
    """`run` is the id of a trial, or of a study, which stands for the first seed of its best setting."""
    named = tracker.get(run, "trial", "study")
    found = finished_run(tracker, best_run_id(tracker, named) if named.kind == "study" else named.id)
    trial = read_trial(tracker, found, workspace)
    if not trial.is_trained:
        raise InputError(
            f"The model of run {found.id} is not in {workspace.root}. Name the workspace in which it was "
            "trained, with --workspace DIR."
        )
    return found, trial
