"""Works in a folder as a user does: edits the corpus, and runs the command in a process of its own."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch
from urllib.parse import quote

import psutil

from stepweave.cluster.connection import Cluster
from stepweave.cluster.placement import Node
from stepweave.features import prepare
from stepweave.plugins import use_plugins
from stepweave.progress import Progress
from stepweave.settings.schema import Options, read_value
from stepweave.storage import location_of
from stepweave.studies.planner import Planner
from stepweave.training.trial import TrialProgress
from stepweave.workspace import Workspace

UNFITTED = {"min_words": 0, "no_repeat": 0}  # `auto` writes the validation split several times
PLAIN_XE = {"model": "xe"} | UNFITTED
QUICK = PLAIN_XE | {"encoder": "pixels", "size": "tiny", "min_count": 1}


def in_process(work, calls, *_, **__):
    return [work(*pickle.loads(pickle.dumps(call))) for call in calls]  # as they travel on Ray


@contextmanager
def without_ray():
    """Whole jobs in this process, for tests of their numbers and words. tests/end_to_end runs them on Ray."""
    from tests.training.bench import train

    def run_trials(experiment, cluster, progress, fit):
        fit()
        while trial := experiment.next_trial():
            train(trial, trial.views)
            experiment.trial_ended(trial.key, TrialProgress(), None)

    with (
        patch.multiple(prepare, spread=in_process, spread_over_actors=in_process),
        patch.object(Cluster, "connect", return_value=[Node(1, 0)]),
        patch("stepweave.jobs.generate.spread_over_actors", in_process),
        patch("stepweave.served.writing.spread_over_actors", in_process),
        patch("stepweave.studies.running.run_trials", run_trials),
    ):
        yield


@dataclass
class Project:
    folder: Path

    @property
    def corpus(self):
        return self.folder / "kitchen"

    @property
    def workspace(self):
        return self.folder / "workspace"

    @property
    def settings(self):
        return {"corpus": self.corpus, "workspace": self.workspace} | QUICK

    @property
    def keys(self):
        return [f"{key}={value}" for key, value in self.settings.items()]

    def copy(self, folder):
        return Project(shutil.copytree(self.folder, folder))

    def records(self, split=None):
        records = map(json.loads, (self.corpus / "procedures.jsonl").read_text().splitlines())
        return [record for record in records if split in (None, record["split"])]

    def edit(self, change, split=None):
        """`change` alters in place each record of the split."""
        records = self.records()
        for record in records:
            if split in (None, record["split"]):
                change(record)
        (self.corpus / "procedures.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in records))

    def planner(self, plugins=(), **options):
        use_plugins(map(location_of, plugins), only=True)
        options = Options(
            corpus=str(self.corpus), plugins=tuple(plugins), **{"meaning_model": None} | options
        )
        return Planner(options, Workspace.locate(self.workspace), Progress())

    def trial(self, plugins=(), **settings):
        return self.planner(plugins).trial(
            {key: read_value(key, raw) for key, raw in (QUICK | settings).items()}
        )

    def prepare_here(self, **settings):
        """In this process, for tests that are about something else than Ray Data."""

        trial = self.trial(**settings)
        with patch.multiple(prepare, spread=in_process, spread_over_actors=in_process):
            prepare.make_shards(trial.prepared, lambda: [Node(1, 0)], Progress())
            prepare.make_fitted(trial.prepared, trial.needs, Progress())
        return trial

    def wait_for_checkpoint(self, job, known=()):
        """Until the running job has stored an epoch that is not among the `known` files."""
        while not set(self.workspace.glob("trials/*/epochs/0*")) - set(known):
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.02)

    def mlflow(self, server=None):
        """MLflow's own client, and the runs of studies and trials by id."""
        from mlflow import MlflowClient

        client = MlflowClient(server or f"sqlite:///{quote(str(self.workspace))}/mlflow.db")
        experiment = client.get_experiment_by_name("stepweave").experiment_id
        found = client.search_runs([experiment], "tags.`stepweave.kind` != 'preparation'")
        return client, {run.info.run_id: run for run in found}

    def start(self, *arguments, through=()):
        # With this file in its home, Ray asks no cloud metadata address even if our own guard breaks.
        (home := self.folder / "home").mkdir(exist_ok=True)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        return subprocess.Popen(
            [*through, sys.executable, "-m", "stepweave", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | {"HOME": str(home)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def command(self, *arguments, status=0, through=()):
        """Its stdout and stderr."""
        with self.start(*arguments, through=through) as process:
            try:
                out, err = process.communicate(timeout=600)
            except subprocess.TimeoutExpired as late:
                raise AssertionError(
                    f"It or a child has not ended:\n{(late.stderr or b'').decode()}"
                ) from None
            finally:
                process.kill()
        assert process.returncode == status, err
        assert "Traceback" not in err
        return out, err

    def json(self, *arguments, **options):
        return json.loads(self.command(*arguments, "--json", **options)[0])


def kill_actor(job, title):
    """The first of the job's own Ray processes that has this title."""
    for child in psutil.Process(job.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if " ".join(child.cmdline()).startswith(f"ray::{title}"):
                return child.kill()
    raise LookupError(title)
