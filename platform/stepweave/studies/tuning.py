"""Runs a study's due trials as one Ray Tune experiment."""

import pickle
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from stepweave.studies.experiment import Experiment
from stepweave.studies.watching import Watcher
from stepweave.training.coordinator import ON_THE_HEAD, RETRIES
from stepweave.training.launch import Launcher, Sent


def tune_trials(
    experiment: Experiment, launcher: Launcher, watcher: Watcher, at_once: int, folder: Path
) -> None:
    # A local function travels by value. Its actors then import none of the driver's modules.
    def trainable(config: dict[str, Any]) -> None:
        launcher.run(pickle.loads(config["trial"].pickled))

    # An actor that only waits for its Train run needs no CPU. Train reserves the workers' own.
    resources: Any = ON_THE_HEAD if launcher.on_ray_train else lambda config: {"CPU": config["trial"].cpus}
    keys: dict[str, str] = {}  # of the running trials, by Tune's id
    tune.Tuner(
        tune.with_resources(trainable, resources),
        tune_config=tune.TuneConfig(
            search_alg=_DueTrials(experiment, keys),
            num_samples=-1,
            max_concurrent_trials=at_once,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: str(trial.trial_id),
        ),
        run_config=tune.RunConfig(
            name="study",
            storage_path=str(folder),
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # the one for notebooks would clear the cell's output
            failure_config=tune.FailureConfig(max_failures=0 if launcher.on_ray_train else RETRIES),
            callbacks=[_Events(watcher, keys)],
        ),
    ).fit()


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
            return trial.config | {"trial": Sent(placed.settings.cpus, pickle.dumps(placed))}
        return None if self._experiment.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Events(_Unsaved, tune.Callback):
    """Passes Tune's events to the watcher. That waits for `on_step_end`: other hooks bury our errors."""

    def __init__(self, watcher: Watcher, keys: dict[str, str]) -> None:
        self._watcher, self._keys = watcher, keys
        self._ended: list[tuple[str, object]] = []

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._ended.append((self._keys.pop(trial.trial_id), None))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        error = trial.get_pickled_error() or trial.get_error() or ""
        self._ended.append((self._keys.pop(trial.trial_id), error))

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        while self._ended:
            self._watcher.trial_ended(*self._ended.pop(0))
        self._watcher.look()
