"""`compare`: the paired test between two runs, settings of studies or floors."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from stepweave.errors import InputError
from stepweave.evaluation.main_scores import WITHOUT_PHOTOS, require_metrics
from stepweave.evaluation.scores import Scores, metric_names
from stepweave.jobs.reporting import with_floors
from stepweave.jobs.result import announce, each_note_once
from stepweave.migration import open_store
from stepweave.reports.floors import kind_of
from stepweave.reports.labels import leak_caption
from stepweave.reports.means import Lead, corrected_together, paired_leads
from stepweave.runs.records import SCORED_KINDS
from stepweave.runs.selectors import require_results, rows_named, select
from stepweave.runs.store import Store
from stepweave.studies.lookup import own_run
from stepweave.training.trial import View

_ONE_SEED = (
    "A side has one seed, so its seed variance is unmeasured. To include it, run a study with several seeds, "
    "and compare its settings as STUDY:key=value."
)


class _Side(NamedTuple):
    scores: list[Scores]  # one for each seed
    notes: list[str]
    leaks: list[str]
    floors: list[str]  # those of its run's that it has to beat, if not all
    floor: str | None = None  # its name, if it is one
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
    leads, seeds, _ = paired_test(first, second, hide_step, metrics, workspace)
    return as_document(leads, seeds)


def as_document(leads: Mapping[str, Lead], seeds: int) -> dict[str, Any]:
    return {
        metric: {"delta": lead.delta, "interval": list(lead.interval), "p": lead.p, "p_holm": lead.p_holm}
        | {"seeds": seeds}
        for metric, lead in leads.items()
    }


def paired_test(
    first: str,
    second: str,
    hide_step: int | None,
    metrics: str | Iterable[str] | None,
    workspace: str | os.PathLike[str] | None,
) -> tuple[dict[str, Lead], int, list[str]]:
    """The second's lead on each score, the smaller number of seeds, and what the splits share."""
    store, view = open_store(workspace), View("test", hide_step)
    with each_note_once():
        sides = [_side(store, given, view) for given in (first, second)]
        for at, other in enumerate((second, first)):
            if sides[at].floor == WITHOUT_PHOTOS and not sides[1 - at].floor:
                sides[at] = _own_floor(store, other, sides[1 - at], sides[at], view)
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
    seeds = min((len(side.scores) for side in sides if not side.floor), default=0)
    announce(dict.fromkeys(note for side in sides for note in side.notes))
    if seeds == 1:
        announce([_ONE_SEED])
    if left_out:
        announce(
            [f"Not tested, as the signatures differ or under two procedures count: {', '.join(left_out)}."]
        )
    return leads, seeds, list(dict.fromkeys(sides[0].leaks + sides[1].leaks))


def _own_floor(store: Store, typed: str, side: _Side, floor: _Side, view: View) -> _Side:
    """`floor=without_photos` is the one that reads what the other side reads, if that has one."""
    run = with_floors(store, select(store, typed, *SCORED_KINDS).run)
    names = [name for name in side.floors or run.floors if kind_of(name) == WITHOUT_PHOTOS]
    own = run.floors[names[0]].get(view.name) if names else None
    if own is None or own.values == floor.scores[0].values:
        return floor
    note = f"This is the {WITHOUT_PHOTOS} of {typed}, which reads what that reads."
    return floor._replace(scores=[own], notes=[*floor.notes, note])


def _side(store: Store, typed: str, view: View) -> _Side:
    selection = select(store, typed, *SCORED_KINDS)
    brief, floor = require_results(selection.run), selection.keys.get("floor")
    if floor is not None:
        run = with_floors(store, brief)
        if floor not in run.floors or len(selection.keys) > 1:
            raise InputError(f"{typed} names no floor of {run.name}. Give one of: {', '.join(run.floors)}.")
        by_seed, floors = [run.floors[floor]], []
    else:  # a trial's own run has the views that any job has asked for
        run = own_run(store, brief.trials[0]) if brief.kind == "trial" else store.whole(brief)
        rows = rows_named(run, selection.keys)
        by_seed, floors = [row.scores for row in rows], rows[0].floors
    if view.name not in by_seed[0]:
        raise InputError(
            f"{typed} was not scored with photo {view.hidden} hidden. Run its job again with "
            f"hide_step={view.hidden}, which trains nothing."
        )
    scores = [by_view[view.name] for by_view in by_seed]
    return _Side(scores, run.notes, leak_caption(brief.corpus), floors, floor, len(run.folds))
