"""A sampled search: the objective by trial, and how much each key mattered."""

import math
import warnings
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from stepweave.reports.comparison import Comparison
from stepweave.reports.document import Block, Figure, Remark
from stepweave.reports.labels import count, key_name, listing
from stepweave.reports.plotting import COLOURS, GREY, canvas, drawable
from stepweave.reports.rows import has_range
from stepweave.runs.records import TrialResult

_FEWEST_SETTINGS = 10
_TOP = 0.25


def sampled_search(comparison: Comparison) -> Iterator[Block]:
    if not (comparison.run.sampled or has_range(comparison.run)):
        return
    if comparison.run.folds:
        yield Remark("Each fold had a search of its own. The file optuna.db holds them all.")
        return
    # The sampler saw only the first seed of each setting.
    firsts = [
        trial
        for trial in comparison.run.trials
        if trial.seed == comparison.run.seeds[0]
        and not trial.baseline
        and trial.params.get("model") != "tree_only"
    ]
    measured = [trial for trial in firsts if _objective(trial) is not None]
    if measured:
        yield _progress(comparison, firsts)
    yield _importance(comparison, measured)


def _objective(trial: TrialResult) -> float | None:
    usable = trial.status != "failed" and trial.objective is not None and math.isfinite(trial.objective)
    return trial.objective if usable else None


def _progress(comparison: Comparison, trials: list[TrialResult]) -> Figure:
    points: dict[str, dict[int, float]] = {"finished": {}, "pruned": {}}
    for number, trial in enumerate(trials, start=1):
        if (objective := _objective(trial)) is not None:
            points[trial.status][number] = objective
    with canvas("search", 1, height=2.8) as sheet:
        (panel,) = sheet.panels
        if finished := points["finished"]:
            best = list(accumulate(finished.values(), min if comparison.run.minimises else max))
            panel.step(
                [*finished, len(trials)],
                [*best, best[-1]],
                where="post",
                color=COLOURS[1],
                label="best so far",
            )
            panel.plot(list(finished), list(finished.values()), "o", color=COLOURS[0], label="finished")
        if pruned := points["pruned"]:
            panel.plot(list(pruned), list(pruned.values()), "o", color=GREY, fillstyle="none", label="pruned")
        for number, trial in enumerate(trials, start=1):
            if trial.status == "failed":
                panel.axvline(number, color="#a3261a", linestyle=":", linewidth=1, label="failed")
        panel.set(xlabel="setting, in the order tried", ylabel=f"validation {comparison.objective_name}")
        panel.locator_params(axis="x", integer=True, nbins=10)
        panel.grid(axis="y")
        caption = "The first seed of each setting. A pruned trial shows the best that it had reached."
        return sheet.finish(comparison.run, "The objective by trial", caption)


def _importance(comparison: Comparison, trials: list[TrialResult]) -> Block:
    space = comparison.run.space
    varied = [key for key in space if len({trial.params.get(key) for trial in trials} - {None}) > 1]
    keys = [key for key in varied if all(trial.params.get(key) is not None for trial in trials)]
    omitted = "Parameter importance is omitted:"
    if len(trials) < _FEWEST_SETTINGS:
        return Remark(
            f"{omitted} it needs {_FEWEST_SETTINGS} settings with a validation figure, not {len(trials)}."
        )
    if len(keys) < 2:
        return Remark(f"{omitted} it needs two keys that vary and that affect every trial.")
    if len({trial.objective for trial in trials}) == 1:
        return Remark(f"{omitted} every setting has the same validation figure.")

    shares = importances(comparison, trials, keys)
    caption = (
        f"Each key's share in what sets the best {_TOP:.0%} of {count(len(trials), 'setting')} apart, by "
        f"validation {comparison.objective_name} on the first seed (Optuna's PED-ANOVA). A pruned trial "
        "counts with the best that it had reached. Few trials give only a rough guide."
    )
    if left_out := [key_name(key) for key in space if key not in keys]:
        caption += f" Left out, as they do not vary or do not affect every trial: {listing(left_out)}."
    with canvas("importance", 1, height=0.4 + 0.3 * len(shares)) as sheet:
        (panel,) = sheet.panels
        bars = panel.barh(range(len(shares)), list(shares.values()), height=0.6, color=COLOURS[0])
        panel.bar_label(bars, fmt="%.2f", padding=3)
        panel.set_yticks(range(len(shares)), [drawable(key_name(key)) for key in shares])
        panel.set(xlim=(0, 1.08), xlabel="importance")
        panel.invert_yaxis()
        return sheet.finish(comparison.run, "Parameter importance", caption)


def importances(comparison: Comparison, trials: list[TrialResult], keys: list[str]) -> dict[str, float]:
    """Shares that sum to 1, the largest first."""
    distributions = {key: _distribution(comparison.run.space[key]) for key in keys}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        replay = optuna.create_study(direction="minimize" if comparison.run.minimises else "maximize")
        for trial in trials:
            params = {key: trial.params[key] for key in keys}
            replay.add_trial(
                optuna.create_trial(params=params, distributions=distributions, value=trial.objective)
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_TOP)
            return optuna.importance.get_param_importances(replay, evaluator=evaluator)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distribution(values: Any) -> BaseDistribution:
    if isinstance(values, dict):
        return FloatDistribution(values["low"], values["high"], log=values.get("log", False))
    return CategoricalDistribution(values)
