"""`--dry-run`: which trials a job holds, which are done, and how long the rest should take."""

from collections.abc import Sequence

from stepweave.cluster.connection import Cluster
from stepweave.jobs.result import Result, announce
from stepweave.progress import Progress
from stepweave.settings.job import Job
from stepweave.studies.design import Design
from stepweave.studies.estimates import estimate_seconds
from stepweave.studies.notes import notes_before
from stepweave.studies.planning import Planner, views_for
from stepweave.studies.proposals import Proposals
from stepweave.studies.slots import Slot
from stepweave.studies.verdicts import standing_verdict
from stepweave.training.trial import Trial
from stepweave.workspace import Workspace


def execute(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> Result:
    planner = Planner(str(job.options.corpus), workspace, progress, job.options.plugins)
    slots, pruned, undrawn = (
        _study(job, planner) if job.kind == "study" else ([Slot(planner.trial(job.given))], [], [])
    )
    trials = [slot.trial for slot in slots] + undrawn
    views_for(job.options.hide_step, trials)
    announce(notes := notes_before(trials))

    done = {slot for slot in slots if slot.trial.is_trained or slot in pruned}
    to_train = [*{slot.trial.key: slot.trial for slot in slots if slot not in done}.values(), *undrawn]
    return Result(
        {
            "trials": [
                {"params": slot.params, "seed": slot.trial.settings.seed, "reused": slot in done}
                for slot in slots
            ],
            "to_train": len(to_train),
            "to_draw": len(undrawn),
            "estimated_seconds": _wall_seconds(to_train, cluster, job.options.max_parallel),
            "notes": notes,
        }
    )


def _study(job: Job, planner: Planner) -> tuple[list[Slot], list[Slot], list[Trial]]:
    """The known slots, those that stay pruned, and a stand-in for each trial that is yet to be drawn."""
    design = Design(job, planner)
    proposals = Proposals(design)
    field = {slot.trial.key for slot in proposals.slots} if job.options.prune else set()
    pruned = [
        slot for slot in proposals.slots if not slot.trial.is_trained and standing_verdict(slot.trial, field)
    ]
    later = design.later_seeds([slot for slot in proposals.slots if slot not in pruned])
    undrawn = [design.probes[0].trial] * (proposals.draws_left() * len(design.seeds))
    return design.in_order(proposals.slots + later), pruned, undrawn


def _wall_seconds(trials: Sequence[Trial], cluster: Cluster, max_parallel: int | None) -> int | None:
    """An upper figure where pruning or patience will cut trials short."""
    estimates = estimate_seconds(trials)
    if not trials or None in estimates:
        return None if trials else 0
    # A remote cluster's size is unknown without joining it.
    fitting = min(cluster.check_early(trial.settings) or max_parallel or 1 for trial in trials)
    lanes = [0.0] * min(fitting, max_parallel or fitting)
    for seconds in estimates:
        lanes[lanes.index(min(lanes))] += seconds or 0
    return round(max(lanes))
