"""How long trials will take, going by those that this workspace has timed, and how much memory."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from stepweave.features.language_models import CONFIG
from stepweave.settings.job import Job
from stepweave.storage.integrity import is_whole, read_checked_json, readable, write_checked_json
from stepweave.studies.memory import Hardware, gigabytes
from stepweave.training.trial import History, Trial

_FORMAT = 1
# What a trial's speed depends on, the weightiest first. The closest earlier trials share the longest start.
_LIKENESS = ("size", "gpus", "workers", "cpus", "select", "model", "variant", "precision", "batch_size")


def record_timing(trial: Trial, job: Job, history: History, seconds: float) -> None:
    in_epochs = sum(row["seconds"] for row in history)
    # After a resume, the time outside its epochs is unknown.
    if trial.settings.epochs and in_epochs <= seconds:
        timing = {
            "version": _FORMAT,
            "likeness": _likeness(trial),
            "ray_train": _asks_for_train(job),
            "per_step_and_epoch": in_epochs / len(history) / _steps(trial),
            "outside_epochs": seconds - in_epochs,
        }
        write_checked_json(trial.folder / "timing.json", timing)


def estimate_seconds(trials: Sequence[Trial], job: Job) -> list[float | None]:
    """For each trial, if it trains all its epochs. None where no trial of its size has been timed."""
    folders = trials[0].prepared.workspace.trials.children() if trials else []
    files = (folder / "timing.json" for folder in folders)
    timings = [readable(file.read_json(), _FORMAT, file) for file in files if is_whole(file)]
    # A Ray Train run is slow to start. A timing that does not say is of one.
    timings = [each for each in timings if each.get("ray_train", True) == _asks_for_train(job)] or timings
    return [_estimate(trial, timings) for trial in trials]


def estimate_memory(trials: Sequence[Trial]) -> dict[str, Any] | None:
    """Of a worker of the largest vision-language model among them."""
    found = []
    for trial in trials:
        if trial.prepared.tower and (folder := trial.prepared.language_model_folder):
            hardware = Hardware.of(trial.settings.gpus)
            config, snapshot = read_checked_json(folder / CONFIG), trial.prepared.snapshot
            found.append((*gigabytes(config, trial.settings, hardware, snapshot), hardware.is_gpu))
    if not found:
        return None
    least, most, is_gpu = max(found)
    return {"device": "gpu" if is_gpu else "cpu", "least_gb": round(least, 1), "most_gb": round(most, 1)}


def _estimate(trial: Trial, timings: Sequence[dict[str, Any]]) -> float | None:
    likeness = _likeness(trial)
    for length in range(len(likeness), 0, -1):
        if alike := [each for each in timings if each["likeness"][:length] == likeness[:length]]:
            work = _steps(trial) * trial.settings.epochs
            return float(median(each["outside_epochs"] + each["per_step_and_epoch"] * work for each in alike))
    return None


def _asks_for_train(job: Job) -> bool:
    return job.kind == "train" or job.options.ray_train


def _likeness(trial: Trial) -> list[Any]:
    likeness = [getattr(trial.settings, key) for key in _LIKENESS]
    # A vision-language model's time says nothing of another's, and `size` has no part in it.
    return [tower.key, *likeness[1:]] if (tower := trial.prepared.tower) else likeness


def _steps(trial: Trial) -> int:
    lengths = trial.prepared.snapshot.splits["train"].lengths
    return sum(min(steps, trial.settings.max_steps or steps) * count for steps, count in lengths.items())
