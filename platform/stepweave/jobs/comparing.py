"""`compare`: the paired test between two runs, settings of studies or floors."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from stepweave.errors import InputError
from stepweave.evaluation.scores import Scores, metric_names
from stepweave.jobs.result import announce
from stepweave.reports.means import Lead, corrected_together, paired_leads
from stepweave.reports.metrics import require_metrics
from stepweave.runs.records import Run as StudyRecord
from stepweave.studies.lookup import (
    finished_run,
    logged_views,
    read_notes,
    read_scores,
    read_study,
    seeds_named,
)
from stepweave.tracking.naming import find_run, split_run
from stepweave.tracking.runs import PUBLISHED
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import View
from stepweave.workspace import Workspace

_FLOOR = "floor="
_ONE_SEED = (
    "A side has one seed, so its seed variance is unmeasured. To include it, run a study with several seeds, "
    "and compare its settings as STUDY:key=value."
)


class _Side(NamedTuple):
    scores: list[Scores]  # one for each seed
    notes: list[str]
    is_floor: bool = False
    folds: int = 0


def compare(
    first: str,
    second: str,
    *,
    hide_step: int | None = None,
    metrics: str | Iterable[str] | None = None,
    workspace: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Test `second` against `first` on the test split, whole or with the photo at `hide_step` hidden.

    Each is the id of a trial or of another system, `STUDY:key=value,key=value` or `STUDY:floor=NAME`.
    With `metrics`, only those scores are tested, and `p_holm` is corrected for their number.
    """
    return as_document(*paired_test(first, second, hide_step, metrics, workspace))


def as_document(leads: Mapping[str, Lead], seeds: int) -> dict[str, Any]:
    return {
        metric: {
            "delta": each.delta,
            "interval": list(each.interval),
            "p": each.p,
            "p_holm": each.p_holm,
            "seeds": seeds,
        }
        for metric, each in leads.items()
    }


def paired_test(
    first: str,
    second: str,
    hide_step: int | None,
    metrics: str | Iterable[str] | None,
    workspace: str | os.PathLike[str] | None,
) -> tuple[dict[str, Lead], int]:
    """The second's lead on each score, and the smaller number of seeds."""
    with Tracker(Workspace.locate(workspace)) as tracker:
        sides = [_side(tracker, given, View("test", hide_step)) for given in (first, second)]
    a, b = (side.scores for side in sides)
    leads = paired_leads(a, b)
    if not leads and len(a[0].units) < 2:
        raise InputError("These runs were scored on one test text, and a paired test needs two or more.")
    if not leads:
        raise InputError(
            f"{first} and {second} have no score with the same signature. Compare runs that were scored on "
            "one corpus with one tokenizer and tagger."
        )
    if sides[0].folds != sides[1].folds:
        raise InputError(f"{first} and {second} have different folds. Compare runs with the same.")
    left_out = [metric for metric in a[0].values if metric in b[0].values and metric not in leads]
    if metrics is not None:
        require_metrics(wanted := metric_names(metrics), leads)
        leads = corrected_together({metric: leads[metric] for metric in wanted})
    seeds = min((len(side.scores) for side in sides if not side.is_floor), default=0)
    announce(dict.fromkeys(note for side in sides for note in side.notes))
    if seeds == 1:
        announce([_ONE_SEED])
    if left_out:
        announce(
            [f"Not tested, as the signatures differ or under two procedures count: {', '.join(left_out)}."]
        )
    return leads, seeds


def _side(tracker: Tracker, given: str, view: View) -> _Side:
    run_id, after_colon = split_run(tracker, given)
    run, setting = find_run(tracker, run_id, "study", "system", "trial"), after_colon or ""
    if run.kind == "trial" and after_colon is None:
        _require(view, logged_views(finished_run(tracker, run.id)), given)
        return _Side([read_scores(tracker, run.id, view.name)], read_notes(run))
    if run.kind == "trial" and PUBLISHED not in run.tags:
        raise InputError(
            f"{run_id} is one trial of a study. Give it alone, or put the study's id before the colon."
        )
    study, is_floor = read_study(tracker, run), setting.startswith(_FLOOR)
    if is_floor:
        by_seed = [_floor(study, setting.removeprefix(_FLOOR))]
    else:
        by_seed = [trial.scores for trial in seeds_named(study, setting)]
    _require(view, by_seed[0], given)
    return _Side([by_view[view.name] for by_view in by_seed], study.notes, is_floor, len(study.folds))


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
