"""Has a model write a whole corpus, a part of its snapshot at a time."""

from dataclasses import dataclass
from functools import cached_property

from stepweave.corpus.inspection import file_of
from stepweave.corpus.photos import BadFile
from stepweave.corpus.records import Step
from stepweave.evaluation.predictions import Prediction, write_predictions
from stepweave.features.snapshot import Snapshot, read_part
from stepweave.inference.engine import Engine
from stepweave.inference.inputs import StepInput
from stepweave.inference.model_files import ModelFiles
from stepweave.settings.schema import Settings
from stepweave.storage import Location
from stepweave.workspace import Workspace


@dataclass
class PartWriter:
    """The work of one actor."""

    files: ModelFiles
    settings: Settings
    snapshot: Snapshot
    workspace: Workspace

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self.files)

    def __call__(self, part: str, file: Location) -> None:
        entries = read_part(self.workspace, part)
        predictions: list[Prediction] = []
        count = self._engine.writer(self.settings).procedures_at_once
        for start in range(0, len(entries), count):
            rows = []
            for entry in entries[start : start + count]:
                procedure = entry.procedure
                steps = self.snapshot.photo_folder.map(
                    self._read, zip(procedure.steps, entry.photos, strict=True)
                )
                rows.append(
                    self._engine.row(steps, procedure.materials, procedure.language, procedure.title)
                    | {"id": procedure.id}
                )
            predictions += self._engine.write(rows, self.settings)
        write_predictions(file, predictions)

    def _read(self, given: tuple[Step, str | None]) -> StepInput:
        path, photo = file_of(given[0]), given[1]
        try:
            return StepInput(path, self.snapshot.read_photo(path, photo) if photo else None)
        except BadFile as reason:
            raise StepInput(path).refusal(reason) from None
