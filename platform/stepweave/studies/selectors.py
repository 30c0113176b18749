"""`STUDY:key=value,key=value`: one setting of a study, as a user names it."""

from stepweave.errors import InputError
from stepweave.reports.record import StudyRecord, TrialRecord
from stepweave.settings.schema import read_value
from stepweave.settings.values import Value


def trials_of(study: StudyRecord, setting: str) -> list[TrialRecord]:
    """The setting's finished seeds. `seed` is a key too."""
    pairs = (pair.partition("=") for pair in setting.split(",") if pair)
    wanted = {key: _value(study, key, typed) for key, _, typed in pairs}
    finished = [trial for trial in study.trials if trial.status == "finished"]
    matching = [trial for trial in finished if wanted and wanted.items() <= _keys(trial).items()]
    if len({repr(trial.params) for trial in matching}) == 1:
        return matching
    choices = dict.fromkeys(
        f"\n  {study.run_id}:{','.join(f'{key}={_typed(value)}' for key, value in trial.params.items())}"
        for trial in matching or finished
    )
    fault = "several finished settings" if matching or not wanted else "no finished setting"
    raise InputError(
        f"{study.run_id}:{setting} names {fault} of {study.name}. Give one of:{''.join(list(choices)[:30])}"
    )


def _value(study: StudyRecord, key: str, typed: str) -> Value:
    """The study's own values come first: the plugins that would make them valid are not loaded."""
    known = {_typed(each[key]): each[key] for each in map(_keys, study.trials) if key in each}
    if typed in known or not known:
        return known.get(typed, typed)
    try:
        value: Value = read_value(key, typed)  # another spelling, such as 1/8
    except InputError:
        return typed
    return value


def _keys(trial: TrialRecord) -> dict[str, Value]:
    return trial.params | {"seed": trial.seed}


def _typed(value: Value) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
