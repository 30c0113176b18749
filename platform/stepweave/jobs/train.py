"""The `train` job: one trial, scored beside the floors."""

from typing import Any

from stepweave.cluster.connection import Cluster
from stepweave.jobs.result import Result, announce, figures, require_finished
from stepweave.progress import Progress
from stepweave.settings.job import Job
from stepweave.studies.notes import absences, notes_after, notes_before
from stepweave.studies.planning import Planner, views_for
from stepweave.studies.runner import Runner
from stepweave.studies.scoring import score_floors
from stepweave.studies.slots import FixedAgenda, Slot
from stepweave.studies.trial_runs import TrialRuns
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import TEST, View
from stepweave.workspace import Workspace


def execute(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> Result:
    trial = Planner(str(job.options.corpus), workspace, progress, job.options.plugins).trial(job.given)
    slot, views = Slot(trial), views_for(job.options.hide_step, [trial])
    announce(notes := notes_before([trial]))
    with Tracker(workspace) as tracker, cluster:
        Runner(cluster, TrialRuns(tracker, views), progress, [trial], views).run(FixedAgenda([slot]))
    require_finished(slot, cluster)
    announce(later := notes_after([slot]) + absences([slot]))
    document = {
        "run_id": slot.run_id,
        "reused": slot.outcome.reused,
        "parameters": slot.outcome.parameters,
        "epochs": len(slot.outcome.history),
        "kept_epoch": slot.kept["epoch"],
        **figures(slot),
        "floors": {name: floor[TEST.name].values for name, floor in score_floors(trial, [TEST]).items()},
        "checkpoint": str(trial.model_file),
        "predictions": str(trial.predictions(TEST)),
        "synthetic": trial.prepared.snapshot.synthetic,
        "notes": notes + later,
    }
    hidden = [view_result(slot, view) for view in views if view.hidden is not None]
    return Result(document | ({"results": hidden} if hidden else {}))


def view_result(slot: Slot, view: View) -> dict[str, Any]:
    return {
        "hide_step": view.hidden,
        "test": slot.outcome.scores[view.name].values,
        "floors": {name: floor[view.name].values for name, floor in score_floors(slot.trial, [view]).items()},
        "predictions": str(slot.trial.predictions(view)),
    }
