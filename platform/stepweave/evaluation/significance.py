"""Intervals and a paired test that allow for two kinds of chance: which procedures, and which seeds.

Units are resampled, the same way for every run. Resampling n seeds has the variance (n - 1) / n · s² / n,
so it needs no draws, and the biased first factor is dropped. Each variance is then stretched by the t
quantile of its own degrees of freedom: with two to five seeds, a percentile bootstrap rejects far too often.

Where units share a group, a model errs alike on them, so groups are resampled in their place. A test split
has few groups of very unequal size, on which a bootstrap is too narrow. So each is left out in turn (the
jackknife), and the degrees of freedom come from their effective number, (Σ size)² / Σ size².

Shapes: B resamples, U units, G groups, R runs, K statistics.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain
from math import exp, log, sqrt
from statistics import fmean, variance

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

from stepweave.errors import InputError
from stepweave.evaluation.formulas import Array, formula_of
from stepweave.evaluation.scores import Scores, known_metrics

_LEVEL = 0.05
_SMALLEST_P = 1e-12
_WEIGHTS_AT_ONCE, _WEIGHTS_KEPT = 2_000_000, 10_000_000
# BLEU adds 1e-15 to its counts. With no n-gram in common it is below this, and differs only by that term.
_BLEU_WITHOUT_A_MATCH = 0.01


@dataclass(frozen=True)
class Estimate:
    mean: float
    interval: tuple[float, float]  # 95%
    seeds: int


@dataclass(frozen=True)
class Difference:
    delta: float  # mean(b) - mean(a)
    interval: tuple[float, float]  # 95%; it holds 0 exactly when p >= 0.05
    p: float
    seeds: tuple[int, int]


@dataclass(frozen=True)
class _Noise:
    """Variances of a mean or a difference of means. `overlap` is in both: seeds err on different units."""

    units: float
    units_freedom: float
    seeds: float
    seeds_freedom: float
    overlap: float

    def margin(self, level: float) -> float:
        """Half the width of the interval with coverage 1 - level. It is never less than the units' own."""
        unit_t = float(stdtrit(self.units_freedom, level / 2))
        seed_t = float(stdtrit(self.seeds_freedom, level / 2))
        beyond_units = seed_t**2 * self.seeds - unit_t**2 * self.overlap
        return sqrt(unit_t**2 * self.units + max(0.0, beyond_units))

    def interval(self, centre: float) -> tuple[float, float]:
        margin = self.margin(_LEVEL)
        return centre - margin, centre + margin

    def p_value(self, delta: float) -> float:
        """The level at which the interval just reaches zero."""
        if abs(delta) <= self.margin(1) + 1e-12:
            return 1.0
        if abs(delta) >= self.margin(_SMALLEST_P):
            return _SMALLEST_P
        return exp(brentq(lambda log_p: self.margin(exp(log_p)) - abs(delta), log(_SMALLEST_P), 0))


def compare(
    a: Sequence[Scores],
    b: Sequence[Scores],
    metrics: Iterable[str] | None = None,
    samples: int = 10_000,
    seed: int = 0,
    same_models: bool = False,
) -> dict[str, Difference]:
    """Test b against a, each with one `Scores` per training seed. With `same_models`, seeds are paired too.

    A metric is left out unless every run has it under one signature, and it rests on two units or more.
    """
    differences = {}
    for metric, noise in _noises([a, b], metrics, samples, seed, same_models):
        delta = _mean(b, metric) - _mean(a, metric)
        is_zero = "bleu" in metric and max(_mean(a, metric), _mean(b, metric)) < _BLEU_WITHOUT_A_MATCH
        p = 1.0 if is_zero else noise.p_value(delta)
        differences[metric] = Difference(delta, noise.interval(delta), p, (len(a), len(b)))
    return differences


def estimate(
    runs: Sequence[Scores], metrics: Iterable[str] | None = None, samples: int = 10_000, seed: int = 0
) -> dict[str, Estimate]:
    """The mean over seeds, with its interval. Metrics are left out as in `compare`."""
    return {
        metric: Estimate(_mean(runs, metric), noise.interval(_mean(runs, metric)), len(runs))
        for metric, noise in _noises([runs], metrics, samples, seed)
    }


def p_higher(a: Sequence[float], b: Sequence[float]) -> float:
    """Welch's one-sided test that a's mean is above b's. One figure on a side shows nothing, and gives 1."""
    if min(len(a), len(b)) < 2:
        return 1.0
    delta, of_means = fmean(a) - fmean(b), [variance(side) / len(side) for side in (a, b)]
    if not any(of_means):
        return 0.0 if delta > 0 else 1.0
    freedom = sum(of_means) ** 2 / (of_means[0] ** 2 / (len(a) - 1) + of_means[1] ** 2 / (len(b) - 1))
    return float(stdtr(freedom, -delta / sqrt(sum(of_means))))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    order = sorted(range(len(p_values)), key=p_values.__getitem__)
    scaled = (min(1.0, (len(order) - rank) * p_values[index]) for rank, index in enumerate(order))
    return [p for _, p in sorted(zip(order, accumulate(scaled, max), strict=True))]


def resampled_groups(runs: Sequence[Scores]) -> Array | None:
    """The number of each unit's group, with the units sorted. None if units are resampled."""
    run = next((run for run in runs if run.groups), None)
    if run is None:
        return None
    numbers: dict[tuple[str | None, ...], int] = {}
    names = (
        (group,) if group else (None, unit) for unit, group in sorted(zip(run.units, run.groups, strict=True))
    )
    group_U = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    return group_U if 1 < len(numbers) < len(group_U) else None


def _mean(runs: Sequence[Scores], metric: str) -> float:
    return fmean(run.values[metric] for run in runs)


def _noises(
    sides: Sequence[Sequence[Scores]],
    metrics: Iterable[str] | None,
    samples: int,
    seed: int,
    same_models: bool = False,
) -> Iterator[tuple[str, _Noise]]:
    if not all(sides):
        raise InputError("A comparison needs the scores of at least one finished run on each side.")
    runs = list(chain.from_iterable(sides))
    _require_same_units(runs)
    shared = [
        metric
        for metric in known_metrics(metrics, (name for run in runs for name in run.values))
        if metric in runs[0].values and len({run.signatures.get(metric) for run in runs}) == 1
    ]
    rows = [np.argsort(run.units) for run in runs]
    tables_URK = {
        name: np.stack([run.statistics[name][order] for run, order in zip(runs, rows, strict=True)], axis=1)
        for name in dict.fromkeys(formula_of(metric).table for metric in shared)
    }
    group_U = resampled_groups(runs)
    sums_BRK = _resampled_sums(tables_URK, samples, seed) if group_U is None else {}
    for metric in shared:
        table, formula = formula_of(metric)
        counts_U = tables_URK[table].any(axis=(1, 2))  # a tree score may rest on very few
        if group_U is None:
            values_BR, units = formula(sums_BRK[table]), int(counts_U.sum())
            stretch, freedom = units / max(1, units - 1), units - 1.0
        else:
            sizes_G = np.bincount(group_U, counts_U)
            values_BR = formula(_sums_without_each_group(tables_URK[table], group_U)[sizes_G > 0])
            units = len(values_BR)
            stretch, freedom = units - 1, max(1.0, sizes_G.sum() ** 2 / max(1, (sizes_G**2).sum()) - 1)
        if (is_nan_B := np.isnan(values_BR).any(axis=1)).any():  # a resample may miss every tree
            values_BR = values_BR[~is_nan_B]
        if min(units, len(values_BR)) >= 2:
            observed = [np.array([run.values[metric] for run in side]) for side in sides]
            resampled = np.split(values_BR, [len(sides[0])], axis=1)
            if same_models:
                observed, resampled = [observed[1] - observed[0]], [resampled[1] - resampled[0]]
            yield metric, _noise(observed, resampled, stretch, freedom)


def _require_same_units(runs: Sequence[Scores]) -> None:
    first = set(runs[0].units)
    for run in runs:
        if unshared := first.symmetric_difference(run.units):
            raise InputError(
                f"These runs were scored on different procedures ({len(first)} and {len(run.units)}; only "
                f"one has {min(unshared)!r}). Evaluate them on the same corpus, with the same score_by."
            )


def _resampled_sums(tables_URK: dict[str, Array], samples: int, seed: int) -> dict[str, Array]:
    """A resample is a count for each unit, so all sums of a block of resamples are one matrix product."""
    if not tables_URK:
        return {}
    joined_URK = np.concatenate(list(tables_URK.values()), axis=2, dtype=np.float32)
    units, runs, width = joined_URK.shape
    sums_BRK = np.empty((samples, runs, width), order="F")  # NumPy is slow along short innermost axes
    done = 0
    for counts_BU in (_kept_counts if samples * units <= _WEIGHTS_KEPT else _counts)(units, samples, seed):
        sums_BRK[done : done + len(counts_BU)] = np.tensordot(counts_BU, joined_URK, axes=1)
        done += len(counts_BU)
    ends = np.cumsum([table.shape[2] for table in tables_URK.values()])
    return dict(zip(tables_URK, np.split(sums_BRK, ends[:-1], axis=2), strict=True))


def _counts(units: int, samples: int, seed: int) -> Iterator[Array]:
    """How often each resample draws each unit, a block of resamples at a time."""
    random = np.random.default_rng(seed)
    for size in map(len, np.array_split(range(samples), samples * units // _WEIGHTS_AT_ONCE + 1)):
        draws_BU = random.integers(units, size=(size, units)) + units * np.arange(size)[:, None]
        yield np.bincount(draws_BU.ravel(), minlength=size * units).reshape(size, units).astype(np.float32)


@lru_cache(maxsize=1)  # a report makes dozens of tests on the same units
def _kept_counts(units: int, samples: int, seed: int) -> list[Array]:
    return list(_counts(units, samples, seed))


def _sums_without_each_group(table_URK: Array, group_U: Array) -> Array:
    sums_GRK = np.zeros((group_U.max() + 1, *table_URK.shape[1:]))
    np.add.at(sums_GRK, group_U, table_URK)
    return np.asarray(sums_GRK.sum(axis=0) - sums_GRK)


def _noise(observed: Sequence[Array], resampled: Sequence[Array], stretch: float, freedom: float) -> _Noise:
    """For each side: its runs' scores, and the same on every resample, whose variance needs the `stretch`."""
    contrast_B = np.zeros(len(resampled[0]))
    seeds = seeds_spread = overlap = 0.0
    for sign, scores, values_BR in zip((-1, 1), observed, resampled, strict=False):
        mean_B = values_BR.mean(axis=1)
        contrast_B += sign * mean_B
        if (n := len(scores)) > 1:
            of_mean = variance(scores.tolist()) / n
            seeds += of_mean
            seeds_spread += of_mean**2 / (n - 1)
            overlap += (values_BR - mean_B[:, None]).var(axis=0).sum() / (n * (n - 1))
    over_units = float(contrast_B.var())
    return _Noise(
        units=stretch * over_units,
        units_freedom=freedom,
        seeds=seeds,
        seeds_freedom=seeds**2 / seeds_spread if seeds_spread else 1,  # Welch and Satterthwaite
        overlap=stretch * min(overlap, over_units),
    )
