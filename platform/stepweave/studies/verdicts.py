"""A pruned trial stays pruned in any study that holds the rivals it lost to, and in no other."""

from collections.abc import Collection

from stepweave.digests import digest
from stepweave.storage import Location
from stepweave.storage.versions import readable
from stepweave.training.trial import History, Trial

_FORMAT = 1


def record_verdict(trial: Trial, history: History, rivals: Collection[str]) -> None:
    verdict = {"version": _FORMAT, "rivals": sorted(rivals), "history": history}
    (_folder(trial) / f"{digest(verdict['rivals'])}.json").write_json(verdict)


def standing_verdict(trial: Trial, field: Collection[str]) -> History | None:
    """How far the trial got before it lost to some of the trials with these keys, if it did."""
    verdicts = (readable(file.read_json(), _FORMAT, file) for file in _folder(trial).children())
    return next((each["history"] for each in verdicts if all(key in field for key in each["rivals"])), None)


def _folder(trial: Trial) -> Location:
    return trial.folder / "pruned"
