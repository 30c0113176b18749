"""The scores that plugins define."""

import math
import sys
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout

import numpy as np

from stepweave.corpus.photos import decode_photo
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.ranks import Photo
from stepweave.evaluation.scores import LESS_IS_BETTER, Measure
from stepweave.evaluation.text_metrics import Target
from stepweave.plugins import Metric, load_plugin, where_and_why
from stepweave.storage import Location


def own_metrics(plugins: Sequence[Location]) -> dict[str, str]:
    """Each one's name, and the digest of its file."""
    return {name: plugin.digest for plugin in map(load_plugin, plugins) for name in plugin.metrics}


def measure_own(
    hypotheses: Sequence[str],
    targets: Sequence[Target],
    photos: Sequence[Sequence[Photo | None]],
    plugins: Sequence[Location],
    metrics: Collection[str],
    unit: str,
) -> dict[str, Measure]:
    measures = {}
    for plugin in map(load_plugin, plugins):
        for name in plugin.metrics.keys() & metrics:
            metric = plugin.metrics[name]
            rows = [_row(name, metric, *each) for each in zip(hypotheses, targets, photos, strict=True)]
            given = digest(sorted((each.references, each.materials) for each in targets))[:8]
            signature = f"plugin@{plugin.digest[:8]}|unit:{unit}|refs@{given}"
            if metric.wants_photos:
                names = sorted([photo.name if photo else "" for photo in own] for own in photos)
                signature += f"|photos@{digest(names)[:8]}"
            if metric.less_is_better:
                signature += f"|{LESS_IS_BETTER}"
            measures[name] = Measure(np.array(rows), signature, "it gave None for every text")
    return measures


def _row(
    name: str, metric: Metric, text: str, target: Target, photos: Sequence[Photo | None]
) -> tuple[float, int]:
    again = "Mend it, and run the job again: nothing is trained twice."
    images = [[photo and decode_photo(photo.read()) for photo in photos]] if metric.wants_photos else []
    try:
        with redirect_stdout(sys.stderr):
            value = metric.function(text, target.references, target.materials, *images)
        row = (0.0, 0) if value is None else (float(value), 1)
    except (Exception, SystemExit) as error:  # whatever the user's code may raise
        raise InputError(f"plugins: the metric {name}{where_and_why(error)}\n{again}") from None
    if not math.isfinite(row[0]):
        raise InputError(f"plugins: the metric {name} gave {value}, and not a number or None. {again}")
    return row
