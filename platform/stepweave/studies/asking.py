"""A trial of `model=api`. It has no weights and no epochs, so the driver has Ray Data send its requests."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from stepweave.cluster.connection import Cluster
from stepweave.errors import JobError
from stepweave.evaluation.predictions import write_predictions
from stepweave.features.messages import Shown
from stepweave.features.swapping import swapper
from stepweave.progress import Progress
from stepweave.served.answers import Receipt, in_words, require_a_whole_one, tally
from stepweave.served.writing import ServedWriter, shown_of
from stepweave.settings.defaults import is_served
from stepweave.settings.schema import describe
from stepweave.storage.integrity import read_checked_json, readable, write_checked_json
from stepweave.studies.outputs import Output, score, store_ranks
from stepweave.training.trial import VAL, Trial, View

_FORMAT = 1  # of a view's receipts


def ask(trial: Trial, cluster: Cluster, progress: Progress, at_once: int | None) -> None:
    """Does whatever the workspace lacks of the trial."""
    started, writer = time.perf_counter(), ServedWriter.of(trial)
    procedures = _procedures(trial, [view for view in trial.views if not trial.has_predictions(view)])
    shown = [list(each.values()) for each in procedures]
    results = writer.write_all(shown, trial.prepared.snapshot, cluster, progress, at_once)
    by_view = [dict(zip(*pair, strict=True)) for pair in zip(procedures, results, strict=True)]
    if asked := {key: receipt for each in results for _, own in each for key, receipt in own.items()}:
        require_a_whole_one(asked, writer.answers)  # first of all views, so that all are asked again
    for view in trial.views:
        if written := [each[view] for each in by_view if view in each]:
            receipts = {key: receipt for _, own in written for key, receipt in own.items()}
            require_a_whole_one(receipts, writer.answers)
            write_checked_json(trial.receipts(view), {"version": _FORMAT, "answers": receipts})
            write_predictions(trial.predictions(view), (prediction for prediction, _ in written))
    if not trial.is_trained:
        output, select = Output.of(trial, VAL), trial.settings.select
        if any(each.model.metric == select for each in trial.embeddings):
            store_ranks([output], cluster, progress, trial.settings.gpus != 0)
        if select not in (scores := score(output)).values:
            reason = scores.absent.get(select, "it does not apply")
            raise JobError(f"select is {select}, which cannot be computed: {reason}")
        row = {"epoch": 0, "hidden": 0, trial.objective: scores.values[select]}
        trial.save_record([row | {"seconds": time.perf_counter() - started}], None, trial.server)


def requests_due(trials: Iterable[Trial]) -> int:
    """At most. With `history`, two requests that wait for earlier answers may turn out to be the same."""
    due: set[str] = set()
    for trial in {
        (each.key, each.decoding_key): each for each in trials if is_served(each.settings)
    }.values():
        views, writer = (
            [view for view in trial.views if not trial.has_predictions(view)],
            ServedWriter.of(trial),
        )
        procedures = (list(each.values()) for each in _procedures(trial, views))
        due.update(*(keys for _, keys in writer.answers.rehearse(writer.write, procedures)))
    return len(due)


def most_requests(trial: Trial) -> int:
    """Of a trial like this one whose prompt is yet to be drawn."""
    splits = trial.prepared.snapshot.splits
    return sum(splits[view.split].steps for view in trial.views) if is_served(trial.settings) else 0


def usage(*trials: Trial) -> dict[str, int]:
    """The answers that their texts rest on, whichever job paid for them. Empty for other models."""
    receipts: dict[str, list[Any]] = {}
    for trial in (each for each in trials if is_served(each.settings)):
        for file in map(trial.receipts, trial.views):
            receipts |= readable(read_checked_json(file), _FORMAT, file)["answers"]
    return tally([Receipt(*each) for each in receipts.values()]) if receipts else {}


def about_answers(finished: Iterable[Trial]) -> Iterator[str]:
    """A note for each setting, over all its folds."""
    settings: dict[str, list[Trial]] = {}
    for trial in (each for each in finished if is_served(each.settings)):
        name, params = trial.settings.model_args["name"], describe(trial.effective_params)
        settings.setdefault(f"{name} ({params})" if params else str(name), []).append(trial)
    for name, trials in settings.items():
        yield in_words(usage(*trials), name, "their steps are scored as empty")


def _procedures(trial: Trial, views: Sequence[View]) -> list[dict[View, Shown]]:
    """Each procedure as each view of its split shows it."""
    snapshot, workspace = trial.prepared.snapshot, trial.prepared.workspace
    swap = swapper(snapshot, workspace, "test") if any(view.swapped for view in views) else None

    def seen(shown: Shown, view: View) -> Shown:
        photos = swap(shown.id, shown.photos) if swap and view.swapped else shown.photos
        return replace(shown, photos=[None if at == view.hidden else each for at, each in enumerate(photos)])

    return [
        {view: seen(shown_of(snapshot, entry), view) for view in views if view.split == split}
        for split in dict.fromkeys(view.split for view in views)
        for entry in snapshot.entries(workspace, split)
    ]
