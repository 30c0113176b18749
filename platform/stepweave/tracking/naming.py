"""Names a job's run, and finds the run that a user means by RUN."""

import json
import logging
import re
import shlex
import time
from collections.abc import Sequence

from stepweave.errors import InputError
from stepweave.tracking.runs import COMMAND, FOLDER, FORMER_NAMES, JOB, LAST, NAME, STARTED, Run, as_name
from stepweave.tracking.tracker import LONGEST_TAG, Tracker
from stepweave.workspace import tracking_server

_DIFFERENCES_NAMED, _LONGEST_PART = 2, 24


def split_run(tracker: Tracker, given: str) -> tuple[str, str | None]:
    """RUN and the setting of `RUN:key=value`. A name may hold a colon ittracker."""
    names = {run.job_name for run in tracker.job_runs()} if ":" in given else set()
    found = [name for name in names if f"{given}:".startswith(f"{name}:")]
    run = max(found, key=len, default=given.partition(":")[0])
    return run, None if run == given else given[len(run) + 1 :]


def find_run(tracker: Tracker, given: str, *kinds: str) -> Run:
    """The run with this name, or whose id starts so, or the `last`. `kinds` are those that will do."""
    is_id = re.fullmatch("[0-9a-f]{4,32}", given)
    jobs = [] if is_id and len(given) == 32 else tracker.job_runs()
    usable = [run for run in jobs if run.kind in kinds or not kinds]
    found = usable[:1] if given == LAST else [run for run in jobs if run.job_name == given]
    found = found or [run for run in jobs if given in run.former_names]
    if is_id and not found:
        found = tracker.with_id(given)
    if len(found) == 1 and (found[0].kind in kinds or not kinds):
        if given == LAST:
            logging.getLogger("stepweave").warning("last is %s (%s).", found[0].job_name, found[0].id[:8])
        return found[0]
    if found[1:]:
        raise InputError(f"{given} stands for several runs. Give the id of one:{_listed(found)}")
    fault = (
        f"{given} is a {found[0].kind} run" if found else f"There is no run {given!r} in {tracker.shown_uri}"
    )
    latest = _listed([run for run in jobs or tracker.job_runs() if run.kind in kinds or not kinds])
    elsewhere = "unset MLFLOW_TRACKING_URI" if tracking_server() else "name another workspace"
    way_out = f"Give the name or the id of a {' or '.join(kinds) or 'run'}, or {elsewhere}."
    raise InputError(
        f"{fault}. {way_out}{latest and ' `stepweave runs` lists them. The latest are:'}{latest}"
    )


def label_run(
    tracker: Tracker, run_id: str, job: str, command: str, folder: str, name: str | None = None
) -> None:
    """Makes it the run of a job. It keeps its first job and its name, unless it is given another."""
    run, tags = tracker.reread(run_id), {STARTED: str(time.time_ns() // 10**6)}
    if run.tags.get(JOB, job) == job or job == "train":
        tags |= {JOB: job, FOLDER: folder} | ({COMMAND: command} if len(command) <= LONGEST_TAG else {})
    if name:
        former = [
            each
            for each in dict.fromkeys([*run.former_names, run.tags.get(NAME)])
            if each not in (None, name)
        ]
        tags |= {NAME: name, "mlflow.runName": name} | (
            {FORMER_NAMES: json.dumps(former[-3:])} if former else {}
        )
    elif NAME not in run.tags:
        tags[NAME] = _default_name(
            job, run, command, [each for each in tracker.job_runs() if each.id != run_id]
        )
    tracker.tag(run_id, tags)


def _default_name(job: str, run: Run, command: str, others: Sequence[Run]) -> str:
    """The job and the corpus. If a neighbour has those too, the keys that its command lacks, or a number."""
    taken, name = {each.job_name for each in others}, as_name(job, run.corpus)
    if alike := [each for each in others if (each.job, each.corpus) == (job, run.corpus)]:
        theirs = shlex.split(alike[-1].tags.get(COMMAND, ""))
        own = [word for word in shlex.split(command) if "=" in word and word not in theirs]
        keys = [word for word in own if not word.startswith("corpus=")][:_DIFFERENCES_NAMED]
        name = as_name(name, *(key.removeprefix("space.")[:_LONGEST_PART] for key in keys))
    numbered = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
    return next(each for each in numbered if each not in taken)


def _listed(runs: Sequence[Run]) -> str:
    return "".join(f"\n  {run.id}  {run.job_name if run.is_job else run.name}" for run in runs[:8])
