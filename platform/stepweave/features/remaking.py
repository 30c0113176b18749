"""Whether shards that are lost, or removed, would come out as they were."""

from stepweave.corpus.inspection import file_of
from stepweave.corpus.photos import BadFile
from stepweave.corpus.records import SPLITS
from stepweave.errors import InputError
from stepweave.features.photo_cache import PhotoCache
from stepweave.features.shards import Prepared


def has_todays_key(old: Prepared) -> bool:
    encoder = old.encoder and old.encoder.with_todays_key()
    snapshot, workspace = old.snapshot, old.workspace
    today = Prepared.plan(
        workspace, snapshot, encoder, old.tokenizer, old.min_count, old.language_model, old.tower
    )
    return today.key == old.key


def can_be_remade(prepared: Prepared) -> bool:
    """The cache must have every photo, and the corpus every ready vector."""
    snapshot, workspace = prepared.snapshot, prepared.workspace
    encoders = [each for each in (prepared.encoder, prepared.tower) if each]
    caches = [PhotoCache(workspace.photo_features(each.key)).index() for each in encoders]
    try:
        for entry in snapshot.entries(
            workspace, *(each for each in SPLITS if not prepared.is_borrowed(each))
        ):
            for step, photo in zip(entry.procedure.steps, entry.photos, strict=True):
                if photo and not (step.image and all(photo in cache for cache in caches)):
                    snapshot.read_photo(file_of(step), photo)
        return has_todays_key(prepared.trained_on or prepared)
    except (BadFile, InputError, FileNotFoundError):
        return False
