"""Runs the trials that are due as one Ray Tune experiment.

In a study of trials with one CPU worker on the embedded Ray, Tune's actors run the loop themselves, and are
reused. Every other trial is a Ray Train run, which its Tune actor starts and waits for.
"""

import logging
import pickle
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.search import Searcher

from stepweave.cluster.connection import Cluster
from stepweave.cluster.placement import (
    Node,
    gpus_per_worker,
    runs_the_head_holds,
    trials_at_once,
    worker_places,
)
from stepweave.corpus.records import SPLITS
from stepweave.errors import InputError, JobError
from stepweave.evaluation.scores import Scores
from stepweave.progress import Progress
from stepweave.settings.defaults import minimises
from stepweave.studies.experiment import Experiment
from stepweave.studies.outputs import Scorer
from stepweave.training.coordinator import ON_THE_HEAD, RETRIES, Coordinator, Reporter
from stepweave.training.trial import HISTORY_COLUMNS, TEST, History, Trial, TrialProgress

_SHOWN_TO_TUNE = ("bleu4", "rouge_l", "tree_steps")  # it holds 2 kB for each metric of each ended trial
_SHOW_EVERY = 1  # seconds
_START_UP = 90  # seconds after which a trial that has no workers must be waiting for them
_NODES_MAY_RETURN = 300  # seconds that a trial waits on a fixed cluster which has become too small for it


@dataclass(frozen=True)
class _Sent:
    """A trial as the driver resolved it. Tune copies and prints a config for every epoch, so it is bytes."""

    cpus: int
    pickled: bytes = field(repr=False)


def run_trials(experiment: Experiment, cluster: Cluster, progress: Progress) -> None:
    plan, nodes, options = experiment.plans[0], cluster.connect(), experiment.job.options
    examples = [plan.placed(trial) for trial in plan.examples + plan.baselines]
    at_once = min(trials_at_once(trial.settings, nodes) for trial in examples)
    at_once = min(at_once, options.max_parallel or at_once)
    if uses_gpus := any(gpus_per_worker(trial.settings, nodes) for trial in examples):
        cluster.require_usable_gpus()
    needs_train = uses_gpus or any(trial.settings.workers > 1 for trial in examples)
    on_ray_train = needs_train or options.ray_train or plan.job.kind == "train" or not cluster.is_embedded
    if (
        on_ray_train
        and (most := runs_the_head_holds(cluster.head_memory())) < at_once
        and not options.max_parallel
    ):
        if experiment.still_to_train() > most:
            logging.getLogger("stepweave").warning(
                "The head node has memory for %d trials at once, and the workers room for %d. Give the head "
                "more memory, or set max_parallel to override this.",
                *(most, at_once),
            )
        at_once = most

    coordinator: Any = ray.remote(num_cpus=0, resources=ON_THE_HEAD)(Coordinator).remote(Scorer, at_once)
    coordinator.score_floors.remote([each.examples[0] for each in experiment.plans])
    trainable = tune.with_parameters(
        _run_trial, prune=options.prune, nodes=nodes, coordinator=coordinator, on_ray_train=on_ray_train
    )
    # An actor that only waits for its Train run needs no CPU. Train reserves the workers' own.
    resources: Any = ON_THE_HEAD if on_ray_train else lambda config: {"CPU": config["trial"].cpus}
    keys: dict[str, str] = {}  # of the running trials, by Tune's id
    tune.Tuner(
        tune.with_resources(trainable, resources),
        tune_config=tune.TuneConfig(
            metric=plan.examples[0].objective,
            mode="min" if minimises(plan.examples[0].settings.select) else "max",
            search_alg=_DueTrials(experiment, keys),
            num_samples=-1,
            max_concurrent_trials=at_once,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: str(trial.trial_id),
        ),
        run_config=tune.RunConfig(
            name=plan.job.kind,
            storage_path=str(cluster.scratch / "tune"),
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # the one for notebooks would clear the cell's output
            failure_config=tune.FailureConfig(max_failures=0 if on_ray_train else RETRIES),
            callbacks=[
                _Events(experiment, keys, coordinator),
                _Display(experiment, cluster, coordinator, progress),
            ],
        ),
    ).fit()


def _run_trial(
    config: dict[str, Any], prune: bool, nodes: list[Node], coordinator: Any, on_ray_train: bool
) -> dict[str, float]:
    """Tune's trainable. Returns a few scores."""
    trial: Trial = pickle.loads(config["trial"].pickled)
    trial.use_plugins()
    reporter = Reporter(coordinator, trial.key, may_be_pruned=prune)
    if not trial.is_predicted:
        if on_ray_train:
            from stepweave.training.ray import train_on_ray  # torch loads in the actor, and not in the driver

            name = f"{trial.settings.model}-seed{trial.settings.seed}-{trial.key[:8]}"
            train_on_ray(
                trial, name, gpus_per_worker(trial.settings, nodes), reporter, [TuneReportCallback()]
            )
        else:
            _train_in_this_actor(trial, reporter)
    scores: dict[str, Scores] = {}
    if trial.is_predicted:
        # If that node cannot score it, as without the user's tagger, the driver does, or tells the cause.
        with suppress(ray.exceptions.RayError):
            scores = ray.get(ray.get(coordinator.scorer.remote()).score.remote(trial))
    if provisional := {view: each for view, each in scores.items() if each.is_provisional}:
        ray.get(coordinator.keep_scores.remote(trial.key, provisional))
    values = scores[TEST.name].values if scores else {}
    return {f"test/{metric}": values[metric] for metric in _SHOWN_TO_TUNE if metric in values}


def _train_in_this_actor(trial: Trial, reporter: Reporter) -> None:
    import torch

    from stepweave.training.data import WorkerRows
    from stepweave.training.loop import train_and_predict

    with suppress(OSError):  # Linux then counts this process's peak memory anew
        Path("/proc/self/clear_refs").write_text("5")
    torch.set_num_threads(trial.settings.cpus)
    reporter.start("cpu", tune.report)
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


class _Unsaved:
    """Tune pickles its helpers in order to restore them, but a job resumes from the workspace."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _DueTrials(_Unsaved, Searcher):
    """Tune's own OptunaSearch would start an actor for a reused trial, and call a pruned one complete."""

    def __init__(self, experiment: Experiment, keys: dict[str, str]) -> None:
        super().__init__()
        self._experiment, self._keys = experiment, keys

    def set_search_properties(self, *_: Any, **__: Any) -> bool:
        return True

    def suggest(self, trial_id: str) -> Any:
        if trial := self._experiment.next_trial():
            self._keys[trial_id] = trial.key
            placed = self._experiment.plans[0].placed(trial)
            return trial.config | {"trial": _Sent(placed.settings.cpus, pickle.dumps(placed))}
        return None if self._experiment.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Events(_Unsaved, tune.Callback):
    """Passes Tune's events to the experiment. That waits for `on_step_end`: other hooks bury our errors."""

    def __init__(self, experiment: Experiment, keys: dict[str, str], coordinator: Any) -> None:
        self._experiment, self._keys, self._coordinator = experiment, keys, coordinator
        self._events: list[Callable[[], None]] = []

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **_: Any
    ) -> None:
        if "epoch" in result:
            row = {name: value for name, value in result.items() if name.partition("/")[0] in HISTORY_COLUMNS}
            self._events.append(partial(self._epoch_ended, self._keys[trial.trial_id], row))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._events.append(partial(self._trial_ended, self._keys.pop(trial.trial_id), None))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        lines = str(trial.get_pickled_error() or trial.get_error() or "").strip().splitlines()
        cause = lines[-1] if lines else "its process died"
        self._events.append(partial(self._trial_ended, self._keys.pop(trial.trial_id), cause))

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        while self._events:
            self._events.pop(0)()

    def _epoch_ended(self, key: str, row: dict[str, float]) -> None:
        def earlier() -> History:
            return list(ray.get(self._coordinator.all_progress.remote())[key].earlier_epochs)

        self._coordinator.decide.remote(key, row["epoch"], self._experiment.epoch_ended(key, row, earlier))

    def _trial_ended(self, key: str, error: str | None) -> None:
        self._experiment.trial_ended(key, ray.get(self._coordinator.forget.remote(key)), error)


class _Display(_Unsaved, tune.Callback):
    """Keeps the progress line and MLflow's curves current, and notices a trial that can no longer run."""

    def __init__(
        self, experiment: Experiment, cluster: Cluster, coordinator: Any, progress: Progress
    ) -> None:
        self._experiment, self._cluster, self._coordinator = experiment, cluster, coordinator
        self._progress = progress
        self._shown = self._had_room = time.monotonic()

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        if time.monotonic() - self._shown < _SHOW_EVERY:
            return
        experiment, by_key = self._experiment, ray.get(self._coordinator.all_progress.remote())
        experiment.record_progress()
        if not by_key and not experiment.ended:
            self._cluster.require_workers_can_start()
        done, epochs, is_kept_waiting = float(experiment.ended), [], False
        for key, trial in experiment.running.items():
            progress, settings = by_key.get(key, TrialProgress()), experiment.plans[0].placed(trial).settings
            done += progress.epochs_done / (settings.epochs + 1)  # the last share is for predicting
            epochs.append(f"{int(progress.epochs_done)}/{settings.epochs}")
            is_kept_waiting |= not progress.workers and experiment.seconds_running(key) > _START_UP
            if gpus_per_worker(settings, self._cluster.connect()) and "/cpu" in " ".join(progress.workers):
                logging.getLogger("stepweave").warning(
                    "A trial was given a GPU, but torch saw none, and used the CPU."
                )
        total = max(1, experiment.ended + len(experiment.running) + experiment.still_to_train())
        details = [f"{experiment.ended} of {total} trials done"]
        if epochs:
            details.append(f"running at epoch {' and '.join(epochs[:4])}")
        if self._lacks_nodes():
            details.append("waiting for nodes")
        elif is_kept_waiting:
            details.append("waiting for free CPUs or GPUs")
        self._progress.update(done / total, ", ".join(details))
        self._shown = time.monotonic()

    def _lacks_nodes(self) -> bool:
        cluster, live, room = self._cluster, self._cluster.live_nodes(), []
        for trial in self._experiment.running.values():
            settings = self._experiment.plans[0].placed(trial).settings
            gpus = gpus_per_worker(settings, cluster.connect())
            room.append(worker_places(live, settings.cpus, gpus) // settings.workers)
        if all(room) or cluster.autoscales:
            self._had_room = time.monotonic()
        elif time.monotonic() - self._had_room > _NODES_MAY_RETURN:
            raise JobError(
                "The cluster has lost nodes, and a trial no longer fits. Bring them back, and the same "
                "command goes on from the last epochs."
            )
        return any(trials < len(room) for trials in room)
