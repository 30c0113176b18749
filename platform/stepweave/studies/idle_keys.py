"""Notes on keys that did nothing: those that no trial uses, and those that left the weights as they were."""

import io
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from stepweave.digests import digest, digest_bytes
from stepweave.reports.labels import listing
from stepweave.runs.records import TrialResult
from stepweave.settings.schema import SEARCH_KEYS, describe
from stepweave.storage.integrity import read_checked, safetensors_header
from stepweave.training.trial import Trial

_AFTER_TRAINING = (*SEARCH_KEYS, "score_by", "tagger")  # these share weights by design
_MOST_NOTES = 3


def unused_keys(given: Mapping[str, Any], trials: Iterable[Trial]) -> list[str]:
    used = {key for trial in trials for key, value in trial.settings.flat().items() if value is not None}
    return [key for key, value in given.items() if value is not None and key not in used]


def same_weights(finished: Mapping[Trial, TrialResult]) -> Iterator[str]:
    """Of settings whose weights are equal for every seed and fold. Only equal losses cost reading a file."""
    settings: dict[str, list[Trial]] = {}
    for trial in sorted(finished, key=lambda trial: (trial.settings.seed, str(trial.fold))):
        if trial.settings.epochs:  # a model that learns nothing differs in what it is asked
            settings.setdefault(repr(trial.params), []).append(trial)
    groups = [
        group
        for by_loss in _alike(settings.values(), lambda trial: f"{finished[trial].val_loss or 0:.4f}")
        if _differing(by_loss)
        for group in _alike(by_loss, _weights)
        if _differing(group)
    ]
    for group in groups[:_MOST_NOTES]:
        names = listing(f"“{describe(_trained_by(trials[0]))}”" for trials in group)
        keys = " and ".join(_differing(group))
        yield f"These settings ended with the same weights, so the difference in {keys} did nothing: {names}."
    if more := groups[_MOST_NOTES:]:
        yield f"In {len(more):,} more of the study's groups of settings, the weights are the same too."


def _alike(settings: Iterable[list[Trial]], feature: Callable[[Trial], Hashable]) -> list[list[list[Trial]]]:
    groups: dict[object, list[list[Trial]]] = {}
    for trials in settings:
        groups.setdefault(tuple(map(feature, trials)), []).append(trials)
    return list(groups.values())


def _trained_by(trial: Trial) -> dict[str, Any]:
    return {key: value for key, value in trial.effective_params.items() if key not in _AFTER_TRAINING}


def _differing(settings: Sequence[list[Trial]]) -> list[str]:
    params = [_trained_by(trials[0]) for trials in settings]
    return [key for key in params[0] if len({each.get(key) for each in params}) > 1]


def _weights(trial: Trial) -> str:
    """The file's header also holds the settings, and so differs."""
    start, header = safetensors_header(io.BytesIO(data := read_checked(trial.model_file)))
    return digest(header | {"__metadata__": None}, digest_bytes(data[start:]))
