"""Cross-validation's rows: the predictions of all folds, scored together as one test split."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from stepweave.digests import digest
from stepweave.evaluation.predictions import Prediction, write_predictions
from stepweave.runs.records import TrialResult
from stepweave.settings.defaults import has_tree, writes_text
from stepweave.storage.integrity import is_whole
from stepweave.studies.outputs import Output, score
from stepweave.training.trial import TEST, Params, Trial, View


def row_params(trials: Iterable[Trial]) -> Callable[[Trial], Params]:
    """A trial's `effective_params`, where a key counts as ignored only if every fold ignores it."""
    merged: dict[str, Params] = {}
    for trial in trials:
        own = merged.setdefault(repr(trial.params), trial.effective_params)
        own |= {key: value for key, value in trial.effective_params.items() if value is not None}
    return lambda trial: merged[repr(trial.params)]


def pool_settings(results: Mapping[Trial, TrialResult], folds: int) -> list[TrialResult]:
    """One for each seed of each setting."""
    alike: dict[tuple[str, int], dict[Trial, TrialResult]] = {}
    for trial, result in results.items():
        alike.setdefault((repr(result.params), result.seed), {})[trial] = result
    return [pool(each, next(iter(each.values())).params, folds) for each in alike.values()]


def pool(results: Mapping[Trial, TrialResult], params: Params, folds: int) -> TrialResult:
    """Without all its folds it has no scores. A setting that a fold's sampler never drew counts as pruned."""
    trials, parts = list(results), list(results.values())
    row = TrialResult(params, parts[0].seed, "", "pruned", baseline=parts[0].baseline, floors=parts[0].floors)
    if failure := next((each for each in parts if each.status == "failed"), None):
        return replace(row, status="failed", cause=f"in fold {failure.fold}: {failure.cause}")
    if sum(each.finished for each in parts) < folds:
        return row
    return replace(
        row,
        status="finished",
        val_loss=None
        if None in (losses := [each.val_loss for each in parts])
        else fmean(each or 0 for each in losses),
        objective=None if parts[0].objective is None else fmean(each.objective or 0 for each in parts),
        scores={view.name: score(*_outputs(trials, view)) for view in common_views(trials)},
        predictions=keep_predictions(_outputs(trials, TEST)),
    )


def _outputs(trials: Sequence[Trial], view: View) -> list[Output]:
    """The folds' bests may be of different kinds. Texts, or trees, count only if every fold has them."""
    has_text = all(writes_text(trial.settings) for trial in trials)
    has_trees = all(has_tree(trial.settings) for trial in trials)

    def common(each: Prediction) -> Prediction:
        return Prediction(each.id, each.steps if has_text else None, each.tree if has_trees else None)

    outputs = [Output.of(trial, view) for trial in trials]
    return [replace(each, predictions=list(map(common, each.predictions))) for each in outputs]


def common_views(trials: Sequence[Trial]) -> list[View]:
    """Those of the test split. A procedure may be in several folds' validation, or in none."""
    tested = (view for view in trials[0].views if view.split == "test")
    return [view for view in tested if all(view in trial.views for trial in trials)]


def keep_predictions(folds: Sequence[Output]) -> str:
    """Stores them as one file, in the order of the corpus, and returns its name in the workspace."""
    lines = {each.id: each.line for fold in folds for each in fold.trial.truths("test")}
    predictions = sorted(
        (each for fold in folds for each in fold.predictions), key=lambda each: lines[each.id]
    )
    name = digest([(each.id, each.steps, each.tree) for each in predictions])
    if not is_whole(file := folds[0].trial.prepared.workspace.predictions(name), rows=len(predictions)):
        write_predictions(file, predictions)
    return name
