"""A study's trials, gathered into settings: the rows of its tables."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from stepweave.evaluation.scores import Scores
from stepweave.reports.labels import metric_name, params_name, value_name
from stepweave.runs.records import Run, TrialResult
from stepweave.settings.values import Value

_LEVEL = 0.05
_COMPARED = 3
_CHOSEN = "best of each fold"
_INFILL_NAMES = {"0": "XE", "1": "V-Infill", "0-1-2-2": "V-InfillR"}


@dataclass(frozen=True, eq=False)
class Setting:
    """One point of the space, with a trial for each seed."""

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
    def is_plain(self) -> bool:
        """Whether it is the model without the papers' idea that the study tries."""
        return self.baseline or self.params.get("variant") == "original" or self.params.get("infill") == "0"

    @property
    def tree_only(self) -> bool:
        return self.effective.get("model") == "tree_only"

    @property
    def objective(self) -> float | None:
        """The mean validation figure of the finished seeds."""
        return fmean(self.objectives) if self.objectives else None

    @property
    def objectives(self) -> list[float]:
        return [trial.objective for trial in self.having("finished") if trial.objective is not None]

    def having(self, status: str) -> list[TrialResult]:
        return [trial for trial in self.trials if trial.status == status]

    def runs(self, view: str) -> list[Scores]:
        return [trial.scores[view] for trial in self.having("finished") if view in trial.scores]


class Study:
    def __init__(self, record: Run) -> None:
        self.record = record
        self.has_range = any(isinstance(values, dict) for values in record.space.values())
        by_params: dict[frozenset[tuple[str, Value]], list[TrialResult]] = {}
        for trial in record.pooled or record.trials:
            by_params.setdefault(_identity(trial.params), []).append(trial)
        self._trained: dict[frozenset[tuple[str, Value]], list[TrialResult]] = {}
        for trial in record.trials:
            self._trained.setdefault(_identity(trial.params), []).append(trial)
        self.tried = [self._setting(trials) for trials in by_params.values()]  # in the order of the trials
        self.settings = sorted(self.tried, key=self._place)
        self.rows = [each for each in self.settings if each.having("finished") or each.having("failed")]
        self.best = next((each for each in self.rows if each.best), None)
        self.chosen: Setting | None = None  # under cross-validation, the row that stands for the best
        if seeds := record.best_per_fold:
            self.chosen = Setting(
                {}, record.settings, seeds, True, _CHOSEN, _CHOSEN, "", [], len(record.seeds)
            )

    @property
    def table_rows(self) -> list[Setting]:
        return [*self.rows, self.chosen] if self.chosen else self.rows

    @property
    def headline(self) -> Setting | None:
        """The row that a verdict is about."""
        candidates = [row for row in self.rows if not row.baseline and row.having("finished")]
        return self.chosen or self.best or (candidates[0] if len(candidates) == 1 else None)

    @property
    def by_validation(self) -> list[Setting]:
        """The settings that could have been the best, in their order. One that lost a seed ranks behind."""
        rows = [row for row in self.rows if row.objective is not None and not row.baseline]
        if self.record.select == "loss" and not all(row.tree_only for row in rows):
            rows = [row for row in rows if not row.tree_only]  # their loss is on another scale
        return sorted(rows, key=lambda row: (-len(row.objectives), self.badness(fmean(row.objectives))))

    @property
    def compared(self) -> list[Setting]:
        """Those whose texts stand beside the headline's: the plain model, if any, and the next best."""
        rows = [row for row in self.rows if row is not self.headline and row.objectives and not row.tree_only]
        plain = [row for row in rows if row.is_plain]
        own = [row for row in plain if self.headline and row.group == self.headline.group]
        ranked = [row for row in self.by_validation if row in rows]
        return list(dict.fromkeys([*ranked[:1], *(own or plain)[:1], *ranked]))[:_COMPARED]

    @property
    def sources(self) -> list["Study"]:
        """The runs that the rows are from."""
        return [self]

    @property
    def has_validation(self) -> bool:
        """Whether all rows have a validation figure of one kind."""
        return self.record.kind in ("study", "trial")

    def within(self, units: Collection[str]) -> "Study":
        """With test scores on these units alone."""

        def cut(views: Mapping[str, Scores]) -> dict[str, Scores]:
            return {"test": views["test"].within(units)} if "test" in views else {}

        def row_within(row: Setting) -> Setting:
            return replace(row, trials=[replace(trial, scores=cut(trial.scores)) for trial in row.trials])

        part = copy(self)
        floors = {name: cut(views) for name, views in self.record.floors.items()}
        part.record = replace(self.record, floors=floors, references=None)
        part.rows, part.chosen = list(map(row_within, self.rows)), self.chosen and row_within(self.chosen)
        part.best = self.best and part.rows[self.rows.index(self.best)]
        return part

    @cached_property
    def tied_with_best(self) -> list[Setting]:
        """The settings that validation cannot tell from the best, the best included.

        Each is tested against the best by its seeds' validation figures, with Holm's correction. So a setting
        that is truly as good as any is left out at most one time in twenty.
        """
        from stepweave.evaluation.significance import holm, p_higher  # scipy would slow a dry run

        if (best := self.best) is None:
            return []
        others = [
            row
            for row in self.rows
            if row is not best
            and row.objectives
            and not row.baseline
            # The loss of `tree_only` is not on the scale of a text loss.
            and (row.tree_only == best.tree_only or self.record.select != "loss")
        ]
        own = list(map(self.badness, best.objectives))
        p_values = holm([p_higher(list(map(self.badness, row.objectives)), own) for row in others])
        tied = {row for row, p in zip(others, p_values, strict=True) if p >= _LEVEL}
        return [row for row in self.rows if row is best or row in tied]

    @property
    def objective_name(self) -> str:
        return "loss" if self.record.select == "loss" else metric_name(self.record.select)

    def badness(self, objective: float) -> float:
        """Lower is better, whatever `select` names."""
        return objective if self.record.minimises else -objective

    def floors(self, view: str) -> dict[str, Scores]:
        return {name: views[view] for name, views in self.record.floors.items() if view in views}

    def all_runs(self, view: str) -> list[Scores]:
        """What a column holds: every finished trial, and the floors."""
        return [*(run for row in self.rows for run in row.runs(view)), *self.floors(view).values()]

    def scored(self, metrics: Iterable[str], view: str = "test") -> list[str]:
        """Those of the metrics that some finished trial has, and that can stand in one column."""
        found = {metric for row in self.rows for run in row.runs(view) for metric in run.values}
        return [metric for metric in metrics if metric in found and not self.refusal(view, metric)]

    def refusal(self, view: str, metric: str) -> str | None:
        """Why the rows' values of this metric cannot be compared, if they cannot."""
        runs = [run for run in self.all_runs(view) if metric in run.values]
        signatures = list(dict.fromkeys(run.signatures[metric] for run in runs))
        if len(signatures) > 1:
            parts = [signature.split("|") for signature in signatures]
            shared = set(parts[0]).intersection(*parts)
            differing = ["|".join(part for part in each if part not in shared) or "none" for each in parts]
            return f"its signatures differ between rows ({' against '.join(differing)})"
        if len({frozenset(units) for units in {run.units for run in runs}}) > 1:
            return "its rows were scored on different procedures"
        return None

    def _setting(self, trials: list[TrialResult]) -> Setting:
        record, first = self.record, trials[0]
        params = {key: first.params[key] for key in record.space if key in first.params} | first.params
        effective = record.settings | params
        varied = [key for key, values in record.space.items() if len(values) > 1]
        group = value_name("model", params.get("model")) if "model" in varied and len(varied) > 1 else ""
        label = params_name({key: value for key, value in params.items() if not (group and key == "model")})
        label = label or value_name(
            "model", effective.get("model", record.name if record.kind == "system" else "the setting")
        )
        if aside := "baseline" if first.baseline else _paper_name(params, effective):
            label = f"{label} ({aside})"
        best = (
            record.kind == "study" and record.best is not None and _identity(record.best) == _identity(params)
        )
        by_seed = sorted(trials, key=lambda trial: trial.seed)
        trained = sorted(self._trained.get(_identity(params), []), key=lambda trial: trial.seed)
        return Setting(params, effective, by_seed, best, group, label, aside, trained, len(record.seeds))

    def _place(self, setting: Setting) -> list[float]:
        """By generator, the baseline first, then as the space lists them or as they were drawn."""

        def index(key: str) -> float:
            values, value = self.record.space.get(key, []), setting.params.get(key)
            return -1 if value is None else values.index(value) if value in values else math.inf

        rest = [] if self.has_range else [index(key) for key in self.record.space]
        return [index("model"), not setting.baseline, *rest]


def _paper_name(params: dict[str, Value], effective: dict[str, Value]) -> str:
    """What Chandu et al. call a schedule, if the model is theirs."""
    is_theirs = effective.get("model") == "xe" and effective.get("variant") in ("original", None)
    return _INFILL_NAMES.get(str(params.get("infill")), "") if is_theirs else ""


def _identity(params: dict[str, Value]) -> frozenset[tuple[str, Value]]:
    return frozenset((key, value) for key, value in params.items() if value is not None)


def mean_of(runs: Sequence[Scores], metric: str) -> float | None:
    """The mean over seeds. A mean of only some of them would pass for more than it is."""
    if runs and all(metric in run.values for run in runs):
        return fmean(run.values[metric] for run in runs)
    return None


def means_of(runs: Sequence[Scores]) -> dict[str, float]:
    return {metric: mean for metric in runs[0].values if (mean := mean_of(runs, metric)) is not None}


def seeds_of(setting: Setting) -> str:
    finished, planned = len(setting.having("finished")), setting.planned
    return str(finished) if finished >= planned else f"{finished} of {planned}"
