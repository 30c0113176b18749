"""What `mlflow.pyfunc.load_model` and `mlflow models serve` make of an exported folder."""

import base64
from pathlib import Path
from typing import Any

from stepweave.errors import InputError
from stepweave.inference.exporting import read_export
from stepweave.inference.inputs import MISSING
from stepweave.inference.trained import TrainedModel
from stepweave.storage import DiskLocation
from stepweave.tracking.models import bad_request


class _Served:
    def __init__(self, model: TrainedModel) -> None:
        self._model = model

    def predict(self, table: Any) -> list[dict[str, Any]]:
        """A row per procedure. Photos are base64, never paths, so a client reads no file of ours."""
        return [self._write(row, number) for number, row in enumerate(table.to_dict("records"), start=1)]

    def _write(self, row: dict[str, Any], number: int) -> dict[str, Any]:
        title = row["title"] if isinstance(row.get("title"), str) else None
        materials = row.get("materials")
        names = [] if materials is None or isinstance(materials, float) else list(materials)  # a gap is NaN
        try:
            return self._model.generate(list(map(_file, row["photos"])), names, title=title)
        except InputError as error:
            raise bad_request(f"Row {number}: {error}") from None


def _file(photo: str) -> bytes | None:
    try:
        return None if photo == MISSING else base64.b64decode("".join(photo.split()), validate=True)
    except ValueError:
        raise InputError(
            f'Give each photo as its file in base64, or as "{MISSING}" if it is missing.'
        ) from None


def _load_pyfunc(description_file: str) -> _Served:
    folder = DiskLocation.resolve(Path(description_file).parent)
    return _Served(TrainedModel(read_export(folder, trust_code=True)))  # MLflow runs a model's code anyway
