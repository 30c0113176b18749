"""The numbers that a comparison holds: means, paired differences, and Holm's correction of their tests."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from stepweave.evaluation.main_scores import direction, main_scores
from stepweave.evaluation.scores import Scores
from stepweave.reports.rows import Row

LEVEL = 0.05

_Key = TypeVar("_Key")


class Column(NamedTuple):
    view: str
    metric: str


@dataclass(frozen=True)
class Lead:
    """One side's mean minus the other's, with its paired test."""

    delta: float
    interval: tuple[float, float]
    p: float
    p_holm: float
    direction: int  # of the score

    @property
    def significant(self) -> bool:
        return self.p_holm < LEVEL

    @property
    def margin(self) -> float:
        return self.interval[1] - self.delta


class Floor(NamedTuple):
    name: str
    value: float
    margin: float = 0  # that a lead has to exceed
    p: float | None = None  # of a row's lead over it, if it has one
    p_holm: float = 1.0


@dataclass(frozen=True)
class Mean:
    """A row's mean over seeds, on one score."""

    value: float
    seeds: int
    interval: tuple[float, float] | None  # None if the score rests on a single procedure
    floor: Floor | None = None  # the one that is hardest to beat

    @property
    def beats_floors(self) -> bool | None:
        """None where there is no floor to beat."""
        return self.floor.p_holm < LEVEL if self.floor else None

    @property
    def margin(self) -> float | None:
        return self.interval[1] - self.value if self.interval else None


@dataclass(frozen=True)
class ScoreTable:
    name: str
    rows: Sequence[Row]
    columns: Sequence[Column]
    means: dict[tuple[Row, Column], Mean]
    references: dict[Row, Row]
    leads: dict[tuple[Row, Column], Lead]  # over the references, corrected for their number
    floors: dict[str, dict[Column, float]] = field(default_factory=dict)
    refused: dict[Column, str] = field(default_factory=dict)

    def only(self, metrics: Collection[str]) -> "ScoreTable":
        """The tests stay as they were, so that no choice of columns makes a difference significant."""
        columns = [column for column in self.columns if column.metric in metrics]
        return replace(
            self,
            columns=columns,
            means={place: mean for place, mean in self.means.items() if place[1] in columns},
            floors={name: each for name, each in self.floors.items() if each.keys() & columns},
        )


def raised(scores: Scores, metric: str, points: float) -> Scores:
    """That score alone, which is a plain mean, with every step's value higher by these points."""
    total_U, count_U = scores.statistics[metric].T
    table = np.column_stack([total_U + points * count_U, count_U])
    return replace(
        scores.only([metric]), values={metric: scores.values[metric] + points}, statistics={metric: table}
    )


def paired_leads(
    theirs: Sequence[Scores],
    own: Sequence[Scores],
    metrics: Iterable[str] | None = None,
    same_models: bool = False,
) -> dict[str, Lead]:
    """`own` minus `theirs`, each with a `Scores` for each seed. `p_holm` is by `corrected_by_score`."""
    from stepweave.evaluation.significance import compare  # scipy would slow the listing of runs

    differences = compare(theirs, own, metrics, same_models=same_models)
    p_holm = corrected_by_score({metric: each.p for metric, each in differences.items()})
    return {
        metric: Lead(each.delta, each.interval, each.p, p_holm[metric], direction(metric, own[0]))
        for metric, each in differences.items()
    }


def corrected_by_score(p_values: Mapping[str, float]) -> dict[str, float]:
    """The main scores are fixed beforehand, so they are corrected for their number. Any other is for all."""
    return holm_of(p_values) | holm_of({metric: p_values[metric] for metric in main_scores(p_values)})


def corrected_together(leads: Mapping[_Key, Lead]) -> dict[_Key, Lead]:
    p_holm = holm_of({key: lead.p for key, lead in leads.items()})
    return {key: replace(lead, p_holm=p_holm[key]) for key, lead in leads.items()}


def holm_of(p_values: Mapping[_Key, float]) -> dict[_Key, float]:
    from stepweave.evaluation.significance import holm

    return dict(zip(p_values, holm(list(p_values.values())), strict=True))
