"""The scores that plugins define."""

import math
import sys
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout

import numpy as np

from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.scores import Measure
from stepweave.evaluation.texts import Target
from stepweave.plugins import Metric, load_plugin, where_and_why
from stepweave.storage import Location


def own_metrics(plugins: Sequence[Location]) -> dict[str, str]:
    """Each one's name, and the digest of its file."""
    return {name: plugin.digest for plugin in map(load_plugin, plugins) for name in plugin.metrics}


def measure_own(
    hypotheses: Sequence[str],
    targets: Sequence[Target],
    plugins: Sequence[Location],
    metrics: Collection[str],
    unit: str,
) -> dict[str, Measure]:
    measures = {}
    for plugin in map(load_plugin, plugins):
        for name in plugin.metrics.keys() & metrics:
            rows = [_row(name, plugin.metrics[name], *pair) for pair in zip(hypotheses, targets, strict=True)]
            given = digest(sorted((each.references, each.materials) for each in targets))[:8]
            signature = f"plugin@{plugin.digest[:8]}|unit:{unit}|refs@{given}"
            measures[name] = Measure(np.array(rows), signature, "it gave None for every text")
    return measures


def _row(name: str, metric: Metric, text: str, target: Target) -> tuple[float, int]:
    again = "Mend it, and run the job again: nothing is trained twice."
    try:
        with redirect_stdout(sys.stderr):
            value = metric(text, target.references, target.materials)
        row = (0.0, 0) if value is None else (float(value), 1)
    except (Exception, SystemExit) as error:  # whatever the user's code may raise
        raise InputError(f"plugins: the metric {name}{where_and_why(error)}\n{again}") from None
    if not math.isfinite(row[0]):
        raise InputError(f"plugins: the metric {name} gave {value}, and not a number or None. {again}")
    return row
