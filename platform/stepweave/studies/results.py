"""What became of a trial."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stepweave.evaluation.scores import Scores
from stepweave.studies.scoring import Output, score
from stepweave.training.trial import History, Trial


@dataclass
class TrialResult:
    trial: Trial
    status: str  # running, finished, pruned or failed
    history: History
    reused: bool = False  # it cost this job no training
    cause: str | None = None  # of a failure
    run_id: str = ""  # in MLflow, once it is recorded
    # Only a finished trial has the rest.
    kept_epoch: int | None = None
    parameters: int | None = None
    scores: dict[str, Scores] = field(default_factory=dict)  # by view
    versions: dict[str, str] = field(default_factory=dict)  # of the code that trained it
    hardware: str | None = None  # of one worker

    @staticmethod
    def of_predicted(
        trial: Trial, reused: bool, unstored: Mapping[str, Scores] | None = None
    ) -> "TrialResult":
        record, known = trial.read_record(), unstored or {}
        return TrialResult(
            trial,
            "finished",
            record["history"],
            reused,
            kept_epoch=trial.kept_epoch(record),
            parameters=record["parameters"],
            scores={view.name: known.get(view.name) or score(Output.of(trial, view)) for view in trial.views},
            versions=record.get("versions", {"stepweave": "0.1.0"}),  # that release stored none
            hardware=record.get("hardware"),
        )

    @property
    def finished(self) -> bool:
        return self.status == "finished"

    @property
    def epochs(self) -> int:
        return int(self.history[-1]["epoch"]) if self.history else 0

    @property
    def kept(self) -> dict[str, float]:
        """The history's row of the best epoch; empty if there was no epoch."""
        if self.kept_epoch:
            return self.history[self.kept_epoch - 1]
        return self.trial.best(self.history) if self.history else {}

    @property
    def objective(self) -> float | None:
        return self.kept.get(self.trial.objective)
