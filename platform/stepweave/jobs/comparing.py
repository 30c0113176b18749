"""`compare`: the paired test between two runs, settings of studies or floors."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from stepweave.errors import InputError
from stepweave.evaluation.main_scores import require_metrics
from stepweave.evaluation.scores import Scores, metric_names
from stepweave.jobs.reporting import with_floors
from stepweave.jobs.result import announce, each_note_once
from stepweave.migration import open_store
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
    store = open_store(workspace)
    with each_note_once():
        sides = [_side(store, given, View("test", hide_step)) for given in (first, second)]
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


def _side(store: Store, typed: str, view: View) -> _Side:
    selection = select(store, typed, *SCORED_KINDS)
    brief, floor = require_results(selection.run), selection.keys.get("floor")
    if floor is not None:
        run = with_floors(store, brief)
        if floor not in run.floors or len(selection.keys) > 1:
            raise InputError(f"{typed} names no floor of {run.name}. Give one of: {', '.join(run.floors)}.")
        by_seed = [run.floors[floor]]
    else:  # a trial's own run has the views that any job has asked for
        run = own_run(store, brief.trials[0]) if brief.kind == "trial" else store.whole(brief)
        by_seed = [row.scores for row in rows_named(run, selection.keys)]
    if view.name not in by_seed[0]:
        raise InputError(
            f"{typed} was not scored with photo {view.hidden} hidden. Run its job again with "
            f"hide_step={view.hidden}, which trains nothing."
        )
    return _Side([by_view[view.name] for by_view in by_seed], run.notes, floor is not None, len(run.folds))
