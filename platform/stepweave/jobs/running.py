"""`run`: checks a job's settings, and hands it to the function that is named after its kind."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Any

from stepweave.activity import at_work
from stepweave.cluster.connection import Cluster, is_remote
from stepweave.errors import InputError, JobError
from stepweave.jobs.result import JobResult, each_note_once
from stepweave.migration import migrate, open_store
from stepweave.plugins import use_plugins
from stepweave.progress import Progress
from stepweave.runs.selectors import LAST, select
from stepweave.settings.compose import parse_arguments
from stepweave.settings.defaults import has_tower, resolve
from stepweave.settings.job import Job, load_job
from stepweave.settings.space import covering_points
from stepweave.storage import DiskLocation, location_of, parse_location
from stepweave.tracking.database import check_tracking
from stepweave.workspace import Workspace

# By the job's kind. A module is imported only when it is needed, since MLflow and torch take seconds.
_FUNCTIONS = {
    "train": ("training", "train"),
    "study": ("training", "train"),
    **{kind: (kind, kind) for kind in ("dry_run", "evaluate", "generate", "prepare", "tagger")},
}


def load(job: str | os.PathLike[str], arguments: Sequence[str], keys: Mapping[str, Any]) -> Job:
    overrides = parse_arguments(arguments) | {key: _plain(value) for key, value in keys.items()}
    loaded = load_job(os.fspath(job), overrides)
    if (typed := loaded.options.run or "").partition(":")[0] != LAST or location_of(LAST).is_folder():
        return loaded
    # This job will itself be the last, and its command must still mean the same run then.
    last = select(open_store(loaded.options.workspace), typed, "study", *(() if ":" in typed else ("trial",)))
    return load_job(os.fspath(job), overrides | {"run": last.lasting})


def execute(job: Job, dry_run: bool, progress: Progress) -> JobResult:
    use_plugins(map(parse_location, job.options.plugins))  # a submitted job was loaded on another machine
    workspace = Workspace.locate(job.options.workspace)
    cluster = Cluster(workspace, progress)
    points = covering_points(job.space, job.is_sampled) if job.options.corpus and not job.options.run else []
    examples = [resolve(job.given | params) for params in points]
    for settings in examples:  # what these alone show to be wrong is refused before the corpus is read
        cluster.check_early(settings)
    if dry_run and job.kind not in ("train", "study"):
        raise InputError(f"--dry-run lists the trials of train or of a study, and {job.name} has none.")
    if not dry_run:
        check_tracking()
    module, function = _FUNCTIONS["dry_run" if dry_run else job.kind]
    kind: Callable[..., JobResult] = getattr(import_module(f"stepweave.jobs.{module}"), function)
    try:
        migrate(workspace)
        with each_note_once(), nullcontext() if dry_run else at_work(workspace), cluster:
            if is_remote() and any(map(has_tower, examples)):
                workspace.create()  # the nodes must see it
                cluster.connect()  # such a model's default precision follows the nodes' GPUs
            return kind(job, workspace, cluster, progress)
    except Exception:
        # SQLite, MLflow and Ray each fail on a full disk in their own words.
        if isinstance(workspace.root, DiskLocation) and workspace.root.is_full():
            raise JobError(str(workspace.root.out_of_room())) from None
        raise


def _plain(value: Any) -> Any:
    """As YAML would give it."""
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays, and a pandas column
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
