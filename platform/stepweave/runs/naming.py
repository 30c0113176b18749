"""A job's run has one name, in the list of runs, in its report and in MLflow."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from stepweave.runs.records import Run
from stepweave.storage import Location
from stepweave.workspace import Workspace

_DIFFERENCES_NAMED, _LONGEST_PART, _FORMER_NAMES = 2, 24, 3


def started_again(earlier: Run, draft: Run) -> Run:
    """It keeps its first job and its name, unless it is given another."""
    run = replace(earlier, started=draft.started, params=draft.params | earlier.params)
    if draft.job in (earlier.job, "train"):
        run = replace(run, job=draft.job, again=draft.again, folder=draft.folder)
    if not draft.is_named:
        return run
    former = [each for each in dict.fromkeys([*run.former_names, run.name]) if each != draft.name]
    return replace(run, name=draft.name, is_named=True, former_names=former[-_FORMER_NAMES:])


def default_name(run: Run, others: Sequence[Run]) -> str:
    """The job and the corpus. If a neighbour has those too, the keys that its command lacks, or a number."""
    corpus = run.corpus.get("name", "")
    taken, name = {each.name for each in others}, as_name(run.job, corpus)
    if alike := [each for each in others if (each.job, each.corpus.get("name", "")) == (run.job, corpus)]:
        theirs = shlex.split(alike[-1].again)
        own = [word for word in shlex.split(run.again) if "=" in word and word not in theirs]
        keys = [word for word in own if not word.startswith("corpus=")][:_DIFFERENCES_NAMED]
        name = as_name(name, *(key.removeprefix("space.")[:_LONGEST_PART] for key in keys))
    numbered = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
    return next(each for each in numbered if each not in taken)


def report_folder(run: Run, workspace: Workspace) -> Location:
    """A run's name is the user's text, and so no part of a path."""
    return workspace.report(f"{run.job if run.kind == 'study' else run.kind}-{run.run_id[:8]}")


def as_name(*parts: str) -> str:
    """A name that needs no quotes in a shell."""
    return re.sub(r"[^\w.]+", "-", " ".join(parts)).strip("-")
