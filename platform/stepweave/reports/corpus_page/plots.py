"""How long procedures and steps are, split by split."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from stepweave.corpus.statistics import Statistics
from stepweave.reports.document import Figure
from stepweave.reports.plotting import COLOURS, canvas

_TITLES = {
    "steps": "Steps in a procedure",
    "tokens": "Tokens in a step",
    "materials": "Materials in a procedure",
}
_MOST_BINS = 14
_SHOWN = 0.99  # One endless guide must not squeeze all others into the first bar.


def plot_distributions(statistics: Statistics, is_synthetic: bool) -> Figure:
    """A panel for each measure that is ever above 0."""
    measures = [
        name for name in _TITLES if name == "steps" or any(map(any, statistics.distributions[name].values()))
    ]
    with canvas("corpus", len(measures)) as drawing:
        for panel, measure in zip(drawing.panels, measures, strict=True):
            _draw_bars(panel, statistics.distributions[measure])
            panel.set_title(_TITLES[measure] + (" (synthetic)" if is_synthetic else ""))
        caption = "Each split's bars add up to 100%. The last bar includes the longest 1%."
        return drawing.figure("Lengths", caption)


def _draw_bars(panel: Axes, splits: Mapping[str, Counter[int]]) -> None:
    whole = sum(splits.values(), Counter[int]())
    last = int(np.quantile(list(whole), _SHOWN, weights=list(whole.values()), method="inverted_cdf"))
    width = math.ceil((last - min(whole) + 1) / _MOST_BINS)
    edges = np.arange(min(whole), last + width + 1, width) - 0.5
    shown = [
        (name, counts, colour)
        for (name, counts), colour in zip(splits.items(), COLOURS, strict=False)
        if counts
    ]
    panel.hist(
        [np.minimum(list(counts), last) for _, counts, _ in shown],
        bins=edges.tolist(),
        weights=[np.array(list(counts.values())) / counts.total() for _, counts, _ in shown],
        color=[colour for _, _, colour in shown],
        label=[name for name, _, _ in shown],
    )
    panel.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    panel.set_axisbelow(True)
    panel.grid(axis="y", visible=True)
