"""Has a model write a split. Each worker does its own share, and all get the whole."""

from collections.abc import Mapping
from dataclasses import replace

import safetensors.torch
import torch

from stepweave.evaluation.predictions import Prediction, read_predictions, write_predictions
from stepweave.features.collate import Collator
from stepweave.features.fitting import photo_words_of
from stepweave.features.swapping import Donors
from stepweave.settings.defaults import RERANK, fits_search
from stepweave.storage.integrity import write_checked
from stepweave.training import distributed
from stepweave.training.bundle import ModelBundle
from stepweave.training.checkpoint import read_tensors
from stepweave.training.data import WorkerRows
from stepweave.training.search_fit import fit_search
from stepweave.training.trial import SearchFit, Trial, View
from stepweave.training.writer import Writer
from stepweave_models.infill import hide_step
from stepweave_models.photo_words import PhotoWords


def write_missing_predictions(
    trial: Trial, shares: Mapping[str, WorkerRows], device: torch.device, built: ModelBundle | None = None
) -> None:
    missing = distributed.from_rank_zero([view for view in trial.views if not trial.has_predictions(view)])
    # Read back from its file, so that the stored model is the one that was scored.
    if bundle := built:
        bundle.model.load_state_dict(read_tensors(trial.model_file)[0].get("model", {}))
    else:
        bundle = ModelBundle.load(trial.model_file, trial.prepared.language_model_folder)
    bundle.model.to(device)
    stored = distributed.on_rank_zero(trial.read_search_fit)
    writer = fitted_writer(trial, bundle, stored)
    if stored is None and distributed.rank() == 0:
        trial.save_search_fit(writer.fit)
    if writer.reranker and not bundle.photo_words and distributed.rank() == 0:
        tensors = photo_words_of(trial.prepared.trained_on or trial.prepared)
        write_checked(trial.reranker_file, safetensors.torch.save(tensors))
    for view in missing:
        donors = Donors(trial.prepared, view.split) if view.swapped else None
        predictions = predict(writer, shares[view.split], view.hidden, donors)
        if distributed.rank() == 0:
            # A procedure that is too short to have the hidden photo keeps its text from the whole view.
            whole = [] if view.hidden is None else read_predictions(trial.predictions(View(view.split)))
            by_id = {each.id: each for each in whole + predictions}
            write_predictions(trial.predictions(view), by_id.values())


def fitted_writer(trial: Trial, bundle: ModelBundle, fit: SearchFit | None = None) -> Writer:
    """All that is fitted comes from the corpus that the model was trained on."""
    prepared, settings = trial.prepared.trained_on or trial.prepared, trial.settings
    writer = Writer(bundle, settings)
    if settings.decoding == RERANK:
        tensors = bundle.photo_words or distributed.on_rank_zero(lambda: photo_words_of(prepared))
        writer = replace(writer, reranker=PhotoWords(tensors, bool(settings.use_materials)).to(bundle.device))
    if fit is None and fits_search(settings):
        fit = distributed.on_rank_zero(lambda: fit_search(writer, prepared))
    return replace(writer, fit=fit or SearchFit())


def predict(
    writer: Writer, share: WorkerRows, hidden: int | None = None, donors: Donors | None = None
) -> list[Prediction]:
    """With `hidden`, only for the procedures that have a step at that position."""
    collator = Collator(writer.bundle.vocabulary.size, writer.settings.max_steps)
    predictions = []
    for rows in share.in_order(writer.procedures_at_once):
        if hidden is not None and not (rows := [row for row in rows if len(row["has_photo"]) > hidden]):
            continue
        if donors:
            rows = list(map(donors.swap, rows))
        batch = collator.inputs(rows) if hidden is None else hide_step(collator.inputs(rows), hidden)
        predictions += writer.write(rows, batch)
    return [prediction for each in distributed.gather(predictions) for prediction in each]
