"""What a model wrote for each procedure, stored as one JSON object a line."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from stepweave.errors import InputError
from stepweave.storage import Location
from stepweave.storage.integrity import read_checked, write_checked


@dataclass(frozen=True)
class Prediction:
    id: str
    steps: tuple[str, ...] | None  # None from a model that writes no text
    tree: dict[str, Any] | None = None  # {"materials": [step] or None, "steps": [later step or None]}


def write_predictions(file: Location, predictions: Iterable[Prediction]) -> None:
    lines = []
    for prediction in predictions:
        record: dict[str, Any] = {"id": prediction.id, "steps": list(prediction.steps or ())}
        if prediction.tree is not None:
            record["tree"] = prediction.tree
        lines.append(json.dumps(record, ensure_ascii=False) + "\n")
    write_checked(file, "".join(lines).encode())


def read_predictions(file: Location) -> list[Prediction]:
    predictions = []
    for number, line in enumerate(read_checked(file).splitlines(), start=1):
        try:
            record = json.loads(line)
            predictions.append(Prediction(record["id"], tuple(record["steps"]) or None, record.get("tree")))
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f'{file}, line {number}: not a JSON object with "id" and "steps". '
                "The file is damaged; delete it and run the job again."
            ) from None
    return predictions
