"""All that a worker does for a trial: train unless that is done, then write the missing predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import torch

from stepweave.evaluation.predictions import read_predictions, write_predictions
from stepweave.training import team
from stepweave.training.feed import Share
from stepweave.training.loop import Loop, Watcher
from stepweave.training.predicting import predict
from stepweave.training.trial import RESULT_FORMAT, History, Trial, View
from stepweave.training.writer import Writer


def work(
    trial: Trial, views: Sequence[View], shares: Mapping[str, Share], device: torch.device, watcher: Watcher
) -> None:
    """A view with a hidden photo must come after the whole view of its split."""
    trial.use_plugins()
    if not team.from_leader(trial.is_trained):
        writer = Writer.untrained(trial)
        writer.model.to(device)
        history = Loop(trial, writer, shares, watcher).run()
        if history is None:
            return
        if team.rank() == 0:
            _store(trial, writer, history)

    missing = team.from_leader([view for view in views if not trial.predictions(view).exists()])
    # Read back from its file, so that the stored model is the one that was scored.
    writer = Writer.load(trial.model_file, trial.prepared.language_model_folder)
    writer.model.to(device)
    for view in missing:
        predictions = predict(writer, shares[view.split], trial.settings, view.hidden)
        if team.rank() == 0:
            whole = [] if view.hidden is None else read_predictions(trial.predictions(View(view.split)))
            write_predictions(
                trial.predictions(view), {each.id: each for each in whole + predictions}.values()
            )


def _store(trial: Trial, writer: Writer, history: History) -> None:
    if not trial.is_trained:  # another job may have been quicker
        writer.save(trial.model_file)
        trial.result_file.write_json(
            {
                "version": RESULT_FORMAT,
                "settings": asdict(trial.settings),
                "procedures": trial.prepared.snapshot.splits["train"].size,
                "parameters": writer.model.parameter_count(),
                "history": history,
            }
        )
    for checkpoint in (trial.folder / "epochs").children():
        checkpoint.remove()
