"""The `prepare` job: shards, and whatever the chosen model needs fitted."""

from dataclasses import replace

from stepweave.activity import declare_needs
from stepweave.cluster.connection import Cluster
from stepweave.digests import digest
from stepweave.features.prepare import prepare as prepare_corpus
from stepweave.jobs.result import JobResult
from stepweave.keys import fitted_key
from stepweave.progress import Progress
from stepweave.reports.descriptions import describe_figures
from stepweave.settings.job import Job
from stepweave.studies.planner import Planner
from stepweave.studies.publishing import job_draft
from stepweave.studies.recording import joint_figures
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace


def prepare(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> JobResult:
    """With `folds` it prepares each of them, and its figures are those of the first."""
    trials = [planner.trial(job.given) for planner in Planner.for_each_fold(job.options, workspace, progress)]
    trial, keys = trials[0], [each.prepared.key for each in trials]
    prepared, snapshot, use_gpus = trial.prepared, trial.prepared.snapshot, trial.settings.gpus != 0
    with Tracker(workspace) as tracker, cluster:
        params = {
            key: getattr(trial.settings, key) for key in ("encoder", "weights", "tokenizer", "min_count")
        }
        key = digest(*keys, fitted_key())
        run = tracker.open(job_draft(job, key, "preparation", snapshot.summary(), params))
        declare_needs(keys)
        encoded = sum(
            prepare_corpus(each.prepared, each.needs, cluster, progress, use_gpus) for each in trials
        )
        counts = {
            "procedures": sum(split.size for split in snapshot.splits.values()),
            "images": snapshot.images,
            "vocabulary": prepared.vocabulary().size,
        }
        figures = counts | joint_figures(trial)
        tracker.close(replace(run, status="finished", figures=figures, description=describe_figures(figures)))
    joint = {"joint": prepared.retrieval_figures()} if "joint" in trial.needs else {}
    return JobResult(
        {
            "run_id": run.run_id,
            **counts,
            "encoded": encoded,
            **joint,
            "synthetic": snapshot.synthetic,
            "shards": str(prepared.folder),
        }
    )
