"""`compare`: the paired test between two runs, settings of studies or floors."""

import os
from collections.abc import Collection
from dataclasses import asdict
from typing import Any, NamedTuple

from stepweave.errors import InputError
from stepweave.evaluation import significance
from stepweave.evaluation.scores import Scores
from stepweave.jobs.result import announce
from stepweave.reports.record import StudyRecord
from stepweave.settings.schema import describe, read_value
from stepweave.studies.study_runs import read_study
from stepweave.studies.trial_runs import finished_run, logged_views, read_scores
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import View
from stepweave.workspace import Workspace

_FLOOR = "floor="


class _Side(NamedTuple):
    scores: list[Scores]  # one for each seed
    is_synthetic: bool
    is_floor: bool = False


def compare(
    first: str, second: str, *, hide_step: int | None = None, workspace: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """Test `second` against `first` on the test split, whole or with the photo at `hide_step` hidden.

    Each is a run id, `STUDY:key=value,key=value` or `STUDY:floor=NAME`.
    """
    with Tracker(Workspace.locate(workspace)) as tracker:
        sides = [_side(tracker, given, View("test", hide_step)) for given in (first, second)]
    a, b = (side.scores for side in sides)
    seeds = min((len(side.scores) for side in sides if not side.is_floor), default=0)
    differences = significance.compare(a, b)
    if not differences:
        raise InputError(
            f"{first} and {second} have no score with the same signature. Compare runs that were scored on "
            "one corpus with one tokenizer and tagger."
        )
    if any(side.is_synthetic for side in sides):
        announce(["The corpus is synthetic."])
    if seeds == 1:
        announce(
            ["A side has one seed, so its seed variance is unmeasured. To include it, give STUDY:key=value."]
        )
    if left_out := [metric for metric in a[0].values if metric in b[0].values and metric not in differences]:
        announce(
            [f"Not tested, as the signatures differ or under two procedures count: {', '.join(left_out)}."]
        )
    return {
        metric: asdict(each) | {"interval": list(each.interval), "seeds": seeds}
        for metric, each in differences.items()
    }


def _side(tracker: Tracker, given: str, view: View) -> _Side:
    run_id, colon, setting = given.partition(":")
    run = tracker.get(run_id, "study", *(() if colon else ("trial",)))
    synthetic = run.tags["corpus.synthetic"] == "true"
    if run.kind == "trial":
        _require(view, logged_views(finished_run(tracker, run.id)), given)
        return _Side([read_scores(tracker, run.id, view.name)], synthetic)
    study, is_floor = read_study(tracker, run), setting.startswith(_FLOOR)
    by_seed = [_floor(study, setting.removeprefix(_FLOOR))] if is_floor else _seeds(study, setting)
    _require(view, by_seed[0], given)
    return _Side([by_view[view.name] for by_view in by_seed], synthetic, is_floor)


def _require(view: View, scored: Collection[str], given: str) -> None:
    if view.name not in scored:
        raise InputError(
            f"{given} was not scored with photo {view.hidden} hidden. Run its job again with "
            f"hide_step={view.hidden}, which trains nothing."
        )


def _floor(study: StudyRecord, name: str) -> dict[str, Scores]:
    if name not in study.floors:
        raise InputError(f"{study.name} has no floor {name!r}. Give one of: {', '.join(study.floors)}.")
    return study.floors[name]


def _seeds(study: StudyRecord, setting: str) -> list[dict[str, Scores]]:
    keys = {key for trial in study.trials for key in trial.params}
    pairs = [pair.partition("=") for pair in setting.split(",") if pair]
    wanted = {
        key: read_value(key, None if raw == "null" else raw) if key in keys else raw for key, _, raw in pairs
    }
    finished = [trial for trial in study.trials if trial.status == "finished"]
    matching = [trial for trial in finished if wanted and wanted.items() <= trial.params.items()]
    if len({repr(trial.params) for trial in matching}) == 1:
        return [trial.scores for trial in matching]
    choices = dict.fromkeys(
        f"\n  {study.run_id}:{describe(trial.params, exact=True).replace(' ', ',')}"
        for trial in matching or finished
    )
    fault = "several finished settings" if matching or not wanted else "no finished setting"
    raise InputError(
        f"{study.run_id}:{setting} names {fault} of {study.name}. Give one of:{''.join(list(choices)[:30])}"
    )
