"""`runs`: the jobs that a workspace has seen."""

import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Any

from stepweave.activity import killed_jobs
from stepweave.tracking.runs import (
    BEST,
    COMMAND,
    FOLDER,
    MAIN_METRICS,
    OBJECTIVE,
    TRIALS_DONE,
    Run,
    local_runs,
    newest_first,
)
from stepweave.workspace import Workspace, tracking_server

_TESTED = [name.removeprefix("test/") for name in MAIN_METRICS if name.startswith("test/")]


def list_runs(workspace: Workspace) -> list[dict[str, Any]]:
    if tracking_server():
        from stepweave.tracking.tracker import Tracker  # MLflow takes seconds to import

        with Tracker(workspace) as tracker:
            runs = tracker.job_runs()
    else:
        runs = newest_first(local_runs(workspace))
    return [run_document(run, workspace) for run in runs]


def run_document(run: Run, workspace: Workspace) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "name": run.job_name,
        "job": run.job,
        "corpus": run.corpus or None,
        "synthetic": run.tags.get("corpus.synthetic") == "true",
        "started": datetime.fromtimestamp(run.started / 1000, UTC).isoformat(timespec="milliseconds"),
        "state": "interrupted"
        if run.is_abandoned(killed_jobs(workspace) if run.status == "running" else ())
        else run.status,
        **dict.fromkeys(("trials_done", "trials_planned", "select", "objective")),
        **_standing(run, workspace),
        "best": "; ".join(filter(None, dict.fromkeys(run.tags.get(BEST, "").split("; "))))
        or None,  # of each fold
        "test": {each: run.metrics[f"test/{each}"] for each in _TESTED if f"test/{each}" in run.metrics},
        "command": _command(run, workspace),
    }


def _standing(run: Run, workspace: Workspace) -> dict[str, Any]:
    if run.kind == "trial":
        select = run.params.get("select", "loss")
        counts = {"trials_done": int(run.status == "finished"), "trials_planned": 1}
        return counts | {"select": select, "objective": run.metrics.get(f"val/{select}")}
    if TRIALS_DONE in run.tags:
        done, _, planned = run.tags[TRIALS_DONE].split()
        select, _, objective = run.tags.get(OBJECTIVE, "").rpartition(" ")
        best = {"select": select, "objective": float(objective)} if select else {}
        return {"trials_done": int(done), "trials_planned": int(planned), **best}
    if run.kind == "study":  # Stepweave 0.1 set no such tags
        with suppress(OSError, ValueError, KeyError):
            return _from_record((workspace.artifacts / run.id / "artifacts" / "study.json").read_json())
    return {}


def _from_record(record: Mapping[str, Any]) -> dict[str, Any]:
    trials = record["trials"]
    best = [
        each["objective"]
        for each in trials
        if (each["params"], each["status"]) == (record["best"], "finished")
    ]
    counts = dict.fromkeys(("trials_done", "trials_planned"), len(trials))
    return counts | {"select": record["select"], "objective": fmean(best) if best else None}


def _command(run: Run, workspace: Workspace) -> str | None:
    """To be typed in this folder and this shell."""
    if not (command := run.tags.get(COMMAND) or _command_from_params(run)):
        return None
    folder = run.tags.get(FOLDER, "")
    is_elsewhere = Path(folder).is_dir() and not Path(folder).samefile(Path.cwd())
    by_default = os.environ.get("STEPWEAVE_WORKSPACE") or Path.cwd() / "workspace"
    if is_elsewhere or str(by_default) != str(workspace.root):
        key = "--workspace" if run.kind == "judging" else "workspace"
        command += f" {shlex.quote(f'{key}={workspace.root}')}"
    return f"cd {shlex.quote(folder)} && {command}" if is_elsewhere else command


def _command_from_params(run: Run) -> str | None:
    """Stepweave 0.1 stored no command, but a study's parameters are its keys."""
    if run.kind != "study":
        return None
    bundled = ("ablation", "demo", "infill_schedule", "labeled_ratio", "lambda_grid", "search", "temperature")
    keys = (f"{key}={value.replace(chr(39), '')}" for key, value in run.params.items() if value != "[]")
    return shlex.join(["stepweave", "run", run.name if run.name in bundled else f"{run.name}.yaml", *keys])
