"""A run's trials, gathered by setting: the rows of its tables."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from stepweave.evaluation.scores import Scores
from stepweave.reports.labels import params_name, value_name
from stepweave.runs.records import Run, TrialResult
from stepweave.settings.values import Value

_CHOSEN = "best of each fold"
_INFILL_NAMES = {"0": "XE", "1": "V-Infill", "0-1-2-2": "V-InfillR"}


@dataclass(frozen=True, eq=False)
class Row:
    """One point of the search space, with a trial for each seed."""

    params: dict[str, Value]
    effective: dict[str, Value]  # the shared settings too
    trials: list[TrialResult]  # one for each seed; under cross-validation each pools its folds
    best: bool
    group: str  # the generator, where it is searched along with something else
    label: str  # tells it from the rest of its group
    aside: str  # "baseline", or its name in a paper; the label ends with it
    trained: list[TrialResult]  # the trials that are behind those
    planned: int  # seeds

    @property
    def name(self) -> str:
        """The label with its group, for use outside a table."""
        return f"{self.group}, {self.label}" if self.group not in ("", self.label) else self.label

    @property
    def baseline(self) -> bool:
        return self.trials[0].baseline

    @property
    def floors(self) -> list[str]:
        """Those that it has to beat, if not all."""
        return self.finished[0].floors if self.finished else []

    @property
    def is_plain(self) -> bool:
        """Whether it is the model without the papers' idea that the study tries."""
        return self.baseline or self.params.get("variant") == "original" or self.params.get("infill") == "0"

    @property
    def tree_only(self) -> bool:
        return self.effective.get("model") == "tree_only"

    def having(self, status: str) -> list[TrialResult]:
        return [trial for trial in self.trials if trial.status == status]

    @property
    def finished(self) -> list[TrialResult]:
        return self.having("finished")

    @property
    def seeds(self) -> str:
        finished = len(self.finished)
        return str(finished) if finished >= self.planned else f"{finished} of {self.planned}"

    @property
    def objectives(self) -> list[float]:
        """The validation figure of each finished seed."""
        return [trial.objective for trial in self.finished if trial.objective is not None]

    @property
    def objective(self) -> float | None:
        return fmean(self.objectives) if self.objectives else None

    @property
    def val_loss(self) -> float | None:
        losses = [trial.val_loss for trial in self.finished if trial.val_loss is not None]
        return fmean(losses) if losses else None

    @property
    def views(self) -> list[str]:
        return list(dict.fromkeys(view for trial in self.finished for view in trial.scores))

    def scores(self, view: str) -> list[Scores]:
        return [trial.scores[view] for trial in self.finished if view in trial.scores]

    def means(self, view: str) -> dict[str, float]:
        return means_of(self.scores(view))

    def why_absent(self, view: str, metric: str) -> str | None:
        return next((each.absent[metric] for each in self.scores(view) if metric in each.absent), None)


def means_of(seeds: Sequence[Scores]) -> dict[str, float]:
    """Of the scores that every seed has. A mean of only some seeds would pass for more than it is."""
    return {
        metric: fmean(each.values[metric] for each in seeds)
        for metric in (seeds[0].values if seeds else ())
        if all(metric in each.values for each in seeds)
    }


def gather_rows(run: Run) -> list[Row]:
    """Every setting, pruned ones too, in the order of a table."""
    trials = run.trials
    if not run.pooled and (run.folds or len({trial.fold for trial in trials}) > 1):
        # Each fold has its own test split, so until they are pooled each is a row without test scores.
        trials = [replace(each, params=each.params | {"fold": each.fold}, scores={}) for each in trials]
    trained = _by_setting(trials)
    rows = [
        _row(run, seeds, trained.get(key, [])) for key, seeds in _by_setting(run.pooled or trials).items()
    ]
    return sorted(rows, key=lambda row: _place(run, row))


def best_of_each_fold(run: Run) -> Row | None:
    seeds = run.best_per_fold
    return Row({}, run.settings, seeds, True, _CHOSEN, _CHOSEN, "", [], len(run.seeds)) if seeds else None


def has_choice(run: Run) -> bool:
    return any(len(values) > 1 for values in run.space.values())


def has_range(run: Run) -> bool:
    return any(isinstance(values, dict) for values in run.space.values())


def setting_key(params: dict[str, Value]) -> frozenset[tuple[str, Value]]:
    """A key that the model ignores is None, or left out."""
    return frozenset((key, value) for key, value in params.items() if value is not None)


def _by_setting(trials: Iterable[TrialResult]) -> dict[object, list[TrialResult]]:
    settings: dict[object, list[TrialResult]] = {}
    for trial in trials:
        settings.setdefault(setting_key(trial.params), []).append(trial)
    return {key: sorted(seeds, key=lambda trial: trial.seed) for key, seeds in settings.items()}


def _row(run: Run, trials: list[TrialResult], trained: list[TrialResult]) -> Row:
    first = trials[0]
    params = {key: first.params[key] for key in run.space if key in first.params} | first.params
    effective = run.settings | params
    varied = [key for key, values in run.space.items() if len(values) > 1]
    group = value_name("model", params.get("model")) if "model" in varied and len(varied) > 1 else ""
    label = params_name({key: value for key, value in params.items() if not (group and key == "model")})
    label = label or value_name(
        "model", effective.get("model", run.name if run.kind == "system" else "the setting")
    )
    if aside := "baseline" if first.baseline else _paper_name(params, effective):
        label = f"{label} ({aside})"
    best = bool(run.space) and run.best is not None and setting_key(run.best) == setting_key(params)
    return Row(params, effective, trials, best, group, label, aside, trained, len(run.seeds))


def _place(run: Run, row: Row) -> list[float]:
    """By generator, the baseline first, then as the space lists them or as they were drawn."""

    def index(key: str) -> float:
        values, value = run.space.get(key, []), row.params.get(key)
        return -1 if value is None else values.index(value) if value in values else math.inf

    return [index("model"), not row.baseline, *map(index, () if has_range(run) else run.space)]


def _paper_name(params: dict[str, Value], effective: dict[str, Value]) -> str:
    """What Chandu et al. call a schedule, if the model is theirs."""
    is_theirs = effective.get("model") == "xe" and effective.get("variant") in ("original", None)
    return _INFILL_NAMES.get(str(params.get("infill")), "") if is_theirs else ""
