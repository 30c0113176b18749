"""Each metric as a function of statistics that add up over units.

A table has a row per unit. Its column sums, plain or weighted by a resample, are all that a formula needs.
Formulas keep any leading axes, and give NaN where there is nothing to score.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ORDERS = 4  # the longest n-gram of BLEU and CIDEr
RANKS = ("meaning", "grounding")  # they load a model, and so come only when asked for


def ratio(sums: Array, scale: float = 100) -> Array:
    """Columns: total, count."""
    total, count = np.moveaxis(sums, -1, 0)
    return np.asarray(scale * total / np.where(count > 0, count, np.nan))


def bleu(sums: Array, order: int) -> Array:
    """Columns: reference length, 4 counts of matched n-grams, 4 counts of written n-grams.

    The small constants are pycocoevalcap's, and are its only smoothing.
    """
    wanted, length = sums[..., 0], sums[..., 1 + ORDERS]
    matched, written = sums[..., 1 : 1 + order], sums[..., 1 + ORDERS : 1 + ORDERS + order]
    log_precision = np.log((matched + 1e-15) / (written + 1e-9)).mean(axis=-1)
    log_brevity = np.minimum(0, 1 - (wanted + 1e-9) / (length + 1e-15))
    return np.where(wanted > 0, 100 * np.exp(log_precision + log_brevity), np.nan)


def pooled_meteor(sums: Array, alpha: float, beta: float, gamma: float) -> Array:
    """Columns: weighted matches and length of the hypothesis, the same of the reference, chunks, matches."""
    found, length, recalled, wanted, chunks, matches = np.moveaxis(sums, -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        f_mean = 1 / (alpha * wanted / recalled + (1 - alpha) * length / found)
        score = 100 * f_mean * (1 - gamma * (chunks / matches) ** beta)
    return np.where(matches > 0, score, 0.0)


class Formula(NamedTuple):
    table: str
    apply: Callable[[Array], Array]


def _ratios(*names: str) -> dict[str, Formula]:
    return {name: Formula(name, ratio) for name in names}


def _overlaps(prefix: str) -> dict[str, Formula]:
    bleus = {
        f"{prefix}bleu{order}": Formula(f"{prefix}bleu", partial(bleu, order=order))
        for order in range(1, ORDERS + 1)
    }
    return bleus | _ratios(f"{prefix}rouge_l")


FORMULAS: dict[str, Formula] = {
    **_overlaps(""),
    **_ratios("cider"),
    "meteor": Formula("meteor", partial(pooled_meteor, alpha=0.85, beta=0.2, gamma=0.6)),
    "meteor_hter": Formula("meteor_hter", partial(pooled_meteor, alpha=0.4, beta=1.5, gamma=0.35)),
    **_ratios("meteor_nltk", "distinct1", "distinct2"),
    **{name: Formula(name, partial(ratio, scale=1)) for name in ("length", *RANKS, "repetition")},
    **_overlaps("ingredient_"),
    **_overlaps("action_"),
    **_ratios("materials_named", "materials_unlisted"),
    **_ratios("tree_materials", "tree_steps", "tree_total", "tree_skips"),
}


def formula_of(metric: str) -> Formula:
    """A plugin's metric is a plain mean, so stored scores can be compared without the plugin."""
    return FORMULAS.get(metric) or Formula(metric, partial(ratio, scale=1))
