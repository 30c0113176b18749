"""A place in a job's table, and what became of it."""

from dataclasses import dataclass, field
from typing import Protocol

from stepweave.evaluation.scores import Scores
from stepweave.settings.values import Value
from stepweave.training.trial import History, Trial

Params = dict[str, Value]


@dataclass(frozen=True)
class Outcome:
    status: str  # finished, pruned or failed
    history: History
    reused: bool = False  # this slot cost no training
    cause: str | None = None
    parameters: int | None = None
    scores: dict[str, Scores] = field(default_factory=dict)  # by view; only a finished trial has them


@dataclass(eq=False)
class Slot:
    """One setting with one seed. Slots that differ only in what the model ignores share a trial."""

    trial: Trial
    params: Params = field(default_factory=dict)  # the searched keys
    baseline: bool = False
    outcome: Outcome = field(default_factory=lambda: Outcome("pending", []))
    run_id: str = ""

    @property
    def finished(self) -> bool:
        return self.outcome.status == "finished"

    @property
    def kept(self) -> dict[str, float]:
        """The history's row of the best epoch; empty if there was no epoch."""
        return self.trial.best(self.outcome.history) if self.outcome.history else {}

    @property
    def objective(self) -> float | None:
        return self.kept.get(self.trial.objective)

    @property
    def effective_params(self) -> Params:
        """With None for each key that this trial ignores."""
        settings = self.trial.settings.flat()
        return {key: None if settings.get(key) is None else value for key, value in self.params.items()}


class Agenda(Protocol):
    """Hands out slots one at a time, so that a sampler can learn from those before."""

    def next(self) -> Slot | None:
        """None when there are no more."""

    def tell(self, slot: Slot) -> None:
        """The slot has its outcome."""

    def expected(self) -> tuple[list[Slot], int]:
        """The slots still to come, and about how many more are yet to be drawn."""


class FixedAgenda:
    """These slots, once the agenda `after` has no more."""

    def __init__(self, slots: list[Slot], after: Agenda | None = None) -> None:
        self._own, self._left, self._after = set(slots), slots[::-1], after

    def next(self) -> Slot | None:
        earlier = self._after.next() if self._after else None
        return earlier or (self._left.pop() if self._left else None)

    def tell(self, slot: Slot) -> None:
        if self._after and slot not in self._own:
            self._after.tell(slot)

    def expected(self) -> tuple[list[Slot], int]:
        known, undrawn = self._after.expected() if self._after else ([], 0)
        return known + self._left, undrawn
