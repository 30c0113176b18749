"""`submit`: sends a checked job to a cluster, with our code and any file that only this machine has."""

import json
import tempfile
import uuid
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from stepweave.cluster.shipping import runtime_environment
from stepweave.errors import InputError
from stepweave.features.encoders import SOURCES
from stepweave.features.fair_splits import with_fair_splits
from stepweave.features.folds import split_into_folds
from stepweave.features.snapshot import take_snapshot
from stepweave.features.sources import SYNTHETIC, upload_corpus, upload_files
from stepweave.migration import migrate
from stepweave.progress import Progress
from stepweave.settings.defaults import resolve
from stepweave.settings.job import Job
from stepweave.settings.space import covering_points
from stepweave.storage import DiskLocation, Location, parse_location
from stepweave.studies.planner import keep_plugins
from stepweave.tracking.database import check_tracking
from stepweave.tracking.ui import server_page
from stepweave.workspace import Workspace

if TYPE_CHECKING:  # on the cluster, Ray must not be imported before its output has somewhere to go
    from stepweave.cluster.jobs_api import JobsApi

_JOB_FILE = "job.json"
_ENTRYPOINT = "python -m stepweave.cli.submitted"
_LANGUAGE_MODELS = ("model_args.lm", "model_args.name")
_FILE_KEYS = ("weights", "tagger", *_LANGUAGE_MODELS)
_MODELS = ("meaning_model", "grounding_model")


def submit(job: Job, api: "JobsApi", command: str, progress: Progress) -> dict[str, Any]:
    """Returns as soon as the cluster has the job: its id, and where to follow it."""
    if job.options.corpus and not job.options.run:
        for params in covering_points(job.space, job.is_sampled):
            resolve(job.given | params)
    check_tracking()
    migrate(workspace := Workspace.locate(job.options.workspace))
    workspace.create()
    shipped = _within_reach(job, workspace, progress)

    progress.begin("Submitting")
    job_id = f"stepweave-{uuid.uuid4().hex[:10]}"
    with tempfile.TemporaryDirectory() as scratch:
        environment = runtime_environment(Path(scratch))
        document = {"id": job_id, "job": TypeAdapter(Job).dump_python(shipped, mode="json")}
        (DiskLocation(Path(scratch)) / _JOB_FILE).write_json(document)
        api.submit(job_id, _ENTRYPOINT, environment, command)
    return {"job_id": job_id, "ray": api.page(job_id), "mlflow": server_page(workspace)}


def received() -> tuple[Job, Location]:
    """On the cluster: the job, and the file for its result."""
    document = json.loads(Path(_JOB_FILE).read_bytes())
    job = TypeAdapter(Job).validate_python(document["job"])
    workspace = Workspace.locate(job.options.workspace)
    if not workspace.exists():
        raise InputError(
            f"workspace: the cluster cannot see {workspace.root}. Give workspace=s3://bucket/folder, or a "
            "folder that this machine and all nodes mount at the same path."
        )
    return job, workspace.job_result(document["id"])


def _within_reach(job: Job, workspace: Workspace, progress: Progress) -> Job:
    """The job with each local file replaced by its copy in the workspace."""

    points = covering_points(job.space, job.is_sampled)
    is_asked = any((job.given | params).get("model") == "api" for params in points)

    def reachable(key: str, value: Any) -> Any:
        if value is None or (key == "weights" and value in SOURCES):
            return value
        if key == "model_args.name" and is_asked:  # a server may call its model by the folder that it read
            return value
        source = parse_location(value)
        if key in (*_LANGUAGE_MODELS, "run", *_MODELS) and not source.is_folder():
            return value  # a name on the hub, or a run's id
        return str(upload_files(source, workspace, key) if isinstance(source, DiskLocation) else source)

    corpus = job.options.corpus
    folder = parse_location(corpus) if corpus and not corpus.startswith(SYNTHETIC) else None
    if isinstance(folder, DiskLocation):
        progress.begin("Checking the corpus")
        needs_splits = not (job.options.run or job.options.folds)
        snapshot = take_snapshot(folder, workspace, job.kind != "generate", needs_splits)
        if job.options.folds:  # A refusal comes now, and not after the upload.
            split_into_folds(snapshot, job.options.folds, workspace, job.options.allow_leaks)
        elif needs_splits:
            with_fair_splits(snapshot, workspace, job.options.allow_leaks)
        corpus = str(upload_corpus(snapshot, workspace, progress))
    files = {key: reachable(key, getattr(job.options, key)) for key in ("data", "run", *_MODELS)}
    files["predictions"] = tuple(reachable("predictions", file) for file in job.options.predictions)
    files["plugins"] = tuple(
        str(workspace.plugin(*keep_plugins([each], workspace)))
        if parse_location(each).is_folder()
        else reachable("plugins", each)
        for each in job.options.plugins
    )
    given = {key: reachable(key, each) if key in _FILE_KEYS else each for key, each in job.given.items()}
    lists = {key: each for key, each in job.space.items() if key in _FILE_KEYS and isinstance(each, list)}
    space = {**job.space, **{key: [reachable(key, one) for one in each] for key, each in lists.items()}}
    options = replace(job.options, workspace=str(workspace.root), corpus=corpus, **files)
    return replace(job, options=options, given=given, space=space)
