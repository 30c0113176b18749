"""Only until the callers have switched to `Comparison`."""

from stepweave.reports.comparison import Comparison
from stepweave.reports.rows import means_of
from stepweave.runs.records import Run

__all__ = ["Study", "means_of"]


class Study(Comparison):
    def __init__(self, record: Run) -> None:
        vars(self).update(vars(Comparison.of(record)))

    @property
    def record(self) -> Run:
        return self.run
