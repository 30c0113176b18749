"""One trial, from the process that Ray gives it: it trains there, or starts a Ray Train run and waits."""

import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray

from stepweave.cluster.placement import Node, gpus_per_worker
from stepweave.corpus.records import SPLITS
from stepweave.errors import InputError, JobError
from stepweave.garbage import collect_seldom
from stepweave.training.coordinator import Reporter
from stepweave.training.trial import Trial


@dataclass(frozen=True)
class Sent:
    """A trial as the driver resolved it. Tune keeps copying and printing its configs, so it is bytes."""

    cpus: int
    pickled: bytes = field(repr=False)


@dataclass(frozen=True)
class Launcher:
    coordinator: Any
    nodes: list[Node]
    prune: bool
    on_ray_train: bool

    def run(self, trial: Trial) -> None:
        """Does whatever the workspace lacks of it."""
        collect_seldom()
        trial.use_plugins()
        if not trial.is_predicted:
            self._train(trial)
        if trial.is_predicted:
            # If that node cannot score it, as without the user's tagger, the driver does, or tells the cause.
            with suppress(ray.exceptions.RayError):
                self._score(trial)

    def _train(self, trial: Trial) -> None:
        reporter = Reporter(self.coordinator, trial.key, may_be_pruned=self.prune)
        if self.on_ray_train:
            from stepweave.training.ray import train_on_ray  # the driver does without Ray Train

            name = f"{trial.settings.model}-seed{trial.settings.seed}-{trial.key[:8]}"
            train_on_ray(trial, name, gpus_per_worker(trial.settings, self.nodes), reporter)
        else:
            _train_in_this_process(trial, reporter)

    def _score(self, trial: Trial) -> None:
        scores = ray.get(ray.get(self.coordinator.scorer.remote()).score.remote(trial))
        if provisional := {view: each for view, each in scores.items() if each.is_provisional}:
            ray.get(self.coordinator.keep_scores.remote(trial.key, provisional))


def _train_in_this_process(trial: Trial, reporter: Reporter) -> None:
    import torch

    from stepweave.training.data import WorkerRows
    from stepweave.training.loop import train_and_predict

    with suppress(OSError):  # Linux then counts this process's peak memory anew
        Path("/proc/self/clear_refs").write_text("5")
    torch.set_num_threads(trial.settings.cpus)
    reporter.start("cpu")
    try:
        train_and_predict(
            trial, {split: WorkerRows(trial, split) for split in SPLITS}, torch.device("cpu"), reporter
        )
    except (InputError, JobError) as error:  # a retry would meet it again
        reporter.fail(str(error))
    except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
        if isinstance(error, ray.exceptions.RayError):
            raise
        traceback.print_exc()  # for Ray's log
        reporter.fail(f"{type(error).__name__}: {error}")
