"""What is known of a job and of each of its trials."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from stepweave.evaluation.scores import Scores
from stepweave.settings.values import Value

PAGE, OPTUNA_FILE = "report.html", "optuna.db"


@dataclass(frozen=True)
class TrialResult:
    params: dict[str, Value]  # the searched keys
    seed: int
    run_id: str
    status: str  # finished, pruned or failed; only a finished trial has scores
    reused: bool = False
    cause: str | None = None  # why it failed
    baseline: bool = False  # trained for the study's reference line, and no candidate for `best`
    parameters: int | None = None
    history: list[dict[str, float]] = field(default_factory=list)  # per epoch: epoch, train/text, val/loss, …
    kept_epoch: int | None = None
    val_loss: float | None = None
    objective: float | None = None  # the validation figure that `select` names; a pruned trial's best so far
    scores: dict[str, Scores] = field(default_factory=dict)  # by view: val, test, test_hide_0, …
    key: str = ""  # trials that differ only in decoding share it, and one training
    fold: int | str | None = None
    command: str = ""  # that trains it by itself
    hardware: str | None = None
    workers: int = 1
    versions: dict[str, str] = field(default_factory=dict)  # of the code that trained it
    predictions: str | None = None  # their name in the workspace, where they are not one trial's

    @property
    def epochs(self) -> int:
        return int(self.history[-1]["epoch"]) if self.history else 0


@dataclass(frozen=True)
class Sample:
    """One test procedure, with what the best setting wrote for it."""

    id: str
    title: str | None
    materials: list[str]
    photos: list[str | None]  # JPEG thumbnails in base64; None where there is no picture
    reference: list[str]
    generated: list[str]
    tree: dict[str, Any] | None  # as predicted
    beside: dict[str, list[str]] = field(default_factory=dict)  # what other settings wrote, by their names


@dataclass(frozen=True)
class FoldRecord:
    name: int | str
    splits: dict[str, int]  # procedures
    best: dict[str, Value] | None = None  # by this fold's validation split


@dataclass(frozen=True)
class Run:
    """A single run and another system's predictions have one too, with no space."""

    name: str
    run_id: str
    corpus: dict[str, Any]  # name, digest, synthetic, splits: {name: count}
    settings: dict[str, Value]  # those that all trials share
    space: dict[str, Any]  # key: [values], or {low, high, log} for a range
    seeds: list[int]
    select: str  # `loss` or a score
    best: dict[str, Value] | None  # the params with the best validation mean over seeds; None with folds
    trials: list[TrialResult]
    floors: dict[str, dict[str, Scores]]  # name, then view
    samples: list[Sample]
    notes: list[str]  # caveats that travel with the numbers: truncation, departures from a preset, …
    versions: dict[str, str]
    sampled: bool = False  # a sampler picked the settings, in the order of `trials`; a range implies it
    kind: str = "study"  # or trial, system, or several for a table of several runs
    command: str = ""
    prefers_less: bool = False  # of the score that `select` names
    references: Scores | None = None  # the test references' own scores
    constant_texts: dict[str, str] = field(default_factory=dict)  # what that floor wrote, by what for
    domains: dict[str, list[str]] = field(default_factory=dict)  # the test units of each
    folds: list[FoldRecord] = field(default_factory=list)
    # Each seed of each setting over all folds, or each file of another system: the tables' rows.
    pooled: list[TrialResult] = field(default_factory=list)
    best_per_fold: list[TrialResult] = field(
        default_factory=list
    )  # by seed: each fold's texts by its own best
    snapshot: dict[str, Any] | None = None  # with all that `pooled` covers as its test split
    job: str = ""  # the bundled job or the file that was run
    is_named: bool = False  # by the user

    @property
    def minimises(self) -> bool:
        return self.select == "loss" or self.prefers_less

    def ranked(self, fold: int | str | None = None) -> list[list[TrialResult]]:
        """The finished seeds of each setting that can be the best, in the order of their validation means.

        A setting that lost a seed ranks behind. Of equal ones, the first that was listed or drawn leads.
        """
        candidates = [each for each in self.trials if each.fold == fold and not each.baseline]
        writers = [each for each in candidates if (self.settings | each.params).get("model") != "tree_only"]
        if self.select == "loss" and writers:  # a tree loss is on another scale
            candidates = writers
        settings: dict[str, list[TrialResult]] = {}
        for trial in candidates:
            if trial.status == "finished":
                settings.setdefault(repr(trial.params), []).append(trial)

        def rank(seeds: list[TrialResult]) -> tuple[int, float]:
            mean = fmean(each.objective or 0 for each in seeds)
            return -len(seeds), mean if self.minimises else -mean

        return sorted(settings.values(), key=rank)
