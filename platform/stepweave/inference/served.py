"""What `stepweave.load` returns for a run of `model=api`."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stepweave.addresses import require_named
from stepweave.corpus.photos import decode_photo
from stepweave.digests import digest_bytes
from stepweave.errors import InputError
from stepweave.evaluation import ranks
from stepweave.features.messages import Shown
from stepweave.inference.inputs import Photo, StepInput, read_names, read_steps, read_title
from stepweave.served.answers import Session, in_words, require_a_whole_one, tally
from stepweave.served.writing import EMPTY_STEPS, ServedWriter
from stepweave.training.trial import Trial


class ServedModel:
    def __init__(self, trial: Trial) -> None:
        self._writer = ServedWriter.of(trial)

    def generate(
        self,
        photos: Sequence[Photo],
        materials: str | Sequence[str] | None = None,
        *,
        language: str | None = None,
        title: str | None = None,
        **decoding: Any,
    ) -> dict[str, Any]:
        """Ask the run's server for a step for each photo: a path, bytes, a Pillow image or None.

        The run's prompt decides the language.
        """
        for key in (key for key, value in decoding.items() if value is not None):
            raise InputError(f"{key} has no meaning for model=api, whose server decodes. Leave it out.")
        steps, answers = list(map(_photo, read_steps(photos))), self._writer.answers
        shown = Shown("", steps, read_title(title), read_names(materials, "materials"))
        require_named(answers.address)
        [[(written, receipts)]] = Session(answers).map(self._writer.write, [[shown]], at_once=1)
        require_a_whole_one(receipts, answers)
        if any(each.fault for each in receipts.values()):
            note = in_words(tally(receipts.values()), answers.model, EMPTY_STEPS)
            logging.getLogger("stepweave").warning("%s", note)
        return {"steps": list(written.steps or ())}

    def export(self, folder: str | os.PathLike[str]) -> Path:
        raise InputError("A run of model=api has no weights to export. Use it by its name or id.")


def _photo(step: StepInput) -> ranks.Photo | None:
    if step.starts_with or step.contains:
        raise InputError(f"{step.name}: model=api cannot be held to given words. Leave them out.")
    if (data := step.file) is None:
        return None
    if step.is_vector:
        raise step.refusal("this model looks at the photo itself, and cannot read a vector")
    step.decoded(decode_photo)  # so that a bad file is refused before any answer is paid for
    return ranks.Photo(digest_bytes(data), lambda: data)
