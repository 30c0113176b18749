"""`--dry-run`: which trials a job holds, which are done, and how long the rest should take."""

from collections.abc import Sequence

from stepweave.cluster.connection import Cluster
from stepweave.jobs.result import JobResult, announce
from stepweave.progress import Progress
from stepweave.settings.job import Job
from stepweave.studies.asking import most_requests, requests_due
from stepweave.studies.estimates import estimate_memory, estimate_seconds
from stepweave.studies.notes import notes_before
from stepweave.studies.plan import StudyPlan
from stepweave.studies.pooling import row_params
from stepweave.studies.search import Search
from stepweave.training.trial import Trial
from stepweave.workspace import Workspace


def dry_run(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> JobResult:
    plans = StudyPlan.for_each_fold(job, workspace, progress)
    examples = [trial for plan in plans for trial in plan.examples + plan.baselines]
    announce(notes := notes_before(examples, plans[0].job.given))

    trials, pruned, undrawn, of_draws = [], [], [], 0
    for plan in plans:
        search = Search(plan, len(plans))
        stopped = [trial for trial in search.first_seeds if search.pruned_history(trial)]
        kept = [trial for trial in search.first_seeds if trial not in stopped] + plan.baselines
        trials += search.in_order(stopped + kept + search.other_seeds(kept))
        pruned += stopped
        undrawn += [plan.examples[0]] * (search.draws_left() * len(plan.seeds))  # stand-ins, for the estimate
        of_draws += search.draws_left() * max(map(most_requests, plan.examples))
    params_of = row_params(trials)  # settings that differ only in what the model ignores are one row
    rows = {(repr(params_of(trial)), trial.settings.seed, trial.fold): trial for trial in trials}
    done = {trial for trial in trials if trial.is_trained or trial in pruned}
    to_train = [*{trial.key: trial for trial in trials if trial not in done}.values(), *undrawn]
    requests = {}
    if any(trial.server for plan in plans for trial in plan.examples):
        requests = {"requests": requests_due(trials) + of_draws}
    return JobResult(
        {
            "trials": [
                {"params": params_of(trial), "seed": trial.settings.seed, "reused": trial in done}
                | ({} if trial.fold is None else {"fold": trial.fold})
                for trial in rows.values()
            ],
            "to_train": len(to_train),
            "to_draw": len(undrawn),
            "estimated_seconds": _wall_seconds([each for each in to_train if not each.server], cluster, job),
            **requests,
            "estimated_memory": estimate_memory(to_train),
            "notes": notes,
        }
    )


def _wall_seconds(trials: Sequence[Trial], cluster: Cluster, job: Job) -> int | None:
    """An upper figure where pruning or patience will cut trials short."""
    estimates, max_parallel = estimate_seconds(trials, job), job.options.max_parallel
    if not trials or None in estimates:
        return None if trials else 0
    # A remote cluster's size is unknown without joining it.
    fitting = min(cluster.check_early(trial.settings) or max_parallel or 1 for trial in trials)
    lanes = [0.0] * min(fitting, max_parallel or fitting)
    for seconds in estimates:
        lanes[lanes.index(min(lanes))] += seconds or 0
    return round(max(lanes))
