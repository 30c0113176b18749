"""The scores of one set of predictions, with what is needed to compare them later."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.formulas import FORMULAS, Array, formula_of
from stepweave.storage.integrity import readable

METRICS = tuple(FORMULAS)
NO_MERIT = ("length", "materials_unlisted")  # more of these is not better
LESS_IS_BETTER = "best:low"  # a part of a signature
JAR_FAILED = "the METEOR jar failed"

_FORMAT = 1
_DEFINITIONS = 1  # ends every signature; raise it when a metric's definition changes


@dataclass(frozen=True)
class Measure:
    """One table of statistics, or None. `why_absent` is given if there is no table or nothing in it."""

    table: Array | None
    signature: str = ""
    why_absent: str = "there is nothing to score"


@dataclass(frozen=True)
class Scores:
    """A metric is in `values`, or in `absent` with the reason, or in neither if it does not apply."""

    values: dict[str, float]
    signatures: dict[str, str]
    absent: dict[str, str]
    counts: dict[str, int]
    units: tuple[str, ...] = field(repr=False)
    statistics: dict[str, Array] = field(repr=False, compare=False)  # tables with a row per unit
    groups: tuple[str | None, ...] = field(default=(), repr=False)  # of the units, if any has one

    @staticmethod
    def of(
        measures: Mapping[str, Measure],
        metrics: Collection[str],
        units: Iterable[str],
        counts: dict[str, int],
        groups: Sequence[str | None] = (),
    ) -> "Scores":
        """Those of `metrics` whose table is among the measures."""
        scores = Scores({}, {}, {}, counts, tuple(units), {}, tuple(groups) if any(groups) else ())
        for metric in in_table_order(metrics):
            formula = formula_of(metric)
            if (measure := measures.get(formula.table)) is None:
                continue
            if measure.table is None or np.isnan(value := formula.apply(measure.table.sum(axis=0))):
                scores.absent[metric] = measure.why_absent
                continue
            scores.values[metric] = float(value)
            scores.signatures[metric] = f"{measure.signature}|v:{_DEFINITIONS}"
            scores.statistics[formula.table] = measure.table
        return scores

    def with_those_of(self, other: "Scores") -> "Scores":
        """`other` has further metrics, on the same units in the same order."""
        return replace(
            self,
            values=_in_table_order(self.values | other.values),
            signatures=_in_table_order(self.signatures | other.signatures),
            absent=_in_table_order(self.absent | other.absent),
            statistics=self.statistics | other.statistics,
            groups=self.groups or other.groups,
        )

    def only(self, metrics: Collection[str]) -> "Scores":
        def kept(by_metric: Mapping[str, Any]) -> dict[str, Any]:
            return {metric: each for metric, each in by_metric.items() if metric in metrics}

        tables = {formula_of(metric).table for metric in metrics}
        return replace(
            self,
            values=kept(self.values),
            signatures=kept(self.signatures),
            absent=kept(self.absent),
            statistics={name: table for name, table in self.statistics.items() if name in tables},
        )

    def without(self, metrics: Collection[str]) -> "Scores":
        return self.only((self.values.keys() | self.absent.keys()).difference(metrics))

    def within(self, units: Collection[str]) -> "Scores":
        """On these units alone. CIDEr keeps the weights, and a rank the candidates, of the whole."""
        rows = [row for row, unit in enumerate(self.units) if unit in units]
        return replace(
            self,
            units=tuple(self.units[row] for row in rows),
            groups=tuple(self.groups[row] for row in rows if self.groups),
            statistics={name: table[rows] for name, table in self.statistics.items()},
        )._from_statistics()

    @staticmethod
    def joined(parts: Sequence["Scores"]) -> "Scores":
        """The units of all parts in turn, each as it was scored in its own part."""
        absent = {metric: reason for part in parts for metric, reason in part.absent.items()}
        metrics = [metric for metric in parts[0].values if all(metric in part.values for part in parts)]
        signatures = {}
        for metric in metrics:
            each = [part.signatures[metric].split("|") for part in parts]
            shared = [piece for piece in each[0] if all(piece in pieces for pieces in each)]
            signatures[metric] = "|".join(
                [*shared[:-1], f"folds:{len(parts)}@{digest(each)[:8]}", shared[-1]]
            )
        return Scores(
            dict.fromkeys(metrics, 0.0),
            signatures,
            absent,
            {},
            tuple(unit for part in parts for unit in part.units),
            {
                name: np.concatenate([part.statistics[name] for part in parts])
                for name in (formula_of(metric).table for metric in metrics)
            },
        )._from_statistics()

    def _from_statistics(self) -> "Scores":
        formulas = {metric: formula_of(metric) for metric in self.values}
        values = {
            name: each.apply(self.statistics[each.table].sum(axis=0)) for name, each in formulas.items()
        }
        return replace(
            self, values={name: float(each) for name, each in values.items() if not np.isnan(each)}
        )

    def by_unit(self) -> dict[str, dict[str, float]]:
        """Each metric's formula on one unit's statistics. A unit lacks those that it has nothing for."""
        found: dict[str, dict[str, float]] = {unit: {} for unit in self.units}
        for metric in self.values:
            formula = formula_of(metric)
            for unit, value in zip(self.units, formula.apply(self.statistics[formula.table]), strict=True):
                if not np.isnan(value):
                    found[unit][metric] = float(value)
        return found

    def prefers_less(self, metric: str) -> bool:
        return LESS_IS_BETTER in self.signatures.get(metric, "").split("|")

    @property
    def is_provisional(self) -> bool:
        """A score is absent by accident, so scoring again may give it."""
        return any(reason.startswith(JAR_FAILED) for reason in self.absent.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "version": _FORMAT,
            "values": self.values,
            "signatures": self.signatures,
            "absent": self.absent,
            "counts": self.counts,
            "units": list(self.units),
            "statistics": {name: list(map(_compact, table.T)) for name, table in self.statistics.items()},
            **({"groups": list(self.groups)} if self.groups else {}),
        }

    @staticmethod
    def from_json(document: Mapping[str, Any]) -> "Scores":
        document = readable(document, _FORMAT, "A file of scores")
        return Scores(
            _in_table_order(document["values"]),
            _in_table_order(document["signatures"]),
            _in_table_order(document["absent"]),
            dict(document["counts"]),
            tuple(document["units"]),
            {name: np.array(columns, dtype=float).T for name, columns in document["statistics"].items()},
            tuple(document.get("groups", ())),
        )


def known_metrics(names: Iterable[str] | None, others: Iterable[str] = ()) -> tuple[str, ...]:
    """The named metrics in table order, or all of them for None. `others` are those of plugins."""
    known = in_table_order([*METRICS, *others])
    named = known if names is None else tuple(names)
    for name in named:
        if name not in known:
            raise InputError(f"There is no metric {name!r}. Choose from {', '.join(known)}.")
    return in_table_order(named)


def metric_names(given: str | Iterable[str]) -> list[str]:
    """From a list, or from the text of `--metrics`."""
    return given.replace(",", " ").split() if isinstance(given, str) else list(given)


def in_table_order(metrics: Iterable[str]) -> tuple[str, ...]:
    named = set(metrics)
    return *(metric for metric in METRICS if metric in named), *sorted(named.difference(METRICS))


def _in_table_order(by_metric: Mapping[str, Any]) -> dict[str, Any]:
    return {metric: by_metric[metric] for metric in in_table_order(by_metric)}


def _compact(column: Array) -> list[float]:
    return [int(number) if number == int(number) else number for number in column.tolist()]
