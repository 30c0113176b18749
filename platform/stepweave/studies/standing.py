"""What a job's run says of it at a glance: how far it is and its best scores."""

import time
from collections.abc import Callable, Sequence
from statistics import fmean

from stepweave.reports.study import Study, means_of
from stepweave.runs.records import Run as StudyRecord
from stepweave.settings.schema import describe
from stepweave.studies.lookup import PROGRESS_FILE
from stepweave.studies.plan import Plan
from stepweave.studies.record import floor_figures, prefixed, study_document
from stepweave.studies.results import TrialResult
from stepweave.studies.summary import summarise_so_far
from stepweave.tracking.runs import BEST, MAIN_METRICS, OBJECTIVE, TRIALS_DONE
from stepweave.tracking.tracker import Tracker

_SHORTEST_PAUSE = 2  # seconds
_SHARE_OF_TIME = 0.02  # that the driver may spend on this


class Standing:
    """Keeps a running study's trials in its run, for `runs RUN`."""

    def __init__(self, tracker: Tracker, plans: Sequence[Plan], run_id: str) -> None:
        self._tracker, self._plans, self._run_id = tracker, plans, run_id
        self._stored: object = None
        self._due = 0.0

    def update(self, state: object, look: Callable[[], tuple[list[TrialResult], int]], now: bool) -> None:
        """`look` gives the trials that have started, and how many are planned, whenever `state` is new."""
        if state == self._stored or not (now or time.monotonic() >= self._due):
            return
        began, (results, planned) = time.monotonic(), look()
        record = summarise_so_far(self._plans, results, self._run_id)
        self._tracker.attach_json(self._run_id, PROGRESS_FILE, study_document(record))
        done = sum(result.status != "running" for result in results)
        best = {BEST: describe(record.best)} if record.best else {}
        self._tracker.tag(self._run_id, standing_tags(record, done, planned) | best)
        self._stored = state
        self._due = time.monotonic() + max(_SHORTEST_PAUSE, (time.monotonic() - began) / _SHARE_OF_TIME)


def standing_tags(record: StudyRecord, done: int, planned: int) -> dict[str, str]:
    row = Study(record).headline
    objective = {OBJECTIVE: f"{record.select} {row.objective}"} if row and row.objective is not None else {}
    return {TRIALS_DONE: f"{done} of {planned}", **objective}


def log_best(tracker: Tracker, record: StudyRecord) -> None:
    """A run that pools seeds or folds shows their means: those of its best setting, or of each fold's."""
    row, figures = Study(record).headline, dict[str, float]()
    seeds = row.having("finished") if row else []
    for view in seeds[0].scores if seeds else ():
        figures |= prefixed(view, means_of([each.scores[view] for each in seeds]))
    if losses := [each.val_loss for each in seeds if each.val_loss is not None]:
        figures["val/loss"] = fmean(losses)
    # MLflow lists them in the order in which they came.
    main = {name: figures[name] for name in MAIN_METRICS if name in figures}
    tracker.log_latest(record.run_id, main | figures | floor_figures(record.floors))
