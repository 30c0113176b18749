"""What is known of a job and of each of its trials."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from stepweave.digests import digest
from stepweave.evaluation.main_scores import MAIN_SCORES
from stepweave.evaluation.scores import Scores
from stepweave.settings.schema import describe
from stepweave.settings.values import Value

PAGE, OPTUNA_FILE = "report.html", "optuna.db"
CHECKPOINT, TEST_TEXTS = "checkpoint/model.safetensors", "predictions/test.jsonl"  # among a trial's `files`
MAIN_FIGURES = ("val/loss", *(f"test/{metric}" for metric in MAIN_SCORES))
SCORED_KINDS = ("study", "trial", "system")


@dataclass(frozen=True)
class TrialResult:
    params: dict[str, Value]  # the searched keys
    seed: int
    run_id: str
    status: str  # running, interrupted, finished, pruned or failed; only a finished trial has scores
    reused: bool = False  # it cost its job no training
    cause: str | None = None  # why it failed
    baseline: bool = False  # trained for the study's reference line, and no candidate for `best`
    parameters: int | None = None
    history: list[dict[str, float]] = field(default_factory=list)  # per epoch: epoch, train/text, val/loss, …
    kept_epoch: int | None = None
    val_loss: float | None = None
    objective: float | None = None  # on validation, by its run's `select`; a pruned trial's best so far
    scores: dict[str, Scores] = field(default_factory=dict)  # by view: val, test, test_hide_0, …
    key: str = ""  # of its training. Trials that differ only in decoding share it.
    run_key: str = ""  # of its own run
    fold: int | str | None = None
    command: str = ""  # that trains it by itself
    hardware: str | None = None  # of one worker
    workers: int = 1
    versions: dict[str, str] = field(default_factory=dict)  # of the code that trained it
    predictions: str | None = None  # their name in the workspace, where they are not one trial's
    floors: list[str] = field(default_factory=list)  # those of its run's that it has to beat, if not all

    @property
    def finished(self) -> bool:
        return self.status == "finished"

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
    """Every job has one, and so has each trial. A running study is the same record with fewer results."""

    name: str = ""
    run_id: str = ""
    key: str = ""  # all that decides its results, so that the same job finds it again
    kind: str = "study"  # or trial, system, preparation, generation, tagger or judging
    status: str = "interrupted"  # unless it is finished, failed or pruned
    owner: str = ""  # the job that is at work on it: its file in `running/`
    created: int = 0  # milliseconds since 1970
    ended: int = 0  # when it first had its status
    corpus: dict[str, Any] = field(default_factory=dict)  # name, digest, synthetic, splits: {name: count}
    params: dict[str, str] = field(default_factory=dict)  # as the first job spelled them
    notes: list[str] = field(default_factory=list)  # caveats that travel with the numbers
    versions: dict[str, str] = field(default_factory=dict)

    # Of a job.
    job: str = ""  # the bundled job or the file that was run
    is_named: bool = False  # by the user
    former_names: list[str] = field(default_factory=list)
    started: int = 0  # when its command was last given
    command: str = ""  # that reproduces it anywhere
    again: str = ""  # the command that resumes it, but for its workspace
    folder: str = ""  # in which that was typed

    # Of a trial's own run.
    plan: dict[str, Any] | None = None  # the `Trial`, as it was resolved
    parent: str = ""  # the key of the study that first trained it
    workers: list[str] = field(default_factory=list)  # each one's node and device

    # The design. A single trial and another system have no space.
    settings: dict[str, Value] = field(default_factory=dict)  # those that all trials share
    space: dict[str, Any] = field(default_factory=dict)  # key: [values], or {low, high, log} for a range
    seeds: list[int] = field(default_factory=list)
    sampled: bool = False  # a sampler picked the settings, in the order of `trials`; a range implies it
    select: str = "loss"  # or a score: what picks the best setting
    prefers_less: bool = False  # of the score that `select` names
    reference: dict[str, Value] | None = None  # the params of the row that `reference=` names
    folds: list[FoldRecord] = field(default_factory=list)
    planned: int | None = None  # trials

    # The results.
    has_ended: bool = False  # they are complete, and have a report
    done: int | None = None  # trials
    trials: list[TrialResult] = field(default_factory=list)
    # Each seed of each setting over all folds, or each file of another system: the tables' rows.
    pooled: list[TrialResult] = field(default_factory=list)
    best_per_fold: list[TrialResult] = field(default_factory=list)  # by seed: each fold's texts by its best
    best: dict[str, Value] | None = None  # the params that `ranked` puts first; None with folds
    objective: float | None = None  # their validation mean
    floors: dict[str, dict[str, Scores]] = field(default_factory=dict)  # name, then view
    references: Scores | None = None  # the test references' own scores
    constant_texts: dict[str, str] = field(default_factory=dict)  # what that floor wrote, by what for
    domains: dict[str, list[str]] = field(default_factory=dict)  # the test units of each
    samples: list[Sample] = field(default_factory=list)
    snapshot: dict[str, Any] | None = None  # with all that `pooled` covers as its test split
    figures: dict[str, float] = field(default_factory=dict)  # under their names in MLflow, as test/bleu4
    description: str = ""  # Markdown

    # Its files.
    files: dict[str, str] = field(default_factory=dict)  # paths in the workspace, by their names in MLflow
    report: str = ""  # the digest of its results and of the report that was written from them
    optuna: str = ""  # the digest of its Optuna database, an attachment

    @property
    def is_job(self) -> bool:
        return bool(self.job)

    @property
    def is_complete(self) -> bool:
        return self.has_ended or self.status == "finished"

    @property
    def state(self) -> str:
        return "running" if self.owner else self.status

    @property
    def minimises(self) -> bool:
        return self.select == "loss" or self.prefers_less

    def ranked(self, fold: int | str | None = None) -> list[list[TrialResult]]:
        """The finished seeds of each setting that can be the best, in the order of their validation means.

        A setting that lost a seed ranks behind. Of equal ones, the first that was listed or drawn leads.
        """
        candidates = [each for each in self.trials if each.fold == fold and not each.baseline]
        writers = [each for each in candidates if (self.settings | each.params).get("model") != "tree_only"]
        if writers and not self.select.startswith("tree_"):  # a tree loss is on another scale
            candidates = writers
        settings: dict[str, list[TrialResult]] = {}
        for trial in candidates:
            if trial.finished:
                settings.setdefault(repr(trial.params), []).append(trial)

        def rank(seeds: list[TrialResult]) -> tuple[int, float]:
            mean = fmean(each.objective or 0 for each in seeds)
            return -len(seeds), mean if self.minimises else -mean

        return sorted(settings.values(), key=rank)


def best_setting(run: Run) -> list[str]:
    """In words, and one for each fold."""
    bests = [fold.best for fold in run.folds] or [run.best]
    return [describe(best) for best in bests if best]


def system_key(run: Run) -> str:
    """Another system is known by its texts, and by the corpus that they are scored on."""
    return digest("system", [row.predictions for row in run.pooled], run.corpus["digest"])


def as_params(values: dict[str, Any]) -> dict[str, str]:
    return {
        key: f"[{','.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)
        for key, value in values.items()
        if value is not None
    }


def prefixed(prefix: str, figures: dict[str, float]) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in figures.items()}
