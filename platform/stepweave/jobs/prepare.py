"""The `prepare` job: shards, and whatever the chosen model needs fitted."""

from stepweave.activity import declare_needs
from stepweave.cluster.connection import Cluster
from stepweave.digests import digest
from stepweave.features.prepare import prepare as prepare_corpus
from stepweave.jobs.result import Result
from stepweave.keys import fitted_key
from stepweave.progress import Progress
from stepweave.reports.descriptions import describe_figures
from stepweave.settings.job import Job
from stepweave.studies.planner import Planner
from stepweave.studies.record import joint_figures, label_job, provenance
from stepweave.tracking.runs import KIND
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace


def prepare(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> Result:
    trial = Planner(job.options, workspace, progress).trial(job.given)
    prepared, snapshot = trial.prepared, trial.prepared.snapshot
    with Tracker(workspace) as tracker, cluster:
        params = {
            key: getattr(trial.settings, key) for key in ("encoder", "weights", "tokenizer", "min_count")
        }
        tags = {KIND: "preparation", **provenance(snapshot)}
        run = tracker.open(digest(prepared.key, fitted_key()), "prepare", params, tags)
        label_job(tracker, run.id, job)
        declare_needs([prepared.key])
        encoded = prepare_corpus(prepared, trial.needs, cluster, progress, use_gpus=trial.settings.gpus != 0)
        counts = {
            "procedures": sum(split.size for split in snapshot.splits.values()),
            "images": snapshot.images,
            "vocabulary": prepared.vocabulary().size,
        }
        tracker.log_results(run.id, counts | joint_figures(trial))
        tracker.describe(run.id, describe_figures(counts | joint_figures(trial)))
        tracker.close(run.id, "finished")
    joint = {"joint": prepared.retrieval_figures()} if "joint" in trial.needs else {}
    return Result(
        {
            "run_id": run.id,
            **counts,
            "encoded": encoded,
            **joint,
            "synthetic": snapshot.synthetic,
            "shards": str(prepared.folder),
        }
    )
