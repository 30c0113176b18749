"""The cases in which a trial that Stepweave 0.1 stored is not the one that we would train now."""

import logging
from dataclasses import replace

from stepweave.digests import digest
from stepweave.features.encoders import Encoder
from stepweave.keys import Fingerprint, training_key
from stepweave.settings.defaults import CHANDU_SELECT
from stepweave.training.trial import Trial
from stepweave.workspace import Workspace

log = logging.getLogger("stepweave")


def with_key(trial: Trial, fingerprint: Fingerprint) -> Trial:
    """In a workspace without such trials, the key is just `training_key`."""

    def keyed(each: Trial) -> Trial:
        return replace(trial, key=training_key(each, fingerprint))

    found, prepared, settings = keyed(trial), trial.prepared, trial.settings

    # Its key counted the test split's languages too. Those weights are as good as new ones.
    if (method := prepared.method_for(prepared.snapshot.languages)) != prepared.method:
        earlier = keyed(replace(trial, prepared=replace(prepared, method=method)))
        found = earlier if earlier.folder.children() else found

    if settings.preset == "chandu" and settings.select == CHANDU_SELECT and not found.is_trained:
        by_loss = keyed(replace(trial, settings=replace(settings, select="loss")))
        if by_loss.is_trained:
            log.warning("preset=chandu chooses by METEOR, so it trains anew. With select=loss it is reused.")

    if found.has_kept_too_early():
        found = replace(found, key=digest(found.key, "last stage"))
        if not found.is_trained:
            log.warning(
                "With infill=%s, Stepweave 0.1 kept an epoch from before the last stage, so such trials "
                "train again.",
                settings.infill,
            )
    return found


def as_in_this_workspace(encoder: Encoder, workspace: Workspace) -> Encoder:
    """A workspace keeps to the scaling that it began with, so that its trials are reused, and comparable."""
    earlier = encoder.scaling(as_timm=False)
    has_photos = [bool(workspace.photo_features(each.key).children()) for each in (earlier, encoder)]
    if has_photos != [True, False]:
        return encoder
    log.warning(
        "This workspace has photos that were scaled for %s as Stepweave 0.1 did, and keeps to that. A new "
        "workspace scales them as the weights' authors do.",
        encoder.name,
    )
    return earlier
