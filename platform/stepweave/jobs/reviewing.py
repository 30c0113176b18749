"""`runs RUN` and `results`: one job's trials as MLflow holds them, also while it runs."""

import os
from typing import TYPE_CHECKING, Any

from stepweave.errors import InputError
from stepweave.jobs.listing import run_document
from stepweave.jobs.reporting import record_of
from stepweave.jobs.result import Result
from stepweave.runs.records import Run as StudyRecord
from stepweave.runs.records import TrialResult as TrialRecord
from stepweave.studies.lookup import VIEWS, read_progress
from stepweave.tracking.naming import find_run
from stepweave.tracking.runs import PUBLISHED, Run
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

_KINDS = ("study", "trial", "system")
_FACTS = ("seed", "status", "run_id", "baseline", "reused", "epochs", "kept_epoch", "parameters")


def review(given: str, workspace: Workspace) -> Result:
    with Tracker(workspace) as tracker:
        run = find_run(tracker, given)
        record = _record_so_far(tracker, workspace, run)
    trials = [
        {
            "params": trial.params,
            **_facts(trial),
            **{view: each.values for view, each in trial.scores.items()},
        }
        for trial in (record.trials or record.pooled if record else ())
    ]
    return Result(run_document(run, workspace) | {"trials": trials}, record)


def results(run: str, *, workspace: str | os.PathLike[str] | None = None) -> "pd.DataFrame":
    """A row for each trial of a study, or of any run with scores. It works while the study runs.

    The columns are the searched keys, `seed`, `status` and other facts, and the scores under their names in
    MLflow, such as `val/loss` and `test/bleu4`. A score that a trial lacks is NaN.
    """
    import pandas as pd

    located = Workspace.locate(workspace)
    with Tracker(located) as tracker:
        found = find_run(tracker, run, *_KINDS)
        if not (record := _record_so_far(tracker, located, found)):
            raise InputError(
                f"Run {found.id} is {found.status}, and has no trials yet. Run its command again."
            )
    return pd.DataFrame(list(map(_row, record.trials or record.pooled)))


def _record_so_far(tracker: Tracker, workspace: Workspace, run: Run) -> StudyRecord | None:
    if run.kind in _KINDS and (PUBLISHED in run.tags or run.tags.get(VIEWS)):
        return record_of(tracker, workspace, run)
    return read_progress(tracker, run.id) if run.kind == "study" else None


def _facts(trial: TrialRecord) -> dict[str, Any]:
    fold = {} if trial.fold is None else {"fold": trial.fold}
    return fold | {name: getattr(trial, name) for name in _FACTS}


def _row(trial: TrialRecord) -> dict[str, Any]:
    scores = {
        f"{view}/{metric}": value
        for view, each in trial.scores.items()
        for metric, value in each.values.items()
    }
    # A searched `epochs` is the limit, and the trial's own is how many it ran.
    facts = {"epochs_run" if name == "epochs" else name: value for name, value in _facts(trial).items()}
    return {**trial.params, **facts, "val/loss": trial.val_loss, **scores}
