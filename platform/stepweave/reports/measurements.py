"""The scores of a run's rows: their intervals, their leads over each other, and their floors."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.main_scores import (
    ALL_CHAINS,
    RANK_MARGIN,
    WITHOUT_FLOOR,
    WITHOUT_PHOTOS,
    direction,
    main_scores,
)
from stepweave.evaluation.scores import Scores, in_table_order
from stepweave.reports import verdict
from stepweave.reports.floors import kind_of
from stepweave.reports.means import Floor, Lead, Mean, corrected_by_score, paired_leads, raised
from stepweave.reports.ranking import Ranking
from stepweave.reports.rows import Row, means_of

_Each = TypeVar("_Each")
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _once(method: _Method) -> _Method:
    """`functools.cache` would keep every comparison alive."""

    @wraps(method)
    def remembering(self: "Measurements", *arguments: object) -> Any:
        if (key := (method, *arguments)) not in self._known:
            self._known[key] = method(self, *arguments)
        return self._known[key]

    return cast(_Method, remembering)


class Measurements(Ranking):
    @cached_property
    def _known(self) -> dict[object, Any]:
        return {}

    def floors(self, view: str, row: Row | None = None) -> dict[str, Scores]:
        """All, or those that the row has to beat."""
        names = (row and row.floors) or self.run.floors
        return {
            name: views[view] for name, views in self.run.floors.items() if view in views and name in names
        }

    def floor_values(self, view: str = "test") -> dict[str, dict[str, float]]:
        return {name: scores.values for name, scores in self.floors(view).items()}

    def all_scores(self, view: str) -> list[Scores]:
        """What a column holds: every finished trial, and the floors."""
        return [*(each for row in self.table_rows for each in row.scores(view)), *self.floors(view).values()]

    @_once
    def metrics(self, view: str) -> list[str]:
        """The scores that some finished trial has, and that can stand in one column."""
        found = (metric for row in self.table_rows for each in row.scores(view) for metric in each.values)
        return [metric for metric in in_table_order(found) if not self.refusal(view, metric)]

    def scored(self, metrics: Iterable[str], view: str = "test") -> list[str]:
        return [metric for metric in metrics if metric in self.metrics(view)]

    @property
    def main(self) -> list[str]:
        """Where the true trees are all chains, their links are no test."""
        main, chain = main_scores(self.metrics("test")), self.floor_values().get("chain", {})
        is_idle = chain.get("tree_steps", 0) >= ALL_CHAINS and len(main) > 1
        return [metric for metric in main if not (is_idle and metric == "tree_steps")]

    def only_main(self, by_metric: Mapping[str, _Each]) -> dict[str, _Each]:
        return {metric: by_metric[metric] for metric in self.main if metric in by_metric}

    @_once
    def refusal(self, view: str, metric: str) -> str | None:
        """Why the rows' values of this metric cannot be compared, if they cannot."""
        scores = [each for each in self.all_scores(view) if metric in each.values]
        signatures = list(dict.fromkeys(each.signatures[metric] for each in scores))
        if len(signatures) > 1:
            parts = [signature.split("|") for signature in signatures]
            shared = set(parts[0]).intersection(*parts)
            differing = ["|".join(part for part in each if part not in shared) or "none" for each in parts]
            return f"its signatures differ between rows ({' against '.join(differing)})"
        if len({frozenset(units) for units in {each.units for each in scores}}) > 1:
            return "its rows were scored on different procedures"
        return None

    @_once
    def estimates(self, row: Row, view: str) -> dict[str, Mean]:
        """The row's means with their intervals, and no test."""
        from stepweave.evaluation.significance import estimate

        seeds, values = row.scores(view), row.means(view)
        metrics = self.scored(values, view)
        found = estimate(seeds, metrics) if metrics else {}
        return {
            metric: Mean(values[metric], len(seeds), found[metric].interval if metric in found else None)
            for metric in metrics
        }

    @_once
    def leads(self, row: Row, rival: Row | str, view: str) -> dict[str, Lead]:
        """Over another row, or over the floor of that name."""
        theirs = rival.scores(view) if isinstance(rival, Row) else [self.floors(view)[rival]]
        shared = self.scored(row.means(view).keys() & means_of(theirs), view)
        return paired_leads(theirs, row.scores(view), shared) if shared else {}

    @_once
    def against_floors(self, row: Row, view: str) -> dict[str, Mean]:
        """The row's estimates, each with its hardest floor if it has one to beat."""
        means = self.estimates(row, view)
        floors = {metric: floor for metric in means if (floor := self._hardest_floor(row, view, metric))}
        p_holm = corrected_by_score({metric: floor.p or 1 for metric, floor in floors.items()})
        return means | {
            metric: replace(means[metric], floor=floor._replace(p_holm=p_holm[metric]))
            for metric, floor in floors.items()
        }

    def _hardest_floor(self, row: Row, view: str, metric: str) -> Floor | None:
        """The best floor or, where the row leads them all, the one against which its lead is least sure.

        A row must pass the test against each floor, so their number needs no correction.
        """
        margin = RANK_MARGIN * (metric in RANKS)
        floors = [
            Floor(name, each.values[metric], margin * (kind_of(name) == WITHOUT_PHOTOS))
            for name, each in self.floors(view, row).items()
            if metric in each.values
        ]
        if not floors or metric in WITHOUT_FLOOR:
            return None
        sign, mean = direction(metric, row.scores(view)[0]), self.estimates(row, view)[metric].value
        best = max(floors, key=lambda floor: sign * floor.value + floor.margin)
        # With no match at all, BLEU is a hair above 0, and that hair grows with other things than merit.
        if sign * (mean - best.value) - best.margin <= (0.005 if "bleu" in metric else 1e-9):
            return best
        leads = ((floor, self._lead_over(floor, row, view, metric)) for floor in floors)
        tested = [floor._replace(p=lead.p) for floor, lead in leads if lead]
        return max(tested, key=lambda floor: floor.p or 0, default=best)

    def _lead_over(self, floor: Floor, row: Row, view: str, metric: str) -> Lead | None:
        if not floor.margin:
            return self.leads(row, floor.name, view).get(metric)
        higher = raised(self.floors(view)[floor.name], metric, floor.margin)
        return paired_leads([higher], row.scores(view), [metric]).get(metric)

    def is_won_by_constant(self, metric: str) -> bool:
        """On a rank it has 50 by design, which only says that no model is above chance."""
        floors = {name: each for name, each in self.floors("test").items() if metric in each.values}
        constant = next((each for name, each in floors.items() if name.startswith(verdict.CONSTANT)), None)
        if not constant or not self.scored([metric]) or metric in (*WITHOUT_FLOOR, *RANKS):
            return False
        models = [means[metric] for row in self.table_rows if metric in (means := row.means("test"))]
        highest = max(0.05, *models, *(each.values[metric] for each in floors.values()))
        return bool(models) and direction(metric, constant) > 0 and constant.values[metric] >= highest
