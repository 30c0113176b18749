"""The `tagger` job: trains the entity tagger, and files it under its content."""

import tempfile
from dataclasses import replace
from pathlib import Path

from stepweave.cluster.connection import Cluster
from stepweave.digests import digest_bytes
from stepweave.evaluation.entities.train_tagger import train_tagger
from stepweave.jobs.result import JobResult, announce
from stepweave.progress import Progress
from stepweave.reports.descriptions import describe_figures
from stepweave.settings.job import Job
from stepweave.storage import DiskLocation, parse_location
from stepweave.storage.integrity import write_checked
from stepweave.studies.publishing import job_draft
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace


def tagger(job: Job, workspace: Workspace, cluster: Cluster, progress: Progress) -> JobResult:
    data, tokenizer = parse_location(str(job.options.data)), job.given.get("tokenizer", "auto")
    progress.begin("Training the tagger")
    with tempfile.TemporaryDirectory() as scratch:
        document = train_tagger(data, draft := DiskLocation(Path(scratch)) / "tagger", tokenizer)
        content = draft.read_bytes()
    announce(document["skipped"])
    workspace.create()
    write_checked(file := workspace.tagger(key := digest_bytes(content)), content)

    with Tracker(workspace) as tracker:
        params = {"data": data, "tokenizer": document["tokenizer"], **document["penalties"]}
        run = tracker.open(job_draft(job, key, "tagger", {}, params))
        figures = {
            f"{split}/{kind}_{name}": value
            for split in ("val", "test")
            for kind in ("ingredient", "action")
            for name, value in document[split].get(kind, {}).items()
        }
        run = replace(run, figures=figures, description=describe_figures(figures))
        tracker.close(replace(run, status="finished", files={file.name: workspace.path_of(file)}))
    return JobResult({"run_id": run.run_id, **document, "tagger": str(file)})
