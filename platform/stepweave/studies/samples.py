"""A few test procedures with their photos and what a model wrote, for the report."""

from stepweave.corpus.photos import BadFile, decode_photo
from stepweave.corpus.records import Step
from stepweave.digests import digest
from stepweave.evaluation.predictions import read_predictions
from stepweave.features.snapshot import Snapshot
from stepweave.reports.record import Sample
from stepweave.reports.thumbnails import inline_jpeg
from stepweave.training.trial import TEST, Trial

_SAMPLES = 4
_THUMBNAIL = 240  # pixels


def draw_samples(trial: Trial) -> list[Sample]:
    """Picked by a hash of the id: the same in every study, and never for how well they came out."""
    snapshot = trial.prepared.snapshot
    entries = sorted(snapshot.entries(trial.prepared.workspace, "test"), key=lambda e: digest(e.procedure.id))
    predictions = {each.id: each for each in read_predictions(trial.predictions(TEST))}
    samples = []
    for entry in entries[:_SAMPLES]:
        procedure, prediction = entry.procedure, predictions[entry.procedure.id]
        photos = zip(procedure.steps, entry.photos, strict=True)
        samples.append(
            Sample(
                id=procedure.id,
                title=procedure.title,
                materials=list(procedure.materials),
                photos=[_thumbnail(snapshot, step, photo) for step, photo in photos],
                reference=[step.text for step in procedure.steps],
                generated=list(prediction.steps or ()),
                tree=prediction.tree,
            )
        )
    return samples


def _thumbnail(snapshot: Snapshot, step: Step, photo: str | None) -> str | None:
    if step.image is None or photo is None:
        return None
    try:
        image = decode_photo(snapshot.read_photo(step.image, photo))
    except BadFile:  # it has changed since the model saw it
        return None
    return inline_jpeg(image, _THUMBNAIL)
