"""Has a model write a split. Each worker does its own share, and all get the whole."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from stepweave.corpus.limits import STEP_WORDS, STEPS
from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.evaluation.predictions import Prediction, read_predictions, write_predictions
from stepweave.features.collate import Collator
from stepweave.features.shards import Row
from stepweave.features.swapping import Donors
from stepweave.settings.defaults import has_tower
from stepweave.settings.schema import Settings
from stepweave.training import distributed
from stepweave.training.bundle import ModelBundle
from stepweave.training.data import WorkerRows
from stepweave.training.quoting import Text, joined, quote_step
from stepweave.training.trial import Trial, View
from stepweave_models.batch import Batch
from stepweave_models.infill import hide_step
from stepweave_models.model import Generated
from stepweave_models.search_options import Guide, SearchOptions

BATCH_SIZE = 32
_CACHE_BYTES = {"cpu": 2**30, "cuda": 2**32}  # twice this is held while a word is added


def write_missing_predictions(trial: Trial, shares: Mapping[str, WorkerRows], device: torch.device) -> None:
    missing = distributed.from_rank_zero([view for view in trial.views if not trial.has_predictions(view)])
    # Read back from its file, so that the stored model is the one that was scored.
    bundle = ModelBundle.load(trial.model_file, trial.prepared.language_model_folder)
    bundle.model.to(device)
    for view in missing:
        donors = Donors(trial.prepared, view.split) if view.swapped else None
        predictions = predict(bundle, shares[view.split], trial.settings, view.hidden, donors)
        if distributed.rank() == 0:
            # A procedure that is too short to have the hidden photo keeps its text from the whole view.
            whole = [] if view.hidden is None else read_predictions(trial.predictions(View(view.split)))
            by_id = {each.id: each for each in whole + predictions}
            write_predictions(trial.predictions(view), by_id.values())


def predict(
    bundle: ModelBundle,
    share: WorkerRows,
    settings: Settings,
    hidden: int | None = None,
    donors: Donors | None = None,
) -> list[Prediction]:
    """With `hidden`, only for the procedures that have a step at that position."""
    bundle.model.eval()
    collator = Collator(bundle.vocabulary.size, settings.max_steps)
    predictions = []
    for rows in share.in_order(procedures_at_once(bundle, settings)):
        if hidden is not None and not (rows := [row for row in rows if len(row["has_photo"]) > hidden]):
            continue
        if donors:
            rows = list(map(donors.swap, rows))
        batch = collator.inputs(rows) if hidden is None else hide_step(collator.inputs(rows), hidden)
        predictions += generate(bundle, settings, rows, batch)
    return [prediction for each in distributed.gather(predictions) for prediction in each]


def generate(
    bundle: ModelBundle,
    settings: Settings,
    rows: Sequence[Row],
    batch: Batch,
    guides: dict[int, Guide] | None = None,
) -> list[Prediction]:
    outputs = bundle.model.generate(batch.to(bundle.device), search_for(bundle, settings), guides)
    return [as_prediction(bundle, settings, *pair, guides or ()) for pair in zip(rows, outputs, strict=True)]


def procedures_at_once(bundle: ModelBundle, settings: Settings) -> int:
    """For a vision-language model, as many as leave room for their key-value cache."""
    if not has_tower(settings):
        return BATCH_SIZE
    decoder: Any = bundle.model.generator and bundle.model.generator.decoder
    search = search_for(bundle, settings)
    rows = search.beam * (2 if search.photo_guidance else 1)
    each = rows * (decoder.longest_prompt(STEPS) + search.max_words) * decoder.model.cache_bytes
    return int(min(BATCH_SIZE, max(1, _CACHE_BYTES[bundle.device.type] // each)))


def search_for(bundle: ModelBundle, settings: Settings) -> SearchOptions:
    return SearchOptions(
        settings.beam or 1,
        min(bundle.max_words, max(STEP_WORDS, settings.min_words or 0)),
        settings.length_penalty or 0,
        settings.no_repeat or 0,
        settings.min_words or 0,
        settings.photo_guidance or 0,
    )


def as_prediction(
    bundle: ModelBundle, settings: Settings, row: Row, output: Generated, guided: Collection[int] = ()
) -> Prediction:
    """The steps at the `guided` positions hold the user's words, and so are never replaced by quotes."""
    vocabulary = bundle.vocabulary

    def text(ids: list[int]) -> str:
        return vocabulary.tokenizer_for(row["language"]).join(vocabulary.decode(ids, row["unseen"]))

    steps = list(map(text, output.steps or ()))
    if settings.quote and output.drafts:
        split, said = tokenizer_for(settings.tokenizer, row["language"]).split, set[str]()
        for at in [at for at in range(len(steps)) if at not in guided]:
            drafts = [Text(text(ids), likeness) for ids, likeness in output.drafts[at]]
            said.update(sentences := quote_step([Text(steps[at]), *drafts], split, said))
            steps[at] = joined(sentences) or steps[at]
    tree = {"materials": output.material_parents, "steps": output.step_parents}
    return Prediction(row["id"], tuple(steps) or None, tree if output.step_parents else None)
