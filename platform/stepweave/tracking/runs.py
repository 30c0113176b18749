"""What a run is, and which runs stand for a job. This does without MLflow's import."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from stepweave.private_hooks import read_mlflow_runs
from stepweave.services import has_ended
from stepweave.storage import DiskLocation
from stepweave.tracking.database import EXPERIMENT, tracking_uri
from stepweave.workspace import Workspace

KIND, STATUS = "stepweave.kind", "stepweave.status"
HOST, PROCESS = "stepweave.host", "stepweave.process"  # of the job that has it open
PARENT, TRIAL = "mlflow.parentRunId", "stepweave.trial"  # the latter is the key of its training
PUBLISHED = "stepweave.record"  # set once a study's record and its report are in MLflow
# Of the run that stands for a job. Stepweave 0.1 set none of these.
NAME, JOB, STARTED = "stepweave.name", "stepweave.job", "stepweave.started"
FORMER_NAMES = "stepweave.former_names"  # a JSON list
COMMAND, FOLDER = "stepweave.command", "stepweave.folder"
TRIALS_DONE, OBJECTIVE, BEST = "stepweave.trials", "stepweave.objective", "best"
LAST = "last"  # the RUN that stands for the latest job
MAIN_METRICS = ("val/loss", "test/bleu4", "test/rouge_l", "test/meaning", "test/grounding", "test/tree_steps")

_JOBS = {
    "trial": "train",
    "system": "evaluate",
    "preparation": "prepare",
    "generation": "generate",
    "judging": "judge",
    "tagger": "tagger",
}


@dataclass(frozen=True)
class Run:
    id: str
    name: str  # in MLflow
    tags: Mapping[str, str]
    metrics: Mapping[str, float]  # the latest value of each
    created: int = 0  # milliseconds since 1970
    params: Mapping[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """study, trial, system, preparation, generation, tagger or judging."""
        return self.tags.get(KIND, "")

    @property
    def status(self) -> str:
        """running, finished, failed, pruned or interrupted."""
        return self.tags.get(STATUS, "")

    def is_abandoned(self, killed: Collection[tuple[str, int]]) -> bool:
        """Whether its job has died. Of one on another machine, only `killed` can tell."""
        if self.status != "running":
            return False
        owner = self.tags[HOST], int(self.tags[PROCESS])
        return owner in killed or has_ended(*owner)

    @property
    def is_job(self) -> bool:
        """A study's trials are not, unless `train` or `evaluate` has asked for one too."""
        if self.kind != "trial":
            return bool(self.kind)
        return JOB in self.tags or PUBLISHED in self.tags or PARENT not in self.tags

    @property
    def job(self) -> str:
        return self.tags.get(JOB) or _JOBS.get(self.kind, self.name)

    @property
    def corpus(self) -> str:
        return self.tags.get("corpus.name") or self.params.get("corpus", "")

    @property
    def job_name(self) -> str:
        return self.tags.get(NAME) or as_name(self.job, self.corpus, self.id[:4])

    @property
    def former_names(self) -> list[str]:
        return list(json.loads(self.tags.get(FORMER_NAMES, "[]")))

    @property
    def given_name(self) -> str:
        return self.name if self.tags.get(NAME) == self.name else ""

    @property
    def started(self) -> int:
        """When a job last started on it."""
        return int(self.tags.get(STARTED, self.created))


def local_runs(workspace: Workspace) -> list[Run]:
    """All in the workspace's own database. Only those of jobs have their metrics and parameters."""
    tracking_uri(workspace)
    database = workspace.tracking_database
    assert isinstance(database, DiskLocation)
    found = read_mlflow_runs(database.path, EXPERIMENT, lambda tags: Run("", "", tags, {}).is_job)
    return [Run(**each) for each in found]


def newest_first(runs: Sequence[Run]) -> list[Run]:
    return sorted((run for run in runs if run.is_job), key=lambda run: -run.started)


def as_name(*parts: str) -> str:
    """A name that needs no quotes in a shell."""
    return re.sub(r"[^\w.]+", "-", " ".join(parts)).strip("-")
