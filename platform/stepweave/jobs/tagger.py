"""The `tagger` job: trains the entity tagger, and files it under its content."""

import tempfile
from pathlib import Path

from stepweave.cluster.connection import Cluster
from stepweave.digests import digest_bytes
from stepweave.evaluation.tagger import train_tagger
from stepweave.jobs.result import Result, announce
from stepweave.progress import Progress
from stepweave.reports.descriptions import describe_figures
from stepweave.settings.job import Job
from stepweave.storage import DiskLocation, Location
from stepweave.studies.record import label_job
from stepweave.tracking.runs import KIND
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace


def tagger(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> Result:
    data, tokenizer = Location.parse(str(job.options.data)), job.given.get("tokenizer", "auto")
    progress.begin("Training the tagger")
    with tempfile.TemporaryDirectory() as scratch:
        document = train_tagger(data, draft := DiskLocation(Path(scratch)) / "tagger", tokenizer)
        content = draft.read_bytes()
    announce(document["skipped"])
    workspace.create()
    (file := workspace.tagger(key := digest_bytes(content))).write_bytes(content)

    with Tracker(workspace) as tracker:
        params = {"data": data, "tokenizer": document["tokenizer"], **document["penalties"]}
        run = tracker.open(key, "tagger", params, {KIND: "tagger"})
        label_job(tracker, run.id, job)
        figures = {
            f"{split}/{kind}_{name}": value
            for split in ("val", "test")
            for kind in ("ingredient", "action")
            for name, value in document[split].get(kind, {}).items()
        }
        tracker.log_results(run.id, figures)
        tracker.attach(run.id, file)
        tracker.describe(run.id, describe_figures(figures))
        tracker.close(run.id, "finished")
    return Result({"run_id": run.id, **document, "tagger": str(file)})
